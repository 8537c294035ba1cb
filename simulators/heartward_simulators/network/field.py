"""Nodes and a base station on a plane, and what their radios cost."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans
from scipy.spatial.distance import cdist

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# The first-order radio model, with the constants that are customary in work on LEACH.
ELECTRONICS_J_PER_BIT = 50e-9
FUSION_J_PER_BIT = 5e-9
FREE_SPACE_J_PER_BIT_M2 = 10e-12
MULTIPATH_J_PER_BIT_M4 = 0.0013e-12

Metres = Annotated[float, Meta(ge=-1e5, le=1e5)]
Joules = Annotated[float, Meta(gt=0, le=1e6)]


class Plan(Struct, frozen=True, kw_only=True):
    """A network to try. Each round, every node sends one packet."""

    nodes: Annotated[int, Meta(ge=2, le=2000)] = 100
    heads: Annotated[int, Meta(ge=1)] = 5
    side_m: Annotated[float, Meta(ge=1, le=1e5)] = 100.0
    base_x_m: Metres = 50.0
    base_y_m: Metres = 175.0
    energy_j: Joules = 0.5
    head_energy_j: Joules | None = None
    packet_bits: Annotated[int, Meta(ge=1, le=10**9)] = 4000
    fuse: bool = True
    rounds: Annotated[int, Meta(ge=1, le=10**6)] = 5000
    seed: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        if self.heads >= self.nodes:
            raise ValueError("there must be fewer heads than nodes")


def send_j_per_bit(distance_m: Floats) -> Floats:
    """The amplifier's share grows with the square of the distance up to 88 m, then with its fourth power."""
    amplifier = np.maximum(FREE_SPACE_J_PER_BIT_M2 * distance_m**2, MULTIPATH_J_PER_BIT_M4 * distance_m**4)
    return ELECTRONICS_J_PER_BIT + amplifier


@dataclass(frozen=True, slots=True)
class Field:
    """One layout, which every strategy is tried on. `fixed_heads` are the nodes central to its clusters."""

    plan: Plan
    fixed_heads: Indices
    full_j: Floats
    between_j: Floats
    to_base_j: Floats


def lay_out(plan: Plan) -> Field:
    """Scatter the nodes, and work out the cost of a packet over each link."""
    rng = np.random.default_rng(plan.seed)
    positions_m = rng.uniform(0, plan.side_m, (plan.nodes, 2))
    centres_m, _ = kmeans(positions_m, plan.heads, rng=rng)
    heads = np.unique(cdist(centres_m, positions_m).argmin(axis=1))
    full_j = np.full(plan.nodes, plan.energy_j)
    full_j[heads] = plan.head_energy_j or plan.energy_j
    to_base_m = cdist(positions_m, [[plan.base_x_m, plan.base_y_m]])[:, 0]
    return Field(
        plan,
        heads,
        full_j,
        plan.packet_bits * send_j_per_bit(cdist(positions_m, positions_m)),
        plan.packet_bits * send_j_per_bit(to_base_m),
    )

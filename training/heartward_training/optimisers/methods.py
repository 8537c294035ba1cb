"""The population methods by name, and a way to run one on a plain function."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from heartward_training.optimisers.ant_lion import ant_lion
from heartward_training.optimisers.farmland import farmland
from heartward_training.optimisers.flamingo import flamingo
from heartward_training.optimisers.mud_ring import mud_ring
from heartward_training.optimisers.pso_pelican import pelican, pso, pso_pelican
from heartward_training.optimisers.swarm import Flock, Method, Moves, Points, Run, inside

METHODS: dict[str, Method] = {
    "farmland": farmland,
    "mud-ring": mud_ring,
    "flamingo": flamingo,
    "pso-pelican": pso_pelican,
    "pso": pso,
    "pelican": pelican,
    "ant-lion": ant_lion,
}


class Minimum(NamedTuple):
    """The best point found, its cost, and the best cost after each evaluation."""

    point: Points
    cost: float
    convergence: Points


def endless(method: str, run: Run) -> Moves:
    """A method's batches, kept inside the box. Past its budget it starts afresh."""
    while True:
        moves = METHODS[method](run)
        batch = next(moves)
        try:
            while True:
                batch = moves.send((yield inside(batch)))
        except StopIteration:
            continue


def minimise(
    cost: Callable[[Points], float],
    dimensions: int,
    *,
    optimiser: str,
    evaluations: int,
    seed: int = 0,
    published: bool = False,
    first: Points | None = None,
) -> Minimum:
    """Minimise a cheap function over the box [-1, 1], with no study. `first` is the first point to try."""
    moves = endless(optimiser, Run(dimensions, evaluations, np.random.default_rng(seed), published))
    batch, tried, costs = next(moves), list[Points](), list[float]()
    if first is not None:
        batch[0] = first
    while True:
        tried.extend(batch[: evaluations - len(costs)])
        costs.extend(cost(point) for point in tried[len(costs) :])
        if len(costs) == evaluations:
            return Minimum(tried[np.argmin(costs)], min(costs), np.minimum.accumulate(costs))
        batch = moves.send(Flock(batch, np.array(costs[-len(batch) :])))

"""Runs a network until its nodes are dead, and draws the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from matplotlib.figure import Figure

from heartward_shared.errors import HeartwardError
from heartward_simulators.network.field import (
    ELECTRONICS_J_PER_BIT,
    FUSION_J_PER_BIT,
    Field,
    Floats,
    Indices,
    Plan,
    lay_out,
)
from heartward_simulators.network.strategies import STRATEGIES

# A few minutes' work.
MAX_NODE_ROUNDS = 20_000_000
_STYLES = {
    "direct": ("Direct to the base station", "#777777", ":"),
    "fixed": ("Fixed heads, nearest", "#e69f00", "--"),
    "leach": ("LEACH rotation", "#009e73", "-."),
    "heartward_fixed": ("Fixed heads, Heartward's rule", "#d55e00", "-"),
    "heartward_elected": ("Heads elected and joined by Heartward's rule", "#0072b2", "-"),
}


@dataclass(frozen=True, slots=True)
class Lifetime:
    """`alive[n]` nodes are left after `n` rounds."""

    strategy: str
    alive: list[int]
    packets_delivered: int

    def milestones(self) -> dict[str, int | None]:
        """The round in which the first node, half the nodes and the last node died, if they did."""
        left = {"first_death": self.alive[0] - 1, "half_dead": self.alive[0] // 2, "last_death": 0}
        return {
            name: next((number for number, alive in enumerate(self.alive) if alive <= count), None)
            for name, count in left.items()
        }


def compare(**settings: object) -> list[Lifetime]:
    """Try every strategy on one layout. The settings are the fields of `Plan`."""
    try:
        plan = msgspec.convert(settings, Plan)
    except msgspec.ValidationError as error:
        raise HeartwardError(f"cannot plan this network: {error}") from error
    if plan.nodes * plan.rounds > MAX_NODE_ROUNDS:
        raise HeartwardError(f"nodes times rounds may be {MAX_NODE_ROUNDS:,} at most")
    field = lay_out(plan)
    return [_run(field, strategy) for strategy in STRATEGIES]


def _run(field: Field, strategy: str) -> Lifetime:
    make_chooser, make_join = STRATEGIES[strategy]
    choose_heads, join = make_chooser(field), make_join(field)
    energy_j = field.full_j.copy()
    alive, delivered = [len(energy_j)], 0
    while alive[-1] and len(alive) <= field.plan.rounds:
        living = np.flatnonzero(energy_j)
        heads = choose_heads(energy_j)
        leaders = join(heads, energy_j)[living] if len(heads) else living
        energy_j = np.maximum(energy_j - _round_cost_j(field, living, leaders), 0)
        # A packet is lost where its sender or its head ran out in this round.
        delivered += int(np.count_nonzero(energy_j[living] * energy_j[leaders]))
        alive.append(int(np.count_nonzero(energy_j)))
    return Lifetime(strategy, alive, delivered)


def _round_cost_j(field: Field, living: Indices, leaders: Indices) -> Floats:
    """A node that leads itself sends to the base station, with the packets of all who joined it."""
    bits = field.plan.packet_bits
    packets = np.bincount(leaders, minlength=field.plan.nodes)
    received = np.maximum(packets - 1, 0)
    cost_j: Floats = received * bits * ELECTRONICS_J_PER_BIT
    if field.plan.fuse:
        cost_j += (received > 0) * packets * bits * FUSION_J_PER_BIT + (packets > 0) * field.to_base_j
    else:
        cost_j += packets * field.to_base_j
    cost_j[living] += (living != leaders) * field.between_j[living, leaders]
    return cost_j


def plot(lifetimes: Sequence[Lifetime], path: Path) -> None:
    """Draw the nodes alive over time, in the format that the file's suffix names."""
    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    for lifetime in lifetimes:
        label, colour, line = _STYLES[lifetime.strategy]
        axes.plot(lifetime.alive, drawstyle="steps-post", label=label, color=colour, linestyle=line)
    axes.set(xlabel="Round (one packet from each node)", ylabel="Nodes alive", xlim=0, ylim=0)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    try:
        figure.savefig(path, dpi=110)
    except (OSError, ValueError) as error:
        raise HeartwardError(f"cannot write {path}: {error}") from error

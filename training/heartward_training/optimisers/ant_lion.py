"""The modified ant lion optimiser (MALO): Levy flight and crossover, over bits or over the box."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from heartward_training.optimisers.swarm import Moves, Points, Run

Bits = NDArray[np.bool_]

# The customary index of a Levy flight, and the spread that Mantegna's method needs for it.
LEVY_BETA = 1.5
_LEVY_SIGMA = (
    math.gamma(1 + LEVY_BETA)
    * math.sin(math.pi * LEVY_BETA / 2)
    / (math.gamma((1 + LEVY_BETA) / 2) * LEVY_BETA * 2 ** ((LEVY_BETA - 1) / 2))
) ** (1 / LEVY_BETA)
# Mirjalili's schedule: the traps shrink by one more power of ten past each of these shares of the run.
_SHRINK_AT = (0.1, 0.5, 0.75, 0.9, 0.95)
# The first Levy steps cross about a tenth of the box, which the traps alone stop doing very early.
FIRST_LEVY_SIZE = 0.2


def levy_steps(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Draw heavy-tailed steps by Mantegna's method."""
    spread: NDArray[np.float64] = np.abs(rng.normal(size=shape)) ** (1 / LEVY_BETA)
    return rng.normal(0, _LEVY_SIGMA, shape) / spread


def shrink_ratio(progress: float) -> float:
    """How many times narrower than the whole space a trap is, at a share of the run."""
    passed = sum(progress > share for share in _SHRINK_AT)
    return 1 + 10.0 ** (passed + 1) * progress if passed else 1.0


def ant_lion(run: Run) -> Moves:
    """Search the box. The rule has no bias there.

    The paper's Levy step size of 1 is half of the box to the end; the default shrinks it over the run.
    """
    rounds = run.rounds()
    antlions = (yield run.scatter()).fittest(run.size)
    for step in range(rounds):
        levy_size = 1.0 if run.published else FIRST_LEVY_SIZE * (1 - step / rounds) ** 2
        tried = yield _ants(antlions.points, run.size, step, rounds, run.rng, partial(_shift, levy_size))
        antlions = antlions.joined(tried).fittest(run.size)


def minimise_bits(
    cost: Callable[[Bits], float], size: int, rng: np.random.Generator, *, ants: int = 12, rounds: int = 25
) -> Bits:
    """Find a bit string of low cost, asking at most `ants * (rounds + 1)` costs and none twice.

    A bit flips with probability |tanh| of an ant's walk plus its Levy step.
    The paper's Levy step size of 1 would flip half of all bits to the end, so here it is 1 / `size`.
    """
    costs: dict[bytes, float] = {}

    def fittest(population: Bits) -> Bits:
        distinct = {bits.tobytes(): bits for bits in population}
        costs.update({key: cost(bits) for key, bits in distinct.items() if key not in costs})
        return np.array([distinct[key] for key in sorted(distinct, key=costs.__getitem__)[:ants]])

    def flip(centres: Bits, walk: Points, levy: Points) -> Bits:
        return centres ^ (rng.random(centres.shape) < np.abs(np.tanh(walk + levy / size)))

    antlions = fittest(rng.random((ants, size)) < 0.5)
    for step in range(rounds):
        children = _ants(antlions, ants, step, rounds, rng, flip)
        antlions = fittest(np.concatenate([antlions, children]))
    elite: Bits = antlions[0]
    return elite


def _shift(levy_size: float, centres: Points, walk: Points, levy: Points) -> Points:
    return centres + walk + levy_size * levy


def _ants(
    antlions: NDArray[Any],
    count: int,
    step: int,
    rounds: int,
    rng: np.random.Generator,
    move: Callable[[NDArray[Any], Points, Points], NDArray[Any]],
) -> NDArray[Any]:
    """Walk each ant around an antlion picked by roulette and around the elite, and cross the two over.

    The antlions come best first. `move` applies a walk and a Levy step to its centres.
    """
    odds = 1 / np.arange(1, len(antlions) + 1)
    centres = antlions[[rng.choice(len(antlions), count, p=odds / odds.sum()), np.zeros(count, int)]]
    walks = rng.choice([-1, 1], (rounds + 1, *centres.shape)).cumsum(axis=0)
    position = 2 * (walks[step] - walks.min(axis=0)) / np.ptp(walks, axis=0) - 1
    around_chosen, around_elite = move(
        centres, position / shrink_ratio((step + 1) / rounds), levy_steps(rng, centres.shape)
    )
    return cast("NDArray[Any]", np.where(rng.random(around_elite.shape) < 0.5, around_chosen, around_elite))

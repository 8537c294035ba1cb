"""The modified ant lion optimiser (MALO): a binary search with Levy flight and crossover."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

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


def levy_steps(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Draw heavy-tailed steps by Mantegna's method."""
    spread: NDArray[np.float64] = np.abs(rng.normal(size=shape)) ** (1 / LEVY_BETA)
    return rng.normal(0, _LEVY_SIGMA, shape) / spread


def shrink_ratio(progress: float) -> float:
    """How many times narrower than the whole space a trap is, at a share of the run."""
    passed = sum(progress > share for share in _SHRINK_AT)
    return 1 + 10.0 ** (passed + 1) * progress if passed else 1.0


def minimise_bits(
    cost: Callable[[Bits], float], size: int, rng: np.random.Generator, *, ants: int = 12, rounds: int = 25
) -> Bits:
    """Find a bit string of low cost, asking at most `ants * (rounds + 1)` costs and none twice.

    Each ant walks around an antlion picked by roulette and around the elite. A Levy step is added to
    each walk, and a bit flips with probability |tanh| of the sum; uniform crossover then joins the two.
    The paper's Levy step size of 1 would flip half of all bits to the end, so here it is 1 / `size`.
    """
    costs: dict[bytes, float] = {}

    def fittest(population: Bits) -> Bits:
        distinct = {bits.tobytes(): bits for bits in population}
        costs.update({key: cost(bits) for key, bits in distinct.items() if key not in costs})
        return np.array([distinct[key] for key in sorted(distinct, key=costs.__getitem__)[:ants]])

    antlions = fittest(rng.random((ants, size)) < 0.5)
    for step in range(rounds):
        odds = 1 / np.arange(1, len(antlions) + 1)
        centres = antlions[[rng.choice(len(antlions), ants, p=odds / odds.sum()), np.zeros(ants, int)]]
        walks = rng.choice([-1, 1], (rounds + 1, *centres.shape)).cumsum(axis=0)
        position = 2 * (walks[step] - walks.min(axis=0)) / np.ptp(walks, axis=0) - 1
        moves = position / shrink_ratio((step + 1) / rounds) + levy_steps(rng, centres.shape) / size
        around_chosen, around_elite = centres ^ (rng.random(centres.shape) < np.abs(np.tanh(moves)))
        children = np.where(rng.random((ants, size)) < 0.5, around_chosen, around_elite)
        antlions = fittest(np.concatenate([antlions, children]))
    elite: Bits = antlions[0]
    return elite

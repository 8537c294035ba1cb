"""What the population methods share.

A method is a generator. It yields a batch of points in the box [-1, 1], and is sent the points that were
really tried with their costs, which are infinite where a trial failed or has not finished. So a method
holds no state that cannot be rebuilt from a list of trials.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]

# A population of about the root of the budget balances breadth against the number of rounds.
SMALLEST_POPULATION = 4
LARGEST_POPULATION = 50
POPULATION_PER_ROOT_EVALUATION = 0.7


class Flock(NamedTuple):
    """Points, one to a row, and their costs."""

    points: Points
    costs: Points

    @property
    def best(self) -> Points:
        best: Points = self.points[self.costs.argmin()]
        return best

    def improved_by(self, tried: "Flock") -> "Flock":
        """Each member moves to its tried point if that is no worse."""
        moves = (tried.costs <= self.costs) & np.isfinite(tried.costs)
        return Flock(
            np.where(moves[:, None], tried.points, self.points), np.where(moves, tried.costs, self.costs)
        )

    def fittest(self, count: int) -> "Flock":
        """The best members, best first."""
        order = np.argsort(self.costs, kind="stable")[:count]
        return Flock(self.points[order], self.costs[order])

    def joined(self, other: "Flock") -> "Flock":
        return Flock(np.concatenate([self.points, other.points]), np.concatenate([self.costs, other.costs]))


@dataclass(frozen=True, slots=True)
class Run:
    """One run of a method. With `published` it follows its paper's rule, bias and all."""

    dimensions: int
    evaluations: int
    rng: np.random.Generator
    published: bool = False

    @property
    def size(self) -> int:
        """The population: an even number."""
        wanted = 2 * round(POPULATION_PER_ROOT_EVALUATION * math.sqrt(self.evaluations) / 2)
        return min(max(wanted, SMALLEST_POPULATION), LARGEST_POPULATION)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.dimensions

    def rounds(self, batches_per_round: int = 1) -> int:
        """How many rounds the budget allows after the first population."""
        return max(1, math.ceil((self.evaluations / self.size - 1) / batches_per_round))

    def scatter(self) -> Points:
        """A population spread evenly over the box."""
        return self.rng.uniform(-1, 1, self.shape)

    def others(self) -> NDArray[np.int64]:
        """For each member, another one at random."""
        return (np.arange(self.size) + self.rng.integers(1, self.size, self.size)) % self.size


Moves = Generator[Points, Flock, None]
Method = Callable[[Run], Moves]


def inside(points: Points) -> Points:
    """The nearest points of the box."""
    return np.clip(points, -1, 1)

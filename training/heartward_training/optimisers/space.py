"""One description of a search space, and its map to the box [-1, 1] in which the optimisers move."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna import Trial
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from heartward_training.optimisers.swarm import Points

Settings = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Real:
    """A number from `low` to `high`, spread evenly or, with `log`, by ratio."""

    low: float
    high: float
    log: bool = False

    def distribution(self) -> BaseDistribution:
        return FloatDistribution(self.low, self.high, log=self.log)

    def suggest(self, trial: Trial, name: str) -> float:
        return trial.suggest_float(name, self.low, self.high, log=self.log)

    def value_at(self, share: float) -> float:
        if self.log:
            value = math.exp(math.log(self.low) + share * math.log(self.high / self.low))
        else:
            value = self.low + share * (self.high - self.low)
        return min(max(value, self.low), self.high)

    def share_of(self, value: float) -> float:
        if self.low == self.high:
            return 0.5
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True, slots=True)
class Whole:
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int
    log: bool = False

    def distribution(self) -> BaseDistribution:
        return IntDistribution(self.low, self.high, log=self.log)

    def suggest(self, trial: Trial, name: str) -> int:
        return trial.suggest_int(name, self.low, self.high, log=self.log)

    def value_at(self, share: float) -> int:
        return min(max(round(self._widened().value_at(share)), self.low), self.high)

    def share_of(self, value: int) -> float:
        return self._widened().share_of(value)

    def _widened(self) -> Real:
        """Half a step more at each end gives the ends a full share of the box."""
        return Real(self.low - 0.5, self.high + 0.5, self.log)


@dataclass(frozen=True, slots=True)
class Choice:
    """One of some options. The swarms take neighbours in the list to be alike."""

    options: tuple[str | int | float | bool, ...]

    def distribution(self) -> BaseDistribution:
        return CategoricalDistribution(self.options)

    def suggest(self, trial: Trial, name: str) -> Any:
        return trial.suggest_categorical(name, self.options)

    def value_at(self, share: float) -> Any:
        return self.options[min(int(share * len(self.options)), len(self.options) - 1)]

    def share_of(self, value: Any) -> float:
        return (self.options.index(value) + 0.5) / len(self.options)


Space = Mapping[str, Real | Whole | Choice]


def settings_at(space: Space, point: Points) -> Settings:
    """The settings at a point of the box."""
    shares = ((point + 1) / 2).tolist()
    return {name: axis.value_at(share) for (name, axis), share in zip(space.items(), shares, strict=True)}


def point_of(space: Space, settings: Settings) -> Points:
    """The point of the box that has these settings."""
    return np.array([2 * axis.share_of(settings[name]) - 1 for name, axis in space.items()])

"""The population methods as an Optuna sampler."""

import math
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from heartward_training.optimisers.methods import endless
from heartward_training.optimisers.space import Space, point_of, settings_at
from heartward_training.optimisers.swarm import Flock, Points, Run


class SwarmSampler(BaseSampler):
    """Samples by one of `METHODS`, which it replays from the study's trials each time.

    Having no state of its own, it resumes exactly, and workers on several machines share one population
    if they share a seed. The trials that did not fail fill the method's batches in order. One that was
    pruned, or is still running, counts as the worst; an enqueued one takes its place with its own settings.
    """

    def __init__(
        self, method: str, space: Space, *, trials: int, seed: int = 0, published: bool = False
    ) -> None:
        self._method, self._space, self._trials = method, space, trials
        self._seed, self._published = seed, published
        self._outside_the_space = RandomSampler()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {name: axis.distribution() for name, axis in self._space.items()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        earlier = [
            other
            for other in study.get_trials(deepcopy=False)
            if other.number < trial.number and other.state != TrialState.FAIL
        ]
        sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        run = Run(len(self._space), self._trials, np.random.default_rng(self._seed), self._published)
        moves = endless(self._method, run)
        batch = next(moves)
        while len(earlier) >= len(batch):
            done, earlier = earlier[: len(batch)], earlier[len(batch) :]
            points = [self._tried(point, other) for point, other in zip(batch, done, strict=True)]
            costs = [
                sign * other.values[0] if other.state == TrialState.COMPLETE else math.inf for other in done
            ]
            batch = moves.send(Flock(np.array(points), np.array(costs)))
        return settings_at(self._space, batch[len(earlier)])

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._outside_the_space.sample_independent(study, trial, param_name, param_distribution)

    def _tried(self, proposed: Points, trial: FrozenTrial) -> Points:
        """Where a trial was. The proposal is finer than rounded settings, so it stands where it fits them."""
        settings = settings_at(self._space, proposed)
        tried = settings | {name: value for name, value in trial.params.items() if name in settings}
        return proposed if tried == settings else point_of(self._space, tried)

"""Run a search as an Optuna study, which gives it storage, resuming, pruning and shared workers."""

import math
import os
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

import optuna
import psutil
from optuna import Study, Trial
from optuna.samplers import BaseSampler, CmaEsSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import NullPool
from sqlalchemy.exc import SQLAlchemyError

from heartward_shared.errors import HeartwardError
from heartward_training.optimisers.methods import METHODS
from heartward_training.optimisers.sampler import SwarmSampler
from heartward_training.optimisers.space import Settings, Space

OPTIMISERS = (*METHODS, "tpe", "cma-es", "random")
# The winners of `heartward reproduce optimizers`, by its number of evaluations.
WINNERS = {40: "tpe", 200: "ant-lion"}

Objective = Callable[[Settings, Trial], float]


def make_sampler(
    optimiser: str, space: Space, *, trials: int, seed: int = 0, published: bool = False
) -> BaseSampler:
    """The Optuna sampler of one of `OPTIMISERS`. `published` asks for a paper's own rule."""
    if optimiser in METHODS:
        return SwarmSampler(optimiser, space, trials=trials, seed=seed, published=published)
    if optimiser == "tpe":
        return TPESampler(seed=seed)
    if optimiser == "cma-es":
        return CmaEsSampler(seed=seed, warn_independent_sampling=False)
    if optimiser == "random":
        return RandomSampler(seed)
    raise HeartwardError(f"there is no optimiser called {optimiser}: choose from {', '.join(OPTIMISERS)}")


def search(
    objective: Objective,
    space: Space,
    *,
    trials: int,
    optimiser: str | None = None,
    published: bool = False,
    seed: int = 0,
    maximise: bool = False,
    first: Sequence[Settings] = (),
    storage: Path | str | None = None,
    name: str = "search",
    on_trial: Callable[[Study], None] = lambda study: None,
) -> Study:
    """Try settings until the study has `trials` finished trials, counting earlier runs and other workers.

    Args:
        objective: Gives the cost of some settings, or their score with `maximise`. It may report to the
            trial and raise `optuna.TrialPruned`.
        space: What may vary.
        trials: The budget.
        optimiser: One of `OPTIMISERS`; by default the measured winner at the nearest budget.
        published: Follow the optimiser's paper, bias and all.
        seed: Workers that share a study need the same one.
        maximise: Higher is better.
        first: Settings to try before any others.
        storage: A SQLite file or a database URL. The same storage and `name` resume; None keeps nothing.
        name: The study's name in the storage.
        on_trial: Called at the start and after each trial.
    """
    optimiser = optimiser or WINNERS[min(WINNERS, key=lambda budget: abs(math.log(budget / trials)))]
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if isinstance(storage, Path):
        storage.parent.mkdir(parents=True, exist_ok=True)
        storage = f"sqlite:///{storage}"
    try:
        # With no pool, no connection outlives its query, and the study needs no closing.
        database = None if storage is None else optuna.storages.RDBStorage(storage, {"poolclass": NullPool})
    except (SQLAlchemyError, ImportError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise HeartwardError(f"the study's storage cannot be opened: {cause}") from error
    study = optuna.create_study(
        storage=database,
        study_name=name,
        direction="maximize" if maximise else "minimize",
        load_if_exists=True,
    )
    _fail_orphans(study)
    # A sampler that draws from a stream would repeat its earlier draws in a resumed run or a second worker.
    own_seed = seed if optimiser in METHODS else seed + len(study.get_trials(deepcopy=False))
    study.sampler = make_sampler(optimiser, space, trials=trials, seed=own_seed, published=published)
    for settings in first:
        if not any(
            settings == _settings_of(trial) for trial in study.trials if trial.state != TrialState.FAIL
        ):
            study.enqueue_trial(settings, user_attrs={"settings": settings})

    def run(trial: Trial) -> float:
        trial.set_user_attr("worker", [socket.gethostname(), os.getpid(), psutil.Process().create_time()])
        return objective({key: axis.suggest(trial, key) for key, axis in space.items()}, trial)

    on_trial(study)
    while len(finished(study)) < trials:
        study.optimize(run, n_trials=1)
        on_trial(study)
    return study


def finished(study: Study) -> list[FrozenTrial]:
    """The trials that count against the budget."""
    return study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))


def _settings_of(trial: FrozenTrial) -> Settings:
    settings: Settings = trial.user_attrs.get("settings", trial.params)
    return settings


def _fail_orphans(study: Study) -> None:
    """Give up the trials that a killed process on this machine left running, so that they are run again."""
    for trial in study.get_trials(deepcopy=False, states=(TrialState.RUNNING,)):
        host, pid, started = trial.user_attrs.get("worker", (None, None, None))
        if host == socket.gethostname() and not _is_running(pid, started):
            study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)


def _is_running(pid: int, started: float) -> bool:
    try:
        process = psutil.Process(pid)
        return process.create_time() == started and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

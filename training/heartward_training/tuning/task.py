"""What the tuner asks of each model that it can tune."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from heartward_analysis.model_folder import read_manifest
from heartward_shared.errors import HeartwardError
from heartward_training.job import Figures, Job
from heartward_training.optimisers.space import Settings, Space
from heartward_training.tuning.own_records import OwnFolder

# The figure that is maximised.
SCORE = "score"
# The least of the timings in this long is steady even on a busy machine.
TIMING_S = 1.0


@dataclass(frozen=True, slots=True)
class Sources:
    """What a task learns from.

    Attributes:
        job: The public databases, the work folder, and where the winner goes.
        base_dir: Holds the model to beat; None is the shipped one.
        validation_dir: Holds an ECG model whose wave network never saw one fold of the patients.
        own: The user's own records.
        sizes: Hyperparameters for a paper's network, in place of its defaults.
    """

    job: Job
    base_dir: Path | None = None
    validation_dir: Path | None = None
    own: OwnFolder | None = None
    sizes: Settings = field(default_factory=dict)


class Task(Protocol):
    """One model's search. The `architecture` setting is a `Choice`.

    Attributes:
        model_name: The folder that is written.
        space: What may vary.
        architectures: All that can be asked for by name, which may be more than the space has.
        incumbent: The settings of the model to beat.
        latency_per: What one `latency_ms` is the time of.
        shape: The settings that the latency depends on.
        method: How the score is measured, in sentences for the card.
    """

    model_name: str
    space: Space
    architectures: tuple[str, ...]
    incumbent: Settings
    latency_per: str
    shape: tuple[str, ...]
    method: str

    def latency_ms(self, settings: Settings) -> float:
        """The CPU time of the graphs that these settings would give, as they are served."""

    def validate(self, settings: Settings, seed: int, effort: float = 1.0) -> Figures:
        """Train for a share of the steps, and measure on the other patients. One figure is the `SCORE`."""

    def write(self, settings: Settings) -> None:
        """Train on all the patients, and write the model's folder."""


def read_recipe_result(folder: Path) -> tuple[str, Settings]:
    """The architecture and hyperparameters of a model that `heartward reproduce` wrote."""
    settings = read_manifest(folder).settings
    if not {"architecture", "hyperparameters"} <= settings.keys():
        raise HeartwardError(f"{folder} is not a network that `heartward reproduce` wrote")
    return settings["architecture"], settings["hyperparameters"]


def cpu_ms(run: Callable[[], object]) -> float:
    """The CPU time of one call."""
    spans_s: list[float] = []
    while sum(spans_s) < TIMING_S:
        start_s = time.thread_time()
        run()
        spans_s.append(time.thread_time() - start_s)
    return 1000 * min(spans_s)


def with_own(public: Mapping[str, float], own_score: float | None) -> Figures:
    """Let the user's own patients count for half of the score, if there are any."""
    if own_score is None:
        return dict(public)
    return {**public, "own": own_score, SCORE: (public[SCORE] + own_score) / 2}

"""What `heartward train` and `heartward evaluate` ask of a model's package.

Each package exposes `train(job: Job) -> None` and `evaluate(job: Job) -> Figures`.
"""

from dataclasses import dataclass
from pathlib import Path

Figures = dict[str, float]
# The name of a model's own network, among those of the papers.
OWN_ARCHITECTURE = "heartward"


@dataclass(frozen=True, slots=True)
class Job:
    """One training or evaluation run.

    Attributes:
        data_dir: The folder of the public databases.
        models_dir: Training writes `models_dir / name`; evaluation reads it and rewrites its card.
        work_dir: This model's folder for checkpoints, prepared data and cross-validation models.
        fold: The patient-wise fold to hold out, or None to use all the training patients.
        quick: Use a few records and steps, to try the whole path in seconds.
    """

    data_dir: Path
    models_dir: Path
    work_dir: Path
    fold: int | None = None
    quick: bool = False

"""CAMUS (Leclerc et al. 2019): two apical views of each patient, at end diastole and end systole."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from heartward_analysis.echo import EchoStudy, View, prepare_study
from heartward_shared.errors import HeartwardError
from heartward_shared.formats.echo import EchoClip
from heartward_training.job import Job

VIEWS = {View.A4C: "4CH", View.A2C: "2CH"}
PHASES = ("ED", "ES")
CAVITY, MYOCARDIUM, ATRIUM = 1, 2, 3
FOLD_COUNT = 8
QUICK_PATIENTS = 32


@dataclass(frozen=True, slots=True)
class Patient:
    """One patient's frames and the experts' masks, both shaped (view, phase, row, column)."""

    name: str
    frames: NDArray[np.uint8]
    masks: NDArray[np.uint8]
    ejection_fraction: float

    def study(self, views: Sequence[View]) -> EchoStudy:
        """Prepare these views as if their frames had been uploaded as stills."""
        frames = dict(zip(VIEWS, self.frames, strict=True))
        return prepare_study(
            {view: [EchoClip(self.name, still[None]) for still in frames[view]] for view in views}
        )


def _pictures(folder: Path, name: str, suffix: str) -> NDArray[np.uint8]:
    def read(view: str, phase: str) -> NDArray[np.uint8]:
        with Image.open(folder / f"{name}_{view}_{phase}{suffix}") as picture:
            return np.array(picture.convert("L"))

    return np.array([[read(view, phase) for phase in PHASES] for view in VIEWS.values()])


def load_patients(data_dir: Path, split: str, limit: int | None = None) -> list[Patient]:
    """Read the first `limit` patients of a split, `train` or `val`."""
    folder = data_dir / "camus"
    try:
        with (folder / "patients.csv").open(newline="", encoding="utf-8") as table:
            rows = [row for row in csv.DictReader(table) if row["split"] == split]
        return [
            Patient(
                row["Patient"],
                _pictures(folder / "images", row["Patient"], ".jpg"),
                _pictures(folder / "masks", row["Patient"], ".png"),
                float(row["EF_masks"]),
            )
            for row in rows[:limit]
        ]
    except OSError as error:
        raise HeartwardError(f"cannot read CAMUS in {folder}: {error}") from error


def split_fold(patients: Sequence[Patient], fold: int) -> tuple[list[Patient], list[Patient]]:
    """Give the patients outside a fold, and those in it."""
    if fold >= FOLD_COUNT:
        raise HeartwardError(f"CAMUS has folds 0 to {FOLD_COUNT - 1}")
    kept = [patient for index, patient in enumerate(patients) if index % FOLD_COUNT != fold]
    return kept, list(patients[fold::FOLD_COUNT])


def training_patients(job: Job) -> list[Patient]:
    """Give all whom a job may learn or calibrate from."""
    patients = load_patients(job.data_dir, "train", QUICK_PATIENTS if job.quick else None)
    return patients if job.fold is None else split_fold(patients, job.fold)[0]


def scored_patients(job: Job) -> list[Patient]:
    """Give the job's fold of `train` if it names one, else `val`."""
    limit = QUICK_PATIENTS if job.quick else None
    if job.fold is None:
        return load_patients(job.data_dir, "val", limit)
    return split_fold(load_patients(job.data_dir, "train", limit), job.fold)[1]

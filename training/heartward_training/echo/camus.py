"""CAMUS (Leclerc et al. 2019): two apical views of each patient, at end diastole and end systole."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from heartward_analysis.echo import EchoStudy, View, prepare_study
from heartward_analysis.echo.discs import ejection_fraction, slice_cavity
from heartward_analysis.echo.sector import FRAME_SIZE
from heartward_shared.errors import HeartwardError
from heartward_shared.formats.echo import EchoClip
from heartward_training.job import Job

VIEWS = {View.A4C: "4CH", View.A2C: "2CH"}
PHASES = ("ED", "ES")
CAVITY, MYOCARDIUM, ATRIUM = 1, 2, 3
SPLIT_FILES = {"train": "subgroup_training.txt", "val": "subgroup_validation.txt"}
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


def _small_patients(folder: Path, split: str) -> Iterator[Patient]:
    """Read the compact layout: `patients.csv`, with 224-pixel `images` and `masks`."""
    with (folder / "patients.csv").open(newline="", encoding="utf-8-sig") as table:
        rows = [row for row in csv.DictReader(table) if row["split"] == split]
    for row in rows:
        name = row["Patient"]
        frames, masks = _pictures(folder / "images", name, ".jpg"), _pictures(folder / "masks", name, ".png")
        yield Patient(name, frames, masks, float(row["EF_masks"]))


def _volumes(folder: Path, suffix: str, resampling: Image.Resampling) -> NDArray[np.uint8]:
    def read(view: str, phase: str) -> NDArray[np.uint8]:
        volume = nibabel.Nifti1Image.from_filename(folder / f"{folder.name}_{view}_{phase}{suffix}.nii.gz")
        picture = Image.fromarray(volume.get_fdata().squeeze().T.astype(np.uint8))
        return np.asarray(picture.resize((FRAME_SIZE, FRAME_SIZE), resampling))

    return np.array([[read(view, phase) for phase in PHASES] for view in VIEWS.values()])


def _published_patients(folder: Path, split: str) -> Iterator[Patient]:
    """Read the publisher's layout, and take the ejection fraction from the masks."""
    for name in (folder / "database_split" / SPLIT_FILES[split]).read_text(encoding="utf-8").split():
        frames = _volumes(folder / "database_nifti" / name, "", Image.Resampling.BICUBIC)
        masks = _volumes(folder / "database_nifti" / name, "_gt", Image.Resampling.NEAREST)
        discs = [(slice_cavity(diastole), slice_cavity(systole)) for diastole, systole in masks == CAVITY]
        yield Patient(name, frames, masks, ejection_fraction(discs))


def load_patients(data_dir: Path, split: str, limit: int | None = None) -> list[Patient]:
    """Read the first `limit` patients of a split, `train` or `val`."""
    folder = data_dir / "camus"
    reader = _small_patients if (folder / "patients.csv").exists() else _published_patients
    try:
        return list(islice(reader(folder, split), limit))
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

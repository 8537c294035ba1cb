"""Read the UCI heart disease tables as clinical records."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.risk.record import (
    ITEM_BITS,
    ITEMS,
    PATTERN_COUNT,
    ClinicalRecord,
    encode,
    pattern_of,
)
from heartward_shared.errors import HeartwardError

HOSPITALS = {
    "cleveland": "cleveland",
    "hungary": "hungarian",
    "switzerland": "switzerland",
    "long_beach": "va",
}
ALL_ITEMS = PATTERN_COUNT - 1
BEDSIDE_ITEMS = sum(
    ITEM_BITS[item]
    for item in ("resting_systolic_mmhg", "cholesterol_mg_dl", "fasting_glucose_over_120", "resting_ecg")
)
WITHOUT_IMAGING = ALL_ITEMS & ~ITEM_BITS["fluoroscopy_vessels"] & ~ITEM_BITS["thallium"]

# The tables' columns are in the order of ITEMS; these are the codes of heart-disease.names.
_CODES: dict[str, dict[float, Any]] = {
    "sex": {0: "female", 1: "male"},
    "chest_pain": {1: "typical", 2: "atypical", 3: "non_anginal", 4: "none"},
    "resting_ecg": {0: "normal", 1: "st_t_abnormality", 2: "hypertrophy"},
    "exercise_st_slope": {1: "up", 2: "flat", 3: "down"},
    "fluoroscopy_vessels": {0: 0, 1: 1, 2: 2, 3: 3},
    "thallium": {3: "normal", 6: "fixed_defect", 7: "reversible_defect"},
}
_ZERO_MEANS_MISSING = ("resting_systolic_mmhg", "cholesterol_mg_dl")


@dataclass(frozen=True, slots=True)
class Cohort:
    """Patients, one a row, and whether angiography found disease."""

    records: list[ClinicalRecord]
    diseased: NDArray[np.bool_]

    @property
    def features(self) -> NDArray[np.float64]:
        """The coded items, with NaN for the unknown."""
        return np.array([encode(record) for record in self.records])

    @property
    def patterns(self) -> NDArray[np.int64]:
        """Which items each patient has."""
        return np.array([pattern_of(record) for record in self.records])

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Keep some patients."""
        return type(self)([self.records[row] for row in rows], self.diseased[rows])


def read_cohort(data_dir: Path, hospital: str) -> Cohort:
    """Read one of `HOSPITALS`."""
    path = data_dir / "uci-heart-disease" / f"processed.{HOSPITALS[hospital]}.data"
    if not path.is_file():
        raise HeartwardError(f"{path} is missing: fetch it with `heartward data`")
    table = np.genfromtxt(path, delimiter=",", missing_values="?")
    return Cohort([_record(row) for row in table[:, :-1].tolist()], table[:, -1] > 0)


def _record(row: list[float]) -> ClinicalRecord:
    values = {
        # A negative ST depression is an elevation, which is no depression.
        item: _CODES[item][value] if item in _CODES else max(value, 0)
        for item, value in zip(ITEMS, row, strict=True)
        if not np.isnan(value) and not (value == 0 and item in _ZERO_MEANS_MISSING)
    }
    return ClinicalRecord.model_validate({"heart_disease_suspected": True, **values})

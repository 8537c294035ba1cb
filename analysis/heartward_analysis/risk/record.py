"""What a clinician tells the risk model, and how each item becomes a number."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field


class ClinicalRecord(BaseModel):
    """The items of the Cleveland study. Leave out whatever is not known.

    The bounds refuse typing errors and wrong units; the model's own range is narrower.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        json_schema_extra={
            "examples": [
                {"heart_disease_suspected": True, "age_years": 63, "sex": "male", "chest_pain": "atypical"}
            ]
        },
    )

    heart_disease_suspected: bool
    age_years: Annotated[float, Field(ge=0, le=125, strict=True)] | None = None
    sex: Literal["female", "male"] | None = None
    chest_pain: Literal["typical", "atypical", "non_anginal", "none"] | None = None
    resting_systolic_mmhg: Annotated[float, Field(ge=40, le=300, strict=True)] | None = None
    cholesterol_mg_dl: Annotated[float, Field(ge=40, le=2000, strict=True)] | None = None
    fasting_glucose_over_120: bool | None = None
    resting_ecg: Literal["normal", "st_t_abnormality", "hypertrophy"] | None = None
    exercise_max_heart_rate_bpm: Annotated[float, Field(ge=30, le=300, strict=True)] | None = None
    exercise_angina: bool | None = None
    exercise_st_depression_mm: Annotated[float, Field(ge=0, le=15, strict=True)] | None = None
    exercise_st_slope: Literal["up", "flat", "down"] | None = None
    fluoroscopy_vessels: Annotated[int, Field(ge=0, le=3, strict=True)] | None = None
    thallium: Literal["normal", "fixed_defect", "reversible_defect"] | None = None


REQUIRED_ITEMS = ("age_years", "sex", "chest_pain")
ITEM_NAMES = {
    "age_years": "age",
    "sex": "sex",
    "chest_pain": "the kind of chest pain",
    "resting_systolic_mmhg": "resting pressure",
    "cholesterol_mg_dl": "cholesterol",
    "fasting_glucose_over_120": "fasting glucose",
    "resting_ecg": "the resting ECG",
    "exercise_max_heart_rate_bpm": "top heart rate on exercise",
    "exercise_angina": "angina on exercise",
    "exercise_st_depression_mm": "ST depression on exercise",
    "exercise_st_slope": "ST slope on exercise",
    "fluoroscopy_vessels": "fluoroscopy",
    "thallium": "the thallium scan",
}
ITEMS = tuple(ITEM_NAMES)
OPTIONAL_ITEMS = tuple(item for item in ITEMS if item not in REQUIRED_ITEMS)
MEASURED_ITEMS = (
    "age_years",
    "resting_systolic_mmhg",
    "cholesterol_mg_dl",
    "exercise_max_heart_rate_bpm",
    "exercise_st_depression_mm",
)

# Each feature's item and coding. Skewed items are straightened, since a discriminant assumes bell curves.
FEATURES: tuple[tuple[str, Callable[[Any], float]], ...] = (
    ("age_years", float),
    ("sex", lambda sex: sex == "male"),
    ("chest_pain", lambda pain: pain == "atypical"),
    ("chest_pain", lambda pain: pain == "non_anginal"),
    ("chest_pain", lambda pain: pain == "none"),
    ("resting_systolic_mmhg", float),
    ("cholesterol_mg_dl", math.log),
    ("fasting_glucose_over_120", float),
    ("resting_ecg", lambda ecg: ecg != "normal"),
    ("exercise_max_heart_rate_bpm", float),
    ("exercise_angina", float),
    ("exercise_st_depression_mm", math.sqrt),
    ("exercise_st_slope", lambda slope: slope != "up"),
    ("fluoroscopy_vessels", math.sqrt),
    ("thallium", lambda scan: scan != "normal"),
    ("thallium", lambda scan: scan == "reversible_defect"),
)
FEATURE_ITEMS = np.array([item for item, _ in FEATURES])
# A pattern is a number with a bit set for each optional item that is known.
ITEM_BITS = {item: 1 << place for place, item in enumerate(OPTIONAL_ITEMS)}
PATTERN_COUNT = 1 << len(OPTIONAL_ITEMS)


def encode(record: ClinicalRecord) -> NDArray[np.float64]:
    """Give a record's features, with NaN for the unknown."""
    values = dict(record)
    return np.array([math.nan if values[item] is None else code(values[item]) for item, code in FEATURES])


def pattern_of(record: ClinicalRecord) -> int:
    """Say which optional items are known."""
    return sum(bit for item, bit in ITEM_BITS.items() if getattr(record, item) is not None)

"""A patient's vital-sign limits."""

from dataclasses import dataclass

from heartward_shared.errors import HeartwardError

# What a clinician may set. Past these a limit would either never alert or never stop.
LIMIT_BOUNDS = {
    "low_spo2_percent": (75, 96),
    "severe_desaturation_percent": (70, 92),
    "hypotension_mmhg": (70, 140),
    "severe_hypotension_mmhg": (60, 120),
    "hypertension_mmhg": (120, 240),
    "diastolic_hypertension_mmhg": (80, 150),
    "fever_c": (37, 41),
    "hypothermia_c": (31, 36.5),
    "bradycardia_bpm": (30, 80),
    "extreme_bradycardia_bpm": (25, 60),
    "tachycardia_bpm": (80, 200),
    "extreme_tachycardia_bpm": (100, 220),
}
_ORDERS = (
    ("severe_desaturation_percent", "low_spo2_percent"),
    ("severe_hypotension_mmhg", "hypotension_mmhg"),
    ("hypotension_mmhg", "hypertension_mmhg"),
    ("extreme_bradycardia_bpm", "bradycardia_bpm"),
    ("tachycardia_bpm", "extreme_tachycardia_bpm"),
)


class VitalLimitsError(HeartwardError, ValueError):
    """A limit is out of bounds, or out of order with another."""


@dataclass(frozen=True, slots=True)
class VitalLimits:
    """Adult defaults. A reading must pass a limit to breach it. Pressures are systolic unless named."""

    low_spo2_percent: float = 90  # where the oxygen dissociation curve turns steep
    severe_desaturation_percent: float = 85
    hypotension_mmhg: float = 90  # NEWS2's highest score starts here
    severe_hypotension_mmhg: float = 80
    hypertension_mmhg: float = 180  # 180/120 is the usual mark of a hypertensive crisis
    diastolic_hypertension_mmhg: float = 120
    fever_c: float = 38.0  # NEWS2 scores above this
    hypothermia_c: float = 35.0
    bradycardia_bpm: float = 50  # NEWS2 scores from here down
    extreme_bradycardia_bpm: float = 40  # as in the PhysioNet/CinC 2015 challenge
    tachycardia_bpm: float = 120
    extreme_tachycardia_bpm: float = 140  # the same challenge

    def __post_init__(self) -> None:
        for name, (lowest, highest) in LIMIT_BOUNDS.items():
            if not lowest <= getattr(self, name) <= highest:
                raise VitalLimitsError(f"{name} must be from {lowest} to {highest}")
        for lower, upper in _ORDERS:
            if getattr(self, lower) > getattr(self, upper):
                raise VitalLimitsError(f"{lower} must not be above {upper}")

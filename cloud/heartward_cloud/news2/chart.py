"""NEWS2's chart: points for each parameter, and the risk of their sum."""

from bisect import bisect_left
from collections.abc import Collection
from enum import StrEnum, auto
from math import floor


class Consciousness(StrEnum):
    """ACVPU. Confusion counts only if it is new."""

    ALERT = auto()
    CONFUSION = auto()
    VOICE = auto()
    PAIN = auto()
    UNRESPONSIVE = auto()


class Risk(StrEnum):
    """`low_medium` is a low sum in which one parameter scores 3."""

    LOW = auto()
    LOW_MEDIUM = auto()
    MEDIUM = auto()
    HIGH = auto()


Value = float | bool | Consciousness
PARAMETERS = (
    "respiration_per_min",
    "spo2_percent",
    "on_oxygen",
    "systolic_mmhg",
    "pulse_bpm",
    "consciousness",
    "temperature_c",
)
RED_POINTS = 3
OXYGEN_POINTS = 2
MEDIUM_FROM = 5
HIGH_FROM = 7

# The top of each band but the last, and each band's points. Temperature is in tenths of a degree.
_Bands = tuple[tuple[int, ...], tuple[int, ...]]
_BANDS: dict[str, _Bands] = {
    "respiration_per_min": ((8, 11, 20, 24), (3, 1, 0, 2, 3)),
    "spo2_percent": ((91, 93, 95), (3, 2, 1, 0)),
    "systolic_mmhg": ((90, 100, 110, 219), (3, 2, 1, 0, 3)),
    "pulse_bpm": ((40, 50, 90, 110, 130), (3, 1, 0, 1, 2, 3)),
    "temperature_c": ((350, 360, 380, 390), (3, 1, 0, 1, 2)),
}
_SCALE_2_ON_AIR: _Bands = ((83, 85, 87), (3, 2, 1, 0))
_SCALE_2_ON_OXYGEN: _Bands = ((83, 85, 87, 92, 94, 96), (3, 2, 1, 0, 1, 2, 3))


def points(parameter: str, value: Value, *, spo2_scale: int = 1, on_oxygen: bool = False) -> int:
    """Score one parameter, rounded as it would be written on the chart."""
    if isinstance(value, Consciousness):
        return 0 if value is Consciousness.ALERT else RED_POINTS
    if parameter == "on_oxygen":
        return OXYGEN_POINTS if value else 0
    tops, scores = _BANDS[parameter]
    if parameter == "spo2_percent" and spo2_scale == 2:
        tops, scores = _SCALE_2_ON_OXYGEN if on_oxygen else _SCALE_2_ON_AIR
    charted = floor(value * (10 if parameter == "temperature_c" else 1) + 0.5)
    return scores[bisect_left(tops, charted)]


def risk_of(scores: Collection[int]) -> Risk | None:
    """Judge the parameters' points. With some missing, this is the least risk, and low is unknown."""
    if sum(scores) >= HIGH_FROM:
        return Risk.HIGH
    if sum(scores) >= MEDIUM_FROM:
        return Risk.MEDIUM
    if RED_POINTS in scores:
        return Risk.LOW_MEDIUM
    return Risk.LOW if len(scores) == len(PARAMETERS) else None

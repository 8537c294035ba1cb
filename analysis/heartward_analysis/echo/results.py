"""What stage 2 answers."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import msgspec

from heartward_shared.errors import HeartwardError

# Guidelines call an ejection fraction of 50% or more preserved.
PRESERVED_PERCENT = 50.0


class EchoRefusedError(HeartwardError):
    """The pictures cannot give an ejection fraction."""


class View(StrEnum):
    """The apical four-chamber and two-chamber views."""

    A4C = "a4c"
    A2C = "a2c"


class Method(StrEnum):
    """Which model measures the ventricle."""

    SEGMENTATION = "segmentation"
    FASTER_RCNN = "faster_rcnn"


class EchoVerdict(StrEnum):
    """Where the whole interval lies: at or over 50%, under it, or on both sides."""

    NORMAL = "normal"
    REDUCED = "reduced"
    UNCERTAIN = "uncertain"

    @classmethod
    def of(cls, low: float, high: float) -> "EchoVerdict":
        """Judge an interval of ejection fraction."""
        if low >= PRESERVED_PERCENT:
            return cls.NORMAL
        return cls.REDUCED if high < PRESERVED_PERCENT else cls.UNCERTAIN


@dataclass(frozen=True, slots=True)
class ViewResult:
    """The beat that stands for a view: the middle one, by ejection fraction, of the `beats` measured.

    Frames are counted from 0 within the view's `loop`. Loops keep their order, and the stills come last.
    """

    view: View
    ejection_fraction: float
    beats: int
    loop: int
    end_diastole_frame: int
    end_systole_frame: int


@dataclass(frozen=True, slots=True)
class EchoResult:
    """An ejection fraction in percent, with the interval that holds the experts' figure 9 times in 10."""

    ejection_fraction: float
    interval: tuple[float, float]
    verdict: EchoVerdict
    views: tuple[ViewResult, ...]
    method: Method
    model_version: str
    simulated: bool
    overlay_png: bytes = field(repr=False)

    def summary(self) -> dict[str, Any]:
        """Give all but the picture, fit for JSON."""
        summary: dict[str, Any] = msgspec.to_builtins(self)
        del summary["overlay_png"]
        return summary

"""What the ECG analysis takes and gives. Times are seconds from a stream's first sample."""

from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.findings import AlertChange
from heartward_shared.alerts import AlertKind, Priority
from heartward_shared.errors import HeartwardError


class EcgError(HeartwardError):
    """The input cannot be analysed as ECG."""


@dataclass(frozen=True, slots=True)
class EcgLimits:
    """One patient's heart rate limits. The extreme defaults are those of the 2015 PhysioNet challenge."""

    extreme_bradycardia_bpm: float = 40.0
    bradycardia_bpm: float = 50.0
    tachycardia_bpm: float = 120.0
    extreme_tachycardia_bpm: float = 140.0

    def __post_init__(self) -> None:
        slow, fast = self.bradycardia_bpm, self.tachycardia_bpm
        if not 0 < self.extreme_bradycardia_bpm <= slow < fast <= self.extreme_tachycardia_bpm < np.inf:
            raise EcgError(
                "heart rate limits must rise in the order: extreme bradycardia, bradycardia, "
                "tachycardia, extreme tachycardia"
            )


class SignalQuality(StrEnum):
    """How far the newest signal can be trusted."""

    GOOD = auto()
    POOR = auto()
    LEAD_OFF = auto()


@dataclass(frozen=True, slots=True)
class Episode:
    """A stretch of one rhythm or condition, named like its alert. A brief one may raise no alert."""

    kind: AlertKind
    start_s: float
    end_s: float


@dataclass(frozen=True, slots=True)
class EcgAlert:
    """An alert of a whole recording; `ended_s` is None if its cause lasted to the end."""

    kind: AlertKind
    priority: Priority
    onset_s: float
    raised_s: float
    ended_s: float | None
    reason: str
    beat_times_s: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Variability:
    """Time-domain heart rate variability, over intervals between normal beats on clean signal."""

    sdnn_ms: float
    rmssd_ms: float
    pnn50_percent: float


@dataclass(slots=True)
class EcgUpdate:
    """What one step found for one patient. `episodes` are those that have just finished."""

    beat_times_s: NDArray[np.float64]
    beat_labels: str
    alerts: list[AlertChange]
    episodes: list[Episode]
    heart_rate_bpm: float | None
    quality: SignalQuality


@dataclass(frozen=True, slots=True)
class EcgSummary:
    """One patient's last five minutes. None is unknown; burdens and shares run from 0 to 1.

    Attributes:
        duration_s: How much signal the summary covers.
        heart_rate_bpm: The mean rate on clean signal.
        variability: Heart rate variability.
        pr_interval_ms: The median PR interval of normal beats.
        qrs_width_ms: The median QRS width of normal beats.
        baseline_qrs_width_ms: The same over the stream's first five clean minutes, once those are past.
        af_burden: The share of clean time in atrial fibrillation.
        uneven_rhythm: The share of intervals that differ from the one before by over 15%.
        pvc_burden: The share of beats that are premature ventricular ones. Those of a tachycardia are not.
        clean_share: The share of time with good signal.
        rhythm_doubt_s: For how long the model has been unable to tell AF from other rhythms on clean signal.
        model_versions: The version of each model, by name.
    """

    duration_s: float
    heart_rate_bpm: float | None
    variability: Variability | None
    pr_interval_ms: float | None
    qrs_width_ms: float | None
    baseline_qrs_width_ms: float | None
    af_burden: float | None
    uneven_rhythm: float | None
    pvc_burden: float | None
    clean_share: float
    rhythm_doubt_s: float
    model_versions: dict[str, str]


@dataclass(frozen=True, slots=True)
class EcgResult:
    """A whole recording. The measurements mean what they do in `EcgSummary`.

    `beat_labels` has one letter of NSVFQ for each of `beat_times_s`.
    """

    duration_s: float
    mean_heart_rate_bpm: float | None
    variability: Variability | None
    pr_interval_ms: float | None
    qrs_width_ms: float | None
    af_burden: float | None
    pvc_burden: float | None
    clean_share: float
    beat_times_s: NDArray[np.float64]
    beat_labels: str
    episodes: list[Episode]
    alerts: list[EcgAlert]
    model_versions: dict[str, str]

"""Work out which leads and moments drove a finding."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import hadamard
from scipy.ndimage import gaussian_filter1d

from heartward_analysis.twelve_lead.beats import BEAT_SAMPLES, BEFORE_QRS, LEADS, RATE_HZ, Beats

Floats = NDArray[np.float32]

# Fixed spans of the typical beat, in milliseconds from the middle of its QRS.
WAVES_MS = {"P": (-360, -60), "QRS": (-60, 70), "ST": (70, 180), "T": (180, 600)}
MAX_DRIVERS = 6
# A part with less than this share of the strongest one's effect is not named.
MIN_DRIVER_SHARE = 0.3
# A window stands out when it favours the finding this much more than the strip's median window does.
MIN_MOMENT_LOG_ODDS = 1.0

_TIMES_MS = (np.arange(BEAT_SAMPLES) - BEFORE_QRS) * 1000 / RATE_HZ
# Blurred, so that a patchwork beat has no steps.
_WAVE_MASKS = gaussian_filter1d(
    np.array([(start <= _TIMES_MS) & (end > _TIMES_MS) for start, end in WAVES_MS.values()], np.float32), 1
)
_PARTS = len(LEADS) * len(WAVES_MS)
# Sixty-four trials in which each part, and the rhythm, is the patient's own in half, independently.
_TRIALS = hadamard(64)[:, 1 : _PARTS + 2]


@dataclass(frozen=True, slots=True)
class Driver:
    """One wave of one lead, and how much it raised the log odds over those of a normal ECG."""

    lead: str
    wave: str
    log_odds: float


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why a finding was made.

    `rhythm_log_odds` is the effect of the beats' timing and evenness. `moments_s` are the stretches of
    the recording that stood out; there are none when the finding shows alike throughout.
    """

    drivers: tuple[Driver, ...]
    rhythm_log_odds: float
    moments_s: tuple[tuple[float, float], ...]

    def __str__(self) -> str:
        leads_of: dict[str, list[str]] = {}
        for driver in self.drivers:
            leads_of.setdefault(driver.wave, []).append(driver.lead)
        parts = [f"{wave} in {', '.join(leads)}" for wave, leads in leads_of.items()]
        if self.rhythm_log_odds > max((driver.log_odds for driver in self.drivers), default=0):
            parts.insert(0, "the timing and evenness of the beats")
        if self.moments_s:
            parts.append("most at " + ", ".join(f"{start:g}–{end:g} s" for start, end in self.moments_s))
        return "; ".join(parts)


def measure_effects(
    beats: Beats, normal_beat: Floats, normal_rhythm: Floats, score: Callable[[Floats, Floats], Floats]
) -> Floats:
    """Swap parts of the patient's beat for a normal one's, and give each part's effect on each class."""
    own = (_TRIALS > 0).astype(np.float32)
    masks = own[:, :_PARTS].reshape(-1, len(LEADS), len(WAVES_MS)) @ _WAVE_MASKS
    patchwork = normal_beat + masks * (beats.typical - normal_beat)
    rhythms = normal_rhythm + own[:, _PARTS:] * (beats.rhythm - normal_rhythm)
    return np.asarray(_TRIALS.T @ score(patchwork, rhythms) * 2 / len(_TRIALS), np.float32)


def explain(effects: Floats, window_log_odds: Floats, windows_s: list[tuple[float, float]]) -> Explanation:
    """Summarise one class's effects, and its log odds window by window."""
    names = [(lead, wave) for lead in LEADS for wave in WAVES_MS]
    floor = max(MIN_DRIVER_SHARE * effects.max(), 0)
    strongest = [part for part in np.argsort(-effects[:_PARTS])[:MAX_DRIVERS] if effects[part] > floor]
    moments: list[tuple[float, float]] = []
    for window in np.flatnonzero(window_log_odds >= np.median(window_log_odds) + MIN_MOMENT_LOG_ODDS):
        start, end = windows_s[window]
        moments.append((moments.pop()[0] if moments and moments[-1][1] >= start else start, end))
    return Explanation(
        tuple(Driver(*names[part], round(float(effects[part]), 2)) for part in strongest),
        round(float(effects[_PARTS]), 2),
        tuple(moments),
    )

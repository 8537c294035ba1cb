"""Work out which leads and moments drove a finding."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import hadamard
from scipy.ndimage import gaussian_filter1d

from heartward_analysis.twelve_lead.beats import (
    BEAT_SAMPLES,
    BEFORE_QRS,
    HOP_SAMPLES,
    LEADS,
    RATE_HZ,
    WINDOW_SAMPLES,
    Beats,
)

Floats = NDArray[np.float32]

# Fixed spans of the typical beat, in milliseconds from the middle of its QRS.
WAVES_MS = {"P": (-360, -60), "QRS": (-60, 70), "ST": (70, 180), "T": (180, 600)}
MAX_DRIVERS = 6
# A part with less than this share of the strongest one's effect is not named.
MIN_DRIVER_SHARE = 0.3
# A window stands out when it favours the finding this much more than the strip's median window does.
MIN_MOMENT_LOG_ODDS = 1.0

# A beat is odd if its QRS correlates less than this with the usual one, or it comes this much early.
ODD_LIKENESS = 0.85
EARLY_SHARE = 0.15
# Half of the stretch that is shown around an odd beat.
ODD_BEAT_S = 0.3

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


def explain(effects: Floats, window_log_odds: Floats, beats: Beats, start_s: float) -> Explanation:
    """Summarise one class's effects, and its log odds window by window, for a strip from `start_s`."""
    names = [(lead, wave) for lead in LEADS for wave in WAVES_MS]
    floor = max(MIN_DRIVER_SHARE * effects.max(), 0)
    strongest = [part for part in np.argsort(-effects[:_PARTS])[:MAX_DRIVERS] if effects[part] > floor]
    if effects.argmax() == _PARTS:
        spans_s = [(max(time_s - ODD_BEAT_S, 0), time_s + ODD_BEAT_S) for time_s in _odd_beats_s(beats)]
    else:
        outstanding = np.flatnonzero(window_log_odds >= np.median(window_log_odds) + MIN_MOMENT_LOG_ODDS)
        spans_s = [
            (first / RATE_HZ, (first + WINDOW_SAMPLES) / RATE_HZ) for first in outstanding * HOP_SAMPLES
        ]
    moments: list[tuple[float, float]] = []
    for first_s, last_s in (np.round(np.add(span, start_s), 1).tolist() for span in spans_s):
        moments.append((moments.pop()[0] if moments and moments[-1][1] >= first_s else first_s, last_s))
    return Explanation(
        tuple(Driver(names[part][0], names[part][1], round(float(effects[part]), 2)) for part in strongest),
        round(float(effects[_PARTS]), 2),
        tuple(moments),
    )


def _odd_beats_s(beats: Beats) -> list[float]:
    """The few beats that set the rhythm's measures apart. Where many do, none stands out."""
    intervals = np.diff(beats.peaks)
    odd = (beats.likeness < ODD_LIKENESS) | np.r_[False, intervals < (1 - EARLY_SHARE) * np.median(intervals)]
    times_s: list[float] = (beats.peaks[odd] / RATE_HZ).tolist()
    return times_s if odd.mean() <= 0.5 else []

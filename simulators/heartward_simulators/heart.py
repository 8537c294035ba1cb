"""When a synthetic heart beats.

Beat `k` is due when the timeline's rate has added up to `k`. Each rhythm moves the beats from there by
amounts that depend only on their neighbours, so any stretch can be worked out without the ones before it.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from heartward_simulators.noise import Noise
from heartward_simulators.scenario import Rhythm
from heartward_simulators.timeline import RHYTHM_CODES, Floats, Timeline

Indices = NDArray[np.int64]

# AF's intervals are independent within a group of this many, which keeps its length.
_GROUP_BEATS = 32
# Fractions of an interval. A PVC leaves the sinus node alone, so a full pause follows it. A PAC resets
# the node: the next beats come early too, and the lead is given back too slowly to be seen.
_PVC_EARLY = 0.36
_PAC_EARLY = np.append(0.36, np.linspace(0.28, 0, 15))
# A beat this soon after another, where two rhythms meet, finds the ventricle refractory.
_REFRACTORY_S = 0.23
# From the start of the P wave to its peak, less from the start of the QRS to its peak.
_PEAKS_CLOSER_THAN_ONSETS_S = 0.012
# The rate varies most here.
_RESTING_BPM = 72.0
_ATRIAL_RATE_IN_BLOCK_BPM = 83.0
_PVC_DRAWS, _PAC_DRAWS, _AF_DRAWS = range(3)


class Origin(IntEnum):
    """Where a beat starts, which decides its shape."""

    CONDUCTED = 0
    VENTRICULAR = 1
    TACHYCARDIA = 2
    ESCAPE = 3


@dataclass(frozen=True, slots=True)
class Beats:
    """The peaks of QRS complexes with their origins, and the peaks of sinus and ectopic P waves."""

    times_s: Floats
    origins: Indices
    sinus_p_times_s: Floats
    ectopic_p_times_s: Floats


class Heart:
    """The rhythm of one patient."""

    def __init__(self, timeline: Timeline, noise: Noise) -> None:
        self._timeline = timeline
        self._noise = noise

    def breathing(self, times_s: Floats) -> Floats:
        """The chest's movement, at 12 to 17 breaths a minute, which sways rate and amplitude."""
        return self._noise.band(0.2, 0.28, times_s)

    def beats(self, start_s: float, end_s: float) -> Beats:
        """All that happens from `start_s` up to `end_s`."""
        first, last = (self._timeline.beats_by([start_s, end_s]) // _GROUP_BEATS).astype(int)
        numbers = np.arange((first - 1) * _GROUP_BEATS, (last + 2) * _GROUP_BEATS)
        even_s = self._timeline.time_of(numbers + 0.5)
        sinus_s, sinus_origins, sinus_p_s, ectopic_p_s = self._sinus(numbers, even_s)
        trains = [
            (self._during(self._fibrillating(numbers), Rhythm.ATRIAL_FIBRILLATION), Origin.CONDUCTED),
            (
                self._during(even_s + self._jitter_s(even_s), Rhythm.VENTRICULAR_TACHYCARDIA),
                Origin.TACHYCARDIA,
            ),
            (self._during(even_s + self._jitter_s(even_s), Rhythm.COMPLETE_HEART_BLOCK), Origin.ESCAPE),
        ]
        times_s = np.concatenate([sinus_s, *(train_s for train_s, _ in trains)])
        origins = np.concatenate([sinus_origins, *(np.full(len(train), code) for train, code in trains)])
        order = np.argsort(times_s, kind="stable")
        order = order[np.diff(times_s[order], prepend=-np.inf) >= _REFRACTORY_S]
        order = order[(times_s[order] >= start_s) & (times_s[order] < end_s)]
        sinus_p_s = np.concatenate([sinus_p_s, self._blocked_p_waves(start_s, end_s)])
        p_times_s = (p_s[(p_s >= start_s) & (p_s < end_s)] for p_s in (sinus_p_s, ectopic_p_s))
        return Beats(times_s[order], origins[order], *p_times_s)

    def _during(self, times_s: Floats, rhythm: Rhythm) -> Floats:
        return times_s.compress(self._timeline.at("rhythm", times_s) == RHYTHM_CODES[rhythm])

    def _jitter_s(self, times_s: Floats) -> Floats:
        return 0.004 * self._noise.band(0.05, 0.6, times_s)

    def _sinus(self, numbers: Indices, even_s: Floats) -> tuple[Floats, Indices, Floats, Floats]:
        rhythms = self._timeline.at("rhythm", even_s)
        bigeminy = rhythms == RHYTHM_CODES[Rhythm.BIGEMINY]
        pvc = np.where(bigeminy, numbers % 2 == 1, self._ectopic("pvc_percent", _PVC_DRAWS, numbers, even_s))
        pac = self._ectopic("pac_percent", _PAC_DRAWS, numbers, even_s)
        pac &= ~(pvc | np.roll(pvc, 1) | np.roll(pvc, -1))
        # In beats: breathing, the baroreflex and a slow drift, for an SDNN of about 25 ms at rest.
        sway = 0.011 * self.breathing(even_s) + 0.03 * self._noise.band(0.05, 0.12, even_s)
        sway += 0.2 * self._noise.band(0.004, 0.025, even_s)
        pace = self._timeline.at("heart_rate_bpm", even_s) / _RESTING_BPM
        sway *= np.minimum(pace, 1 / pace)
        early = _PVC_EARLY * pvc + np.convolve(pac, _PAC_EARLY)[: len(pac)]
        times_s = self._timeline.time_of(numbers + 0.5 + sway - early)

        present = np.isin(
            self._timeline.at("rhythm", times_s), [RHYTHM_CODES[Rhythm.SINUS], RHYTHM_CODES[Rhythm.BIGEMINY]]
        )
        p_times_s = (
            times_s - self._timeline.at("pr_interval_ms", times_s) / 1000 + _PEAKS_CLOSER_THAN_ONSETS_S
        )
        origins = np.where(pvc, Origin.VENTRICULAR, Origin.CONDUCTED)
        return times_s[present], origins[present], p_times_s[present & ~pvc & ~pac], p_times_s[present & pac]

    def _ectopic(self, field: str, stream: int, numbers: Indices, even_s: Floats) -> NDArray[np.bool_]:
        """One early beat at a random place in each stretch, but never its last, so no two are adjacent."""
        percent = self._timeline.at(field, even_s)
        length = 100 / np.where(percent > 0, percent, 1)
        stretches = (numbers // length).astype(np.int64)
        places = self._noise.uniform(stream, stretches) * (np.floor(length) - 1)
        return np.asarray((percent > 0) & (numbers == np.ceil(stretches * length) + np.floor(places)))

    def _fibrillating(self, numbers: Indices) -> Floats:
        """The AV node's recovery, then a skewed wait: intervals that vary by about 22%."""
        waits = np.sqrt(-np.log1p(-self._noise.uniform(_AF_DRAWS, numbers)))
        groups = np.cumsum((0.56 + 0.5 * waits).reshape(-1, _GROUP_BEATS), axis=1)
        within = _GROUP_BEATS * groups / groups[:, -1:]
        return self._timeline.time_of(numbers - numbers % _GROUP_BEATS + within.ravel())

    def _blocked_p_waves(self, start_s: float, end_s: float) -> Floats:
        interval_s = 60 / _ATRIAL_RATE_IN_BLOCK_BPM
        times_s = np.arange(start_s // interval_s - 1, end_s // interval_s + 2) * interval_s
        return self._during(times_s + 0.01 * self.breathing(times_s), Rhythm.COMPLETE_HEART_BLOCK)

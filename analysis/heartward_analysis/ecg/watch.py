"""One patient's rules: judge the signal's quality, and pass each second and beat to the others."""

import math
from collections.abc import Collection

import numpy as np

from heartward_analysis.ecg.beats import REFRACTORY_FRAMES
from heartward_analysis.ecg.conditions import Conditions
from heartward_analysis.ecg.layout import BEAT_LABELS, FRAME_RATE_HZ, LOOKAHEAD_S, RESAMPLER_LAG_S, Beat
from heartward_analysis.ecg.lethal import PAUSE_S, Silence, Ventricular
from heartward_analysis.ecg.measurements import Log
from heartward_analysis.ecg.patterns import AtrialFibrillation, Conduction, Ectopy
from heartward_analysis.ecg.rates import Rates
from heartward_analysis.ecg.results import EcgLimits, EcgUpdate, SignalQuality
from heartward_shared.alerts import AlertKind as Kind

# A second is noisy above this logit, and dead with more than this share of it missing, constant or railed.
NOISE_LOGIT = 0.0
DEAD_SHARE = 0.75
# With less than this share missing, a second still counts as clean.
CLEAN_MISSING_SHARE = 0.25
# The lead is off after this many dead seconds in a row, and back after this many live ones.
LEAD_OFF_MASK, LEAD_BACK_MASK = 0b111, 0b11
# The signal is poor when this many of the last ten seconds are, and good again after ten clean ones.
POOR_SECONDS, POOR_MASK = 7, 0x3FF
# Beats are known up to this long before the end of the second that has been described.
BEAT_LAG_S = REFRACTORY_FRAMES / FRAME_RATE_HZ

_SECOND = int(Beat.SECOND)
_NORMAL, _SUPRAVENTRICULAR, _VENTRICULAR = map(BEAT_LABELS.index, "NSV")


class Watch:
    """Turns described seconds and classed beats into alerts, episodes and a log."""

    def __init__(self, limits: EcgLimits, active: Collection[Kind], keep_all: bool) -> None:
        self.conditions = conditions = Conditions(active)
        self.log = Log(keep_all)
        self.rates = Rates(conditions, limits)
        self.atria = AtrialFibrillation(conditions)
        self._ventricular, self._silence = Ventricular(conditions), Silence(conditions)
        self._ectopy, self._conduction = Ectopy(conditions), Conduction(conditions)
        # Where the signal ends, once that is known. What follows is padding.
        self.end_s = math.inf
        self._seconds = 0
        # One bit a second, the newest lowest.
        self._dead = self._poor = 0
        # The end of the last second that had a gap or fibrillation, and of the last that was noisy.
        self._broken_s = self._noisy_s = -math.inf
        # The newest beat, which may be waiting for its class: its time, clean interval or NaN, and trust.
        self._newest_s, self._interval_s, self._trusted = -math.inf, math.nan, False
        self._shift_s = 0.0
        self._times_s: list[float] = []
        self._labels = ""

    def advance(self, seconds: list[list[float]], beats: list[list[float]]) -> None:
        """Take the next seconds, and the beats that they completed."""
        conditions, done = self.conditions, 0
        for fibrillation, rhythm, _, noise, standstill, missing, newest_s in seconds:
            index = self._seconds
            self._seconds += 1
            conditions.now_s = min(index + 1.0, self.end_s)
            end_s = index + 1 - LOOKAHEAD_S - RESAMPLER_LAG_S
            real = index >= LOOKAHEAD_S and end_s - 1 < self.end_s
            fibrillating = real and fibrillation > 0 and missing < DEAD_SHARE
            if real:
                self._add_second(end_s, missing, noise > NOISE_LOGIT and not fibrillating, standstill)
                readable = not self._poor & 1 and end_s - newest_s < PAUSE_S
                if missing < DEAD_SHARE:
                    self._ventricular.add_second(end_s, fibrillation, rhythm, readable)
            # Fibrillation has no beats, whatever its waves look like.
            beatless = fibrillating and Kind.VENTRICULAR_FIBRILLATION in conditions.onsets_s
            if beatless:
                self._broken_s = end_s
                self.rates.restart()
            while done < len(beats) and beats[done][_SECOND] == index:
                if not beatless:
                    self._add_beat(beats[done])
                done += 1
            if newest_s > self._newest_s:
                self._add_time(newest_s)
            if fibrillating:
                self._silence.restart(end_s)
            elif real and self._silence.judge(min(end_s - BEAT_LAG_S, self.end_s)):
                self._hold_back(end_s)

    def finish(self) -> None:
        """Draw the conclusions that waited for more signal."""
        self.atria.finish()
        self._conduction.finish()
        self.conditions.finish()

    def take_update(self) -> EcgUpdate:
        """Hand over what has been found since the last call."""
        conditions, onsets_s = self.conditions, self.conditions.onsets_s
        quality, rate_bpm = SignalQuality.GOOD, self.rates.current_bpm(conditions.now_s)
        if onsets_s:
            if Kind.LEAD_OFF in onsets_s:
                quality, rate_bpm = SignalQuality.LEAD_OFF, None
            elif Kind.POOR_SIGNAL in onsets_s:
                quality = SignalQuality.POOR
            elif Kind.ASYSTOLE in onsets_s:
                rate_bpm = None if self._poor & 1 else 0.0
        update = EcgUpdate(
            np.array(self._times_s), self._labels, conditions.changes, conditions.episodes, rate_bpm, quality
        )
        if conditions.episodes:
            self.log.fibrillation += [
                one for one in conditions.episodes if one.kind is Kind.ATRIAL_FIBRILLATION
            ]
        self._times_s, self._labels, conditions.changes, conditions.episodes = [], "", [], []
        return update

    def _add_second(self, end_s: float, missing: float, noisy: bool, standstill: float) -> None:
        if missing:
            # The padding before the first sample and after the last is no fault of the signal.
            missing = max(missing - max(1 - end_s, 0) - max(end_s - self.end_s, 0) - 0.02, 0)
        dead, poor = missing > DEAD_SHARE, noisy or missing > CLEAN_MISSING_SHARE
        # A lead may go constant part of the way through the seconds on either side of a dead one.
        self._silence.add_second(missing + (dead and not self._dead & 1), standstill, noisy and not dead)
        self._dead, self._poor = (
            (self._dead << 1 | dead) & LEAD_OFF_MASK,
            (self._poor << 1 | poor) & POOR_MASK,
        )
        self.log.add_second(not poor)
        if missing:
            self._broken_s = end_s
        if noisy:
            self._noisy_s = end_s
        if self._poor or self.conditions.onsets_s:
            self._judge_quality(end_s)

    def _judge_quality(self, end_s: float) -> None:
        conditions = self.conditions
        if self._dead == LEAD_OFF_MASK:
            reason = "No ECG: the signal is missing, constant or at the amplifier's limit"
            conditions.begin(Kind.LEAD_OFF, end_s - LEAD_OFF_MASK.bit_count(), reason)
            conditions.turning_s.clear()
            self._silence.restart(end_s + 1)
        elif Kind.LEAD_OFF in conditions.onsets_s:
            if not self._dead & LEAD_BACK_MASK and self._seconds > LOOKAHEAD_S + 1:
                conditions.end(Kind.LEAD_OFF, end_s - LEAD_BACK_MASK.bit_count())
                self._poor &= LEAD_BACK_MASK
        elif self._poor & 1 and self._poor.bit_count() >= POOR_SECONDS:
            reason = f"Noise or gaps in {self._poor.bit_count()} of the last {POOR_MASK.bit_count()} s"
            conditions.begin(Kind.POOR_SIGNAL, end_s - self._poor.bit_length(), reason)
        elif not self._poor and self._seconds > POOR_MASK.bit_count():
            conditions.end(Kind.POOR_SIGNAL, end_s - POOR_MASK.bit_count())

    def _hold_back(self, end_s: float) -> None:
        self._poor |= 1
        reason = "No beats can be made out: check the patient and the electrodes"
        self.conditions.begin(Kind.POOR_SIGNAL, max(self._newest_s, end_s - POOR_MASK.bit_count()), reason)

    def _add_time(self, time_s: float) -> None:
        """Use a beat's time as soon as it is known."""
        before_s, self._newest_s = self._newest_s, time_s
        self._trusted = time_s > self._noisy_s
        clean = before_s > self._broken_s and before_s > self._noisy_s
        self._interval_s = time_s - before_s if clean else math.nan
        self._silence.add_beat(time_s, self._trusted)
        if clean:
            self.rates.add(time_s, self._interval_s)

    def _add_beat(self, beat: list[float]) -> None:
        time_s, _, _, pr_ms, width_ms, p_waves, family, usual_family, found_s, label, ventricular, atrial = (
            beat
        )
        if found_s > self._newest_s:
            self._add_time(found_s)
        interval_s, shift_s = self._interval_s, time_s - found_s
        # Variability needs the finer times.
        fine_interval_s, self._shift_s = interval_s + shift_s - self._shift_s, shift_s
        self._ventricular.add_beat(time_s, ventricular, family, usual_family)
        onsets_s, premature = self.conditions.onsets_s, False
        if onsets_s and Kind.VENTRICULAR_TACHYCARDIA in onsets_s:
            # Whatever their labels, these beats say nothing of how the heart conducts.
            pr_ms = width_ms = math.nan
            label = _VENTRICULAR if self._ventricular.claims_newest_beat() else label
        if label == _SUPRAVENTRICULAR and Kind.ATRIAL_FIBRILLATION in onsets_s:
            # Fibrillating atria have no beat of their own to bring early.
            label = _NORMAL
        self._times_s.append(time_s)
        self._labels += BEAT_LABELS[int(label)]
        if interval_s > 0:
            self.atria.add_beat(time_s, interval_s, atrial)
            premature = self._ectopy.add_beat(time_s, interval_s, label == _VENTRICULAR)
            self._conduction.add_beat(
                time_s, interval_s, p_waves, math.nan if label == _VENTRICULAR else pr_ms
            )
        self.log.beats.extend(
            (time_s, fine_interval_s, label, premature, pr_ms, width_ms if self._trusted else math.nan)
        )

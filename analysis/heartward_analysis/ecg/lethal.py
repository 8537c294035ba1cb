"""Ventricular fibrillation and tachycardia, and a heart that has stopped."""

import math
from collections import deque
from itertools import pairwise

from heartward_analysis.ecg.conditions import Conditions
from heartward_shared.alerts import AlertKind as Kind

# Fibrillation is called when its logits, each capped, average over the limit for this many seconds.
# No measure of noise can hold it back.
VF_SECONDS = 4
VF_LOGIT = 0.5
LOGIT_CAP = 3.0
# Flutter is faster than 180 a minute.
FLUTTER_INTERVAL_S = 0.33
# It is over when this many clean seconds in a row show something else.
VF_RECOVERY_S = 3.0
RECOVERED_LOGIT = -1.5

# The 2015 challenge's ventricular tachycardia: five ventricular beats above 100 a minute.
VT_BEATS = 5
VT_INTERVAL_S = 0.6
# The beats' mean logit and the rhythm's logit, added, must pass this; each beat must pass the second.
VT_LOGIT = 0.0
VT_BEAT_LOGIT = -2.0
# A tachycardia from the very first beat leaves no usual beat to differ from. The rhythm's logit then
# decides alone, by averaging over this for VF_SECONDS.
VT_RHYTHM_LOGIT = 2.0
VT_RECOVERY_S = 3.0
# It has slowed when every interval is longer than this: 95 a minute, so that it does not come and go at 100.
SLOWED_INTERVAL_S = 0.63

PAUSE_S = 3.0
ASYSTOLE_S = 4.0
# Silence counts as a standstill, and not as a lead that fails to show the beats, above this logit.
STANDSTILL_LOGIT = -1.0
# That logit is late to rise, so a pause on a quiet baseline needs only this.
QUIET_PAUSE_LOGIT = -3.0
# On a quiet baseline, silence this long is asystole whatever that logit says.
SURE_ASYSTOLE_S = 7.0
# Asystole is over after this many clean intervals in a row that are shorter than it.
RESUMED_INTERVALS = 2


class Ventricular:
    """Calls fibrillation from the waveform, and tachycardia from the waveform and the beats together."""

    __slots__ = ("_beats", "_conditions", "_family", "_fibrillation", "_rhythm")

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._fibrillation = deque([-LOGIT_CAP] * VF_SECONDS, VF_SECONDS)
        self._rhythm = self._fibrillation.copy()
        self._beats: deque[tuple[float, float, float, float]] = deque(maxlen=VT_BEATS)
        # The family of beats with which the open tachycardia began, if it was a new one.
        self._family: float | None = None

    def add_second(self, end_s: float, fibrillation: float, rhythm: float, readable: bool) -> None:
        """Take a second's logits; `readable` says that it is clean and shows beats."""
        conditions = self._conditions
        self._fibrillation.append(-LOGIT_CAP if fibrillation < -LOGIT_CAP else min(fibrillation, LOGIT_CAP))
        self._rhythm.append(-LOGIT_CAP if rhythm < -LOGIT_CAP else min(rhythm, LOGIT_CAP))
        if Kind.VENTRICULAR_FIBRILLATION in conditions.onsets_s:
            over = readable and fibrillation < RECOVERED_LOGIT
            conditions.recover(Kind.VENTRICULAR_FIBRILLATION, over, end_s - 1, VF_RECOVERY_S)
        elif (
            fibrillation > 0
            and sum(self._fibrillation) > VF_LOGIT * VF_SECONDS
            and not self._is_organised(end_s)
        ):
            reason = f"Fibrillation or flutter waves with no QRS for {VF_SECONDS} s"
            conditions.begin(Kind.VENTRICULAR_FIBRILLATION, end_s - VF_SECONDS, reason)
            conditions.end(Kind.ASYSTOLE, end_s - VF_SECONDS)
        if rhythm > 0 and sum(self._rhythm) > VT_RHYTHM_LOGIT * VF_SECONDS and self._is_fast(end_s):
            self._begin_tachycardia()
        elif Kind.VENTRICULAR_TACHYCARDIA in conditions.onsets_s:
            changed = rhythm < RECOVERED_LOGIT and not self._goes_on(end_s)
            slowed = rhythm < VT_RHYTHM_LOGIT and self._shortest_interval_s() > SLOWED_INTERVAL_S
            over = readable and (changed or slowed)
            conditions.recover(Kind.VENTRICULAR_TACHYCARDIA, over, end_s - 1, VT_RECOVERY_S)

    def add_beat(self, time_s: float, ventricular: float, family: float, usual_family: float) -> None:
        """Take a beat, its logit of being ventricular, its family and the usual one."""
        self._beats.append((time_s, ventricular, family, usual_family))
        if ventricular > VT_BEAT_LOGIT and self._is_fast(time_s):
            logits = [min(logit, LOGIT_CAP) for _, logit, _, _ in self._beats]
            if min(logits) > VT_BEAT_LOGIT and sum(logits) / VT_BEATS + max(self._rhythm) > VT_LOGIT:
                self._begin_tachycardia()

    def claims_newest_beat(self) -> bool:
        """Whether the waveform shows that beat to be of a tachycardia, even if it is now the usual beat."""
        return (
            self._is_fast(self._beats[-1][0])
            and max(self._rhythm) > 0
            and self._beats[-1][2] == self._beats[-2][2]
        )

    def _is_fast(self, at_s: float) -> bool:
        beats = self._beats
        span_s = (VT_BEATS - 1) * VT_INTERVAL_S
        return len(beats) == VT_BEATS and beats[-1][0] - beats[0][0] < span_s and at_s - beats[-1][0] < span_s

    def _shortest_interval_s(self) -> float:
        intervals_s = [after[0] - before[0] for before, after in pairwise(self._beats)]
        return min(intervals_s) if len(self._beats) == VT_BEATS else 0.0

    def _is_organised(self, at_s: float) -> bool:
        """Whether a tachycardia that has its alert goes on unchanged, and too slowly for flutter."""
        return (
            Kind.VENTRICULAR_TACHYCARDIA in self._conditions.onsets_s
            and self._is_fast(at_s)
            and all(beat[2] == self._family for beat in self._beats)
            and self._shortest_interval_s() > FLUTTER_INTERVAL_S
        )

    def _goes_on(self, at_s: float) -> bool:
        """Whether the same beats keep coming as fast, whatever the networks have come to make of them."""
        return self._is_fast(at_s) and 2 * sum(beat[2] == self._family for beat in self._beats) > VT_BEATS

    def _begin_tachycardia(self) -> None:
        conditions, times_s = self._conditions, [beat[0] for beat in self._beats]
        conditions.turning_s.pop(Kind.VENTRICULAR_TACHYCARDIA, None)
        if self._family is None or Kind.VENTRICULAR_TACHYCARDIA not in conditions.onsets_s:
            _, _, family, usual_family = self._beats[-1]
            self._family = None if family == usual_family else family
        rate_bpm = 60 * (VT_BEATS - 1) / (times_s[-1] - times_s[0])
        reason = f"{VT_BEATS} or more ventricular beats in a row at {rate_bpm:.0f}/min"
        conditions.begin(Kind.VENTRICULAR_TACHYCARDIA, times_s[0], reason, times_s)
        if Kind.VENTRICULAR_TACHYCARDIA in conditions.onsets_s:
            conditions.end(Kind.ASYSTOLE, times_s[0])


class Silence:
    """Times the signal that shows no beat. Time that could hide a beat is not counted."""

    __slots__ = (
        "_conditions",
        "_last_beat_s",
        "_quiet_s",
        "_resumed",
        "_since_s",
        "_standstill",
        "_unseen_s",
    )

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._last_beat_s: tuple[float, ...] = ()
        self._resumed: list[float] = []
        self.restart(0.0)

    def restart(self, at_s: float) -> None:
        """Count from here."""
        self._since_s, self._unseen_s, self._quiet_s, self._standstill = at_s, 0.0, 0.0, -math.inf

    def add_second(self, unseen_s: float, standstill: float, noisy: bool) -> None:
        """Take a second before its beats."""
        self._unseen_s += unseen_s
        self._quiet_s = 0.0 if noisy else self._quiet_s + 1
        if standstill > self._standstill and unseen_s < 0.5:
            self._standstill = standstill

    def add_beat(self, time_s: float, trusted: bool) -> None:
        """End the silence with a beat; `trusted` says that it stands on clean signal."""
        conditions, silence_s = self._conditions, time_s - self._since_s
        if silence_s >= PAUSE_S:
            self.judge(time_s)
        if conditions.onsets_s:
            if trusted:
                conditions.end(Kind.PAUSE, time_s)
            if Kind.ASYSTOLE in conditions.onsets_s:
                self._resume(time_s, trusted, silence_s)
        self._last_beat_s = (time_s,)
        self.restart(time_s)

    def judge(self, at_s: float) -> bool:
        """Raise what the silence up to here amounts to. True means that doubt holds asystole back."""
        seen_s = at_s - self._since_s - self._unseen_s
        if seen_s < PAUSE_S:
            return False
        conditions, still = self._conditions, self._standstill > STANDSTILL_LOGIT
        if (still and seen_s >= ASYSTOLE_S) or min(seen_s, self._quiet_s) >= SURE_ASYSTOLE_S:
            conditions.begin(Kind.ASYSTOLE, self._since_s, f"No QRS for {seen_s:.1f} s", self._last_beat_s)
            conditions.end(Kind.VENTRICULAR_FIBRILLATION, self._since_s)
            self._resumed.clear()
            return False
        paused = still or (self._quiet_s >= PAUSE_S and self._standstill > QUIET_PAUSE_LOGIT)
        if paused and not self._unseen_s and self._last_beat_s == (self._since_s,):
            conditions.begin(Kind.PAUSE, self._since_s, f"No QRS for {seen_s:.1f} s", self._last_beat_s)
        return seen_s >= ASYSTOLE_S

    def _resume(self, time_s: float, trusted: bool, silence_s: float) -> None:
        if not trusted or silence_s >= ASYSTOLE_S:
            self._resumed.clear()
        if trusted:
            self._resumed.append(time_s)
        if len(self._resumed) > RESUMED_INTERVALS:
            self._conditions.end(Kind.ASYSTOLE, self._resumed[0])
            self._resumed.clear()

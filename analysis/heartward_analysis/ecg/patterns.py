"""Conditions that show over many beats: atrial fibrillation, ventricular ectopy and AV block."""

import math
from collections import deque
from statistics import median

from heartward_analysis.ecg.conditions import Conditions
from heartward_shared.alerts import AlertKind as Kind

# The beat network's rhythm logit describes the beats around this many back.
AF_LAG_BEATS = 8
# Evidence is the sum over beats of the capped logit less this bias. A change needs this much of it.
AF_BIAS = -0.75
AF_LOGIT_CAP = 3.0
AF_EVIDENCE = 30.0
# The first beats of a stream say little, and weigh in proportion until there are this many.
AF_SETTLED_BEATS = 30
# Guidelines count an episode from 30 s. Briefer ones are listed, and raise no alert.
AF_ALERT_S = 30.0
# A strip that ends before the evidence is in is judged by its last logit, given this many beats.
AF_STRIP_BEATS = 7
AF_STRIP_S = 65.0
# Logits within this of 0 are doubt: a probability between 0.2 and 0.8.
AF_DOUBT_LOGIT = 1.4

# A ventricular beat that ends a longer interval than this is an escape, and not premature.
ESCAPE_INTERVAL_S = 1.2
# Frequent is over ten a minute, the usual bedside default. It is over at half of that.
PVC_WINDOW_S = 60.0
FREQUENT_PVCS = 10
# Bigeminy is four ventricular beats that alternate with others; each is a bit, the newest lowest.
BIGEMINY_BITS, BIGEMINY_MASK = 0b01010101, 0b11111111
# Low-priority conditions end only after this long without them, so that they do not come and go.
SLOW_RECOVERY_S = 60.0

# First-degree block is a median PR interval over the limit. It is judged on each run of this many beats.
PR_BEATS = 24
STRIP_PR_BEATS = 4
LONG_PR_MS = 200.0
PR_MARGIN_MS = 15.0
# An interval with two P waves has dropped a beat if it is slow, or this much longer than the one before.
DROPPED_INTERVAL_S = 1.2
DROPPED_RATIO = 1.6
# In complete block many P waves hide in a QRS or T wave. So just after a dropped beat, a slow interval counts
# too if the PR interval has moved by this much, while the ventricles keep their pace to within this share.
UNRELATED_PR_MS = 50.0
ESCAPE_JITTER = 0.08
# High-grade block is this many of those among the last twelve intervals.
DROPPED_BEATS, DROPPED_MASK = 3, 0xFFF
BLOCK_RECOVERY_S = 30.0


class AtrialFibrillation:
    """Sums the evidence for a change of rhythm, and dates the change from where the sum began."""

    __slots__ = ("_beats", "_conditions", "_evidence", "_logit", "_since_s", "_times_s", "doubt_s")

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._times_s: deque[float] = deque(maxlen=AF_LAG_BEATS + 1)
        self._beats, self._evidence, self._since_s, self._logit = 0, 0.0, 0.0, 0.0
        self.doubt_s = 0.0

    def add_beat(self, time_s: float, interval_s: float, logit: float) -> None:
        """Take a beat that stands on clean signal."""
        conditions = self._conditions
        self._times_s.append(time_s)
        self._beats += 1
        self._logit = logit = logit - AF_BIAS
        doubtful = -AF_DOUBT_LOGIT < logit < AF_DOUBT_LOGIT
        self.doubt_s = self.doubt_s + interval_s if doubtful else max(self.doubt_s - 2 * interval_s, 0.0)
        onset_s = conditions.onsets_s.get(Kind.ATRIAL_FIBRILLATION)
        if onset_s is None and logit < 0 and not self._evidence:
            return
        if not self._evidence:
            self._since_s = self._times_s[0]
        change = max(min(logit if onset_s is None else -logit, AF_LOGIT_CAP), -AF_LOGIT_CAP)
        self._evidence = max(self._evidence + change * min(self._beats / AF_SETTLED_BEATS, 1), 0.0)
        if self._evidence > AF_EVIDENCE:
            self._evidence = 0.0
            if onset_s is None:
                conditions.note(Kind.ATRIAL_FIBRILLATION, self._since_s)
            else:
                conditions.end(Kind.ATRIAL_FIBRILLATION, self._since_s)
        elif onset_s is not None and logit > 0 and time_s - onset_s >= AF_ALERT_S:
            reason = f"Irregularly irregular rhythm without P waves for {AF_ALERT_S:.0f} s"
            conditions.begin(Kind.ATRIAL_FIBRILLATION, onset_s, reason, self._times_s)

    def finish(self) -> None:
        """Give a short strip its answer."""
        if self._conditions.now_s < AF_STRIP_S and self._beats >= AF_STRIP_BEATS and self._logit > 0:
            self._conditions.note(Kind.ATRIAL_FIBRILLATION, self._since_s)


class Ectopy:
    """Counts premature ventricular beats."""

    __slots__ = ("_bits", "_conditions", "_times_s")

    def __init__(self, conditions: Conditions) -> None:
        self._conditions, self._bits = conditions, 0
        self._times_s: deque[float] = deque()

    def add_beat(self, time_s: float, interval_s: float, ventricular: bool) -> bool:
        """Take a beat that stands on clean signal, and say whether it counts as a PVC."""
        conditions, times_s = self._conditions, self._times_s
        ventricular = ventricular and interval_s < ESCAPE_INTERVAL_S
        self._bits = (self._bits << 1 | ventricular) & BIGEMINY_MASK
        if not (ventricular or conditions.onsets_s):
            return False
        while times_s and time_s - times_s[0] > PVC_WINDOW_S:
            times_s.popleft()
        # The beats of a run after its second are a rhythm of their own.
        premature = (
            ventricular
            and self._bits & 0b111 != 0b111
            and Kind.VENTRICULAR_TACHYCARDIA not in conditions.onsets_s
        )
        if premature:
            times_s.append(time_s)
        alternating = self._bits == BIGEMINY_BITS and len(times_s) >= BIGEMINY_BITS.bit_count()
        if Kind.BIGEMINY in conditions.onsets_s:
            conditions.recover(Kind.BIGEMINY, not alternating, time_s, SLOW_RECOVERY_S)
        elif alternating:
            marked_s = list(times_s)[-BIGEMINY_BITS.bit_count() :]
            conditions.begin(Kind.BIGEMINY, marked_s[0], "Every second beat is ventricular", marked_s)
        if Kind.FREQUENT_PVCS in conditions.onsets_s:
            conditions.recover(
                Kind.FREQUENT_PVCS, len(times_s) <= FREQUENT_PVCS // 2, time_s, SLOW_RECOVERY_S
            )
        elif ventricular and len(times_s) > FREQUENT_PVCS:
            reason = f"{len(times_s)} premature ventricular beats within a minute"
            conditions.begin(Kind.FREQUENT_PVCS, times_s[0], reason, times_s)
        return premature


class Conduction:
    """Watches how P waves reach the ventricles."""

    __slots__ = (
        "_conditions",
        "_dropped",
        "_dropped_s",
        "_interval_s",
        "_last_pr_ms",
        "_pr_ms",
        "_pr_times_s",
    )

    def __init__(self, conditions: Conditions) -> None:
        self._conditions, self._dropped, self._interval_s = conditions, 0, DROPPED_INTERVAL_S
        self._dropped_s: deque[tuple[float, float]] = deque(maxlen=DROPPED_BEATS)
        self._last_pr_ms = math.nan
        self._pr_ms: list[float] = []
        self._pr_times_s: list[float] = []

    def add_beat(self, time_s: float, interval_s: float, p_waves: float, pr_interval_ms: float) -> None:
        """Take a clean interval and the beat that ends it. The PR interval is NaN if it has none."""
        conditions = self._conditions
        in_af = Kind.ATRIAL_FIBRILLATION in conditions.onsets_s
        long = interval_s > DROPPED_INTERVAL_S or interval_s > DROPPED_RATIO * self._interval_s
        dropped = long and self._is_blocked(interval_s, p_waves, pr_interval_ms) and not in_af
        self._last_pr_ms = pr_interval_ms
        self._dropped, self._interval_s = (self._dropped << 1 | dropped) & DROPPED_MASK, interval_s
        if dropped:
            self._dropped_s.append((time_s - interval_s, time_s))
        if Kind.HIGH_GRADE_AV_BLOCK in conditions.onsets_s:
            conditions.recover(Kind.HIGH_GRADE_AV_BLOCK, not dropped, time_s, BLOCK_RECOVERY_S)
        elif dropped and self._dropped.bit_count() >= DROPPED_BEATS:
            marked_s = sorted({edge_s for interval in self._dropped_s for edge_s in interval})
            reason = (
                f"P waves without a QRS in {DROPPED_BEATS} of the last {DROPPED_MASK.bit_count()} intervals"
            )
            conditions.begin(Kind.HIGH_GRADE_AV_BLOCK, marked_s[0], reason, marked_s)
        self._pr_times_s.append(time_s)
        if pr_interval_ms > 0 and not in_af:
            self._pr_ms.append(pr_interval_ms)
        if len(self._pr_times_s) == PR_BEATS:
            self._judge_pr()

    def _is_blocked(self, interval_s: float, p_waves: float, pr_interval_ms: float) -> bool:
        # What is found between two beats of an asystole says nothing of conduction.
        if Kind.ASYSTOLE in self._conditions.onsets_s:
            return False
        escaping = interval_s > DROPPED_INTERVAL_S and abs(interval_s / self._interval_s - 1) < ESCAPE_JITTER
        related = abs(pr_interval_ms - self._last_pr_ms) < UNRELATED_PR_MS
        seen = p_waves > 0 or pr_interval_ms > 0 or self._last_pr_ms > 0
        return p_waves > 1 or (escaping and seen and not related and self._dropped & 0b11 > 0)

    def finish(self) -> None:
        """Give a strip that is shorter than one run its answer."""
        if len(self._pr_ms) >= STRIP_PR_BEATS and self._conditions.now_s < AF_STRIP_S:
            self._judge_pr()

    def _judge_pr(self) -> None:
        conditions, times_s = self._conditions, self._pr_times_s
        if 2 * len(self._pr_ms) > len(times_s):
            pr_ms = median(self._pr_ms)
            if Kind.FIRST_DEGREE_AV_BLOCK in conditions.onsets_s:
                recovered = pr_ms < LONG_PR_MS - PR_MARGIN_MS
                conditions.recover(Kind.FIRST_DEGREE_AV_BLOCK, recovered, times_s[0], SLOW_RECOVERY_S)
            elif round(pr_ms) > LONG_PR_MS:
                reason = f"PR interval {pr_ms:.0f} ms, over {LONG_PR_MS:.0f} ms"
                conditions.begin(Kind.FIRST_DEGREE_AV_BLOCK, times_s[0], reason, times_s)
        self._pr_ms, self._pr_times_s = [], []

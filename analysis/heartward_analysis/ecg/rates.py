"""The heart rate, and the alerts for a rate that is too slow or too fast."""

import math

from heartward_analysis.ecg.conditions import Conditions
from heartward_analysis.ecg.results import EcgLimits
from heartward_shared.alerts import AlertKind as Kind

# The shown rate is the mean of this many intervals.
RATE_INTERVALS = 8
# The 2015 challenge's extreme rates last 5 and 17 beats.
SLOW_INTERVALS, FAST_INTERVALS = 4, 16
# Five very slow beats would use up the ten seconds allowed, so this long a run of slow beats is enough.
SLOW_RUN_S = 5.4
# One pause among ordinary beats is no bradycardia: the middle intervals must be this near the limit too.
SLOW_MIDDLE_SHARE = 0.85
# A plain limit must be broken for this long; any limit must be cleared by the margin for the time after.
DELAY_S = 15.0
MARGIN_BPM = 5.0
RECOVERY_S = 10.0
# Intervals older than a break of this length no longer describe the heart.
STALE_S = 6.0
# Far below any interval, and far above the error of subtracting two times.
ROUNDING_S = 0.001

_KINDS = frozenset({Kind.EXTREME_BRADYCARDIA, Kind.BRADYCARDIA, Kind.TACHYCARDIA, Kind.EXTREME_TACHYCARDIA})


def _breach(rate_bpm: float, limit_bpm: float) -> str:
    """Say a rate, rounded so that it stays beyond its limit."""
    if rate_bpm > limit_bpm:
        return f"Heart rate {max(round(rate_bpm), math.floor(limit_bpm) + 1)}/min, over {limit_bpm:g}/min"
    return f"Heart rate {min(round(rate_bpm), math.ceil(limit_bpm) - 1)}/min, under {limit_bpm:g}/min"


class Rates:
    """Follows the intervals that can be trusted."""

    __slots__ = ("_conditions", "_intervals_s", "_times_s", "_unbroken", "limits", "rate_bpm")

    def __init__(self, conditions: Conditions, limits: EcgLimits) -> None:
        self._conditions, self.limits = conditions, limits
        self._intervals_s: list[float] = []
        self._times_s: list[float] = []
        # How many of the newest intervals follow each other with nothing left out.
        self._unbroken = 0
        self.rate_bpm: float | None = None

    def current_bpm(self, at_s: float) -> float | None:
        """The rate, unless its beats are too old."""
        return self.rate_bpm if self._times_s and at_s - self._times_s[-1] < STALE_S else None

    def restart(self) -> None:
        """Forget the intervals, as when another rhythm has taken over."""
        self._intervals_s.clear()
        self._times_s.clear()
        self.rate_bpm = None
        for kind in _KINDS:
            self._conditions.turning_s.pop(kind, None)

    def add(self, time_s: float, interval_s: float) -> None:
        """Take the interval that ends with a beat."""
        intervals_s, times_s, conditions, limits = (
            self._intervals_s,
            self._times_s,
            self._conditions,
            self.limits,
        )
        break_s = time_s - interval_s - times_s[-1] if times_s else 0.0
        if break_s > STALE_S:
            self.restart()
        self._unbroken = 1 if break_s > ROUNDING_S else self._unbroken + 1
        intervals_s.append(interval_s)
        times_s.append(time_s)
        if len(times_s) > FAST_INTERVALS:
            del intervals_s[0], times_s[0]
        if len(times_s) < 2:
            return
        latest_s = intervals_s[-RATE_INTERVALS:]
        rate_bpm = self.rate_bpm = 60 * len(latest_s) / sum(latest_s)
        if (
            rate_bpm < limits.bradycardia_bpm
            or rate_bpm > limits.tachycardia_bpm
            or interval_s * limits.bradycardia_bpm > 60
            or conditions.turning_s
            or not _KINDS.isdisjoint(conditions.onsets_s)
        ):
            self._judge_extremes()
            self._judge_limits(time_s, rate_bpm)

    def _judge_extremes(self) -> None:
        intervals_s, limits = self._intervals_s, self.limits
        slow_s = 60 / limits.extreme_bradycardia_bpm
        for count in range(2, min(SLOW_INTERVALS, len(intervals_s)) + 1):
            run_s = sorted(intervals_s[-count:])
            if count > self._unbroken:
                # Faster beats may lie between these, so they count only if all four are slow.
                slow = count == SLOW_INTERVALS and run_s[0] > slow_s
            elif count < SLOW_INTERVALS:
                slow = run_s[0] > slow_s and sum(run_s) > SLOW_RUN_S
            else:
                slow = sum(run_s) > count * slow_s and run_s[1] > SLOW_MIDDLE_SHARE * slow_s
            if slow:
                self._begin_run(Kind.EXTREME_BRADYCARDIA, count, limits.extreme_bradycardia_bpm)
        if (
            len(intervals_s) == FAST_INTERVALS
            and limits.extreme_tachycardia_bpm * sum(intervals_s) < 60 * FAST_INTERVALS
        ):
            self._begin_run(Kind.EXTREME_TACHYCARDIA, FAST_INTERVALS, limits.extreme_tachycardia_bpm)

    def _begin_run(self, kind: Kind, count: int, limit_bpm: float) -> None:
        self._conditions.turning_s.pop(kind, None)
        if kind not in self._conditions.onsets_s:
            onset_s = self._times_s[-count] - self._intervals_s[-count]
            rate_bpm = 60 * count / sum(self._intervals_s[-count:])
            reason = f"{_breach(rate_bpm, limit_bpm)} for {count + 1} beats"
            self._conditions.begin(kind, onset_s, reason, [onset_s, *self._times_s[-count:]])

    def _judge_limits(self, time_s: float, rate_bpm: float) -> None:
        conditions, limits = self._conditions, self.limits
        for kind, limit_bpm, sign in (
            (Kind.EXTREME_BRADYCARDIA, limits.extreme_bradycardia_bpm, -1),
            (Kind.EXTREME_TACHYCARDIA, limits.extreme_tachycardia_bpm, 1),
            (Kind.BRADYCARDIA, limits.bradycardia_bpm, -1),
            (Kind.TACHYCARDIA, limits.tachycardia_bpm, 1),
        ):
            excess_bpm = sign * (rate_bpm - limit_bpm)
            if kind in conditions.onsets_s:
                conditions.recover(kind, excess_bpm < -MARGIN_BPM, time_s, RECOVERY_S)
            elif kind in (Kind.BRADYCARDIA, Kind.TACHYCARDIA):
                beyond = excess_bpm > 0 and not conditions.explained(kind)
                if (since_s := conditions.held_since(kind, beyond, time_s, DELAY_S)) is not None:
                    reason = f"{_breach(rate_bpm, limit_bpm)} for {DELAY_S:.0f} s"
                    conditions.begin(kind, since_s, reason, self._times_s[-RATE_INTERVALS:])

"""Following one patient's vital signs, reading by reading."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from heartward_analysis.findings import AlertChange, AlertEnded, AlertRaised
from heartward_analysis.vitals.limits import VitalLimits
from heartward_analysis.vitals.rules import Bound, Reading, Rule, Vital, vitals_for
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import PressureFrame, Spo2Frame, TemperatureFrame, VitalFrame

# Readings further apart than this are spot readings: waiting for the next would be too long a delay.
STREAM_GAP_S = 10.0
# Someone who checks a reading takes it twice. Only a third, as close, shows that more will follow.
STREAM_READINGS = 3
# A breach that has not yet alerted is forgotten after this long inside the limit.
FORGET_S = 10.0
# A stream must show recovery for this long, so that a relapse is the same episode.
RECOVERY_S = 30.0

_DEFAULT_LIMITS = VitalLimits()


@dataclass(slots=True)
class _Episode:
    """A breach, from its first reading until it is forgotten or has recovered."""

    onset_s: float
    last_breach_s: float
    breached_s: float = 0.0
    active: bool = False
    recovering_since_s: float | None = None


@lru_cache(maxsize=1024)
def _ranges_of(rules: tuple[Rule, ...]) -> list[tuple[int, int, float]]:
    """Patients who have the same limits share these, which keeps them in the processor's cache."""
    return [(bound.index, bound.side, bound.limit * bound.side) for rule in rules for bound in rule.bounds]


class _Sign:
    """The state of one vital sign."""

    __slots__ = ("_episodes", "_last_s", "_ranges", "_run", "_vital")

    def __init__(self, vital: Vital, active: Collection[AlertKind]) -> None:
        self._episodes: dict[AlertKind, _Episode] = {}
        self._last_s = -math.inf
        self._run = 0
        self.use(vital)
        self.set_active(active)

    def set_active(self, active: Collection[AlertKind]) -> None:
        for rule in self._vital.rules:
            episode = self._episodes.get(rule.kind)
            if rule.kind in active:
                self._episodes.setdefault(rule.kind, _Episode(-math.inf, -math.inf)).active = True
            elif episode is not None and episode.active:
                episode.active, episode.onset_s, episode.breached_s = False, self._last_s, rule.delay_s

    def use(self, vital: Vital) -> None:
        self._vital = vital
        self._ranges = _ranges_of(vital.rules)

    def observe(self, time_s: float, reading: Reading) -> list[AlertChange]:
        step_s = time_s - self._last_s
        self._last_s = time_s
        if abs(step_s) > STREAM_GAP_S:
            self._run = 1
        elif step_s:
            self._run += 1
        if not self._episodes:
            for index, side, limit in self._ranges:
                if reading[index] * side > limit:
                    break
            else:
                return []
        changes: list[AlertChange] = []
        for rule in self._vital.rules:
            bound = next((bound for bound in rule.bounds if bound.breached(reading)), None)
            if bound:
                self._breach(rule, bound, reading, step_s, changes)
            elif rule.kind in self._episodes:
                self._inside(rule, reading, changes)
        return changes + self._supersede()

    def _breach(
        self, rule: Rule, bound: Bound, reading: Reading, step_s: float, changes: list[AlertChange]
    ) -> None:
        time_s = self._last_s
        episode = self._episodes.get(rule.kind)
        if episode is None or (self._run == 1 and not episode.active):
            episode = self._episodes[rule.kind] = _Episode(time_s, time_s)
        else:
            episode.breached_s += max(step_s, 0)
        episode.last_breach_s = max(episode.last_breach_s, time_s)
        episode.recovering_since_s = None
        if episode.active:
            return
        if self._superseded(rule):
            # Due the moment the severe alert ends, as an episode that starts then.
            episode.onset_s, episode.breached_s = time_s, rule.delay_s
        elif self._run < STREAM_READINGS or episode.breached_s >= rule.delay_s:
            episode.active = True
            onset_s = min(episode.onset_s, time_s)
            changes.append(
                AlertRaised(rule.kind, onset_s, time_s, self._vital.reason(bound, reading, time_s - onset_s))
            )

    def _inside(self, rule: Rule, reading: Reading, changes: list[AlertChange]) -> None:
        time_s = self._last_s
        episode = self._episodes[rule.kind]
        if not episode.active:
            if abs(time_s - episode.last_breach_s) >= FORGET_S:
                del self._episodes[rule.kind]
        elif time_s <= episode.last_breach_s:
            return
        elif all(bound.recovered(reading) for bound in rule.bounds):
            if episode.recovering_since_s is None:
                episode.recovering_since_s = time_s
            if self._run < STREAM_READINGS or time_s - episode.recovering_since_s >= RECOVERY_S:
                del self._episodes[rule.kind]
                changes.append(AlertEnded(rule.kind, episode.recovering_since_s))
        else:
            episode.recovering_since_s = None

    def _supersede(self) -> list[AlertChange]:
        ended: list[AlertChange] = []
        for rule in self._vital.rules:
            episode = self._episodes.get(rule.kind)
            if episode and episode.active and self._superseded(rule):
                episode.active, episode.onset_s = False, self._last_s
                ended.append(AlertEnded(rule.kind, self._last_s))
        return ended

    def _superseded(self, rule: Rule) -> bool:
        severe = self._episodes.get(rule.superseded_by) if rule.superseded_by else None
        return severe is not None and severe.active


class VitalsWatch:
    """One patient's vital-sign alerts, one for each episode. Times are Unix seconds.

    `active` names alerts that were open before a restart: they are not raised again, and end on recovery.
    """

    __slots__ = ("_signs",)

    def __init__(self, limits: VitalLimits = _DEFAULT_LIMITS, active: Collection[AlertKind] = ()) -> None:
        self._signs = [_Sign(vital, active) for vital in vitals_for(limits)]

    def set_limits(self, limits: VitalLimits) -> None:
        """Judge the next readings, and the recovery of open alerts, by new limits."""
        for sign, vital in zip(self._signs, vitals_for(limits), strict=True):
            sign.use(vital)

    def set_active(self, active: Collection[AlertKind]) -> None:
        """Take these as the open alerts. One that is left out is raised again by the next breach."""
        for sign in self._signs:
            sign.set_active(active)

    def observe(self, frame: VitalFrame) -> list[AlertChange]:
        """Take the next reading, and tell which alerts it raises or ends."""
        spo2, pressure, temperature, rate = self._signs
        time_s = frame.time_us / US_PER_S
        # Oximeters and straps send zero when they have no reading, which shows neither breach nor recovery.
        if isinstance(frame, Spo2Frame):
            return spo2.observe(time_s, (frame.spo2_percent,)) if frame.spo2_percent else []
        if isinstance(frame, PressureFrame):
            return pressure.observe(time_s, (frame.systolic_mmhg, frame.diastolic_mmhg))
        if isinstance(frame, TemperatureFrame):
            return temperature.observe(time_s, (frame.temperature_c,)) if frame.site == "core" else []
        return rate.observe(time_s, (frame.heart_rate_bpm,)) if frame.heart_rate_bpm else []

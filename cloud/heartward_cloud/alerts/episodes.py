"""The rules that make one alert of one episode, however often and however late it is reported.

Each takes a subject's alerts and gives those that change.
"""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from msgspec import Struct, structs

from heartward_cloud.store.alerts import Alert, Change, Source
from heartward_cloud.store.database import new_id
from heartward_shared.alerts import AlertKind, Priority
from heartward_shared.clock import US_PER_S

# Three times the longest that an urgent alert may take.
LATE_AFTER_US = 30 * US_PER_S
# Two analyses of one signal agree to within this, and no two episodes of one kind fit inside it.
AGREEMENT_US = US_PER_S
# A rate that hovers about its limit comes back within minutes, while whoever answered it is still near.
RECURRENCE_US = 300 * US_PER_S
# Beyond the difference between two strips of one rhythm.
WORSE_RATE_SHARE = 0.1
# The kinds that join their episode when they recur, and the way in which the rate gets worse.
_WORSE_DIRECTION = {
    AlertKind.BRADYCARDIA: -1,
    AlertKind.EXTREME_BRADYCARDIA: -1,
    AlertKind.TACHYCARDIA: 1,
    AlertKind.EXTREME_TACHYCARDIA: 1,
    AlertKind.ATRIAL_FIBRILLATION: 1,
}
# No user can have this name.
KNOWN_AF = "known AF"


class Finding(Struct, frozen=True, kw_only=True):
    """An episode as one analysis saw it. It was certain once the signal had reached `certain_us`."""

    kind: AlertKind
    source: Source
    reason: str
    onset_us: int
    certain_us: int
    ended_us: int | None = None
    beat_times_us: tuple[int, ...] = ()
    known_af: bool = False

    @property
    def rate_bpm(self) -> float | None:
        """The heart rate of the beats behind it."""
        intervals_us = [later - earlier for earlier, later in pairwise(self.beat_times_us) if later > earlier]
        return 60 * US_PER_S / median(intervals_us) if intervals_us else None

    @classmethod
    def at(cls, now_us: int, kind: AlertKind, source: Source, reason: str) -> "Finding":
        """A finding that begins just now."""
        return cls(kind=kind, source=source, reason=reason, onset_us=now_us, certain_us=now_us)


def revised(alert: Alert, **changes: object) -> Alert:
    """Make the next version of an alert."""
    changes.setdefault("change", Change.ENDED if alert.active and changes.get("ended_us") else Change.UPDATED)
    return structs.replace(alert, version=alert.version + 1, **changes)


def quieted(alert: Alert, now_us: int) -> Alert:
    """Make an alert of known AF part of the record only."""
    return structs.replace(alert, priority=Priority.LOW, acknowledged_us=now_us, acknowledged_by=KNOWN_AF)


def _new(subject: str, finding: Finding, now_us: int, *, late: bool) -> Alert:
    alert = Alert(
        id=new_id(),
        subject=subject,
        source=finding.source,
        kind=finding.kind,
        priority=finding.kind.priority,
        onset_us=finding.onset_us,
        raised_us=now_us,
        ended_us=finding.ended_us,
        late=late,
        reason=finding.reason,
        beat_times_us=finding.beat_times_us,
        rate_bpm=finding.rate_bpm,
        waiting_us=now_us,
    )
    expected = finding.known_af and finding.kind is AlertKind.ATRIAL_FIBRILLATION
    return quieted(alert, now_us) if expected else alert


def _may_join(alert: Alert) -> bool:
    """Whether an alert can take in more of its episode: nobody has ended it or marked it false."""
    return alert.ended_by is None and alert.marked_false_us is None


def _recurs(alert: Alert, finding: Finding) -> bool:
    """Whether a finding is more of an ended alert's episode, and no worse."""
    direction = _WORSE_DIRECTION.get(alert.kind)
    if (
        direction is None
        or alert.ended_us is None
        or finding.onset_us - alert.ended_us > RECURRENCE_US
        or not _may_join(alert)
        or (
            alert.kind is AlertKind.ATRIAL_FIBRILLATION
            and finding.known_af != (alert.acknowledged_by == KNOWN_AF)
        )
    ):
        return False
    if finding.rate_bpm is None or alert.rate_bpm is None:
        # A rate that cannot be compared may be worse. AF's own rate has alerts of its own.
        return alert.kind is AlertKind.ATRIAL_FIBRILLATION
    return direction * (finding.rate_bpm / alert.rate_bpm - 1) <= WORSE_RATE_SHARE


def _recurred(alert: Alert, recurred_us: int, *, ended_us: int | None) -> Alert:
    """Join a recurrence to an ended alert."""
    return revised(
        alert,
        change=Change.RECURRED,
        ended_us=ended_us,
        recurrences=alert.recurrences + 1,
        recurred_us=recurred_us,
        paused_until_us=None,
    )


def open_episode(alerts: Sequence[Alert], subject: str, finding: Finding, now_us: int) -> list[Alert]:
    """Take in an episode that has just begun, unless it is known already."""
    same = [alert for alert in alerts if alert.kind is finding.kind]
    if any(alert.active for alert in same):
        return []
    ends_us = [
        alert.ended_us for alert in same if alert.ended_us is not None and alert.ended_us > finding.onset_us
    ]
    last_end_us = max(ends_us, default=finding.onset_us)
    slack_us = AGREEMENT_US if finding.source is Source.MONITOR else 0
    if ends_us and finding.certain_us < last_end_us + slack_us:
        # A restarted monitor is going over old signal again. A brief episode ends as it becomes certain.
        return []
    last = max(same, key=lambda alert: alert.ended_us or 0, default=None)
    if last is not None and _recurs(last, finding):
        return [_recurred(last, last_end_us, ended_us=None)]
    # What goes on after an alert's end is a new episode, so that no acknowledgement hides it.
    fresh = structs.replace(finding, onset_us=last_end_us)
    return [_new(subject, fresh, now_us, late=now_us - finding.certain_us > LATE_AFTER_US)]


def worsened(alert: Alert, **changes: object) -> Alert:
    """Revise an alert for the worse, which sounds, escalates and needs acknowledging afresh."""
    return revised(
        alert,
        change=Change.WORSENED,
        acknowledged_us=None,
        acknowledged_by=None,
        paused_until_us=None,
        waiting_us=None,
        escalation_step=0,
        escalated_to=(),
        **changes,
    )


def close_episode(alerts: Sequence[Alert], kind: AlertKind, source: Source, ended_us: int) -> list[Alert]:
    """End the open alert of a kind, unless the recovery came before it began."""
    return [
        revised(alert, ended_us=ended_us)
        for alert in alerts
        if alert.active
        and alert.kind is kind
        and alert.source is source
        and ended_us >= (alert.recurred_us or alert.onset_us)
    ]


def _joined_or_new(alerts: Sequence[Alert], subject: str, finding: Finding, now_us: int) -> Alert:
    """Make a late episode part of the alert before or after it, if seeing it live would have."""
    same = sorted((alert for alert in alerts if alert.kind is finding.kind), key=lambda alert: alert.onset_us)
    before = next((alert for alert in reversed(same) if alert.onset_us <= finding.onset_us), None)
    if before is not None and _recurs(before, finding):
        return _recurred(before, finding.onset_us, ended_us=finding.ended_us)
    new = _new(subject, finding, now_us, late=True)
    after = next((alert for alert in same if alert.onset_us > finding.onset_us), None)
    if after is not None:
        sequel = structs.replace(finding, onset_us=after.onset_us, beat_times_us=after.beat_times_us)
        if _recurs(new, sequel) and _may_join(after):
            joined = {
                "onset_us": finding.onset_us,
                "recurrences": after.recurrences + 1,
                "recurred_us": after.recurred_us or after.onset_us,
            }
            if _recurs(structs.replace(after, ended_us=after.onset_us), finding):
                return revised(after, **joined)
            if after.acknowledged_by == KNOWN_AF or new.acknowledged_by == KNOWN_AF:
                return new
            # Whoever answered the later alert never saw this, which is worse.
            evidence = {"reason": new.reason, "beat_times_us": new.beat_times_us, "rate_bpm": new.rate_bpm}
            return worsened(after, **joined, **evidence)
    return new


def fill_in_episode(
    alerts: Sequence[Alert], subject: str, finding: Finding, now_us: int, *, recovered: bool
) -> list[Alert]:
    """Take in an episode from signal that the live monitor never saw.

    `recovered` says that its end was seen inside that signal, rather than being where the signal ran out.
    """
    end_us = now_us if finding.ended_us is None else finding.ended_us
    overlapping = [
        alert
        for alert in alerts
        if alert.kind is finding.kind
        and alert.onset_us < end_us
        and (
            alert.ended_us is None
            or alert.ended_us > min(finding.onset_us + AGREEMENT_US, finding.certain_us)
        )
    ]
    if not overlapping:
        return [_joined_or_new(alerts, subject, finding, now_us)]
    alert = min(overlapping, key=lambda each: each.onset_us)
    changes: dict[str, object] = {}
    if finding.onset_us < alert.onset_us - AGREEMENT_US:
        changes["onset_us"] = finding.onset_us
    # An open alert is the live monitor's to end, and a clinician's end stands.
    if alert.ended_us is not None and alert.ended_by is None and len(overlapping) == 1:
        cut_short = end_us > alert.ended_us + AGREEMENT_US
        overran = recovered and (alert.recurred_us or 0) <= end_us < alert.ended_us - AGREEMENT_US
        if cut_short or overran:
            changes["ended_us"] = finding.ended_us
    return [revised(alert, **changes)] if changes else []


def acknowledge(alert: Alert, user_name: str, now_us: int) -> list[Alert]:
    """Note that someone has seen an alert. The first to do so stays on record."""
    if alert.acknowledged_us is not None:
        return []
    return [revised(alert, change=Change.ACKNOWLEDGED, acknowledged_us=now_us, acknowledged_by=user_name)]


def end_by_hand(alert: Alert, user_name: str, now_us: int) -> list[Alert]:
    """End an alert on a clinician's word."""
    return [revised(alert, ended_us=max(now_us, alert.onset_us), ended_by=user_name)] if alert.active else []

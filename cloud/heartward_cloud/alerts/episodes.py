"""The rules that make one alert of one episode, however often and however late it is reported.

Each takes a subject's alerts and gives those that change.
"""

from collections.abc import Sequence

from msgspec import Struct, structs

from heartward_cloud.store.alerts import Alert, Source
from heartward_cloud.store.database import new_id
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S

# Three times the longest that an urgent alert may take.
LATE_AFTER_US = 30 * US_PER_S
# Two analyses of one signal agree to within this, and no two episodes of one kind fit inside it.
AGREEMENT_US = US_PER_S


class Finding(Struct, frozen=True, kw_only=True):
    """An episode as one analysis saw it. It was certain once the signal had reached `certain_us`."""

    kind: AlertKind
    source: Source
    reason: str
    onset_us: int
    certain_us: int
    ended_us: int | None = None
    beat_times_us: tuple[int, ...] = ()

    @classmethod
    def at(cls, now_us: int, kind: AlertKind, source: Source, reason: str) -> "Finding":
        """A finding that begins just now."""
        return cls(kind=kind, source=source, reason=reason, onset_us=now_us, certain_us=now_us)


def revised(alert: Alert, **changes: object) -> Alert:
    """Make the next version of an alert."""
    return structs.replace(alert, version=alert.version + 1, **changes)


def _new(subject: str, finding: Finding, now_us: int, *, late: bool) -> Alert:
    return Alert(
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
    if ends_us and finding.certain_us < last_end_us:
        # A restarted monitor is going over old signal again.
        return []
    # What goes on after an alert's end is a new episode, so that no acknowledgement hides it.
    fresh = structs.replace(finding, onset_us=last_end_us)
    return [_new(subject, fresh, now_us, late=now_us - finding.certain_us > LATE_AFTER_US)]


def worsened(alert: Alert, **changes: object) -> Alert:
    """Revise an alert for the worse, which needs a new acknowledgement."""
    return revised(alert, acknowledged_us=None, acknowledged_by=None, **changes)


def close_episode(alerts: Sequence[Alert], kind: AlertKind, source: Source, ended_us: int) -> list[Alert]:
    """End the open alert of a kind, unless the recovery came before it began."""
    return [
        revised(alert, ended_us=ended_us)
        for alert in alerts
        if alert.active and alert.kind is kind and alert.source is source and ended_us >= alert.onset_us
    ]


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
        return [_new(subject, finding, now_us, late=True)]
    alert = min(overlapping, key=lambda each: each.onset_us)
    changes: dict[str, object] = {}
    if finding.onset_us < alert.onset_us - AGREEMENT_US:
        changes["onset_us"] = finding.onset_us
    # An open alert is the live monitor's to end, and a clinician's end stands.
    if alert.ended_us is not None and alert.ended_by is None and len(overlapping) == 1:
        cut_short = end_us > alert.ended_us + AGREEMENT_US
        overran = recovered and end_us < alert.ended_us - AGREEMENT_US
        if cut_short or overran:
            changes["ended_us"] = finding.ended_us
    return [revised(alert, **changes)] if changes else []


def acknowledge(alert: Alert, user_name: str, now_us: int) -> list[Alert]:
    """Note that someone has seen an alert. The first to do so stays on record."""
    if alert.acknowledged_us is not None:
        return []
    return [revised(alert, acknowledged_us=now_us, acknowledged_by=user_name)]


def end_by_hand(alert: Alert, user_name: str, now_us: int) -> list[Alert]:
    """End an alert on a clinician's word."""
    return [revised(alert, ended_us=max(now_us, alert.onset_us), ended_by=user_name)] if alert.active else []

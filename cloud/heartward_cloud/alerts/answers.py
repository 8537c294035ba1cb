"""What a clinician can say about an alert, beyond acknowledging or ending it."""

from collections.abc import Sequence

from heartward_cloud.alerts.episodes import KNOWN_AF, quieted, revised, worsened
from heartward_cloud.errors import ConflictError, InvalidError
from heartward_cloud.store.alerts import Alert, Comment
from heartward_shared.alerts import AlertKind, Priority
from heartward_shared.clock import US_PER_S

# Far above any handover's notes. Every change to an alert carries them all.
MAX_COMMENTS = 50
# Time to reach the bed for a high alert, and to finish a wash or a dressing for the rest.
MAX_HIGH_PAUSE_S = 120
MAX_PAUSE_S = 600


def comment(alert: Alert, user_name: str, now_us: int, text: str) -> list[Alert]:
    """Add a note. Notes are never changed or removed."""
    if len(alert.comments) >= MAX_COMMENTS:
        raise ConflictError(f"an alert takes {MAX_COMMENTS} comments at most")
    return [revised(alert, comments=(*alert.comments, Comment(user_name, now_us, text)))]


def mark_false(alert: Alert, user_name: str, now_us: int) -> list[Alert]:
    """Note that an alert was wrong, which also acknowledges it."""
    if alert.marked_false_us is not None:
        return []
    return [
        revised(
            alert,
            marked_false_us=now_us,
            marked_false_by=user_name,
            acknowledged_us=alert.acknowledged_us or now_us,
            acknowledged_by=alert.acknowledged_by or user_name,
        )
    ]


def unmark_false(alert: Alert) -> list[Alert]:
    """Take back `mark_false`."""
    return (
        [] if alert.marked_false_us is None else [revised(alert, marked_false_us=None, marked_false_by=None)]
    )


def pause(alert: Alert, now_us: int, seconds: float) -> list[Alert]:
    """Silence an alert for a while. It stays on screen, and still escalates."""
    longest_s = MAX_HIGH_PAUSE_S if alert.priority is Priority.HIGH else MAX_PAUSE_S
    if seconds > longest_s:
        raise InvalidError(f"a {alert.priority} alert can be paused for {longest_s} s at most")
    return [revised(alert, paused_until_us=now_us + round(seconds * US_PER_S))]


def resume(alert: Alert) -> list[Alert]:
    """End a pause early."""
    return [] if alert.paused_until_us is None else [revised(alert, paused_until_us=None)]


def follow_known_af(alerts: Sequence[Alert], known_af: bool, now_us: int) -> list[Alert]:
    """Quiet a patient's open AF alert, or let it sound again."""
    return [
        quieted(revised(alert), now_us) if known_af else worsened(alert, priority=alert.kind.priority)
        for alert in alerts
        if alert.active
        and alert.kind is AlertKind.ATRIAL_FIBRILLATION
        and (alert.acknowledged_by == KNOWN_AF) != known_af
    ]

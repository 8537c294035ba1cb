"""Whether the cloud's own processes are making progress."""

from dataclasses import dataclass

from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.buffer.contents import Heartbeat
from heartward_cloud.services import Services
from heartward_cloud.store.alerts import Source
from heartward_cloud.telemetry.progress import STALLED_AFTER_US
from heartward_cloud.watch.conditions import Conditions
from heartward_cloud.worker import LATE_LAG_US, last_progress_us, worst_lag_us
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S

WATCH_SUBJECT = "system:watch"
ROLES = {
    "ingest": (AlertKind.ANALYSIS_STALLED, "Ingest or its broker has stopped: no new signal is arriving."),
    "monitor": (AlertKind.ANALYSIS_STALLED, "The live monitor has stopped: no new signal is being analysed."),
    "review": (
        AlertKind.ANALYSIS_STALLED,
        "Review has stopped: signal that arrives late is not being analysed.",
    ),
    "diagnosis": (AlertKind.ANALYSIS_STALLED, "Diagnosis has stopped: no assessments are being made."),
    "archive": (AlertKind.STORAGE_STALLED, "Samples are not being stored: gateways are keeping them."),
    "notify": (AlertKind.ANALYSIS_STALLED, "The notifier has stopped: no alert is escalated or sent out."),
    "api": (AlertKind.ANALYSIS_STALLED, "The API has stopped: consoles are not being updated."),
}
_LATE = {
    "ingest": "Ingest cannot keep up with the signal: alerts are coming late.",
    "monitor": "The live monitor cannot keep up with the signal: alerts are coming late.",
}
# Twice what a restarted monitor takes to catch up, and longer than the burst after a gateway's return.
LATE_FOR_US = 8 * US_PER_S
# Time without lag makes up for this share as much lateness. So a worker at the edge of its capacity, which
# is late on and off, gets an alert too, and only one.
MADE_UP_SHARE = 0.5


@dataclass(slots=True)
class _Lateness:
    """How long a role has been late, less what it has made up for since."""

    checked_us: int
    late_us: float = 0
    alerting: bool = False

    def note(self, now_us: int, late: bool) -> None:
        # No one round decides, whatever the clock has done.
        elapsed_us = min(max(now_us - self.checked_us, 0), LATE_FOR_US / 2)
        change_us = elapsed_us if late else -MADE_UP_SHARE * elapsed_us
        self.checked_us, self.late_us = now_us, min(max(self.late_us + change_us, 0), LATE_FOR_US)
        self.alerting = self.late_us > 0 if self.alerting else self.late_us >= LATE_FOR_US


class WorkerWatch:
    """Remembers the heartbeats before, to tell that a worker was interrupted, however briefly."""

    def __init__(self) -> None:
        self._before: dict[str, Heartbeat] = {}
        self._lateness: dict[str, _Lateness] = {}

    def check(self, found: Conditions, heartbeats: dict[str, Heartbeat]) -> None:
        """Report every stalled or late role, and for one round every role that has come back from a break."""
        for role, (kind, sentence) in ROLES.items():
            subject = f"system:{role}"
            heard_us = last_progress_us(heartbeats, role)
            if since_us := found.silent_since(
                subject, kind, heard_us, found.watching_since_us, STALLED_AFTER_US
            ):
                found.report(subject, kind, sentence, since_us)
        for name, beat in heartbeats.items():
            role, before = name.partition(":")[0], self._before.get(name)
            if (
                role in ROLES
                and before is not None
                and not before.stopped
                and beat.since_us != before.since_us
            ):
                kind, sentence = ROLES[role]
                found.report(f"system:{role}", kind, sentence, before.time_us)
        self._before = heartbeats
        for role in _LATE:
            self._check_lag(found, role, late=worst_lag_us(heartbeats, role, found.now_us) > LATE_LAG_US)

    def _check_lag(self, found: Conditions, role: str, *, late: bool) -> None:
        key = (f"system:{role}", AlertKind.ANALYSIS_STALLED)
        lateness = self._lateness.setdefault(role, _Lateness(found.now_us))
        lateness.note(found.now_us, late)
        if lateness.alerting and late:
            found.report(*key, _LATE[role], found.now_us - LATE_FOR_US)
        elif lateness.alerting or late:
            # This also keeps the alert of a worker that is back from a stop, but not yet in time.
            found.held.add(key)


def watch_the_watch(services: Services) -> None:
    """Raise the one alert that the watch cannot: its own silence. It ends that itself when it is back."""
    heard_us, now_us = last_progress_us(services.buffer.heartbeats.all(), "watch"), services.clock()
    if heard_us is not None and now_us - heard_us > STALLED_AFTER_US:
        reason = "The watch has stopped: silent sensors and gateways are going unnoticed."
        services.board.open(
            WATCH_SUBJECT, Finding.at(now_us, AlertKind.ANALYSIS_STALLED, Source.WATCH, reason)
        )

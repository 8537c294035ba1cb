"""Whether the cloud's own processes are making progress."""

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
# Longer than a burst after a gateway's return, and than a restarted monitor's catching up.
LATE_FOR_US = 5 * US_PER_S
# A worker at the edge of its capacity is late on and off, which is one episode.
IN_TIME_FOR_US = 10 * US_PER_S


class WorkerWatch:
    """Remembers the heartbeats before, to tell that a worker was interrupted, however briefly."""

    def __init__(self) -> None:
        self._before: dict[str, Heartbeat] = {}
        self._late_since_us: dict[str, int] = {}
        self._reported_late_us: dict[str, int] = {}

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
            self._check_lag(found, role, worst_lag_us(heartbeats, role, found.now_us))

    def _check_lag(self, found: Conditions, role: str, lag_us: int) -> None:
        now_us, key = found.now_us, (f"system:{role}", AlertKind.ANALYSIS_STALLED)
        lately = role in self._reported_late_us and now_us - self._reported_late_us[role] < IN_TIME_FOR_US
        if lag_us <= LATE_LAG_US:
            self._late_since_us.pop(role, None)
            if lately:
                found.held.add(key)
        elif now_us - (since_us := self._late_since_us.setdefault(role, now_us)) >= LATE_FOR_US or lately:
            self._reported_late_us[role] = now_us
            found.report(*key, _LATE[role], since_us)
        else:
            # Back from a stop, or from one long step, but not yet in time.
            found.held.add(key)


def watch_the_watch(services: Services) -> None:
    """Raise the one alert that the watch cannot: its own silence. It ends that itself when it is back."""
    heard_us, now_us = last_progress_us(services.buffer.heartbeats.all(), "watch"), services.clock()
    if heard_us is not None and now_us - heard_us > STALLED_AFTER_US:
        reason = "The watch has stopped: silent sensors and gateways are going unnoticed."
        services.board.open(
            WATCH_SUBJECT, Finding.at(now_us, AlertKind.ANALYSIS_STALLED, Source.WATCH, reason)
        )

"""Whether the cloud's own processes are making progress."""

from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.buffer.contents import Heartbeat
from heartward_cloud.services import Services
from heartward_cloud.store.alerts import Source
from heartward_cloud.telemetry.progress import STALLED_AFTER_US
from heartward_cloud.watch.conditions import Conditions
from heartward_cloud.worker import last_progress_us
from heartward_shared.alerts import AlertKind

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


class WorkerWatch:
    """Remembers the heartbeats before, to tell that a worker was interrupted, however briefly."""

    def __init__(self) -> None:
        self._before: dict[str, Heartbeat] = {}

    def check(self, found: Conditions, heartbeats: dict[str, Heartbeat]) -> None:
        """Report every stalled role, and for one round every role that has come back from a break."""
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


def watch_the_watch(services: Services) -> None:
    """Raise the one alert that the watch cannot: its own silence. It ends that itself when it is back."""
    heard_us, now_us = last_progress_us(services.buffer.heartbeats.all(), "watch"), services.clock()
    if heard_us is not None and now_us - heard_us > STALLED_AFTER_US:
        reason = "The watch has stopped: silent sensors and gateways are going unnoticed."
        services.board.open(
            WATCH_SUBJECT, Finding.at(now_us, AlertKind.ANALYSIS_STALLED, Source.WATCH, reason)
        )

"""What one round of watching has found wrong, and what it cannot yet tell."""

from dataclasses import dataclass, field

from heartward_cloud.store.alerts import Alert
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import Fault

# Time for a sender that has not been heard from yet to start and connect.
FIRST_CONTACT_US = 20 * US_PER_S
# Far beyond any delay on the live lane, and small enough to keep samples with the right patient.
MAX_CLOCK_ERROR_US = 60 * US_PER_S
# Some hours of use are left at the first; the second keeps a wavering gauge from alerting twice.
LOW_BATTERY_PERCENT = 15
RECHARGED_PERCENT = 25

FAULT_ALERTS = {
    Fault.NO_CONTACT: (AlertKind.SENSOR_FAULT, "has lost contact with the skin"),
    Fault.STREAM_REFUSED: (AlertKind.SENSOR_FAULT, "refuses to start its stream"),
    Fault.SENSOR_FAULT: (AlertKind.SENSOR_FAULT, "reports a fault"),
    Fault.CLOCK_WRONG: (AlertKind.CLOCK_WRONG, "has a wrong clock"),
    Fault.OUTBOX_FILLING: (AlertKind.OUTBOX_FILLING, "is running out of room for frames not yet stored"),
    Fault.OUTBOX_FAILED: (AlertKind.OUTBOX_FILLING, "cannot write to its outbox"),
}

Key = tuple[str, AlertKind]


@dataclass(slots=True)
class Condition:
    """Its sentences hold no figure that changes, so a new sentence means something new is wrong."""

    onset_us: int
    sentences: list[str] = field(default_factory=list)
    urgent: bool = False


@dataclass(slots=True)
class Conditions:
    """An open alert of the watch ends once it is neither found nor held."""

    now_us: int
    # Since when the watch has seen Redis without a break: what is absent may have been lost before that.
    watching_since_us: int
    open_alerts: dict[str, list[Alert]]
    found: dict[Key, Condition] = field(default_factory=dict)
    held: set[Key] = field(default_factory=set)

    def report(
        self,
        subject: str,
        kind: AlertKind,
        sentence: str,
        onset_us: int | None = None,
        *,
        urgent: bool = False,
    ) -> None:
        """Note that something is wrong."""
        condition = self.found.setdefault((subject, kind), Condition(onset_us or self.now_us))
        if sentence not in condition.sentences:
            condition.sentences.append(sentence)
        condition.urgent |= urgent

    def open_alert(self, subject: str, kind: AlertKind) -> Alert | None:
        """The subject's open alert of a kind."""
        return next((alert for alert in self.open_alerts.get(subject, ()) if alert.kind is kind), None)

    def silent_since(
        self, subject: str, kind: AlertKind, heard_us: int | None, expected_from_us: int, patience_us: int
    ) -> int | None:
        """When a sender fell silent, or None if it has not, or if it is too soon to say."""
        if heard_us is not None and heard_us >= expected_from_us:
            return heard_us if self.now_us - heard_us > patience_us else None
        since_us = max(expected_from_us, self.watching_since_us)
        if self.now_us - since_us > patience_us + FIRST_CONTACT_US:
            return since_us
        self.held.add((subject, kind))
        return None

    def check_health(
        self, subject: str, name: str, faults: frozenset[Fault], battery_percent: float | None
    ) -> None:
        """Judge what a node or gateway says of itself."""
        for fault in sorted(faults & FAULT_ALERTS.keys()):
            kind, predicate = FAULT_ALERTS[fault]
            self.report(subject, kind, f"{name} {predicate}.")
        was_low = self.open_alert(subject, AlertKind.LOW_BATTERY)
        sentence = f"{name} has a low battery."
        limit_percent = RECHARGED_PERCENT if was_low and sentence in was_low.reason else LOW_BATTERY_PERCENT
        if battery_percent is not None and battery_percent <= limit_percent:
            self.report(subject, AlertKind.LOW_BATTERY, sentence)


def clock_faults(arrived_us: int, stamped_us: int, waited_us: int) -> frozenset[Fault]:
    """Judge a sender's clock by the time that it put on a live message, which may have waited for ingest."""
    right = -MAX_CLOCK_ERROR_US <= arrived_us - stamped_us <= MAX_CLOCK_ERROR_US + waited_us
    return frozenset(() if right else {Fault.CLOCK_WRONG})

"""Alerts about alerts: a recipient that fails, and a ward whose alerts would reach nobody."""

from collections.abc import Mapping

from msgspec import structs

from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.notify.contacts import Contact
from heartward_cloud.notify.lane import Lane
from heartward_cloud.services import Services
from heartward_cloud.store.alerts import Source
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S

# Three of a stream's pings.
STREAM_GONE_US = 15 * US_PER_S


class Reach:
    """Remembers when each ward was last watched."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._watched_us: dict[str | None, int] = {}

    def check(self, recipients: Mapping[str, Contact], lanes: Mapping[str, Lane]) -> None:
        """Raise and end `delivery_failed` and `nobody_watching`."""
        board, now_us = self._services.board, self._services.clock()
        raised = {
            subject: alert
            for subject, alerts in board.open_alerts().items()
            for alert in alerts
            if alert.source is Source.NOTIFY
        }
        # A finding of None neither raises an alert nor lets an open one end.
        found: dict[str, Finding | None] = {}
        for recipient in lanes.keys() & recipients.keys():
            lane, contact = lanes[recipient], recipients[recipient]
            if (cause := lane.trouble(now_us)) is not None:
                reason = f"The {contact.kind} to {contact.shown_target} is failing: {cause}."
                found[recipient] = Finding.at(now_us, AlertKind.DELIVERY_FAILED, Source.NOTIFY, reason)
            elif lane.pending and recipient in raised:
                found[recipient] = None
        # A user's own mailbox hears of nothing until it has gone unanswered.
        working = [
            each for name, each in recipients.items() if name.startswith("contact:") and name not in found
        ]
        found |= self._unwatched(working, now_us)
        for subject, finding in found.items():
            if finding is not None and subject not in raised:
                board.open(subject, finding)
        for subject in raised.keys() - found.keys():
            board.close(subject, raised[subject].kind, Source.NOTIFY, max(now_us, raised[subject].onset_us))

    def _unwatched(self, working: list[Contact], now_us: int) -> dict[str, Finding | None]:
        services = self._services
        streams = services.buffer.watching.all()
        gone = [name for name, stream in streams.items() if now_us - stream.time_us > STREAM_GONE_US]
        services.buffer.watching.remove(gone)
        views = {stream.wards for name, stream in streams.items() if name not in gone}
        patience_s = services.settings.unwatched_after_s
        wards = (
            {patient.ward for patient in services.directory.get().patients.values()} if patience_s else set()
        )
        self._watched_us = {ward: self._watched_us.get(ward, now_us) for ward in wards}
        found: dict[str, Finding | None] = {}
        for ward in wards:
            if any(view is None or ward in view for view in views) or any(
                each.covers(ward) for each in working
            ):
                self._watched_us[ward] = now_us
                continue
            whom = "the patients who have no ward" if ward is None else f"the ward {ward}"
            reason = f"No console, stream or working contact is watching {whom}: alerts are reaching nobody."
            due = now_us - self._watched_us[ward] >= patience_s * US_PER_S
            finding = Finding.at(self._watched_us[ward], AlertKind.NOBODY_WATCHING, Source.NOTIFY, reason)
            found[f"ward:{ward or ''}"] = structs.replace(finding, certain_us=now_us) if due else None
        return found

"""The queue of messages. It is held in Redis and in SQL, and goes on sending while either is down."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread

from msgspec import structs

from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.buffer.tables import Table
from heartward_cloud.notify.contacts import Contact, ContactKind
from heartward_cloud.notify.deliveries import Delivery, Status
from heartward_cloud.notify.lane import Lane
from heartward_cloud.notify.sending import Sender, SendError
from heartward_cloud.services import Services
from heartward_shared.alerts import Priority
from heartward_shared.clock import US_PER_S

logger = logging.getLogger(__name__)

# Outlasts a night's outage. After that a message is history, which REST has.
GIVE_UP_AFTER_US = 24 * 3600 * US_PER_S
# Hours of a whole hospital's alerts. Past it only high ones are queued, to spare Redis.
MAX_PENDING_PER_RECIPIENT = 10_000


class Dispatcher:
    """Redis holds each delivery from its last change until SQL has taken that change."""

    def __init__(self, services: Services) -> None:
        self._clock = services.clock
        self._sender = Sender(services.settings, services.clock)
        self._kept: Table[Delivery] = Table(services.redis, "deliveries", Delivery)
        self._outcomes: SimpleQueue[tuple[Contact, Delivery, str | None]] = SimpleQueue()
        self.lanes: defaultdict[str, Lane] = defaultdict(Lane)
        self.unsaved: dict[str, Delivery] = {}

    def resume(self) -> None:
        """Take up what the process before left in Redis."""
        left = self._kept.all()
        self.add(sorted(left.values(), key=lambda each: each.queued_us))

    def add(self, new: Iterable[Delivery]) -> None:
        """Queue those of these messages that are not known yet."""
        changed = []
        for delivery in new:
            lane = self.lanes[delivery.recipient]
            if delivery.id in self.unsaved or delivery.id in lane.pending:
                continue
            if delivery.status is Status.PENDING:
                if len(lane.pending) < MAX_PENDING_PER_RECIPIENT or delivery.priority is Priority.HIGH:
                    lane.add(delivery)
                else:
                    delivery = structs.replace(delivery, status=Status.FAILED, cause="its queue was full")
            changed.append(delivery)
        self._keep(changed)

    def saved(self, stored: Collection[Delivery]) -> None:
        """Note that SQL has these."""
        done = [each.id for each in stored if self.unsaved.get(each.id) is each]
        for delivery_id in done:
            del self.unsaved[delivery_id]
        with suppress(*REDIS_OUTAGE):
            self._kept.remove(done)

    def dispatch(self, recipients: Mapping[str, Contact]) -> bool:
        """Take in the attempts that have ended, and begin those that are due. Say whether any had ended."""
        now_us = self._clock()
        ended = [self._outcomes.get() for _ in range(self._outcomes.qsize())]
        self._keep([each for outcome in ended for each in self._settle(*outcome)])
        for recipient in self.lanes.keys() - recipients.keys():
            orphans = self.lanes.pop(recipient).pending.values()
            self._keep(
                [
                    structs.replace(each, status=Status.FAILED, cause="its recipient was removed")
                    for each in orphans
                ]
            )
        for recipient, lane in self.lanes.items():
            for delivery in lane.take_due(now_us):
                Thread(target=self._attempt, args=(recipients[recipient], delivery), daemon=True).start()
        return bool(ended)

    def _attempt(self, contact: Contact, delivery: Delivery) -> None:
        cause = None
        try:
            self._sender.send(contact, delivery)
        except SendError as error:
            cause = str(error)
        except Exception:
            logger.exception("delivery %s broke", delivery.id)
            cause = "an unexpected error, which the notifier has logged"
        self._outcomes.put((contact, delivery, cause))

    def _settle(self, contact: Contact, delivery: Delivery, cause: str | None) -> list[Delivery]:
        now_us, lane = self._clock(), self.lanes[delivery.recipient]
        if lane.pending.get(delivery.id) is not delivery:
            return []
        # A heartbeat that came late would vouch for a time that it knows nothing of.
        fleeting = contact.kind is ContactKind.HEARTBEAT
        hopeless = fleeting or now_us - delivery.queued_us > GIVE_UP_AFTER_US
        status = Status.DELIVERED if cause is None else Status.FAILED if hopeless else Status.PENDING
        tried = structs.replace(delivery, status=status, attempts=delivery.attempts + 1, cause=cause)
        (lane.retry if status is Status.PENDING else lane.finished)(tried, now_us)
        return [] if fleeting else [tried]

    def _keep(self, changed: Collection[Delivery]) -> None:
        by_id = {delivery.id: delivery for delivery in changed}
        self.unsaved |= by_id
        with suppress(*REDIS_OUTAGE):
            self._kept.put(by_id)

"""The notifier: turns changes to alerts into messages, and keeps escalation's timers."""

from collections.abc import Collection, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from threading import Thread

from msgspec import structs

from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.buffer.streams import START
from heartward_cloud.buffer.tables import Table
from heartward_cloud.notify import messages
from heartward_cloud.notify.audience import Audience
from heartward_cloud.notify.contacts import Contact, ContactKind
from heartward_cloud.notify.deliveries import Delivery
from heartward_cloud.notify.dispatcher import Dispatcher
from heartward_cloud.notify.ledger import Exchange, Ledger
from heartward_cloud.notify.reach import Reach
from heartward_cloud.services import Services
from heartward_cloud.store.alerts import Alert, Change
from heartward_cloud.store.database import CONNECT_TIMEOUT_S, SQL_OUTAGE
from heartward_cloud.worker import Every, StalledError, Worker, stalled_roles

ROUND_INTERVAL_S = 1.0
# A service that expects one a minute then bears the loss of any one.
HEARTBEAT_INTERVAL_S = 20.0
EVENT_BATCH = 500
_CURRENT = "current"


class Notifier(Worker):
    """One is enough. A second would send each message again, under the same id."""

    role = "notify"
    interval_s = 0.05

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._dispatcher = Dispatcher(services)
        self._ledger = Ledger(services)
        self._reach = Reach(services)
        self._cursors: Table[str] = Table(services.redis, "notify:cursor", str)
        self._audiences: Table[Audience] = Table(services.redis, "notify:audience", Audience)
        self._audience: Audience | None = None
        self._recipients: dict[str, Contact] = {}
        self._exchange: Future[Exchange] | None = None
        self._next_exchange = Every(services.clock, ROUND_INTERVAL_S)
        self._round = Every(services.clock, ROUND_INTERVAL_S)
        self._heartbeat = Every(services.clock, HEARTBEAT_INTERVAL_S)

    def step(self) -> bool:
        """Queue what is new, and send what is due. Without Redis it still sends, and finds alerts in SQL."""
        audience = self._current_audience()
        behind = False
        try:
            behind = self._follow_events(audience)
            if self._round.due():
                self._escalate(audience)
                self._reach.check(self._recipients, self._dispatcher.lanes)
                self._audiences.put({_CURRENT: audience})
            if self._heartbeat.due():
                self._send_heartbeats()
        finally:
            if not behind:
                self._keep_sql_in_step(audience)
            busy = self._dispatcher.dispatch(self._recipients)
        return behind or busy

    def close(self) -> None:
        """Leave the queue in SQL too, since Redis may be stopping next."""
        if self._exchange is not None and not wait([self._exchange], CONNECT_TIMEOUT_S).done:
            return
        if self._audience is not None:
            self._dispatcher.dispatch(self._recipients)
            self._keep_sql_in_step(self._audience, begin=False)
            self._dispatcher.saved(self._ledger.exchange(list(self._dispatcher.unsaved.values())).saved)

    def _current_audience(self) -> Audience:
        newest = self._ledger.audience or self._audience
        if self._audience is None:
            with suppress(*REDIS_OUTAGE):
                self._dispatcher.resume()
            if self._exchange is None or (self._exchange.done() and self._exchange.exception()):
                self._begin_exchange()
            assert self._exchange is not None
            wait([self._exchange], CONNECT_TIMEOUT_S)
            newest = self._ledger.audience or self._audiences.get(_CURRENT)
        if newest is None:
            raise StalledError("neither the database nor Redis says whom to notify")
        if newest is not self._audience:
            self._audience, self._recipients = newest, newest.recipients()
        return newest

    def _begin_exchange(self) -> None:
        future: Future[Exchange] = Future()
        self._exchange = future

        def exchange(unsaved: Collection[Delivery]) -> None:
            try:
                future.set_result(self._ledger.exchange(unsaved))
            except Exception as error:  # noqa: BLE001  # Raised again by the step that takes the result.
                future.set_exception(error)

        Thread(target=exchange, args=(list(self._dispatcher.unsaved.values()),), daemon=True).start()

    def _keep_sql_in_step(self, audience: Audience, *, begin: bool = True) -> None:
        if self._exchange is not None and self._exchange.done():
            finished, self._exchange = self._exchange, None
            with suppress(*SQL_OUTAGE):
                exchange = finished.result()
                self._dispatcher.add(exchange.left_pending)
                told = {delivery.alert_id for delivery in self._dispatcher.unsaved.values()}
                missed = [alert for alert in exchange.untold if alert.id not in told]
                self._tell(audience, (structs.replace(alert, change=Change.RAISED) for alert in missed))
                self._dispatcher.saved(exchange.saved)
        if begin and self._exchange is None and self._next_exchange.due():
            self._begin_exchange()

    def _follow_events(self, audience: Audience) -> bool:
        events = self.services.board.events(self._cursors.get(_CURRENT) or START, EVENT_BATCH)
        if events:
            self._tell(audience, (alert for _, alert in events))
            self._cursors.put({_CURRENT: events[-1][0]})
        return len(events) == EVENT_BATCH

    def _tell(self, audience: Audience, changes: Iterable[Alert]) -> None:
        if not self._recipients:
            return
        directory, now_us = self.services.directory, self.services.clock()
        with suppress(*SQL_OUTAGE):
            directory.get()
        self._dispatcher.add(
            messages.delivery_of(alert, patient, recipient, self._recipients[recipient], now_us)
            for alert in changes
            for patient in [directory.last_known(alert.patient_id)]
            for recipient in audience.to_tell(alert, patient.ward if patient else None)
        )

    def _escalate(self, audience: Audience) -> None:
        board, patients = self.services.board, self.services.directory.get().patients
        chained = {chain.priority for chain in audience.chains}
        for alert in board.recent():
            if alert.priority not in chained:
                continue
            patient = patients.get(alert.subject)
            if patient is not None or alert.patient_id is None:
                rule = partial(
                    audience.escalate, ward=patient.ward if patient else None, now_us=self.services.clock()
                )
                if rule(alert):
                    board.amend(alert, rule)

    def _send_heartbeats(self) -> None:
        now_us = self.services.clock()
        if stalled_roles(self.services):
            return
        for recipient, contact in self._recipients.items():
            if (
                contact.kind is ContactKind.HEARTBEAT
                and not (lane := self._dispatcher.lanes[recipient]).pending
            ):
                lane.add(messages.heartbeat(recipient, now_us))

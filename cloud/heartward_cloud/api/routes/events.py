"""The live stream of alerts. It is served from Redis, and never waits for SQL."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field

from heartward_cloud.alerts.board import EVENTS_KEY, needs_attention
from heartward_cloud.api.access import Cloud, may_see, may_see_alert
from heartward_cloud.api.fields import Line, at
from heartward_cloud.api.routes.alerts import AlertView, view_of
from heartward_cloud.api.streams import Listening
from heartward_cloud.buffer.contents import Watching
from heartward_cloud.buffer.directory import Directory
from heartward_cloud.people import audit
from heartward_cloud.services import Services
from heartward_cloud.store.alerts import Alert
from heartward_cloud.store.database import new_id
from heartward_cloud.store.patients import Patient
from heartward_cloud.store.users import Role, User
from heartward_cloud.worker import OUTAGE, Every

router = APIRouter(tags=["alerts"])

PING_INTERVAL_S = 5.0
# An event ends the wait at once. This only bounds how late a ping or a revocation comes.
WAIT_MS = 500
EVENT_BATCH = 200
RECONNECT_MS = 1000
_EVENT_ID = r"^([0-9]{1,15}-[0-9]{1,15})?$"


class Snapshot(BaseModel):
    """Every alert that needs attention. It replaces what the client holds."""

    items: list[AlertView]
    resumed: bool = Field(description="Whether every change since the client's last event has been sent.")


class Ping(BaseModel):
    """The server's time."""

    at: datetime


class _Feed:
    """What one client has been told."""

    def __init__(self, services: Services, ward: str | None, last_id: str | None) -> None:
        self._services = services
        self._ward = ward
        self._id = new_id()
        self._last_id = last_id
        self._resumed = False
        self._begun = False
        self._scope: tuple[User, int] | None = None
        self._patients: dict[str, Patient] = {}
        self._snapshot_due = True
        self._ping = Every(services.clock, PING_INTERVAL_S)
        self._audited: set[str] = set()
        # A blocked read holds its connection, so it takes none from the pool that all requests share.
        self._waiter = services.connect_redis()

    def next(self, user: User) -> list[ServerSentEvent]:
        """Wait a moment at most, and give what is new."""
        board = self._services.board
        if not self._begun:
            self._resumed = self._last_id is not None and board.has_event(self._last_id)
            self._last_id, self._begun = self._last_id or board.newest_event_id(), True
        assert self._last_id is not None
        if not self._snapshot_due:
            self._waiter.xread({EVENTS_KEY: self._last_id}, count=1, block=WAIT_MS)
        newest_id = board.newest_event_id()
        changes = board.events(self._last_id, EVENT_BATCH)
        self._follow(user, self._services.directory.get())
        events = []
        for event_id, alert in changes:
            events += [
                ServerSentEvent(event="alert", id=event_id, data=view) for view in self._views(user, [alert])
            ]
        # An id from a Redis that has since been replaced may be ahead of every event.
        self._last_id = changes[-1][0] if changes else newest_id
        if self._snapshot_due and len(changes) < EVENT_BATCH:
            events.append(self._snapshot(user))
        if self._ping.due():
            self._count_as_watching(user)
            events.append(
                ServerSentEvent(event="ping", id=self._last_id, data=Ping(at=at(self._services.clock())))
            )
        return events

    def close(self) -> None:
        """Give up the connection."""
        self._waiter.close()

    def _follow(self, user: User, directory: Directory) -> None:
        """A patient who moves, or a change of the user's wards, changes which open alerts are theirs."""
        if self._scope == (user, directory.revision):
            return
        patients = {
            patient.id: patient
            for patient in directory.patients.values()
            if may_see(user, patient) and self._ward in (None, patient.ward)
        }
        self._snapshot_due |= patients != self._patients
        self._scope, self._patients = (user, directory.revision), patients

    def _snapshot(self, user: User) -> ServerSentEvent:
        shown = sorted(
            filter(needs_attention, self._services.board.recent()), key=lambda alert: -alert.raised_us
        )
        snapshot = Snapshot(items=list(self._views(user, shown)), resumed=self._resumed)
        self._snapshot_due, self._resumed = False, True
        return ServerSentEvent(event="snapshot", id=self._last_id, data=snapshot, retry=RECONNECT_MS)

    def _views(self, user: User, alerts: Sequence[Alert]) -> Iterator[AlertView]:
        for alert in alerts:
            patient = self._patients.get(alert.subject) or self._services.directory.last_known(
                alert.patient_id
            )
            if may_see_alert(user, alert, patient) and (
                patient is None or self._ward in (None, patient.ward)
            ):
                self._audit(user, patient)
                yield view_of(alert, patient)

    def _audit(self, user: User, patient: Patient | None) -> None:
        if patient is not None and patient.id not in self._audited:
            self._audited.add(patient.id)
            entry = audit.Entry(
                time_us=self._services.clock(),
                user_name=user.name,
                action="stream alerts",
                patient_ids=patient.id,
            )
            audit.note(self._services, entry)

    def _count_as_watching(self, user: User) -> None:
        if user.role is Role.PATIENT:
            return
        wards = user.wards
        if self._ward is not None:
            wards = (self._ward,) if wards is None or self._ward in wards else ()
        self._services.buffer.watching.put({self._id: Watching(self._services.clock(), wards)})


@router.get("/events", response_class=EventSourceResponse)
async def stream_events(
    services: Cloud,
    listener: Listening,
    ward: Annotated[Line | None, Query(description="Only this ward's patients.")] = None,
    last_event_id: Annotated[str | None, Header(pattern=_EVENT_ID, description="Resume after this.")] = None,
) -> AsyncIterator[ServerSentEvent]:
    """Follow alerts as server-sent events.

    `alert` carries one alert after each change. `snapshot` comes once the client has caught up, and whenever
    the patients in view change: it lists every alert that needs attention. `ping` comes every 5 s.
    The stream ends when its token stops working, or Redis does.
    """
    with closing(_Feed(services, ward, last_event_id or None)) as feed, suppress(*OUTAGE):
        while (user := listener.user()) is not None:
            for event in await listener.run(partial(feed.next, user)):
                yield event

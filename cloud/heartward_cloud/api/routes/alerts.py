"""Reading and answering alerts. These routes keep working while SQL is down."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from heartward_cloud.alerts import episodes
from heartward_cloud.api.access import Anyone, Cloud, Staff, find_patients, may_see
from heartward_cloud.api.fields import (
    DEFAULT_PAGE_SIZE,
    TIME_AND_ID,
    Cursor,
    Id,
    Limit,
    Moment,
    Page,
    PathId,
    at,
    cut_page,
    read_cursor,
)
from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.errors import NotFoundError
from heartward_cloud.services import Services
from heartward_cloud.store import alerts
from heartward_cloud.store.alerts import Alert, AlertFilter, newest_versions
from heartward_cloud.store.database import SQL_OUTAGE
from heartward_cloud.store.users import Role, User
from heartward_shared.alerts import AlertKind, Priority
from heartward_shared.clock import to_us

router = APIRouter(tags=["alerts"])


class Bedside(BaseModel):
    """Whom an alert is about, and where to go."""

    model_config = ConfigDict(from_attributes=True)

    name: str = Field(examples=["Ada Okafor"])
    record_number: str | None = Field(examples=["MRN-20417"])
    birth_date: date | None = Field(examples=["1951-03-14"])
    ward: str | None = Field(examples=["Cardiology"])
    bed: str | None = Field(examples=["12B"])


class AlertView(BaseModel):
    """One episode. Whether it has ended, and whether it is acknowledged, are separate."""

    id: str = Field(examples=["9b1d4e7a20c35f68"])
    patient_id: str | None = Field(description="Null for an alert about a gateway or the system.")
    subject: str = Field(description="The patient's id, or such as `gateway:north-1` or `system:monitor`.")
    patient: Bedside | None
    kind: AlertKind = Field(examples=["asystole"])
    priority: Priority = Field(examples=["high"])
    onset_at: datetime = Field(description="When the episode began.")
    raised_at: datetime = Field(description="When the cloud raised the alert.")
    ended_at: datetime | None
    ended_by: str | None = Field(description="The clinician, if one ended it.")
    acknowledged_at: datetime | None
    acknowledged_by: str | None
    late: bool = Field(description="Found in signal that arrived after an outage.")
    reason: str = Field(examples=["No QRS complex for 4.0 s on a quiet baseline."])
    beats_at: list[datetime] = Field(description="The beats behind it.")


def views_of(services: Services, found: Sequence[Alert]) -> list[AlertView]:
    """Show alerts with their patients."""
    patients = find_patients(services, {alert.patient_id for alert in found if alert.patient_id})
    return [
        AlertView(
            id=alert.id,
            patient_id=alert.patient_id,
            subject=alert.subject,
            patient=Bedside.model_validate(patients[alert.subject]) if alert.subject in patients else None,
            kind=alert.kind,
            priority=alert.priority,
            onset_at=at(alert.onset_us),
            raised_at=at(alert.raised_us),
            ended_at=at(alert.ended_us),
            ended_by=alert.ended_by,
            acknowledged_at=at(alert.acknowledged_us),
            acknowledged_by=alert.acknowledged_by,
            late=alert.late,
            reason=alert.reason,
            beats_at=[at(time_us) for time_us in alert.beat_times_us],
        )
        for alert in found
    ]


def _search(services: Services, wanted: AlertFilter, limit: int) -> list[Alert]:
    try:
        # What was raised a moment ago is in the answer, whether or not the watch has recorded it yet.
        with suppress(*REDIS_OUTAGE):
            services.board.record()
        with services.database.read() as connection:
            return alerts.search(connection, wanted, limit)
    except SQL_OUTAGE:
        wards = {patient.id: patient.ward for patient in services.directory.get().patients.values()}
        found = [
            alert for alert in services.board.recent() if wanted.accepts(alert, wards.get(alert.subject))
        ]
        return sorted(found, key=lambda alert: (alert.raised_us, alert.id), reverse=True)[:limit]


def visible_alert(services: Services, user: User, alert_id: str) -> Alert:
    """Give an alert that the user may see. Any other is as good as absent."""
    copies: list[Alert | None] = []
    try:
        with suppress(*REDIS_OUTAGE):
            services.board.record()
        with services.database.read() as connection:
            copies.append(alerts.find(connection, alert_id))
    except SQL_OUTAGE:
        copies += services.board.recent()
    alert = newest_versions(filter(None, copies)).get(alert_id)
    if alert is not None:
        patient = find_patients(services, [alert.subject]).get(alert.subject)
        if may_see(user, patient) if patient else alert.patient_id is None and user.role is not Role.PATIENT:
            return alert
    raise NotFoundError(f"there is no alert {alert_id}")


@router.get("/alerts")
def list_alerts(
    services: Cloud,
    user: Anyone,
    patient_id: Id | None = None,
    kind: AlertKind | None = None,
    priority: Priority | None = None,
    active: bool | None = None,
    acknowledged: bool | None = None,
    since: Annotated[Moment | None, Query(description="Raised at or after this time.")] = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[AlertView]:
    """List alerts, the most recently raised first. While the database is down, only recent ones are known."""
    if user.role is Role.PATIENT and patient_id not in (None, user.patient_id):
        return Page(items=[], next=None)
    wanted = AlertFilter(
        subject=user.patient_id or patient_id,
        wards=user.wards,
        kind=kind,
        priority=priority,
        active=active,
        acknowledged=acknowledged,
        since_us=None if since is None else to_us(since),
        before=read_cursor(cursor, TIME_AND_ID),
    )
    found, following = cut_page(
        _search(services, wanted, limit + 1), limit, lambda each: (each.raised_us, each.id)
    )
    return Page(items=views_of(services, found), next=following)


@router.get("/alerts/{alert_id}")
def read_alert(services: Cloud, user: Anyone, alert_id: PathId) -> AlertView:
    """Read one alert."""
    return views_of(services, [visible_alert(services, user, alert_id)])[0]


@router.post("/alerts/{alert_id}/acknowledge")
def acknowledge_alert(services: Cloud, user: Staff, alert_id: PathId) -> AlertView:
    """Say that an alert has been seen. It stays active until its cause ends."""
    alert = visible_alert(services, user, alert_id)
    changed = services.board.amend(
        alert, lambda each: episodes.acknowledge(each, user.name, services.clock())
    )
    return views_of(services, [changed])[0]


@router.post("/alerts/{alert_id}/end")
def end_alert(services: Cloud, user: Staff, alert_id: PathId) -> AlertView:
    """End an alert by hand. If its cause is still there, a new one is raised."""
    alert = visible_alert(services, user, alert_id)
    changed = services.board.amend(
        alert, lambda each: episodes.end_by_hand(each, user.name, services.clock())
    )
    return views_of(services, [changed])[0]

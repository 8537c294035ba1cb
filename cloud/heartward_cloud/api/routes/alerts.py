"""Reading and answering alerts. These routes keep working while SQL is down."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from heartward_cloud.alerts import answers, episodes
from heartward_cloud.alerts.answers import MAX_HIGH_PAUSE_S, MAX_PAUSE_S
from heartward_cloud.alerts.board import needs_attention
from heartward_cloud.api.access import Anyone, Cloud, Staff, find_patients, may_see_alert
from heartward_cloud.api.auditing import note_patients
from heartward_cloud.api.fields import (
    DEFAULT_PAGE_SIZE,
    TIME_AND_ID,
    Body,
    Cursor,
    Id,
    Limit,
    Moment,
    Note,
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
from heartward_cloud.store.alerts import Alert, AlertFilter, Change, newest_versions
from heartward_cloud.store.database import SQL_OUTAGE
from heartward_cloud.store.patients import Patient
from heartward_cloud.store.users import Role, User
from heartward_shared.alerts import AlertKind, Priority
from heartward_shared.clock import to_us

router = APIRouter(tags=["alerts"])


class Bedside(BaseModel):
    """Whom an alert is about, and where to go."""

    model_config = ConfigDict(from_attributes=True)

    name: str = Field(examples=["Grace Mbeki"])
    record_number: str | None = Field(examples=["MRN-20417"])
    birth_date: date | None = Field(examples=["1951-03-14"])
    ward: str | None = Field(examples=["Cardiology"])
    bed: str | None = Field(examples=["12B"])


class CommentView(BaseModel):
    """A clinician's note."""

    by: str
    at: datetime
    text: str


class AlertView(BaseModel):
    """One episode. Whether it has ended, and whether it is acknowledged, are separate."""

    id: str = Field(examples=["9b1d4e7a20c35f68"])
    version: int = Field(description="Grows with each change: of two copies, keep the higher.")
    change: Change = Field(description="What made this version.")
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
    needs_attention: bool = Field(description="Active, or high and not yet acknowledged.")
    late: bool = Field(description="Found in signal that arrived after an outage.")
    reason: str = Field(examples=["No QRS complex for 4.0 s on a quiet baseline."])
    beats_at: list[datetime] = Field(description="The beats behind it.")
    recurrences: int = Field(description="How often it came back and joined this episode.")
    recurred_at: datetime | None
    paused_until: datetime | None = Field(description="It makes no sound before then.")
    marked_false_at: datetime | None
    marked_false_by: str | None
    escalation_step: int = Field(description="How many steps of its chain have been called.")
    escalated_to: tuple[str, ...] = Field(description="The users whom the last step called.")
    comments: list[CommentView]


class NewComment(Body):
    """A note for colleagues."""

    text: Note = Field(examples=["Seen at the bedside: awake and talking."])


class Pause(Body):
    """How long to keep an alert quiet."""

    seconds: float = Field(
        MAX_HIGH_PAUSE_S, gt=0, le=MAX_PAUSE_S, description=f"At most {MAX_HIGH_PAUSE_S} for a high alert."
    )


def view_of(alert: Alert, patient: Patient | None) -> AlertView:
    """Show an alert."""
    return AlertView(
        id=alert.id,
        version=alert.version,
        change=alert.change,
        patient_id=alert.patient_id,
        subject=alert.subject,
        patient=None if patient is None else Bedside.model_validate(patient),
        kind=alert.kind,
        priority=alert.priority,
        onset_at=at(alert.onset_us),
        raised_at=at(alert.raised_us),
        ended_at=at(alert.ended_us),
        ended_by=alert.ended_by,
        acknowledged_at=at(alert.acknowledged_us),
        acknowledged_by=alert.acknowledged_by,
        needs_attention=needs_attention(alert),
        late=alert.late,
        reason=alert.reason,
        beats_at=[at(time_us) for time_us in alert.beat_times_us],
        recurrences=alert.recurrences,
        recurred_at=at(alert.recurred_us),
        paused_until=at(alert.paused_until_us),
        marked_false_at=at(alert.marked_false_us),
        marked_false_by=alert.marked_false_by,
        escalation_step=alert.escalation_step,
        escalated_to=alert.escalated_to,
        comments=[CommentView(by=each.by, at=at(each.time_us), text=each.text) for each in alert.comments],
    )


def views_of(services: Services, found: Sequence[Alert]) -> list[AlertView]:
    """Show alerts with their patients."""
    patients = find_patients(services, {alert.patient_id for alert in found if alert.patient_id})
    note_patients(patients)
    return [view_of(alert, patients.get(alert.subject)) for alert in found]


def _unrecorded(services: Services) -> dict[str, Alert]:
    """What changed a moment ago is in every answer, with no wait for a write to SQL."""
    with suppress(*REDIS_OUTAGE):
        return services.board.unrecorded()
    return {}


def search_alerts(services: Services, wanted: AlertFilter, limit: int) -> list[Alert]:
    """List alerts as they now stand, the most recently raised first."""
    fresh = _unrecorded(services)
    try:
        with services.database.read() as connection:
            stored = alerts.search(connection, wanted, limit + len(fresh))
    except SQL_OUTAGE:
        stored, fresh = [], newest_versions([*fresh.values(), *services.board.recent()])
    subjects = {alert.subject for alert in fresh.values()} if wanted.wards is not None else ()
    wards = {patient.id: patient.ward for patient in find_patients(services, subjects).values()}
    found = [
        alert
        for alert in newest_versions([*stored, *fresh.values()]).values()
        if alert.id not in fresh or wanted.accepts(alert, wards.get(alert.subject))
    ]
    return alerts.newest_first(found)[:limit]


def _visible(services: Services, user: User, alert_id: str) -> tuple[Alert, Patient | None]:
    copies = [_unrecorded(services).get(alert_id)]
    try:
        with services.database.read() as connection:
            copies.append(alerts.find(connection, alert_id))
    except SQL_OUTAGE:
        copies += services.board.recent()
    if (alert := newest_versions(filter(None, copies)).get(alert_id)) is not None:
        patient = find_patients(services, [alert.subject]).get(alert.subject)
        note_patients([patient.id] if patient else [])
        if may_see_alert(user, alert, patient):
            return alert, patient
    raise NotFoundError(f"there is no alert {alert_id}")


def visible_alert(services: Services, user: User, alert_id: str) -> Alert:
    """Give an alert that the user may see. Any other is as good as absent."""
    return _visible(services, user, alert_id)[0]


def _answer(
    services: Services, user: User, alert_id: str, rule: Callable[[Alert], Sequence[Alert]]
) -> AlertView:
    alert, patient = _visible(services, user, alert_id)
    return view_of(services.board.amend(alert, rule), patient)


@router.get("/alerts")
def list_alerts(
    services: Cloud,
    user: Anyone,
    patient_id: Id | None = None,
    kind: AlertKind | None = None,
    priority: Priority | None = None,
    active: bool | None = None,
    acknowledged: bool | None = None,
    marked_false: bool | None = None,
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
        marked_false=marked_false,
        since_us=None if since is None else to_us(since),
        before=read_cursor(cursor, TIME_AND_ID),
    )
    found, following = cut_page(
        search_alerts(services, wanted, limit + 1), limit, lambda each: (each.raised_us, each.id)
    )
    return Page(items=views_of(services, found), next=following)


@router.get("/alerts/{alert_id}")
def read_alert(services: Cloud, user: Anyone, alert_id: PathId) -> AlertView:
    """Read one alert."""
    return view_of(*_visible(services, user, alert_id))


@router.post("/alerts/{alert_id}/acknowledge")
def acknowledge_alert(services: Cloud, user: Staff, alert_id: PathId) -> AlertView:
    """Say that an alert has been seen, which stops its escalation. It stays active until its cause ends."""
    return _answer(
        services, user, alert_id, lambda each: episodes.acknowledge(each, user.name, services.clock())
    )


@router.post("/alerts/{alert_id}/end")
def end_alert(services: Cloud, user: Staff, alert_id: PathId) -> AlertView:
    """End an alert by hand. If its cause is still there, a new one is raised."""
    return _answer(
        services, user, alert_id, lambda each: episodes.end_by_hand(each, user.name, services.clock())
    )


@router.post("/alerts/{alert_id}/comments")
def comment_on_alert(services: Cloud, user: Staff, alert_id: PathId, body: NewComment) -> AlertView:
    """Add a comment. Its patient can read it; webhooks and mail never carry it."""
    return _answer(
        services, user, alert_id, lambda each: answers.comment(each, user.name, services.clock(), body.text)
    )


@router.put("/alerts/{alert_id}/false")
def mark_alert_false(services: Cloud, user: Staff, alert_id: PathId) -> AlertView:
    """Say that an alert was wrong. That acknowledges it, and adds it to the export of false alerts."""
    return _answer(
        services, user, alert_id, lambda each: answers.mark_false(each, user.name, services.clock())
    )


@router.delete("/alerts/{alert_id}/false")
def unmark_alert_false(services: Cloud, user: Staff, alert_id: PathId) -> AlertView:
    """Take back that an alert was wrong."""
    return _answer(services, user, alert_id, answers.unmark_false)


@router.put("/alerts/{alert_id}/pause")
def pause_alert(services: Cloud, user: Staff, alert_id: PathId, body: Pause) -> AlertView:
    """Pause an alert's sound on every console. It still shows and escalates, and sounds if it worsens."""
    return _answer(services, user, alert_id, lambda each: answers.pause(each, services.clock(), body.seconds))


@router.delete("/alerts/{alert_id}/pause")
def resume_alert(services: Cloud, user: Staff, alert_id: PathId) -> AlertView:
    """Let an alert sound again."""
    return _answer(services, user, alert_id, answers.resume)

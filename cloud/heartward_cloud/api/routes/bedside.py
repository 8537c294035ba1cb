"""What staff know that sensors do not: bedside observations for NEWS2, and known AF."""

from datetime import datetime
from http import HTTPStatus
from typing import Literal

import msgspec
from fastapi import APIRouter, HTTPException
from pydantic import Field

from heartward_cloud.alerts.answers import follow_known_af
from heartward_cloud.api.access import Anyone, Cloud, Doctor, PatientToChange, PatientToRead, Staff, may_see
from heartward_cloud.api.auditing import note_patients
from heartward_cloud.api.fields import (
    DEFAULT_PAGE_SIZE,
    TIME_AND_ID,
    Body,
    Cursor,
    Limit,
    Line,
    Page,
    at,
    cut_page,
    read_cursor,
)
from heartward_cloud.api.routes.patients import PatientView, views_of
from heartward_cloud.errors import InvalidError
from heartward_cloud.news2 import observations
from heartward_cloud.news2.chart import Consciousness
from heartward_cloud.news2.current import News2, current_news2
from heartward_cloud.news2.observations import Entered, Observation
from heartward_cloud.store import patients
from heartward_cloud.store.database import new_id
from heartward_cloud.store.users import Role

router = APIRouter(tags=["patients"])


class Round(Body):
    """Whatever was observed just now. The last four stand in for sensors that the patient does not wear."""

    respiration_per_min: float | None = Field(None, ge=0, le=100, examples=[16])
    on_oxygen: bool | None = None
    consciousness: Consciousness | None = None
    spo2_scale: Literal[1, 2] | None = Field(
        None, description="Only a doctor changes it, and it holds until then. 2 is for hypercapnic failure."
    )
    spo2_percent: float | None = Field(None, ge=30, le=100)
    systolic_mmhg: float | None = Field(None, ge=20, le=350)
    pulse_bpm: float | None = Field(None, ge=10, le=350)
    temperature_c: float | None = Field(None, ge=20, le=46)


class RoundView(Round):
    """A round on record."""

    id: str
    at: datetime
    entered_by: str


class KnownAf(Body):
    """Whether the patient is known to have atrial fibrillation."""

    known: bool


@router.get("/news2")
def list_news2(services: Cloud, user: Anyone, ward: Line | None = None) -> Page[News2]:
    """Score every admitted patient in view."""
    patient_ids = [
        patient.id
        for patient in services.directory.get().patients.values()
        if may_see(user, patient) and ward in (None, patient.ward)
    ]
    note_patients(patient_ids)
    return Page(items=list(current_news2(services, patient_ids).values()), next=None)


@router.get("/patients/{patient_id}/news2")
def read_news2(services: Cloud, patient: PatientToRead) -> News2:
    """Score a patient. It is partial until respiration, oxygen and consciousness have been entered."""
    return current_news2(services, [patient.id])[patient.id]


@router.post("/patients/{patient_id}/observations", status_code=HTTPStatus.CREATED)
def enter_round(services: Cloud, user: Staff, patient: PatientToChange, body: Round) -> News2:
    """Enter bedside observations, and get the score that they make."""
    entered = Entered(**dict(body))
    if entered == Entered():
        raise InvalidError("enter at least one observation")
    with services.database.write() as connection:
        patients.get_admitted(connection, patient.id)
        scale = observations.spo2_scales(connection, [patient.id]).get(patient.id, 1)
        if entered.spo2_scale not in (None, scale) and user.role is not Role.DOCTOR:
            raise HTTPException(HTTPStatus.FORBIDDEN, "only a doctor changes the SpO2 scale")
        observations.add(connection, Observation(new_id(), patient.id, services.clock(), user.name, entered))
    return read_news2(services, patient)


@router.get("/patients/{patient_id}/observations")
def list_rounds(
    services: Cloud, patient: PatientToRead, limit: Limit = DEFAULT_PAGE_SIZE, cursor: Cursor = None
) -> Page[RoundView]:
    """List bedside observations, newest first."""
    with services.database.read() as connection:
        rows = observations.search(
            connection, [patient.id], before=read_cursor(cursor, TIME_AND_ID), limit=limit + 1
        )
    found, following = cut_page(rows, limit, lambda each: (each.time_us, each.id))
    views = [
        RoundView(
            id=each.id, at=at(each.time_us), entered_by=each.entered_by, **msgspec.to_builtins(each.entered)
        )
        for each in found
    ]
    return Page(items=views, next=following)


@router.put("/patients/{patient_id}/known-af")
def set_known_af(services: Cloud, _doctor: Doctor, patient: PatientToChange, body: KnownAf) -> PatientView:
    """Have AF recorded without sounding, or sound again. Rate alerts are not affected."""
    with services.database.write() as connection:
        changed = patients.change(connection, patient.id, known_af=body.known)
    services.directory.publish()
    services.board.apply(patient.id, lambda alerts: follow_known_af(alerts, body.known, services.clock()))
    return views_of(services, [changed])[0]

"""Admitting, finding and discharging patients."""

from dataclasses import asdict
from datetime import date, datetime
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from heartward_analysis.vitals import VitalLimits
from heartward_cloud.api.access import Anyone, Cloud, PatientToChange, PatientToRead, Staff, may_see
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
from heartward_cloud.errors import InvalidError
from heartward_cloud.services import Services
from heartward_cloud.store import patients
from heartward_cloud.store.database import SQL_OUTAGE
from heartward_cloud.store.patients import Patient, Sex
from heartward_cloud.store.users import User
from heartward_cloud.watch.patients import Monitoring, monitoring_of
from heartward_shared.clock import DAY_US, US_PER_S

router = APIRouter(tags=["patients"])
# An operation or a scan. Anything longer must be renewed, so that a standby is never forgotten.
MAX_STANDBY_MINUTES = 240
# Older than anyone has been: such a date is a slip of the hand.
MAX_AGE_YEARS = 125


class Details(Body):
    """What a clinician may set about a patient."""

    record_number: Line | None = Field(None, examples=["MRN-20417"])
    birth_date: date | None = Field(None, examples=["1951-03-14"])
    sex: Sex | None = None
    ward: Line | None = Field(None, examples=["Cardiology"])
    bed: Line | None = Field(None, examples=["12B"])


class Admission(Details):
    """A new patient. Only a `simulated` one can be given a simulated study."""

    name: Line = Field(examples=["Grace Mbeki"])
    simulated: bool = False


class Correction(Details):
    """The fields to change; the others stay."""

    name: Line | None = None


class Standby(Body):
    """How long no signal is expected."""

    minutes: float = Field(gt=0, le=MAX_STANDBY_MINUTES, examples=[30])


class PatientView(BaseModel):
    """One admission."""

    id: str = Field(examples=["5f3c9a1e0b7d4c28"])
    name: str = Field(examples=["Grace Mbeki"])
    record_number: str | None
    birth_date: date | None
    sex: Sex | None
    ward: str | None
    bed: str | None
    simulated: bool
    admitted_at: datetime
    discharged_at: datetime | None
    monitoring: Monitoring | None = Field(description="Null once discharged.")
    standby_until: datetime | None
    known_af: bool = Field(description="If so, AF is recorded without sounding.")


def views_of(services: Services, found: list[Patient]) -> list[PatientView]:
    """Show patients."""
    note_patients(patient.id for patient in found)
    directory, now_us = services.directory.get(), services.clock()
    return [
        PatientView(
            id=patient.id,
            name=patient.name,
            record_number=patient.record_number,
            birth_date=patient.birth_date,
            sex=patient.sex,
            ward=patient.ward,
            bed=patient.bed,
            simulated=patient.simulated,
            known_af=patient.known_af,
            admitted_at=at(patient.admitted_us),
            discharged_at=at(patient.discharged_us),
            monitoring=monitoring_of(directory, patient, now_us) if patient.discharged_us is None else None,
            standby_until=at(patient.standby_until_us) if patient.on_standby(now_us) else None,
        )
        for patient in found
    ]


def check_details(services: Services, details: Details) -> None:
    """Refuse what the types allow but cannot be so."""
    # Where the day is already tomorrow, a newborn's date is a day ahead of UTC.
    latest = at(services.clock() + DAY_US).date()
    if details.birth_date and not (
        latest.year - MAX_AGE_YEARS <= details.birth_date.year and details.birth_date <= latest
    ):
        raise InvalidError(f"birth_date must be in the past {MAX_AGE_YEARS} years")


def check_own_ward(user: User, ward: str | None) -> None:
    """Staff admit only to wards that they can see."""
    if user.wards is not None and ward not in user.wards:
        raise HTTPException(HTTPStatus.FORBIDDEN, f"ward must be one of yours: {', '.join(user.wards)}")


def _change(services: Services, patient: Patient, **details: object) -> PatientView:
    with services.database.write() as connection:
        changed = patients.change(connection, patient.id, **details)
    return views_of(services, [changed])[0]


@router.get("/patients")
def list_patients(
    services: Cloud,
    user: Anyone,
    ward: Line | None = None,
    admitted: Annotated[bool, Query(description="False lists those who have been discharged.")] = True,
    search: Annotated[Line | None, Query(description="Part of a name or record number.")] = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[PatientView]:
    """List patients in order of admission."""
    after = read_cursor(cursor, TIME_AND_ID)
    wards = user.wards if ward is None else [ward] if user.wards is None or ward in user.wards else []
    try:
        with services.database.read() as connection:
            ids = None if user.patient_id is None else [user.patient_id]
            rows = patients.search(
                connection, ids=ids, wards=wards, admitted=admitted, text=search, after=after, limit=limit + 1
            )
    except SQL_OUTAGE:
        if not admitted or search is not None:
            raise
        rows = [
            patient
            for patient in services.directory.get().patients.values()
            if may_see(user, patient)
            and ward in (None, patient.ward)
            and (patient.admitted_us, patient.id) > (after or (0, ""))
        ]
    found, following = cut_page(rows, limit, lambda each: (each.admitted_us, each.id))
    return Page(items=views_of(services, list(found)), next=following)


@router.post("/patients", status_code=HTTPStatus.CREATED)
def admit_patient(services: Cloud, user: Staff, body: Admission) -> PatientView:
    """Admit a patient. Their record number must not be that of another who is admitted."""
    check_details(services, body)
    check_own_ward(user, body.ward)
    with services.database.write() as connection:
        patient = patients.admit(connection, services.clock(), **body.model_dump())
    return views_of(services, [patient])[0]


@router.get("/patients/{patient_id}")
def read_patient(services: Cloud, patient: PatientToRead) -> PatientView:
    """Read one patient."""
    return views_of(services, [patient])[0]


@router.patch("/patients/{patient_id}")
def correct_patient(services: Cloud, user: Staff, patient: PatientToChange, body: Correction) -> PatientView:
    """Correct a patient's details, or move them to another bed or ward."""
    check_details(services, body)
    changes = body.model_dump(exclude_unset=True)
    if changes.get("name", patient.name) is None:
        raise InvalidError("name cannot be removed")
    if "ward" in changes and body.ward is None:
        check_own_ward(user, None)
    return _change(services, patient, **changes)


@router.post("/patients/{patient_id}/discharge")
def discharge_patient(services: Cloud, patient: PatientToChange) -> PatientView:
    """Discharge a patient: their devices are freed, their alerts end, and their records stay."""
    with services.database.write() as connection:
        discharged = patients.discharge(connection, services.clock(), patient.id)
    return views_of(services, [discharged])[0]


@router.put("/patients/{patient_id}/standby")
def begin_standby(services: Cloud, patient: PatientToChange, body: Standby) -> PatientView:
    """Hold technical alerts for a while. Any signal that does come is still analysed."""
    return _change(services, patient, standby_until_us=services.clock() + round(body.minutes * 60 * US_PER_S))


@router.delete("/patients/{patient_id}/standby")
def end_standby(services: Cloud, patient: PatientToChange) -> PatientView:
    """Expect signal again."""
    now_us = services.clock()
    return _change(
        services, patient, standby_until_us=now_us if patient.on_standby(now_us) else patient.standby_until_us
    )


@router.get("/patients/{patient_id}/limits")
def read_limits(patient: PatientToRead) -> dict[str, float]:
    """Read the alert limits that apply to a patient."""
    return asdict(VitalLimits(**patient.limits))


@router.put("/patients/{patient_id}/limits")
def set_limits(services: Cloud, patient: PatientToChange, body: dict[str, float]) -> dict[str, float]:
    """Set a patient's limits, within bounds; the rest return to default. None governs asystole or VF."""
    known = asdict(VitalLimits())
    if body.keys() - known.keys():
        raise InvalidError(f"the limits are: {', '.join(known)}")
    limits = VitalLimits(**body)
    _change(services, patient, limits=body)
    return asdict(limits)

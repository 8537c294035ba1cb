"""Patients, one row an admission."""

from collections.abc import Collection
from datetime import date
from typing import Literal

from msgspec import Struct, structs
from sqlalchemy import Connection, insert, select, tuple_, update

from heartward_cloud.errors import ConflictError, NotFoundError
from heartward_cloud.store import assignments
from heartward_cloud.store.counters import begin_register_change
from heartward_cloud.store.database import as_record, new_id
from heartward_cloud.store.schema import patients

Sex = Literal["female", "male", "other"]


class Patient(Struct, frozen=True, kw_only=True):
    """One admission. `limits` holds the alert limits that differ from the defaults."""

    id: str
    name: str
    record_number: str | None = None
    birth_date: date | None = None
    sex: Sex | None = None
    ward: str | None = None
    bed: str | None = None
    simulated: bool = False
    admitted_us: int
    discharged_us: int | None = None
    standby_until_us: int | None = None
    limits: dict[str, float] = {}
    known_af: bool = False

    def on_standby(self, now_us: int) -> bool:
        """Whether a clinician has said that no signal is expected just now."""
        return self.standby_until_us is not None and now_us < self.standby_until_us


def admit(connection: Connection, now_us: int, name: str, **details: object) -> Patient:
    """Admit a patient. `details` are fields of `Patient`."""
    patient = structs.replace(Patient(id=new_id(), name=name, admitted_us=now_us), **details)
    begin_register_change(connection)
    _check_record_number(connection, patient)
    connection.execute(insert(patients).values(structs.asdict(patient)))
    return patient


def change(connection: Connection, patient_id: str, **details: object) -> Patient:
    """Change fields of an admitted patient."""
    begin_register_change(connection)
    patient = structs.replace(get_admitted(connection, patient_id), **details)
    _check_record_number(connection, patient)
    connection.execute(update(patients).where(patients.c.id == patient_id).values(structs.asdict(patient)))
    return patient


def discharge(connection: Connection, now_us: int, patient_id: str) -> Patient:
    """End an admission and free its devices. Its records stay."""
    patient = change(connection, patient_id, discharged_us=now_us)
    assignments.end_all(connection, now_us, patient_id)
    return patient


def get(connection: Connection, patient_id: str) -> Patient:
    """Find a patient, admitted or discharged."""
    row = connection.execute(select(patients).where(patients.c.id == patient_id)).first()
    if row is None:
        raise NotFoundError(f"there is no patient {patient_id}")
    return as_record(row, Patient)


def get_admitted(connection: Connection, patient_id: str) -> Patient:
    """Find a patient who has not been discharged."""
    patient = get(connection, patient_id)
    if patient.discharged_us is not None:
        raise ConflictError(f"patient {patient_id} has been discharged")
    return patient


def search(
    connection: Connection,
    *,
    ids: Collection[str] | None = None,
    wards: Collection[str] | None = None,
    admitted: bool | None = None,
    text: str | None = None,
    record_number: str | None = None,
    after: tuple[int, str] | None = None,
    limit: int | None = None,
) -> list[Patient]:
    """List patients in order of admission. `text` is part of a name or record number."""
    column = patients.c
    query = select(patients).order_by(column.admitted_us, column.id).limit(limit)
    if ids is not None:
        query = query.where(column.id.in_(ids))
    if wards is not None:
        query = query.where(column.ward.in_(wards))
    if admitted is not None:
        query = query.where(column.discharged_us.is_(None) if admitted else column.discharged_us.is_not(None))
    if text:
        query = query.where(
            column.name.icontains(text, autoescape=True)
            | column.record_number.icontains(text, autoescape=True)
        )
    if record_number is not None:
        query = query.where(column.record_number == record_number)
    if after is not None:
        query = query.where(tuple_(column.admitted_us, column.id) > after)
    return [as_record(row, Patient) for row in connection.execute(query)]


def _check_record_number(connection: Connection, patient: Patient) -> None:
    if patient.record_number is None:
        return
    other = connection.scalar(
        select(patients.c.id).where(
            patients.c.record_number == patient.record_number,
            patients.c.discharged_us.is_(None),
            patients.c.id != patient.id,
        )
    )
    if other is not None:
        raise ConflictError(f"a patient with this record number is already admitted, as {other}")

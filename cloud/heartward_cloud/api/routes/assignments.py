"""Which devices a patient wears."""

from datetime import datetime
from http import HTTPStatus

from fastapi import APIRouter
from pydantic import BaseModel, Field

from heartward_cloud.api.access import Cloud, PatientToChange, PatientToRead
from heartward_cloud.api.fields import Body, Id, Moment, Page, PathId, at
from heartward_cloud.errors import NotFoundError
from heartward_cloud.services import Services
from heartward_cloud.store import assignments
from heartward_cloud.store.assignments import Assignment
from heartward_cloud.store.patients import Patient
from heartward_shared.clock import to_us

router = APIRouter(prefix="/patients/{patient_id}/assignments", tags=["assignments"])


class NewAssignment(Body):
    """A device to wear. An earlier `start_at` claims stored samples, and has them analysed."""

    device_id: Id = Field(examples=["ecg-017"])
    start_at: Moment | None = None
    end_at: Moment | None = None


class Ending(Body):
    """When the device came off; by default now."""

    end_at: Moment | None = None


class AssignmentView(BaseModel):
    """A device's samples from `start_at` until `end_at` are this patient's."""

    id: str
    device_id: str = Field(examples=["ecg-017"])
    patient_id: str
    start_at: datetime
    end_at: datetime | None


def _view(each: Assignment) -> AssignmentView:
    return AssignmentView(
        id=each.id,
        device_id=each.device_id,
        patient_id=each.patient_id,
        start_at=at(each.start_us),
        end_at=at(each.end_us),
    )


def _us(moment: datetime | None) -> int | None:
    return None if moment is None else to_us(moment)


def _check_owner(services: Services, patient: Patient, assignment_id: str) -> None:
    with services.database.read() as connection:
        if assignments.get(connection, assignment_id).patient_id != patient.id:
            raise NotFoundError(f"there is no assignment {assignment_id}")


@router.get("")
def list_assignments(services: Cloud, patient: PatientToRead) -> Page[AssignmentView]:
    """List every device that a patient has worn, oldest first."""
    with services.database.read() as connection:
        return Page(
            items=[_view(each) for each in assignments.search(connection, patient_id=patient.id)], next=None
        )


@router.post("", status_code=HTTPStatus.CREATED)
def assign_device(services: Cloud, patient: PatientToChange, body: NewAssignment) -> AssignmentView:
    """Give a patient a device. A device has one wearer at a time, and a patient one device of each kind."""
    with services.database.write() as connection:
        start_us, end_us = _us(body.start_at), _us(body.end_at)
        return _view(
            assignments.assign(
                connection, services.clock(), body.device_id, patient.id, start_us=start_us, end_us=end_us
            )
        )


@router.post("/{assignment_id}/end")
def end_assignment(
    services: Cloud, patient: PatientToChange, assignment_id: PathId, body: Ending | None = None
) -> AssignmentView:
    """Take a device off a patient, now or as of an earlier time."""
    _check_owner(services, patient, assignment_id)
    with services.database.write() as connection:
        return _view(
            assignments.end(connection, services.clock(), assignment_id, _us(body.end_at) if body else None)
        )


@router.delete("/{assignment_id}", status_code=HTTPStatus.NO_CONTENT)
def remove_assignment(services: Cloud, patient: PatientToChange, assignment_id: PathId) -> None:
    """Undo a mistaken assignment. Its samples are kept, and can be assigned to the right patient."""
    _check_owner(services, patient, assignment_id)
    with services.database.write() as connection:
        assignments.remove(connection, assignment_id)

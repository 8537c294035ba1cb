"""Which patient wore which device, and when."""

from msgspec import Struct, structs
from sqlalchemy import ColumnElement, Connection, case, delete, insert, select, update

from heartward_cloud.errors import ConflictError, InvalidError, NotFoundError
from heartward_cloud.store import gaps, senders
from heartward_cloud.store.counters import begin_register_change
from heartward_cloud.store.database import as_record, new_id
from heartward_cloud.store.schema import assignments, devices, patients
from heartward_shared.frames import MAX_NUMBER

FOREVER_US = MAX_NUMBER


class Assignment(Struct, frozen=True):
    """A device's samples from `start_us` up to, but not including, `end_us` are this patient's."""

    id: str
    device_id: str
    patient_id: str
    start_us: int
    end_us: int | None = None

    def clip(self, start_us: int, end_us: int) -> tuple[int, int]:
        """Narrow a span to this assignment."""
        return max(start_us, self.start_us), end_us if self.end_us is None else min(end_us, self.end_us)

    def covers(self, time_us: int) -> bool:
        """Whether a sample taken then belongs to this assignment."""
        return self.start_us <= time_us and (self.end_us is None or time_us < self.end_us)


def _overlapping(start_us: int, end_us: int | None) -> ColumnElement[bool]:
    column = assignments.c
    return (column.start_us < (FOREVER_US if end_us is None else end_us)) & (
        column.end_us.is_(None) | ((column.end_us > start_us) & (column.end_us > column.start_us))
    )


def assign(
    connection: Connection,
    now_us: int,
    device_id: str,
    patient_id: str,
    *,
    start_us: int | None = None,
    end_us: int | None = None,
) -> Assignment:
    """Give a device to a patient. Samples already stored for that time are analysed for them."""
    begin_register_change(connection)
    assignment = Assignment(new_id(), device_id, patient_id, now_us if start_us is None else start_us, end_us)
    _check(connection, now_us, assignment)
    connection.execute(insert(assignments).values(structs.asdict(assignment)))
    if assignment.start_us < now_us:
        gaps.add(connection, now_us, [gaps.Gap(device_id, *assignment.clip(0, now_us))])
    return assignment


def _check(connection: Connection, now_us: int, new: Assignment) -> None:
    if max(new.start_us, new.end_us or 0) > now_us:
        raise InvalidError("an assignment cannot start or end in the future")
    if new.end_us is not None and new.end_us <= new.start_us:
        raise InvalidError("an assignment must end after it starts")
    device = senders.get(connection, senders.Device, new.device_id)
    patient = connection.execute(
        select(patients.c.discharged_us).where(patients.c.id == new.patient_id)
    ).first()
    if patient is None:
        raise NotFoundError(f"there is no patient {new.patient_id}")
    if new.end_us is None and patient.discharged_us is not None:
        raise ConflictError(f"patient {new.patient_id} has been discharged")
    if new.end_us is None and device.revoked_us is not None:
        raise ConflictError(f"device {device.id} has been revoked")
    column = assignments.c
    clash = connection.execute(
        select(assignments)
        .join(devices)
        .where(
            _overlapping(new.start_us, new.end_us),
            (column.device_id == device.id)
            | ((column.patient_id == new.patient_id) & (devices.c.kind == device.kind)),
        )
    ).first()
    if clash is not None:
        cause = (
            f"device {device.id} is already assigned at that time"
            if clash.device_id == device.id
            else f"the patient already wears the {device.kind} device {clash.device_id} at that time"
        )
        raise ConflictError(f"{cause}: end assignment {clash.id} first")


def get(connection: Connection, assignment_id: str) -> Assignment:
    """Find an assignment."""
    row = connection.execute(select(assignments).where(assignments.c.id == assignment_id)).first()
    if row is None:
        raise NotFoundError(f"there is no assignment {assignment_id}")
    return as_record(row, Assignment)


def end(connection: Connection, now_us: int, assignment_id: str, end_us: int | None = None) -> Assignment:
    """End an assignment now or earlier. An ended one can be shortened, never lengthened."""
    begin_register_change(connection)
    assignment = get(connection, assignment_id)
    latest_us = now_us if assignment.end_us is None else assignment.end_us
    end_us = latest_us if end_us is None else end_us
    if not assignment.start_us <= end_us <= latest_us:
        raise InvalidError("the end must lie within the assignment, and not in the future")
    connection.execute(update(assignments).where(assignments.c.id == assignment_id).values(end_us=end_us))
    return structs.replace(assignment, end_us=end_us)


def end_all(connection: Connection, now_us: int, patient_id: str) -> None:
    """Free every device that a patient wears."""
    column = assignments.c
    connection.execute(
        update(assignments)
        .where(column.patient_id == patient_id, column.end_us.is_(None))
        .values(end_us=case((column.start_us > now_us, column.start_us), else_=now_us))
    )


def remove(connection: Connection, assignment_id: str) -> None:
    """Undo a mistaken assignment. The samples stay, unassigned."""
    begin_register_change(connection)
    connection.execute(delete(assignments).where(assignments.c.id == assignment_id))


def search(
    connection: Connection,
    *,
    patient_id: str | None = None,
    device_id: str | None = None,
    start_us: int = 0,
    end_us: int | None = None,
) -> list[Assignment]:
    """List the assignments that overlap a span, oldest first."""
    query = select(assignments).where(_overlapping(start_us, end_us)).order_by(assignments.c.start_us)
    if patient_id is not None:
        query = query.where(assignments.c.patient_id == patient_id)
    if device_id is not None:
        query = query.where(assignments.c.device_id == device_id)
    return [as_record(row, Assignment) for row in connection.execute(query)]

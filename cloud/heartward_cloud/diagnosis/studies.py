"""Uploaded studies, which are also the queue of work on them."""

from collections.abc import Collection
from enum import StrEnum, auto
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from heartward_cloud.diagnosis import cases
from heartward_cloud.diagnosis.identity import Identity
from heartward_cloud.diagnosis.schema import studies, study_files
from heartward_cloud.diagnosis.upload import StudyKind
from heartward_cloud.errors import ConflictError, NotFoundError
from heartward_cloud.store.database import as_record
from heartward_shared.clock import US_PER_S

# How long a dead worker's study waits before another takes it. A live worker renews its lease.
LEASE_US = 15 * US_PER_S
# Far above any stay's studies; it bounds the room that one patient's uploads can take.
MAX_STUDIES_PER_PATIENT = 200


class Status(StrEnum):
    """`refused` is the model's word on the study; `failed` means that no worker could finish it."""

    QUEUED = auto()
    DONE = auto()
    REFUSED = auto()
    FAILED = auto()


class Study(Struct, frozen=True, kw_only=True):
    """One upload. `acquired_us` is the upload's time where neither the file nor the uploader gives one."""

    id: str
    patient_id: str
    kind: StudyKind
    status: Status = Status.QUEUED
    uploaded_us: int
    uploaded_by: str
    acquired_us: int
    identity: Identity
    simulated: bool = False
    attempts: int = 0
    leased_until_us: int = 0
    cause: str | None = None
    result: dict[str, Any] | None = None


class Finished(Struct, frozen=True):
    """How the work on a study ended."""

    status: Status
    cause: str | None = None
    result: dict[str, Any] | None = None
    picture: bytes | None = None


def add(connection: Connection, study: Study, content: bytes) -> None:
    """Queue a study, given as de-identified content."""
    count = connection.scalar(select(func.count()).where(studies.c.patient_id == study.patient_id))
    if (count or 0) >= MAX_STUDIES_PER_PATIENT:
        raise ConflictError(f"one admission may have {MAX_STUDIES_PER_PATIENT} studies at most")
    connection.execute(insert(studies).values(msgspec.to_builtins(study)))
    connection.execute(insert(study_files).values(study_id=study.id, content=content))


def get(connection: Connection, patient_id: str, kind: StudyKind, study_id: str) -> Study:
    """Find one of a patient's studies."""
    query = select(studies).where(
        studies.c.id == study_id, studies.c.patient_id == patient_id, studies.c.kind == kind
    )
    if (row := connection.execute(query).first()) is None:
        raise NotFoundError(f"patient {patient_id} has no such study")
    return as_record(row, Study)


def of_patients(connection: Connection, patient_ids: Collection[str]) -> list[Study]:
    """List these patients' studies in order of upload."""
    query = select(studies).where(studies.c.patient_id.in_(patient_ids))
    return [
        as_record(row, Study)
        for row in connection.execute(query.order_by(studies.c.uploaded_us, studies.c.id))
    ]


def content(connection: Connection, study: Study) -> bytes:
    """Give what a queued study's model reads."""
    packed: bytes = connection.execute(
        select(study_files.c.content).where(study_files.c.study_id == study.id)
    ).scalar_one()
    return packed


def picture(connection: Connection, study: Study) -> bytes:
    """Give a finished study's PNG."""
    png: bytes | None = connection.scalar(
        select(study_files.c.picture).where(study_files.c.study_id == study.id)
    )
    if png is None:
        raise NotFoundError(f"the study has no picture: it is {study.status}")
    return png


def next_waiting(connection: Connection, now_us: int, kind: StudyKind) -> Study | None:
    """Find the oldest study of a kind that nobody is working on."""
    column = studies.c
    query = select(studies).where(
        column.status == Status.QUEUED, column.kind == kind, column.leased_until_us <= now_us
    )
    row = connection.execute(query.order_by(column.uploaded_us).limit(1)).first()
    return None if row is None else as_record(row, Study)


def claim(connection: Connection, now_us: int, study: Study) -> Study | None:
    """Begin the next attempt at a waiting study, unless another worker just has."""
    claiming = (
        update(studies)
        .where(*_held(study))
        .values(attempts=study.attempts + 1, leased_until_us=now_us + LEASE_US)
    )
    row = connection.execute(claiming.returning(studies)).first()
    return None if row is None else as_record(row, Study)


def renew(connection: Connection, now_us: int, study: Study) -> None:
    """Extend the lease on a claimed study."""
    connection.execute(update(studies).where(*_held(study)).values(leased_until_us=now_us + LEASE_US))


def finish(connection: Connection, study: Study, finished: Finished) -> None:
    """Store the end of a claimed study, unless another worker has taken it over."""
    ending = update(studies).where(*_held(study))
    if not connection.execute(
        ending.values(status=finished.status, cause=finished.cause, result=finished.result)
    ).rowcount:
        return
    own_file = study_files.c.study_id == study.id
    if finished.status is Status.REFUSED:
        # What is no ultrasound of a heart may be a picture of anything.
        connection.execute(delete(study_files).where(own_file))
    else:
        connection.execute(update(study_files).where(own_file).values(picture=finished.picture))
    cases.mark_due(connection, study.patient_id)


def _held(study: Study) -> list[ColumnElement[bool]]:
    return [studies.c.id == study.id, studies.c.status == Status.QUEUED, studies.c.attempts == study.attempts]

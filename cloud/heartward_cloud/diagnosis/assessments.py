"""The lasting record of what each stage concluded, and of what a doctor made of it."""

from collections.abc import Collection, Iterable
from enum import StrEnum, auto
from typing import Any

import msgspec
from msgspec import Struct, structs
from sqlalchemy import Connection, insert, select, update

from heartward_cloud.diagnosis.schema import assessments, studies
from heartward_cloud.errors import ConflictError, NotFoundError
from heartward_cloud.store.database import as_record


class AssessmentKind(StrEnum):
    """Stage 1's verdict, a twelve-lead reading that feeds it, or an echo joined with it."""

    VERDICT = auto()
    TWELVE_LEAD = auto()
    ECHO = auto()

    @property
    def stage(self) -> int:
        """Which of the two stages gives it."""
        return 2 if self is AssessmentKind.ECHO else 1


class Decision(StrEnum):
    """What a doctor makes of a result."""

    CONFIRMED = auto()
    OVERRULED = auto()


class Review(Struct, frozen=True):
    """A doctor's sign-off. It stands beside the result, which is never changed."""

    decision: Decision
    note: str
    doctor: str
    time_us: int


class Assessment(Struct, frozen=True, kw_only=True):
    """One result. `id` is 0 until it is stored, and grows with time."""

    id: int = 0
    patient_id: str
    kind: AssessmentKind
    time_us: int
    verdict: str
    probability: float | None = None
    summary: str
    study_id: str | None = None
    needs_review: bool = False
    review: Review | None = None
    details: dict[str, Any] = {}


def add(connection: Connection, new: Iterable[Assessment]) -> None:
    """Store results in order."""
    rows = [msgspec.to_builtins(assessment) for assessment in new]
    for row in rows:
        del row["id"]
    if rows:
        connection.execute(insert(assessments), rows)


def get(connection: Connection, patient_id: str, assessment_id: int) -> Assessment:
    """Find one of a patient's results."""
    query = select(assessments).where(
        assessments.c.id == assessment_id, assessments.c.patient_id == patient_id
    )
    if (row := connection.execute(query).first()) is None:
        raise NotFoundError(f"patient {patient_id} has no assessment {assessment_id}")
    return as_record(row, Assessment)


def search(
    connection: Connection,
    patient_id: str,
    *,
    kinds: Collection[AssessmentKind] = tuple(AssessmentKind),
    before_id: int | None = None,
    limit: int | None = None,
) -> list[Assessment]:
    """List a patient's results, newest first."""
    column = assessments.c
    query = select(assessments).where(column.patient_id == patient_id, column.kind.in_(kinds))
    if before_id is not None:
        query = query.where(column.id < before_id)
    return [
        as_record(row, Assessment)
        for row in connection.execute(query.order_by(column.id.desc()).limit(limit))
    ]


def of_studies(connection: Connection, patient_ids: Collection[str]) -> list[Assessment]:
    """List the results of these patients' studies, oldest first."""
    query = (
        select(assessments)
        .join(studies)
        .where(studies.c.patient_id.in_(patient_ids))
        .order_by(assessments.c.id)
    )
    return [as_record(row, Assessment) for row in connection.execute(query)]


def sign(connection: Connection, patient_id: str, assessment_id: int, review: Review) -> Assessment:
    """Add a doctor's sign-off to the result of a study. The first one stands.

    It also covers the study's earlier results, which this one has replaced.
    """
    assessment = get(connection, patient_id, assessment_id)
    if assessment.study_id is None:
        raise ConflictError(
            "only an echo result or a twelve-lead reading is signed off, not a running verdict"
        )
    column = assessments.c
    signing = (
        update(assessments)
        .where(column.study_id == assessment.study_id, column.id <= assessment_id, column.review.is_(None))
        .values(review=msgspec.to_builtins(review), needs_review=False)
    )
    if assessment_id not in connection.scalars(signing.returning(column.id)).all():
        raise ConflictError(f"assessment {assessment_id} has been signed off already")
    return structs.replace(assessment, review=review, needs_review=False)

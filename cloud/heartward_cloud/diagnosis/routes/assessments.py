"""Reading the results of both stages, and signing them off."""

from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field, model_validator

from heartward_cloud.api.access import Cloud, Doctor, PatientToChange, PatientToRead
from heartward_cloud.api.fields import (
    DEFAULT_PAGE_SIZE,
    Body,
    Cursor,
    Limit,
    Note,
    Page,
    at,
    cut_page,
    read_cursor,
)
from heartward_cloud.diagnosis import assessments, cases
from heartward_cloud.diagnosis.assessments import Assessment, AssessmentKind, Decision, Review
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import MAX_NUMBER, Number

router = APIRouter()


class ReasonView(BaseModel):
    """One finding behind a result."""

    code: str = Field(examples=["pvc_burden"])
    weight: str = Field(description="`abnormal`, `borderline`, `noted`, `reassuring` or `unknown`.")
    text: str = Field(examples=["14% of beats are ventricular"])
    since_at: datetime | None


class ReviewView(BaseModel):
    """A doctor's sign-off."""

    decision: Decision
    note: str
    doctor: str
    reviewed_at: datetime


class AssessmentView(BaseModel):
    """One result. The fields of another kind of result are null."""

    id: int
    patient_id: str
    stage: int = Field(examples=[1])
    kind: AssessmentKind
    assessed_at: datetime
    verdict: str = Field(
        description="Stage 1: `normal`, `abnormal`, `uncertain`, or `not_assessed` once the evidence for an "
        "earlier verdict is gone. Stage 2: `normal`, `reduced` or `uncertain`.",
        examples=["uncertain"],
    )
    summary: str = Field(description="The result in words.")
    probability: float | None = Field(description="Calibrated; null when only the sensors' rules speak.")
    probability_of: str | None = Field(default=None, examples=["coronary disease"])
    reasons: list[ReasonView]
    inputs: dict[str, Any] = {}
    model_versions: dict[str, str] = {}
    risk: dict[str, Any] | None = Field(
        default=None, description="`probability`, `uncertain_band`, `drivers` and `most_helpful_item`."
    )
    twelve_lead: dict[str, Any] | None = Field(default=None, description="As `heartward twelve-lead --json`.")
    ejection_fraction: float | None = Field(default=None, description="In percent.")
    interval: tuple[float, float] | None = None
    conclusion: str | None = Field(default=None, examples=["ejection fraction reduced"])
    stage_one_verdict: str | None = Field(default=None, description="What the echo was joined with.")
    simulated: bool = False
    study_id: str | None
    needs_review: bool = Field(description="Its alert stays open until a doctor signs it off.")
    review: ReviewView | None


class NewReview(Body):
    """A doctor's decision on a result."""

    decision: Decision
    note: Note | None = Field(default=None, examples=["Foreshortened view; function is normal by eye."])

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.decision is Decision.OVERRULED and self.note is None:
            raise ValueError("overruling needs a note that gives your own conclusion")
        return self


def _view(assessment: Assessment) -> AssessmentView:
    details, review = dict(assessment.details), assessment.review
    reasons = [
        ReasonView(
            **each, since_at=None if each["since_s"] is None else at(round(each["since_s"] * US_PER_S))
        )
        for each in details.pop("reasons", ())
    ]
    return AssessmentView(
        id=assessment.id,
        patient_id=assessment.patient_id,
        stage=assessment.kind.stage,
        kind=assessment.kind,
        assessed_at=at(assessment.time_us),
        verdict=assessment.verdict,
        summary=assessment.summary,
        probability=assessment.probability,
        reasons=reasons,
        study_id=assessment.study_id,
        needs_review=assessment.needs_review,
        review=None
        if review is None
        else ReviewView(
            decision=review.decision, note=review.note, doctor=review.doctor, reviewed_at=at(review.time_us)
        ),
        **details,
    )


@router.get("/assessments")
def list_assessments(
    services: Cloud,
    patient: PatientToRead,
    stage: Annotated[int | None, Query(ge=1, le=2)] = None,
    kind: AssessmentKind | None = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[AssessmentView]:
    """List a patient's results, newest first. The newest of the kind `verdict` is stage 1's current one."""
    kinds = [each for each in AssessmentKind if stage in (None, each.stage) and kind in (None, each)]
    with services.database.read() as connection:
        found = assessments.search(
            connection, patient.id, kinds=kinds, before_id=read_cursor(cursor, Number), limit=limit + 1
        )
    page, following = cut_page(found, limit, lambda each: each.id)
    return Page(items=[_view(each) for each in page], next=following)


@router.post("/assessments/{assessment_id}/review")
def review_assessment(
    services: Cloud,
    doctor: Doctor,
    patient: PatientToChange,
    assessment_id: Annotated[int, Path(ge=1, le=MAX_NUMBER)],
    body: NewReview,
) -> AssessmentView:
    """Confirm or overrule an echo result or a twelve-lead reading. Both it and the decision are kept."""
    review = Review(body.decision, body.note or "", doctor.name, services.clock())
    with services.database.write() as connection:
        signed = assessments.sign(connection, patient.id, assessment_id, review)
        cases.mark_due(connection, patient.id)
    return _view(signed)

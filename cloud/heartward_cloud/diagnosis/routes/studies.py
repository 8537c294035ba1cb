"""Uploading echo studies and twelve-lead ECGs, and following them."""

from datetime import datetime
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from heartward_cloud.api.access import Cloud, PatientToChange, PatientToRead, Staff
from heartward_cloud.api.fields import Page, PathId, at
from heartward_cloud.diagnosis import studies
from heartward_cloud.diagnosis.identity import Identity
from heartward_cloud.diagnosis.routes.uploads import EchoForm, StudyForm, TwelveLeadForm, receive_study
from heartward_cloud.diagnosis.studies import Status, Study
from heartward_cloud.diagnosis.upload import StudyKind

router = APIRouter()


class StudyView(BaseModel):
    """An upload, and how far its analysis has come."""

    id: str = Field(examples=["c41e9a07b2d85f36"])
    patient_id: str
    kind: StudyKind
    status: Status
    cause: str | None = Field(description="Why it was refused or failed.")
    acquired_at: datetime
    uploaded_at: datetime
    uploaded_by: str
    identity: Identity
    simulated: bool
    result: dict[str, Any] | None = Field(description="What the model gave, once the study is `done`.")


def _view(study: Study) -> StudyView:
    copied = {name: getattr(study, name) for name in StudyView.model_fields if not name.endswith("_at")}
    return StudyView(**copied, acquired_at=at(study.acquired_us), uploaded_at=at(study.uploaded_us))


def _add_routes(path: str, form: type[StudyForm], picture: str) -> None:
    """Add the same four routes for one kind of study."""
    kind = form.kind

    @router.post(
        path, name=f"upload_{kind}_study", status_code=HTTPStatus.ACCEPTED, openapi_extra=form.openapi()
    )
    async def upload(services: Cloud, user: Staff, patient: PatientToChange, request: Request) -> StudyView:
        """Check, de-identify and queue a study. Its result appears among the patient's assessments."""
        return _view(await receive_study(services, user, patient, request, form))

    @router.get(path, name=f"list_{kind}_studies")
    def list_studies(services: Cloud, patient: PatientToRead) -> Page[StudyView]:
        """List a patient's studies, newest first. There are few, so one page holds them all."""
        with services.database.read() as connection:
            found = studies.of_patients(connection, [patient.id])
        return Page(items=[_view(study) for study in reversed(found) if study.kind is kind], next=None)

    @router.get(f"{path}/{{study_id}}", name=f"get_{kind}_study")
    def get_study(services: Cloud, patient: PatientToRead, study_id: PathId) -> StudyView:
        """Give one study."""
        with services.database.read() as connection:
            return _view(studies.get(connection, patient.id, kind, study_id))

    @router.get(
        f"{path}/{{study_id}}/{picture}",
        name=f"get_{kind}_{picture}",
        response_class=Response,
        responses={200: {"content": {"image/png": {}}}},
    )
    def get_picture(services: Cloud, patient: PatientToRead, study_id: PathId) -> Response:
        """Show what the model saw, and what it made of it."""
        with services.database.read() as connection:
            png = studies.picture(connection, studies.get(connection, patient.id, kind, study_id))
        return Response(png, media_type="image/png", headers={"Cache-Control": "no-store"})


_add_routes("/echo-studies", EchoForm, "overlay")
_add_routes("/twelve-lead-studies", TwelveLeadForm, "picture")

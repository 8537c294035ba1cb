"""The REST routes of models, all for admins."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Depends, Request

from heartward_cloud.api.access import Admin, Cloud
from heartward_cloud.api.auditing import note_patients
from heartward_cloud.api.fields import (
    DEFAULT_PAGE_SIZE,
    Body,
    Cursor,
    Id,
    Limit,
    Line,
    Page,
    PathId,
    cut_page,
    read_cursor,
)
from heartward_cloud.models import actions, shadows
from heartward_cloud.models.package import MAX_MODEL_BYTES, ModelName, pack, unpacked
from heartward_cloud.models.views import (
    DisagreementView,
    ModelView,
    VersionView,
    disagreement_view,
    model_view,
    version_view,
)
from heartward_shared.frames import Number

router = APIRouter(prefix="/models", tags=["models"])

UPLOAD_LIMITS_BYTES = {"versions": MAX_MODEL_BYTES}
_ZIP_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/zip": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class Chosen(Body):
    """One of a model's stored versions."""

    version: Id


async def _content(request: Request, _admin: Admin) -> bytes:
    return await request.body()


@router.get("")
def list_models(services: Cloud, _admin: Admin) -> Page[ModelView]:
    """Show each model: what serves, what is stored, what the workers run, and its shadow."""
    return Page(items=[model_view(services, name) for name in ModelName], next=None)


@router.post("/{model}/versions", status_code=HTTPStatus.CREATED, openapi_extra=_ZIP_BODY)
def add_version(
    services: Cloud, admin: Admin, model: ModelName, content: Annotated[bytes, Depends(_content)]
) -> VersionView:
    """Store a zipped model folder, unless it is corrupt or fails its trial. It does not serve yet."""
    with unpacked(content) as folder:
        package = pack(folder)
    return version_view(actions.add(services, model, package, admin.name))


@router.delete("/{model}/versions/{version}", status_code=HTTPStatus.NO_CONTENT)
def remove_version(services: Cloud, _admin: Admin, model: ModelName, version: PathId) -> None:
    """Delete a version that is not in use."""
    actions.remove(services, model, version)


@router.put("/{model}/shadow")
def start_shadow(services: Cloud, _admin: Admin, model: ModelName, chosen: Chosen) -> ModelView:
    """Compare a version with the one that serves, and drop what the model's last shadow found."""
    actions.start_shadow(services, model, chosen.version)
    return model_view(services, model)


@router.delete("/{model}/shadow", status_code=HTTPStatus.NO_CONTENT)
def stop_shadow(services: Cloud, _admin: Admin, model: ModelName) -> None:
    """End the shadow. What it found stays."""
    actions.stop_shadow(services, model)


@router.get("/{model}/disagreements")
def list_disagreements(
    services: Cloud,
    _admin: Admin,
    model: ModelName,
    subject: Line | None = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[DisagreementView]:
    """List where the latest shadow disagreed, the last found first."""
    with services.database.read() as connection:
        rows = shadows.search(
            connection,
            model,
            limit + 1,
            subject=subject,
            before_id=read_cursor(cursor, Number),
        )
    found, following = cut_page(rows, limit, lambda each: each.id)
    note_patients(each.patient_id for each in found)
    return Page(items=[disagreement_view(each) for each in found], next=following)


@router.post("/{model}/promotion")
def promote(services: Cloud, _admin: Admin, model: ModelName, chosen: Chosen) -> ModelView:
    """Serve a version. Each worker changes over within seconds, with no gap in monitoring."""
    actions.promote(services, model, chosen.version)
    return model_view(services, model)


@router.post("/{model}/rollback")
def roll_back(services: Cloud, _admin: Admin, model: ModelName) -> ModelView:
    """Serve the version from before the last promotion."""
    actions.roll_back(services, model)
    return model_view(services, model)

"""Reading the audit log."""

from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
from fastapi import APIRouter
from pydantic import BaseModel, Field

from heartward_cloud.api.access import Admin, Cloud
from heartward_cloud.api.fields import (
    DEFAULT_PAGE_SIZE,
    TIME_AND_ID,
    Cursor,
    Id,
    Limit,
    Line,
    Moment,
    Page,
    at,
    cut_page,
    read_cursor,
    span_us,
)
from heartward_cloud.people import audit
from heartward_cloud.worker import OUTAGE

router = APIRouter(tags=["users"])


class AuditView(BaseModel):
    """One request or command."""

    at: datetime
    user: str | None = Field(description="Null for a sign-in under a name that nobody has.")
    address: str | None
    action: str = Field(examples=["PUT /api/v1/patients/5f3c9a1e0b7d4c28/limits"])
    status: int | None
    patient_ids: list[str] = Field(description="Whose data was shown, changed or asked for.")
    details: dict[str, Any] | None = Field(description="What a change sent, without secrets.")


@router.get("/audit")
def list_audit(
    services: Cloud,
    _admin: Admin,
    user: Line | None = None,
    patient_id: Id | None = None,
    since: Moment | None = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[AuditView]:
    """List who saw and changed what, newest first."""
    with suppress(*OUTAGE):
        audit.record(services)
    with services.database.read() as connection:
        rows = audit.search(
            connection,
            limit + 1,
            user_name=user,
            patient_id=patient_id,
            since_us=span_us(since, None)[0],
            before=read_cursor(cursor, TIME_AND_ID),
        )
    found, following = cut_page(rows, limit, lambda entry: (entry.time_us, entry.id))
    views = [
        AuditView(
            at=at(entry.time_us),
            user=entry.user_name,
            address=entry.address,
            action=entry.action,
            status=entry.status,
            patient_ids=entry.patient_ids.split(),
            details=msgspec.json.decode(entry.details) if entry.details else None,
        )
        for entry in found
    ]
    return Page(items=views, next=following)

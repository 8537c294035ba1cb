"""Whether the cloud is doing its job. It says nothing of patients, so it needs no token."""

from http import HTTPStatus

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

from heartward_cloud.api.access import Cloud
from heartward_cloud.worker import STALLED_AFTER_US, last_progress_us

router = APIRouter(tags=["health"])
# Without any of these, a patient's alert or samples would not get through.
ESSENTIAL_ROLES = ("ingest", "monitor", "archive", "watch")


class Health(BaseModel):
    """The answer while all is well."""

    status: str = "ok"


@router.get("/health")
def read_health(services: Cloud) -> Health:
    """200 while frames are being taken in, analysed, stored and watched; otherwise 503 with the cause."""
    heartbeats, oldest_us = services.buffer.heartbeats.all(), services.clock() - STALLED_AFTER_US
    if stalled := [role for role in ESSENTIAL_ROLES if (last_progress_us(heartbeats, role) or 0) < oldest_us]:
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, f"not making progress: {', '.join(stalled)}")
    return Health()

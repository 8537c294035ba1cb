"""Whether the cloud is doing its job. It says nothing of patients, so it needs no token."""

from http import HTTPStatus

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

from heartward_cloud.api.access import Cloud
from heartward_cloud.worker import stalled_roles

router = APIRouter(tags=["health"])


class Health(BaseModel):
    """The answer while all is well."""

    status: str = "ok"


@router.get("/health")
def read_health(services: Cloud) -> Health:
    """200 while frames are being taken in, analysed, stored and watched; otherwise 503 with the cause."""
    if stalled := stalled_roles(services):
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, f"not making progress: {', '.join(stalled)}")
    return Health()

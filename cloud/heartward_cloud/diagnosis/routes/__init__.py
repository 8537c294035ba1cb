"""The REST routes of diagnosis."""

from fastapi import APIRouter

from heartward_cloud.diagnosis.routes import assessments, records, studies
from heartward_cloud.diagnosis.routes.uploads import UPLOAD_LIMITS_BYTES

router = APIRouter(prefix="/patients/{patient_id}", tags=["diagnosis"])
for module in (records, assessments, studies):
    router.include_router(module.router)

__all__ = ["UPLOAD_LIMITS_BYTES", "router"]

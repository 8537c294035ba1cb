"""The clinical record that the risk model works from."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from heartward_analysis.risk import ClinicalRecord
from heartward_cloud.api.access import Cloud, PatientToChange, PatientToRead, Staff
from heartward_cloud.api.fields import at
from heartward_cloud.diagnosis import cases
from heartward_cloud.store import patients

router = APIRouter()


class RecordView(BaseModel):
    """A clinical record as it was entered. Age and sex that it leaves out are taken from the chart."""

    record: ClinicalRecord | None = Field(description="Null until one is entered.")
    recorded_by: str | None
    recorded_at: datetime | None


@router.get("/clinical-record")
def get_clinical_record(services: Cloud, patient: PatientToRead) -> RecordView:
    """Give a patient's clinical record."""
    with services.database.read() as connection:
        case = cases.load(connection, [patient.id])[patient.id]
    record = None if case.record is None else ClinicalRecord.model_validate(case.record)
    return RecordView(record=record, recorded_by=case.recorded_by, recorded_at=at(case.recorded_us))


@router.put("/clinical-record")
def put_clinical_record(
    services: Cloud, user: Staff, patient: PatientToChange, record: ClinicalRecord
) -> RecordView:
    """Replace a patient's clinical record. Stage 1 takes it up within a second or two."""
    now_us = services.clock()
    with services.database.write() as connection:
        patients.get_admitted(connection, patient.id)
        cases.put_record(connection, now_us, patient.id, record, user.name)
    return RecordView(record=record, recorded_by=user.name, recorded_at=at(now_us))

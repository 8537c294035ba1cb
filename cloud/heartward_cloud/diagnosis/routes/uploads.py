"""Take in a study: read its form, decode it apart, check whose it is, and queue it."""

import asyncio
from datetime import datetime
from http import HTTPStatus
from typing import Any, ClassVar

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import Field, ValidationError
from starlette.datastructures import FormData

from heartward_cloud.api.fields import Body, Line, Moment
from heartward_cloud.diagnosis import studies
from heartward_cloud.diagnosis.identity import Identity, check_identity
from heartward_cloud.diagnosis.intake import decode
from heartward_cloud.diagnosis.studies import Study
from heartward_cloud.diagnosis.upload import Decoded, StudyKind, Upload, UploadedFile
from heartward_cloud.errors import ConflictError, InvalidError
from heartward_cloud.services import Services
from heartward_cloud.store import patients
from heartward_cloud.store.database import new_id
from heartward_cloud.store.patients import Patient
from heartward_cloud.store.users import User
from heartward_shared.clock import DAY_US, to_us

# By the last part of the route: two of the largest loops, and five minutes of twelve leads as text at 1 kHz.
UPLOAD_LIMITS_BYTES = {"echo-studies": 513 * 2**20, "twelve-lead-studies": 64 * 2**20}
# A beat of each view exported frame by frame takes about 120 files.
MAX_FILES = 256
# These bound the temporary files to 4 GiB, and decoding to two cores.
MAX_UPLOADS_AT_ONCE = 8
MAX_DECODERS = 2
# The largest study at 5 Mbit/s.
RECEIVE_TIMEOUT_S = 900
# A scanner that names no zone may be up to a day ahead of the server.
MAX_AHEAD_US = DAY_US
_MAX_TEXT_FIELDS = 16

_uploads = asyncio.Semaphore(MAX_UPLOADS_AT_ONCE)
_decoders = asyncio.Semaphore(MAX_DECODERS)


class StudyForm(Body):
    """The text fields of an upload, and the names of its file fields."""

    kind: ClassVar[StudyKind]
    file_fields: ClassVar[tuple[str, ...]]

    acquired_at: Moment | None = Field(
        default=None, description="When it was taken, if its files do not say."
    )
    identity_confirmed: bool = Field(default=False, description="Vouch for files that differ from the chart.")

    @classmethod
    def openapi(cls) -> dict[str, Any]:
        """Describe the body, which the route reads itself, only once the caller is known."""
        files = {"type": "array", "items": {"type": "string", "format": "binary"}}
        fields = dict.fromkeys(cls.file_fields, files) | cls.model_json_schema()["properties"]
        content = {"multipart/form-data": {"schema": {"type": "object", "properties": fields}}}
        return {"requestBody": {"required": True, "content": content}}

    def upload(self, files: list[UploadedFile]) -> Upload:
        """Say what is to be decoded."""
        return Upload(self.kind, files)


class EchoForm(StudyForm):
    """An echo study."""

    kind = StudyKind.ECHO
    file_fields = ("a4c", "a2c")


class TwelveLeadForm(StudyForm):
    """A twelve-lead ECG."""

    kind = StudyKind.TWELVE_LEAD
    file_fields = ("file",)

    sample_rate_hz: float | None = Field(default=None, description="For a file that does not say.")
    unit: Line | None = Field(default=None, description="uV, mV or V, for a file that does not say.")

    def upload(self, files: list[UploadedFile]) -> Upload:
        """Say what is to be decoded, and how."""
        return Upload(self.kind, files, self.sample_rate_hz, self.unit)


async def receive_study(
    services: Services, user: User, patient: Patient, request: Request, form_type: type[StudyForm]
) -> Study:
    """Queue the study in a request. Nothing of it is stored unless it is accepted."""
    if patient.discharged_us is not None:
        raise ConflictError(f"patient {patient.id} has been discharged")
    if _uploads.locked():
        message = f"{MAX_UPLOADS_AT_ONCE} studies are being taken in; send this one again shortly"
        raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, message, {"Retry-After": "5"})
    async with _uploads:
        parts = await _read_form(request)
        try:
            form, files = _split(parts, form_type)
            async with _decoders:
                decoded = await decode(form.upload(files))
        finally:
            await parts.close()
        return await run_in_threadpool(_queue, services, user, patient.id, form, decoded)


async def _read_form(request: Request) -> FormData:
    try:
        async with asyncio.timeout(RECEIVE_TIMEOUT_S):
            return await request.form(max_files=MAX_FILES, max_fields=_MAX_TEXT_FIELDS)
    except TimeoutError:
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, f"an upload may take {RECEIVE_TIMEOUT_S} s") from None


def _split(parts: FormData, form_type: type[StudyForm]) -> tuple[StudyForm, list[UploadedFile]]:
    """Part the text from the files. A browser sends inputs that were left blank, and they are skipped."""
    texts: dict[str, str] = {}
    files = []
    expected = f"send the study as multipart/form-data, with files named {' or '.join(form_type.file_fields)}"
    for field, part in parts.multi_items():
        if isinstance(part, str):
            texts |= {field: part} if part else {}
        elif field not in form_type.file_fields:
            raise InvalidError(f"{expected}, not {field[:40]!r}")
        elif part.filename or part.size:
            files.append(UploadedFile(field, part.filename or field, part.file.fileno()))
    if not files:
        raise InvalidError(expected)
    try:
        return form_type.model_validate(texts), files
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _queue(services: Services, user: User, patient_id: str, form: StudyForm, decoded: Decoded) -> Study:
    now_us = services.clock()
    with services.database.write() as connection:
        patient = patients.get_admitted(connection, patient_id)
        if decoded.simulated and not patient.simulated:
            raise ConflictError("a simulated study is accepted only for a simulated patient")
        identity = Identity.UNCHECKED
        if not decoded.simulated:
            identity = check_identity(decoded.claims, patient, vouched=form.identity_confirmed)
        study = Study(
            id=new_id(),
            patient_id=patient.id,
            kind=form.kind,
            uploaded_us=now_us,
            uploaded_by=user.name,
            acquired_us=_acquired_us(decoded.acquired_at or form.acquired_at, now_us),
            identity=identity,
            simulated=decoded.simulated,
        )
        studies.add(connection, study, decoded.content)
    return study


def _acquired_us(stated: datetime | None, now_us: int) -> int:
    if stated is None:
        return now_us
    if to_us(stated) > now_us + MAX_AHEAD_US:
        raise InvalidError(f"the study is dated {stated:%Y-%m-%d}, in the future: check the scanner's clock")
    return min(to_us(stated), now_us)

"""Exports, and the import of patients."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from threading import BoundedSemaphore
from typing import IO, Annotated
from zipfile import ZIP_DEFLATED, ZipFile

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import Connection

from heartward_cloud.api.access import Allow, Cloud, PatientToRead, Staff
from heartward_cloud.api.auditing import note_patients
from heartward_cloud.api.fields import span_us
from heartward_cloud.api.routes.alerts import search_alerts
from heartward_cloud.api.routes.patients import Admission, check_details, check_own_ward
from heartward_cloud.api.routes.signals import End, Start
from heartward_cloud.errors import ConflictError, InvalidError
from heartward_cloud.exchange import export
from heartward_cloud.exchange.patient_list import DateOrder, read_patient_list
from heartward_cloud.history import History
from heartward_cloud.services import Services
from heartward_cloud.store import alerts, patients
from heartward_cloud.store.alerts import AlertFilter
from heartward_cloud.store.counters import begin_register_change
from heartward_cloud.store.patients import Patient
from heartward_cloud.store.users import Role, User
from heartward_cloud.worker import OUTAGE

router = APIRouter(tags=["exchange"])

# About 100 MB of signal.
MAX_FALSE_ALERTS = 500
_ZIP = "application/zip"
_CHUNK_BYTES = 2**20
# An export takes a core and a gigabyte of temporary space at most, which live alerts must not go without.
_exporting = BoundedSemaphore(2)


class Imported(BaseModel):
    """What an import did or, in a dry run, would do."""

    admitted: list[Admission]
    ids: list[str] = Field(description="The new patients' ids, in the same order. Empty in a dry run.")
    skipped_lines: list[int] = Field(description="Patients who are admitted already. They are not changed.")
    ignored_columns: list[str]


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def _zipped(name: str, write: Callable[[Path], None]) -> StreamingResponse:
    if not _exporting.acquire(blocking=False):
        raise HTTPException(
            HTTPStatus.TOO_MANY_REQUESTS, "two exports are being made already", {"Retry-After": "10"}
        )
    try:
        with ExitStack() as on_failure, TemporaryDirectory(prefix="heartward-") as folder:
            write(Path(folder))
            file = on_failure.enter_context(TemporaryFile())
            with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                for path in sorted(Path(folder).iterdir()):
                    archive.write(path, path.name)
            on_failure.pop_all()
    finally:
        _exporting.release()
    headers = {
        "Content-Disposition": f'attachment; filename="{name}.zip"',
        "Content-Length": str(file.tell()),
    }
    file.seek(0)
    return StreamingResponse(_chunks(file), headers=headers, media_type=_ZIP)


@router.get(
    "/patients/{patient_id}/export",
    response_class=StreamingResponse,
    responses={200: {"content": {_ZIP: {}}}},
)
def export_patient(
    services: Cloud,
    patient: PatientToRead,
    form: Annotated[export.Format, Query(alias="format", description="The format of the ECG.")] = "edf",
    start: Start = None,
    end: End = None,
) -> StreamingResponse:
    """Export ECG as EDF+, WFDB or CSV, with beats, vital signs and alerts as CSV. No file holds a name."""
    span = span_us(start, end)
    with suppress(*OUTAGE):
        services.board.record()
    with services.database.read() as connection:
        found = alerts.during(connection, *span, patient.id)
    history = History(services, patient.id)
    return _zipped(
        f"{patient.id}-{form}", lambda folder: export.write_patient(history, found, span, form, folder)
    )


@router.get("/false-alerts", response_class=StreamingResponse, responses={200: {"content": {_ZIP: {}}}})
def export_false_alerts(
    services: Cloud,
    user: Annotated[User, Depends(Allow(Role.ADMIN, Role.DOCTOR))],
    start: Start = None,
    end: End = None,
) -> StreamingResponse:
    """Export, as WFDB training data, the ECG of alerts that were raised in a span and marked false."""
    start_us, end_us = span_us(start, end)
    wanted = AlertFilter(wards=user.wards, marked_false=True, since_us=start_us, before=(end_us, ""))
    found = search_alerts(services, wanted, MAX_FALSE_ALERTS + 1)
    if len(found) > MAX_FALSE_ALERTS:
        raise InvalidError(f"one export holds {MAX_FALSE_ALERTS} alerts at most: give start and end")
    found = [alert for alert in found if alert.patient_id is not None]
    note_patients(alert.subject for alert in found)
    return _zipped("false-alerts", lambda folder: export.write_false_alerts(services, found, folder))


async def _content(request: Request, _user: Staff) -> bytes:
    return await request.body()


def _admission(services: Services, user: User, number: int, row: dict[str, object]) -> Admission:
    try:
        admission = Admission.model_validate(row)
        check_details(services, admission)
        check_own_ward(user, admission.ward)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidError(f"line {number}: {first['loc'][0]}: {first['msg']}") from None
    except InvalidError as error:
        raise InvalidError(f"line {number}: {error}") from None
    except HTTPException as error:
        raise HTTPException(error.status_code, f"line {number}: {error.detail}") from None
    return admission


def _new_lines(connection: Connection, listed: dict[int, Admission]) -> list[int]:
    """Without a record number, it takes the same name, birth date, ward and bed to be the same patient."""

    def key(each: Admission | Patient) -> object:
        return each.record_number or (each.name.casefold(), each.birth_date, each.ward, each.bed)

    known: dict[object, Admission | Patient] = {
        key(each): each for each in patients.search(connection, admitted=True)
    }
    new = []
    for number, admission in listed.items():
        other = known.setdefault(key(admission), admission)
        if other is admission:
            new.append(number)
        elif other.name.casefold() != admission.name.casefold() or (
            None not in (other.birth_date, admission.birth_date) and other.birth_date != admission.birth_date
        ):
            raise ConflictError(
                f"line {number}: its record number belongs to someone of another name or birth date"
            )
    return new


@router.post(
    "/patient-imports",
    openapi_extra={
        "requestBody": {"required": True, "content": {"text/csv": {"schema": {"type": "string"}}}}
    },
)
def import_patients(
    services: Cloud,
    user: Staff,
    content: Annotated[bytes, Depends(_content)],
    date_order: Annotated[DateOrder | None, Query(description="For dates such as 03/04/1951.")] = None,
    dry_run: bool = False,
) -> Imported:
    """Admit every patient of a CSV file or, if any line is wrong, none. Importing it again adds nobody."""
    table = read_patient_list(content, date_order)
    listed = {number: _admission(services, user, number, row) for number, row in table.rows.items()}
    with services.database.write() as connection:
        begin_register_change(connection)
        new = _new_lines(connection, listed)
        admitted = [listed[number] for number in new]
        # The list of patients is in order of admission, which is to be the file's.
        first_us = services.clock() - len(admitted)
        ids = [
            patients.admit(connection, first_us + index, **dict(each)).id
            for index, each in enumerate([] if dry_run else admitted)
        ]
    note_patients(ids)
    skipped = sorted(listed.keys() - set(new))
    return Imported(admitted=admitted, ids=ids, skipped_lines=skipped, ignored_columns=table.ignored_columns)

"""FHIR's search parameters, and the Bundle that answers them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec
from fastapi import Depends, Query, Request
from fastapi.responses import JSONResponse

from heartward_cloud.errors import InvalidError
from heartward_cloud.exchange.fhir.resources import Resource, present
from heartward_shared.clock import to_us
from heartward_shared.frames import MAX_NUMBER

PREFIX = "/fhir"
# A page of ECG is then a few megabytes. A larger `_count` is cut to the most, as FHIR allows.
DEFAULT_COUNT = 50
MAX_COUNT = 200
_DATE = re.compile(r"(eq|ge|gt|le|lt)?(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+ -]\d\d:\d\d)?)?")
_GENERAL_PARAMETERS = ("_count", "_cursor")

SEARCH_PARAMETERS = {
    "Patient": {"_id": "token", "identifier": "token", "name": "string"},
    "Device": {"patient": "reference"},
    "Observation": {
        "patient": "reference",
        "subject": "reference",
        "category": "token",
        "code": "token",
        "date": "date",
    },
    "DetectedIssue": {"patient": "reference"},
    "DiagnosticReport": {"patient": "reference", "subject": "reference"},
}


class FhirResponse(JSONResponse):
    """A resource."""

    media_type = "application/fhir+json"

    def render(self, content: object) -> bytes:
        """Encode it."""
        return msgspec.json.encode(content)


_Reference = Annotated[str | None, Query(pattern=r"^(.*Patient/)?[A-Za-z0-9.-]{1,64}$", max_length=300)]


async def _patient_id(patient: _Reference = None, subject: _Reference = None) -> str | None:
    return (patient or subject or "").rpartition("/")[2] or None


async def _count(count: Annotated[int, Query(alias="_count", ge=1)] = DEFAULT_COUNT) -> int:
    return min(count, MAX_COUNT)


PatientId = Annotated[str | None, Depends(_patient_id)]
Count = Annotated[int, Depends(_count)]
Cursor = Annotated[str | None, Query(alias="_cursor", max_length=300)]


def matches(tokens: str | None, system: str, codes: Collection[str]) -> bool:
    """Whether any of `code`, `system|code` or `system|`, between commas, names one of these codes."""
    names = {f"{system}|", *codes, *(f"{system}|{code}" for code in codes)}
    return not tokens or not names.isdisjoint(tokens.split(","))


def span_of(dates: Iterable[str]) -> tuple[int, int]:
    """Narrow all time by each `date`, which stands for the whole of its last unit. No zone means UTC."""
    start_us, end_us = 0, MAX_NUMBER
    for text in dates:
        prefix, first_us, after_us = _read_date(text)
        start_us = max(start_us, {"eq": first_us, "ge": first_us, "gt": after_us}.get(prefix, 0))
        end_us = min(end_us, {"eq": after_us, "le": after_us, "lt": first_us}.get(prefix, MAX_NUMBER))
    start_us = min(start_us, MAX_NUMBER)
    return start_us, max(start_us, end_us)


def _read_date(text: str) -> tuple[str, int, int]:
    if found := _DATE.fullmatch(text):
        prefix, day, clock, seconds, fraction, _ = found.groups()
        unit_s = 10 ** (1 - len(fraction[:7])) if fraction else 1 if seconds else 60 if clock else 86_400
        with suppress(ValueError, OverflowError):
            # A plus sign that was not escaped arrives as a space.
            moment = datetime.fromisoformat(day + (clock or "").replace(" ", "+"))
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            return prefix or "eq", to_us(moment), to_us(moment + timedelta(seconds=unit_s))
    raise InvalidError("date must be like ge2025-01-31 or lt2025-01-31T13:00:00Z, with eq, ge, gt, le or lt")


def bundle(request: Request, kind: str, resources: Sequence[Resource], following: str | None) -> FhirResponse:
    """Make one page of a search. Its `self` link shows only the parameters that were used."""
    known = (*SEARCH_PARAMETERS[kind], "patient", *_GENERAL_PARAMETERS)
    own = request.url.remove_query_params([name for name in request.query_params if name not in known])
    links = [{"relation": "self", "url": str(own)}]
    if following is not None:
        links.append({"relation": "next", "url": str(own.include_query_params(_cursor=following))})
    base = str(own.replace(query=""))
    entries = [
        {"fullUrl": f"{base}/{each['id']}", "resource": each, "search": {"mode": "match"}}
        for each in resources
    ]
    whole = following is None and "_cursor" not in request.query_params
    return FhirResponse(
        present(
            resourceType="Bundle",
            type="searchset",
            total=len(entries) if whole else None,
            link=links,
            entry=entries,
        )
    )


_ISSUE_TYPES = {401: "login", 403: "forbidden", 404: "not-found", 405: "not-supported", 503: "transient"}


def operation_outcome(status: int, message: str, headers: Mapping[str, str] | None) -> FhirResponse:
    """Say what went wrong, as FHIR does. A bad search is 400 there, not 422."""
    code = _ISSUE_TYPES.get(status, "invalid" if status < 500 else "exception")
    body = {
        "resourceType": "OperationOutcome",
        "issue": [{"severity": "error", "code": code, "diagnostics": message}],
    }
    return FhirResponse(body, 400 if status == 422 else status, headers)

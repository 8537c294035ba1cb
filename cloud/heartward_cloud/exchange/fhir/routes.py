"""Reading and searching. Each resource is seen by exactly those who see it over REST."""

import re
from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, Query, Request

from heartward_cloud.api.access import Anyone, Cloud, find_patients, may_see, visible_patient
from heartward_cloud.api.auditing import note_patients
from heartward_cloud.api.fields import TIME_AND_ID, Id, Line, PathId, cut_page, read_cursor
from heartward_cloud.api.routes.alerts import search_alerts, visible_alert
from heartward_cloud.diagnosis import assessments
from heartward_cloud.errors import InvalidError, NotFoundError
from heartward_cloud.exchange.fhir import observations
from heartward_cloud.exchange.fhir.observations import SERIES, observation_resource
from heartward_cloud.exchange.fhir.resources import (
    TERMINOLOGY,
    Resource,
    device_resource,
    device_resource_id,
    instant,
    issue_resource,
    patient_resource,
    report_resource,
)
from heartward_cloud.exchange.fhir.searching import (
    PREFIX,
    SEARCH_PARAMETERS,
    Count,
    Cursor,
    FhirResponse,
    PatientId,
    bundle,
    matches,
    span_of,
)
from heartward_cloud.services import Services
from heartward_cloud.store import assignments, patients, senders
from heartward_cloud.store.alerts import AlertFilter
from heartward_cloud.store.patients import Patient
from heartward_cloud.store.users import User
from heartward_shared.frames import Identifier, Number

_OUTCOME = {"description": "An OperationOutcome.", "content": {FhirResponse.media_type: {}}}
router = APIRouter(
    prefix=PREFIX,
    tags=["fhir"],
    default_response_class=FhirResponse,
    responses={"4XX": _OUTCOME, "5XX": _OUTCOME},
)
# The numbers are bounded by what SQL can compare.
_OBSERVATION_ID = re.compile(r"(\w+)\.([a-z0-9-]+)\.([0-8]?[0-9]{1,15})")
_REPORT_ID = re.compile(r"(\w+)\.([0-9]{1,15})")


def _searched(services: Services, user: User, patient_id: str | None) -> Patient | None:
    """A search for a patient whom the user cannot see finds nothing."""
    patient_id = patient_id or user.patient_id
    if patient_id is None:
        raise InvalidError("this search needs the parameter patient")
    try:
        return visible_patient(services, user, patient_id)
    except NotFoundError:
        return None


@router.get("/metadata")
def read_capabilities(request: Request, services: Cloud) -> FhirResponse:
    """Say what this server does. It needs no token."""
    resources = [
        {
            "type": kind,
            "interaction": [{"code": "read"}, {"code": "search-type"}],
            "searchParam": [{"name": name, "type": form} for name, form in parameters.items()],
        }
        for kind, parameters in SEARCH_PARAMETERS.items()
    ]
    security = {"description": "Send a Heartward token as `Authorization: Bearer TOKEN`."}
    return FhirResponse(
        {
            "resourceType": "CapabilityStatement",
            "status": "active",
            "date": instant(services.clock()),
            "kind": "instance",
            "software": {"name": "Heartward", "version": version("heartward")},
            "implementation": {
                "description": "Heartward",
                "url": str(request.url.replace(path=PREFIX, query="")),
            },
            "fhirVersion": "4.0.1",
            "format": ["json"],
            "rest": [{"mode": "server", "security": security, "resource": resources}],
        }
    )


@router.get("/Patient")
def search_patients(
    request: Request,
    services: Cloud,
    user: Anyone,
    patient_id: PatientId,
    count: Count,
    own_id: Annotated[Id | None, Query(alias="_id")] = None,
    identifier: Line | None = None,
    name: Line | None = None,
    cursor: Cursor = None,
) -> FhirResponse:
    """Search admissions, past ones too, by record number or part of a name."""
    ids = {each for each in (user.patient_id, patient_id, own_id) if each}
    with services.database.read() as connection:
        rows = patients.search(
            connection,
            ids=() if len(ids) > 1 else ids or None,
            wards=user.wards,
            text=name,
            record_number=identifier and identifier.rpartition("|")[2],
            after=read_cursor(cursor, TIME_AND_ID),
            limit=count + 1,
        )
    found, following = cut_page(rows, count, lambda each: (each.admitted_us, each.id))
    note_patients(each.id for each in found)
    return bundle(request, "Patient", list(map(patient_resource, found)), following)


@router.get("/Patient/{patient_id}")
def read_patient_resource(services: Cloud, user: Anyone, patient_id: PathId) -> FhirResponse:
    """Read an admission."""
    return FhirResponse(patient_resource(visible_patient(services, user, patient_id)))


def _devices(services: Services, user: User, patient: Patient | None) -> list[Resource]:
    """Every device, or those that a patient has worn."""
    with services.database.read() as connection:
        found = senders.search(connection, senders.Device)
        wearing = {
            each.device_id: each.patient_id
            for each in assignments.search(connection, start_us=services.clock())
        }
        if patient is not None:
            worn = {each.device_id for each in assignments.search(connection, patient_id=patient.id)}
            found = [device for device in found if device.id in worn]
    wearers = find_patients(services, {wearing[device.id] for device in found if device.id in wearing})
    shown = {each.id: each for each in wearers.values() if may_see(user, each)}
    resources = (device_resource(device, shown.get(wearing.get(device.id, ""))) for device in found)
    return sorted(resources, key=lambda resource: resource["id"])


@router.get("/Device")
def search_devices(
    request: Request,
    services: Cloud,
    user: Anyone,
    patient_id: PatientId,
    count: Count,
    cursor: Cursor = None,
) -> FhirResponse:
    """Search devices. With `patient`, give those that they have on."""
    patient_id, after = patient_id or user.patient_id, read_cursor(cursor, Identifier) or ""
    rows = [
        device
        for device in _devices(services, user, None)
        if device["id"] > after
        and (not patient_id or device.get("patient") == {"reference": f"Patient/{patient_id}"})
    ]
    found, following = cut_page(rows, count, lambda device: device["id"])
    return bundle(request, "Device", found, following)


@router.get("/Device/{device_id}")
def read_device_resource(services: Cloud, user: Anyone, device_id: PathId) -> FhirResponse:
    """Read a device. A patient reads only those that they have worn."""
    own = visible_patient(services, user, user.patient_id) if user.patient_id else None
    for device in _devices(services, user, own):
        if device["id"] == device_resource_id(device_id):
            return FhirResponse(device)
    raise NotFoundError(f"there is no device {device_id}")


@router.get("/Observation")
def search_observations(
    request: Request,
    services: Cloud,
    user: Anyone,
    patient_id: PatientId,
    count: Count,
    category: Line | None = None,
    code: Line | None = None,
    date: Annotated[list[str] | None, Query(max_length=10)] = None,
    cursor: Cursor = None,
) -> FhirResponse:
    """Search a patient's vital signs and minutes of ECG, newest first."""
    series = [
        name
        for name, each in SERIES.items()
        if matches(code, each.system, each.codes)
        and matches(category, f"{TERMINOLOGY}/observation-category", [each.category])
    ]
    span_us, before = span_of(date or ()), read_cursor(cursor, TIME_AND_ID)
    if (patient := _searched(services, user, patient_id)) is None:
        return bundle(request, "Observation", [], None)
    rows = observations.search(services, patient, series, span_us, count + 1, before)
    found, following = cut_page(rows, count, lambda each: each[:2])
    return bundle(request, "Observation", [observation_resource(each, patient) for each in found], following)


@router.get("/Observation/{observation_id}")
def read_observation(services: Cloud, user: Anyone, observation_id: PathId) -> FhirResponse:
    """Read a vital sign or a minute of ECG."""
    if (parts := _OBSERVATION_ID.fullmatch(observation_id)) and parts[2] in SERIES:
        patient, time_us = visible_patient(services, user, parts[1]), int(parts[3])
        if found := observations.search(services, patient, [parts[2]], (time_us, time_us + 1), 1):
            return FhirResponse(observation_resource(found[0], patient))
    raise NotFoundError(f"there is no observation {observation_id}")


@router.get("/DetectedIssue")
def search_issues(
    request: Request,
    services: Cloud,
    user: Anyone,
    patient_id: PatientId,
    count: Count,
    cursor: Cursor = None,
) -> FhirResponse:
    """Search patients' alerts, newest first."""
    if user.patient_id and patient_id not in (None, user.patient_id):
        return bundle(request, "DetectedIssue", [], None)
    wanted = AlertFilter(
        subject=user.patient_id or patient_id, wards=user.wards, before=read_cursor(cursor, TIME_AND_ID)
    )
    found, following = cut_page(
        search_alerts(services, wanted, count + 1), count, lambda each: (each.raised_us, each.id)
    )
    concerned = find_patients(services, {alert.subject for alert in found})
    note_patients(concerned)
    issues = [
        issue_resource(alert, concerned[alert.subject]) for alert in found if alert.subject in concerned
    ]
    return bundle(request, "DetectedIssue", issues, following)


@router.get("/DetectedIssue/{alert_id}")
def read_issue(services: Cloud, user: Anyone, alert_id: PathId) -> FhirResponse:
    """Read a patient's alert."""
    alert = visible_alert(services, user, alert_id)
    return FhirResponse(issue_resource(alert, visible_patient(services, user, alert.subject)))


@router.get("/DiagnosticReport")
def search_reports(
    request: Request,
    services: Cloud,
    user: Anyone,
    patient_id: PatientId,
    count: Count,
    cursor: Cursor = None,
) -> FhirResponse:
    """Search a patient's results of both stages, newest first."""
    if (patient := _searched(services, user, patient_id)) is None:
        return bundle(request, "DiagnosticReport", [], None)
    with services.database.read() as connection:
        rows = assessments.search(
            connection, patient.id, before_id=read_cursor(cursor, Number), limit=count + 1
        )
    found, following = cut_page(rows, count, lambda each: each.id)
    return bundle(request, "DiagnosticReport", [report_resource(each, patient) for each in found], following)


@router.get("/DiagnosticReport/{report_id}")
def read_report(services: Cloud, user: Anyone, report_id: PathId) -> FhirResponse:
    """Read a result."""
    if not (parts := _REPORT_ID.fullmatch(report_id)):
        raise NotFoundError(f"there is no report {report_id}")
    patient = visible_patient(services, user, parts[1])
    with services.database.read() as connection:
        return FhirResponse(report_resource(assessments.get(connection, patient.id, int(parts[2])), patient))

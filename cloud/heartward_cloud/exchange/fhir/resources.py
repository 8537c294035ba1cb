"""Patients, devices, alerts and assessments as FHIR resources."""

import hashlib
from typing import Any

from heartward_cloud.diagnosis.assessments import Assessment, AssessmentKind, Decision
from heartward_cloud.store.alerts import Alert
from heartward_cloud.store.patients import Patient
from heartward_cloud.store.senders import Device
from heartward_shared.alerts import Priority
from heartward_shared.clock import to_datetime

Resource = dict[str, Any]

LOINC = "http://loinc.org"
TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
ALERT_KINDS = "urn:heartward:alert-kind"
_SEVERITIES = {Priority.HIGH: "high", Priority.MEDIUM: "moderate", Priority.LOW: "low"}
_REPORTS = {
    AssessmentKind.VERDICT: ("Stage 1 assessment from wearable sensors", "OTH"),
    AssessmentKind.TWELVE_LEAD: ("Twelve-lead ECG reading", "EC"),
    AssessmentKind.ECHO: ("Echocardiogram: ejection fraction", "CUS"),
}


def present(**elements: Any) -> Resource:
    """Make an object without nulls or empty lists, which FHIR forbids."""
    return {name: value for name, value in elements.items() if value is not None and value not in ([], {})}


def concept(system: str, *codes: str, text: str | None = None) -> Resource:
    """Make a CodeableConcept."""
    return present(coding=[{"system": system, "code": code} for code in codes], text=text)


def instant(time_us: int | None) -> str | None:
    """Write a time."""
    return None if time_us is None else to_datetime(time_us).isoformat().replace("+00:00", "Z")


def about(
    patient: Patient, kind: str, resource_id: str, /, *, profile: str | None = None, **elements: Any
) -> Resource:
    """Make a resource of a patient's. A simulated patient's are labelled as test data."""
    meta = present(
        profile=profile and [f"http://hl7.org/fhir/StructureDefinition/{profile}"],
        security=[{"system": f"{TERMINOLOGY}/v3-ActReason", "code": "HTEST"}] if patient.simulated else None,
    )
    return present(resourceType=kind, id=resource_id, meta=meta, **elements)


def reference(patient: Patient) -> Resource:
    """Point to a patient."""
    return {"reference": f"Patient/{patient.id}"}


def device_resource_id(device_id: str) -> str:
    """A device's own id, unless it has an underscore, which FHIR's ids cannot."""
    return hashlib.sha256(device_id.encode()).hexdigest() if "_" in device_id else device_id


def patient_resource(patient: Patient) -> Resource:
    """One admission. It is `active` until discharge."""
    number = patient.record_number
    return about(
        patient,
        "Patient",
        patient.id,
        identifier=number and [{"type": concept(f"{TERMINOLOGY}/v2-0203", "MR"), "value": number}],
        active=patient.discharged_us is None,
        name=[{"text": patient.name}],
        gender=patient.sex,
        birthDate=patient.birth_date and patient.birth_date.isoformat(),
    )


def device_resource(device: Device, wearer: Patient | None) -> Resource:
    """A wearable, and who has it on."""
    return present(
        resourceType="Device",
        id=device_resource_id(device.id),
        identifier=[{"value": device.id}],
        status="active" if device.revoked_us is None else "inactive",
        type=concept(
            "urn:heartward:device-kind", device.kind, text=f"Wearable {device.kind.replace('_', ' ')} sensor"
        ),
        patient=wearer and reference(wearer),
    )


def issue_resource(alert: Alert, patient: Patient) -> Resource:
    """An alert. One marked false is `entered-in-error`."""
    acknowledgement = present(
        action={"text": "Acknowledged"},
        date=instant(alert.acknowledged_us),
        author={"display": alert.acknowledged_by},
    )
    return about(
        patient,
        "DetectedIssue",
        alert.id,
        status="entered-in-error" if alert.marked_false_us else "preliminary" if alert.active else "final",
        code=concept(ALERT_KINDS, alert.kind.value, text=alert.kind.replace("_", " ").capitalize()),
        severity=_SEVERITIES[alert.priority],
        patient=reference(patient),
        identifiedPeriod=present(start=instant(alert.onset_us), end=instant(alert.ended_us)),
        detail=alert.reason,
        mitigation=alert.acknowledged_us and [acknowledgement],
    )


def report_resource(assessment: Assessment, patient: Patient) -> Resource:
    """A stage's result. It is `preliminary` until a doctor has signed it off."""
    title, service = _REPORTS[assessment.kind]
    status, conclusion, review = "preliminary", assessment.summary, assessment.review
    verdict = concept("urn:heartward:verdict", assessment.verdict)
    if review is not None and review.decision is Decision.OVERRULED:
        status, verdict = "corrected", {"text": "Overruled"}
        conclusion = f"Overruled by a doctor: {review.note} The automatic result was: {conclusion}"
    elif review is not None:
        status, conclusion = "final", f"{conclusion} {review.note}".strip()
    return about(
        patient,
        "DiagnosticReport",
        f"{patient.id}.{assessment.id}",
        status=status,
        category=[concept(f"{TERMINOLOGY}/v2-0074", service)],
        code=concept("urn:heartward:assessment-kind", assessment.kind.value, text=title),
        subject=reference(patient),
        effectiveDateTime=instant(assessment.time_us),
        issued=instant(review.time_us if review else assessment.time_us),
        resultsInterpreter=review and [{"display": review.doctor}],
        conclusion=conclusion,
        conclusionCode=[verdict],
    )

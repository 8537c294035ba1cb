"""What a webhook or a mail says. It holds no comment, and no name unless its contact asks for names."""

import hashlib

import msgspec

from heartward_cloud.notify.contacts import Contact, ContactKind
from heartward_cloud.notify.deliveries import Delivery
from heartward_cloud.store.alerts import Alert, Change
from heartward_cloud.store.database import new_id
from heartward_cloud.store.patients import Patient
from heartward_shared.alerts import Priority
from heartward_shared.clock import to_datetime

_OPENINGS = {Change.WORSENED: "Worse: ", Change.ESCALATED: "Unanswered: "}
_TIMES = ("onset", "raised", "ended", "acknowledged")


def delivery_of(
    alert: Alert, patient: Patient | None, recipient: str, contact: Contact, now_us: int
) -> Delivery:
    """Put one change to an alert into a message for one recipient."""
    where = alert.subject
    if patient is not None:
        places = [patient.ward, patient.bed and f"bed {patient.bed}"]
        where = ", ".join(filter(None, places)) or f"patient {patient.id}"
    title = (
        f"{_OPENINGS.get(alert.change, '')}{alert.priority.upper()} {alert.kind.replace('_', ' ')}, {where}"
    )
    # A header is one line, and Unicode has more line breaks than a ward's name is checked for.
    title = " ".join(title.split())
    render = _mail_body if contact.kind is ContactKind.MAIL else _webhook_body
    return Delivery(
        id=hashlib.sha256(f"{alert.id} {alert.version} {recipient}".encode()).hexdigest()[:32],
        recipient=recipient,
        alert_id=alert.id,
        priority=alert.priority,
        queued_us=now_us,
        title=title,
        body=render(alert, patient, title, contact.with_names),
    )


def heartbeat(recipient: str, now_us: int) -> Delivery:
    """Say that all is well."""
    body = msgspec.json.encode({"type": "heartbeat", "at": to_datetime(now_us)}).decode()
    return Delivery(
        id=new_id(),
        recipient=recipient,
        alert_id="",
        priority=Priority.LOW,
        queued_us=now_us,
        title="Heartbeat",
        body=body,
    )


def _webhook_body(alert: Alert, patient: Patient | None, title: str, with_names: bool) -> str:
    fields = ("id", "version", "patient_id", "subject", "kind", "priority", "late", "reason", "escalated_to")
    data = {name: getattr(alert, name) for name in fields}
    for name in _TIMES:
        time_us = getattr(alert, f"{name}_us")
        data[f"{name}_at"] = None if time_us is None else to_datetime(time_us)
    shown = ("ward", "bed", "name", "record_number") if with_names else ("ward", "bed")
    data["patient"] = None if patient is None else {name: getattr(patient, name) for name in shown}
    return msgspec.json.encode({"type": f"alert.{alert.change}", "text": title, "alert": data}).decode()


def _mail_body(alert: Alert, patient: Patient | None, title: str, with_names: bool) -> str:
    lines = [title, "", alert.reason, ""]
    if patient is not None and with_names:
        lines.append(f"Patient: {' '.join(filter(None, [patient.name, patient.record_number]))}")
    for name in _TIMES:
        if (time_us := getattr(alert, f"{name}_us")) is not None:
            lines.append(f"{name.capitalize()}: {to_datetime(time_us):%Y-%m-%d %H:%M:%S} UTC")
    if alert.late:
        lines.append("This was found in signal that arrived late.")
    return "\n".join([*lines, "", f"Acknowledge alert {alert.id} in Heartward.", ""])

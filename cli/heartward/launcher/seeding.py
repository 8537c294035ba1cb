"""Setting up a site's users, gateways and simulated patients. Each step can be repeated harmlessly."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from msgspec import structs
from pydantic import ValidationError

from heartward_analysis.risk import ClinicalRecord
from heartward_cloud import enrolment
from heartward_cloud.diagnosis import cases
from heartward_cloud.services import Services
from heartward_cloud.store import assignments, patients, senders, users
from heartward_cloud.trust.secret_files import password_in
from heartward_shared.clock import DAY_US
from heartward_shared.errors import HeartwardError
from heartward_shared.private_files import write_private
from heartward_simulators.ward import SimulatedPatient

TOKEN_LIFETIME_US = 30 * DAY_US


def ensure_user(services: Services, role: users.Role, password_file: Path) -> str:
    """Add a user named after their role, and return the password made for them."""
    password = password_in(password_file)
    with services.database.write() as connection:
        if users.find(connection, role.value) is None:
            users.add(connection, users.User(name=role.value, role=role), password)
    return password


def write_token(services: Services, role: users.Role, token_file: Path) -> str:
    """Issue a token to the user that `ensure_user` added."""
    now_us = services.clock()
    with services.database.write() as connection:
        token = users.issue_token(connection, now_us, role.value, now_us + TOKEN_LIFETIME_US)
    write_private(token_file, token.encode())
    return token


def _needs_enrolling(services: Services, kind: type[senders.Sender], sender_id: str, file: Path) -> bool:
    with services.database.read() as connection:
        known = senders.find(connection, kind, sender_id)
    return known is None or (known.revoked_us is None and not file.exists())


def ensure_gateway(services: Services, gateway_id: str, bundle_file: Path) -> None:
    """Enrol a gateway whose devices reach it under its id. A revoked one stays revoked."""
    if _needs_enrolling(services, senders.Gateway, gateway_id, bundle_file):
        enrolment.enrol_gateway(services, gateway_id, ward_hosts=[gateway_id]).save(bundle_file)


def admit_ward(services: Services, ward: Sequence[SimulatedPatient], credentials: Path) -> None:
    """Admit each simulated patient who never was, wearing devices whose credentials go in a folder."""
    with services.database.read() as connection:
        known = {patient.record_number for patient in patients.search(connection)}
    for patient in ward:
        for kind, device in patient.devices.items():
            file = credentials / f"{device}.json"
            if _needs_enrolling(services, senders.Device, device, file):
                enrolment.enrol_device(services, device, cast("senders.DeviceKind", kind)).save(file)
        if patient.details.record_number not in known:
            _admit(services, patient)


def _admit(services: Services, patient: SimulatedPatient) -> None:
    details = structs.asdict(patient.details)
    record = details.pop("clinical_record")
    now_us = services.clock()
    with services.database.write() as connection:
        admitted = patients.admit(connection, now_us, simulated=True, **details)
        for device in patient.devices.values():
            assignments.assign(connection, now_us, device, admitted.id)
        if record is not None:
            cases.put_record(
                connection, now_us, admitted.id, _checked(record, patient), users.Role.DOCTOR.value
            )


def _checked(record: object, patient: SimulatedPatient) -> ClinicalRecord:
    try:
        return ClinicalRecord.model_validate(record)
    except ValidationError as error:
        causes = "; ".join(": ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
        raise HeartwardError(f"the clinical record of {patient.details.record_number}: {causes}") from None

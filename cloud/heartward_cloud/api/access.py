"""Who is calling, and what they may see. Every route but sign-in and health depends on one of these."""

from collections.abc import Collection
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from heartward_cloud.api.auditing import READS, note_caller, note_patients
from heartward_cloud.api.fields import PathId
from heartward_cloud.errors import NotFoundError
from heartward_cloud.people.bearers import find_bearer
from heartward_cloud.services import Services
from heartward_cloud.store import patients, users
from heartward_cloud.store.alerts import Alert
from heartward_cloud.store.database import SQL_OUTAGE
from heartward_cloud.store.patients import Patient
from heartward_cloud.store.users import Bearer, Role, User

_bearer_scheme = HTTPBearer(
    auto_error=False, description="A token from `POST /sessions` or `heartward admin`."
)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Cloud = Annotated[Services, Depends(_services)]


def unauthorized(message: str) -> HTTPException:
    """The answer to a caller who is not known."""
    return HTTPException(HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"})


async def _token_digest(
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer_scheme)],
) -> str:
    if credentials is None:
        raise unauthorized("send a token as `Authorization: Bearer TOKEN`")
    return users.digest_of(credentials.credentials)


TokenDigest = Annotated[str, Depends(_token_digest)]


def _caller(services: Cloud, digest: TokenDigest) -> Bearer:
    bearer = find_bearer(services, digest)
    if bearer is None:
        raise unauthorized("the token is wrong, expired or revoked")
    note_caller(bearer.user.name)
    return bearer


Caller = Annotated[Bearer, Depends(_caller)]


class Allow:
    """A dependency that gives the caller, if they have one of these roles."""

    def __init__(self, *roles: Role) -> None:
        self.roles = roles

    async def __call__(self, request: Request, caller: Caller) -> User:
        """Check the role, and that a read-only key only reads."""
        if caller.user.role not in self.roles:
            raise HTTPException(HTTPStatus.FORBIDDEN, f"this needs the role {' or '.join(self.roles)}")
        if caller.token.read_only and request.method not in READS:
            raise HTTPException(HTTPStatus.FORBIDDEN, "this key can only read")
        return caller.user


Anyone = Annotated[User, Depends(Allow(*Role))]
Staff = Annotated[User, Depends(Allow(Role.ADMIN, Role.DOCTOR, Role.NURSE))]
Doctor = Annotated[User, Depends(Allow(Role.DOCTOR))]
Admin = Annotated[User, Depends(Allow(Role.ADMIN))]


def may_see(user: User, patient: Patient) -> bool:
    """Patients see themselves, and staff their own wards."""
    if user.role is Role.PATIENT:
        return user.patient_id == patient.id
    return user.wards is None or patient.ward in user.wards


def may_see_alert(user: User, alert: Alert, patient: Patient | None) -> bool:
    """An alert goes with its patient. One about no patient is for all staff."""
    if patient is not None:
        return may_see(user, patient)
    return user.role is not Role.PATIENT and (alert.patient_id is None or user.wards is None)


def find_patients(services: Services, ids: Collection[str]) -> dict[str, Patient]:
    """Look patients up; while SQL is down, the admitted ones are still found."""
    if not ids:
        return {}
    try:
        with services.database.read() as connection:
            return {patient.id: patient for patient in patients.search(connection, ids=ids)}
    except SQL_OUTAGE:
        admitted = services.directory.get().patients
        return {each: admitted[each] for each in ids if each in admitted}


def visible_patient(services: Services, user: User, patient_id: str) -> Patient:
    """Give a patient whom the user may see. Any other is as good as absent."""
    patient = find_patients(services, [patient_id]).get(patient_id)
    note_patients([patient.id] if patient else [])
    if patient is None or not may_see(user, patient):
        raise NotFoundError(f"there is no patient {patient_id}")
    return patient


def _patient_to_read(services: Cloud, user: Anyone, patient_id: PathId) -> Patient:
    return visible_patient(services, user, patient_id)


def _patient_to_change(services: Cloud, user: Staff, patient_id: PathId) -> Patient:
    return visible_patient(services, user, patient_id)


# The patient of a path's `{patient_id}`.
PatientToRead = Annotated[Patient, Depends(_patient_to_read)]
PatientToChange = Annotated[Patient, Depends(_patient_to_change)]

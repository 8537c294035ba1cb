"""Managing users and their tokens."""

from datetime import datetime
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import BaseModel, Field, StringConstraints

from heartward_cloud.api.access import Admin, Cloud
from heartward_cloud.api.fields import (
    DEFAULT_PAGE_SIZE,
    Body,
    Cursor,
    Id,
    Limit,
    Line,
    Page,
    PathId,
    at,
    cut_page,
    read_cursor,
)
from heartward_cloud.errors import ConflictError, InvalidError
from heartward_cloud.people.bearers import changing_access
from heartward_cloud.store import users
from heartward_cloud.store.users import EMAIL_PATTERN, NAME_PATTERN, Role, Token, TokenKind, User
from heartward_shared.clock import DAY_US

router = APIRouter(prefix="/users", tags=["users"])

# With throttled sign-in, length is what counts: a few words will do.
MIN_PASSWORD_LENGTH = 12
MAX_KEY_DAYS = 3650
MAX_WARDS = 200

Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
PathName = Annotated[str, Path(pattern=NAME_PATTERN)]
Email = Annotated[str, StringConstraints(pattern=EMAIL_PATTERN)]
NewPassword = Annotated[str, StringConstraints(min_length=MIN_PASSWORD_LENGTH, max_length=1000)]
Wards = Annotated[
    tuple[Line, ...] | None, Field(min_length=1, max_length=MAX_WARDS, description="Null means every ward.")
]


class _Account(Body):
    wards: Wards = None
    patient_id: Id | None = Field(None, description="For the patient role.")
    email: Email | None = Field(None, description="Where escalated alerts are mailed.")


class NewUser(_Account):
    """A person, or an integration that will be given a key."""

    name: Name = Field(examples=["a.okafor"])
    role: Role
    password: NewPassword | None = Field(None, description="Without one they cannot sign in.")


class UserChange(_Account):
    """The fields to change; the others stay."""

    role: Role | None = None
    disabled: bool | None = Field(None, description="Disabling also revokes all their tokens.")
    password: NewPassword | None = Field(None, description="Signs out their sessions and screens.")


class UserView(BaseModel):
    """A user. They are disabled rather than deleted, so that the audit log keeps its meaning."""

    name: str
    role: Role
    wards: tuple[str, ...] | None = Field(description="Null means every ward.")
    patient_id: str | None
    email: str | None
    disabled: bool


class NewKey(Body):
    """An API key, which acts as its user."""

    label: Line = Field(examples=["Record system"])
    days: int = Field(365, ge=1, le=MAX_KEY_DAYS)
    read_only: bool = False


class TokenView(BaseModel):
    """A session, screen or API key, without its secret."""

    id: str
    kind: TokenKind
    label: str | None = Field(description="A key's purpose, or the address that signed in.")
    read_only: bool
    issued_at: datetime
    expires_at: datetime | None


class IssuedKey(TokenView):
    """An API key, shown only here."""

    token: str


def user_view(user: User) -> UserView:
    """Show a user."""
    return UserView(
        name=user.name,
        role=user.role,
        wards=user.wards,
        patient_id=user.patient_id,
        email=user.email,
        disabled=user.disabled_us is not None,
    )


def token_view(token: Token) -> TokenView:
    """Show a token."""
    return TokenView(
        id=token.id,
        kind=token.kind,
        label=token.label,
        read_only=token.read_only,
        issued_at=at(token.issued_us),
        expires_at=at(token.expires_us),
    )


@router.get("")
def list_users(
    services: Cloud, _admin: Admin, limit: Limit = DEFAULT_PAGE_SIZE, cursor: Cursor = None
) -> Page[UserView]:
    """List users by name."""
    with services.database.read() as connection:
        rows = users.search(connection, after=read_cursor(cursor, users.Name) or "", limit=limit + 1)
    found, following = cut_page(rows, limit, lambda user: user.name)
    return Page(items=list(map(user_view, found)), next=following)


@router.post("", status_code=HTTPStatus.CREATED)
def add_user(services: Cloud, _admin: Admin, body: NewUser) -> UserView:
    """Add a user."""
    user = User(**body.model_dump(exclude={"password"}))
    with services.database.write() as connection:
        users.add(connection, user, body.password)
    return user_view(user)


@router.get("/{name}")
def read_user(services: Cloud, _admin: Admin, name: PathName) -> UserView:
    """Read one user."""
    with services.database.read() as connection:
        return user_view(users.get(connection, name))


@router.patch("/{name}")
def change_user(services: Cloud, admin: Admin, name: PathName, body: UserChange) -> UserView:
    """Change a user. It applies to their next request, and to their open streams within seconds."""
    changes = body.model_dump(exclude_unset=True, exclude={"password", "disabled"})
    if changes.get("role", Role.ADMIN) is None:
        raise InvalidError("role cannot be removed")
    if name == admin.name and (body.disabled or body.role not in (None, Role.ADMIN)):
        raise ConflictError("admins cannot disable or demote themselves, so that one always remains")
    if body.disabled is not None:
        changes["disabled_us"] = services.clock() if body.disabled else None
    with changing_access(services, name) as connection:
        user = users.change(connection, name, **changes)
        if body.password is not None:
            users.set_password(connection, name, body.password)
    return user_view(user)


@router.get("/{name}/tokens")
def list_tokens(services: Cloud, _admin: Admin, name: PathName) -> Page[TokenView]:
    """List a user's sessions, screens and API keys."""
    with services.database.read() as connection:
        return Page(
            items=list(map(token_view, users.tokens_of(connection, services.clock(), name))), next=None
        )


@router.post("/{name}/tokens", status_code=HTTPStatus.CREATED)
def issue_key(services: Cloud, _admin: Admin, name: PathName, body: NewKey) -> IssuedKey:
    """Make an API key."""
    now_us = services.clock()
    with services.database.write() as connection:
        secret = users.issue_token(
            connection, now_us, name, now_us + body.days * DAY_US, label=body.label, read_only=body.read_only
        )
        bearer = users.find_bearer(connection, users.digest_of(secret))
    assert bearer is not None
    return IssuedKey(**dict(token_view(bearer.token)), token=secret)


@router.delete("/{name}/tokens/{token_id}", status_code=HTTPStatus.NO_CONTENT)
def revoke_token(services: Cloud, _admin: Admin, name: PathName, token_id: PathId) -> None:
    """Revoke a session, screen or API key."""
    with changing_access(services, name) as connection:
        users.revoke_token(connection, name, token_id)

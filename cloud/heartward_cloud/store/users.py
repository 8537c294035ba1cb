"""Who may use the API, and their bearer tokens. Only hashes of passwords and tokens are kept."""

import hashlib
import re
import secrets
from contextlib import suppress
from enum import StrEnum, auto
from functools import cache
from threading import BoundedSemaphore
from typing import Annotated

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from msgspec import Meta, Struct, structs
from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from heartward_cloud.errors import ConflictError, InvalidError, NotFoundError
from heartward_cloud.store import patients
from heartward_cloud.store.database import as_record, upsert
from heartward_cloud.store.schema import tokens, users

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$"
# One plain address: nothing that a mail header would read as a list, a comment or a new line.
EMAIL_PATTERN = r"^[A-Za-z0-9_%+'-][A-Za-z0-9._%+'-]{0,63}@[A-Za-z0-9][A-Za-z0-9.-]{0,189}$"
# A token is listed and revoked by this many characters of its digest.
TOKEN_ID_LENGTH = 16

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]

_hasher = PasswordHasher()
# Each hash takes 64 MB and all of a core, which a rush of sign-ins must not take from alerts.
_hashing = BoundedSemaphore(2)
# Built once, as every request runs it.
_BEARER = (
    select(users, tokens)
    .join(tokens)
    .where(tokens.c.digest == bindparam("digest"), users.c.disabled_us.is_(None))
)


class Role(StrEnum):
    """What a user may do."""

    ADMIN = auto()
    DOCTOR = auto()
    NURSE = auto()
    PATIENT = auto()


class TokenKind(StrEnum):
    """A person's shift, a wall screen that is renewed by use, or an integration's API key."""

    SESSION = auto()
    SCREEN = auto()
    KEY = auto()


class User(Struct, frozen=True, kw_only=True):
    """Staff see the patients of `wards`, or of every ward if it is None. A patient sees `patient_id`."""

    name: str
    role: Role
    wards: tuple[str, ...] | None = None
    patient_id: str | None = None
    disabled_us: int | None = None
    email: str | None = None


class Token(Struct, frozen=True, kw_only=True):
    """All that is kept of a token."""

    digest: str
    user_name: str
    issued_us: int
    expires_us: int | None
    kind: TokenKind
    label: str | None
    read_only: bool

    @property
    def id(self) -> str:
        """What it is listed and revoked by."""
        return self.digest[:TOKEN_ID_LENGTH]


class Bearer(Struct, frozen=True):
    """A token, and the user as whom it acts."""

    user: User
    token: Token


def new_secret() -> str:
    """Make a password or token of 192 random bits."""
    return secrets.token_hex(24)


def digest_of(token: str) -> str:
    """Hash a token. Being random, it needs no salt or stretching."""
    return hashlib.sha256(token.encode()).hexdigest()


def _hash(password: str) -> str:
    with _hashing:
        return _hasher.hash(password)


def _check(connection: Connection, user: User) -> None:
    if not re.fullmatch(NAME_PATTERN, user.name):
        raise InvalidError("a user's name is up to 64 letters, digits and the marks . _ @ -")
    if user.email is not None and not re.fullmatch(EMAIL_PATTERN, user.email):
        raise InvalidError("email must be one plain address, such as ada@example.org")
    if (user.role is Role.PATIENT) != (user.patient_id is not None):
        raise InvalidError("the patient role, and no other, needs a patient id")
    if user.wards is not None and user.role not in (Role.DOCTOR, Role.NURSE):
        raise InvalidError("only doctors and nurses are limited to wards")
    if user.patient_id is not None:
        patients.get(connection, user.patient_id)


def add(connection: Connection, user: User, password: str | None) -> None:
    """Add a user. Without a password they can only be given tokens."""
    _check(connection, user)
    values = structs.asdict(user) | {"password_hash": password and _hash(password)}
    added = connection.scalar(
        upsert(connection, users).values(values).on_conflict_do_nothing().returning(users.c.name)
    )
    if added is None:
        raise ConflictError(f"there is already a user {user.name}")


def change(connection: Connection, name: str, **details: object) -> User:
    """Change fields of a user. Disabling them revokes their tokens for good."""
    user = structs.replace(get(connection, name), **details)
    _check(connection, user)
    connection.execute(update(users).where(users.c.name == name).values(structs.asdict(user)))
    if user.disabled_us is not None:
        connection.execute(delete(tokens).where(tokens.c.user_name == name))
    return user


def find(connection: Connection, name: str) -> User | None:
    """Find a user, disabled or not."""
    row = connection.execute(select(users).where(users.c.name == name)).first()
    return None if row is None else as_record(row, User)


def get(connection: Connection, name: str) -> User:
    """Like `find`, for one that must exist."""
    user = find(connection, name)
    if user is None:
        raise NotFoundError(f"there is no user {name}")
    return user


def search(connection: Connection, *, after: str = "", limit: int | None = None) -> list[User]:
    """List users by name."""
    query = select(users).where(users.c.name > after).order_by(users.c.name).limit(limit)
    return [as_record(row, User) for row in connection.execute(query)]


def set_password(connection: Connection, name: str, password: str, *, keep_digest: str = "") -> None:
    """Replace a user's password, and revoke what the old one signed in, but for one token."""
    get(connection, name)
    connection.execute(update(users).where(users.c.name == name).values(password_hash=_hash(password)))
    column = tokens.c
    connection.execute(
        delete(tokens).where(
            column.user_name == name, column.kind != TokenKind.KEY, column.digest != keep_digest
        )
    )


@cache
def _decoy_hash() -> str:
    return _hash(new_secret())


def password_hash(connection: Connection, name: str) -> str | None:
    """Give the hash that a user may sign in with."""
    stored: str | None = connection.scalar(
        select(users.c.password_hash).where(users.c.name == name, users.c.disabled_us.is_(None))
    )
    return stored


def password_matches(stored: str | None, password: str) -> bool:
    """Check a password. Without a hash that takes just as long."""
    stored = stored or _decoy_hash()
    with suppress(VerificationError), _hashing:
        return _hasher.verify(stored, password)
    return False


def issue_token(
    connection: Connection,
    now_us: int,
    name: str,
    expires_us: int | None,
    *,
    kind: TokenKind = TokenKind.KEY,
    label: str | None = None,
    read_only: bool = False,
) -> str:
    """Make a token for a user. It cannot be shown again."""
    if get(connection, name).disabled_us is not None:
        raise ConflictError(f"user {name} is disabled")
    connection.execute(delete(tokens).where(tokens.c.user_name == name, tokens.c.expires_us <= now_us))
    secret = new_secret()
    token = Token(
        digest=digest_of(secret),
        user_name=name,
        issued_us=now_us,
        expires_us=expires_us,
        kind=kind,
        label=label,
        read_only=read_only,
    )
    connection.execute(insert(tokens).values(structs.asdict(token)))
    return secret


def find_bearer(connection: Connection, digest: str) -> Bearer | None:
    """Find who holds a token, unless they are disabled. A screen, which anyone can reach, is a nurse."""
    row = connection.execute(_BEARER, {"digest": digest}).first()
    if row is None:
        return None
    user, token = as_record(row, User), as_record(row, Token)
    if token.kind is TokenKind.SCREEN and user.role is not Role.PATIENT:
        user = structs.replace(user, role=Role.NURSE)
    return Bearer(user, token)


def tokens_of(connection: Connection, now_us: int, name: str) -> list[Token]:
    """List a user's tokens that still work, oldest first."""
    get(connection, name)
    column = tokens.c
    query = select(tokens).where(
        column.user_name == name, column.expires_us.is_(None) | (column.expires_us > now_us)
    )
    return [
        as_record(row, Token) for row in connection.execute(query.order_by(column.issued_us, column.digest))
    ]


def extend_token(connection: Connection, digest: str, expires_us: int) -> None:
    """Put off a token's expiry."""
    connection.execute(update(tokens).where(tokens.c.digest == digest).values(expires_us=expires_us))


def revoke_token(connection: Connection, name: str, token_id: str) -> None:
    """Withdraw one of a user's tokens."""
    own = (tokens.c.user_name == name) & (func.substr(tokens.c.digest, 1, TOKEN_ID_LENGTH) == token_id)
    if not connection.execute(delete(tokens).where(own)).rowcount:
        raise NotFoundError(f"user {name} has no token {token_id}")

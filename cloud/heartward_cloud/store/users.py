"""Who may use the API, and their bearer tokens. Only hashes of passwords and tokens are kept."""

import hashlib
import secrets
from contextlib import suppress
from enum import StrEnum, auto
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from msgspec import Struct, structs
from sqlalchemy import Connection, delete, insert, select, update

from heartward_cloud.errors import ConflictError, InvalidError, NotFoundError
from heartward_cloud.store.database import as_record, upsert
from heartward_cloud.store.schema import tokens, users

_hasher = PasswordHasher()


class Role(StrEnum):
    """What a user may do."""

    ADMIN = auto()
    DOCTOR = auto()
    NURSE = auto()
    PATIENT = auto()


class User(Struct, frozen=True, kw_only=True):
    """Staff see the patients of `wards`, or of every ward if it is None. A patient sees `patient_id`."""

    name: str
    role: Role
    wards: tuple[str, ...] | None = None
    patient_id: str | None = None
    disabled_us: int | None = None


class Bearer(Struct, frozen=True):
    """Who holds a token, and until when."""

    user: User
    expires_us: int | None


def new_secret() -> str:
    """Make a password or token of 192 random bits."""
    return secrets.token_hex(24)


def digest_of(token: str) -> str:
    """Hash a token. Being random, it needs no salt or stretching."""
    return hashlib.sha256(token.encode()).hexdigest()


def add(connection: Connection, user: User, password: str | None) -> None:
    """Add a user. Without a password they can only be given tokens."""
    if (user.role is Role.PATIENT) != (user.patient_id is not None):
        raise InvalidError("the patient role, and no other, needs a patient id")
    values = structs.asdict(user) | {"password_hash": password and _hasher.hash(password)}
    added = connection.scalar(
        upsert(connection, users).values(values).on_conflict_do_nothing().returning(users.c.name)
    )
    if added is None:
        raise ConflictError(f"there is already a user {user.name}")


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


def set_password(connection: Connection, name: str, password: str) -> None:
    """Replace a user's password."""
    get(connection, name)
    connection.execute(update(users).where(users.c.name == name).values(password_hash=_hasher.hash(password)))


@cache
def _decoy_hash() -> str:
    return _hasher.hash(new_secret())


def check_password(connection: Connection, name: str, password: str) -> bool:
    """Check a sign-in. An unknown name takes as long as a known one."""
    stored = connection.scalar(
        select(users.c.password_hash).where(users.c.name == name, users.c.disabled_us.is_(None))
    )
    with suppress(VerificationError):
        return _hasher.verify(stored or _decoy_hash(), password)
    return False


def issue_token(connection: Connection, now_us: int, name: str, expires_us: int | None) -> str:
    """Make a token for a user. It cannot be shown again."""
    get(connection, name)
    token = new_secret()
    connection.execute(
        insert(tokens).values(
            digest=digest_of(token), user_name=name, issued_us=now_us, expires_us=expires_us
        )
    )
    return token


def find_bearer(connection: Connection, digest: str) -> Bearer | None:
    """Find who holds a token, unless they are disabled."""
    query = (
        select(users, tokens.c.expires_us)
        .join(tokens)
        .where(tokens.c.digest == digest, users.c.disabled_us.is_(None))
    )
    row = connection.execute(query).first()
    return None if row is None else Bearer(as_record(row, User), row.expires_us)


def revoke_token(connection: Connection, digest: str) -> None:
    """Withdraw a token."""
    connection.execute(delete(tokens).where(tokens.c.digest == digest))

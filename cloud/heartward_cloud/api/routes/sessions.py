"""Signing in and out."""

from contextlib import suppress
from datetime import datetime
from http import HTTPStatus

from fastapi import APIRouter
from pydantic import BaseModel, Field

from heartward_cloud.api.access import Anyone, Cloud, TokenDigest, unauthorized
from heartward_cloud.api.fields import Body, Line, at
from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.store import users
from heartward_shared.clock import US_PER_S

router = APIRouter(tags=["sessions"])
# A long shift.
SESSION_US = 14 * 3600 * US_PER_S


class SignIn(Body):
    """A user's name and password."""

    name: Line = Field(examples=["doctor"])
    password: str = Field(max_length=1000)


class Session(BaseModel):
    """A bearer token, shown only here."""

    token: str
    expires_at: datetime


@router.post("/sessions", status_code=HTTPStatus.CREATED)
def sign_in(services: Cloud, body: SignIn) -> Session:
    """Trade a name and password for a token."""
    with services.database.read() as connection:
        if not users.check_password(connection, body.name, body.password):
            raise unauthorized("the name or password is wrong")
    now_us = services.clock()
    with services.database.write() as connection:
        token = users.issue_token(connection, now_us, body.name, now_us + SESSION_US)
    return Session(token=token, expires_at=at(now_us + SESSION_US))


@router.delete("/sessions/current", status_code=HTTPStatus.NO_CONTENT)
def sign_out(services: Cloud, _user: Anyone, digest: TokenDigest) -> None:
    """Revoke the token that this request carries."""
    with services.database.write() as connection:
        users.revoke_token(connection, digest)
    with suppress(*REDIS_OUTAGE):
        services.buffer.bearers.remove([digest])

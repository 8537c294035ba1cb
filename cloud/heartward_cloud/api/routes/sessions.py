"""Signing in and out, and a user's own account."""

from datetime import datetime
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from pydantic import BaseModel, Field

from heartward_cloud.api.access import Anyone, Caller, Cloud, unauthorized
from heartward_cloud.api.auditing import note_caller
from heartward_cloud.api.fields import Body, Line, at
from heartward_cloud.api.routes.users import NewPassword, TokenView, UserView, token_view, user_view
from heartward_cloud.people.bearers import SCREEN_IDLE_US, SESSION_US, changing_access
from heartward_cloud.people.sign_in import ThrottledError, check_password
from heartward_cloud.services import Services
from heartward_cloud.store import users
from heartward_cloud.store.users import TokenKind

router = APIRouter(tags=["sessions"])


async def _address(request: Request) -> str:
    return request.client.host if request.client else ""


Address = Annotated[str, Depends(_address)]


class SignIn(Body):
    """A user's name and password."""

    name: Line = Field(examples=["doctor"])
    password: str = Field(max_length=1000)
    screen: bool = Field(
        False,
        description="For a wall screen: it stays signed in while in use, with a nurse's rights at most.",
    )


class Session(BaseModel):
    """A bearer token, shown only here."""

    token: str
    expires_at: datetime


class Me(UserView):
    """The caller, with the rights that their token gives."""

    token: TokenView


class PasswordChange(Body):
    """The password in use, and the next."""

    password: str = Field(max_length=1000)
    new_password: NewPassword


def _passes(services: Services, name: str, password: str, address: str) -> bool:
    try:
        return check_password(services, name, password, address)
    except ThrottledError as error:
        raise HTTPException(
            HTTPStatus.TOO_MANY_REQUESTS, str(error), {"Retry-After": str(error.wait_s)}
        ) from None


@router.post("/sessions", status_code=HTTPStatus.CREATED)
def sign_in(services: Cloud, address: Address, body: SignIn) -> Session:
    """Trade a name and password for a token."""
    passed = _passes(services, body.name, body.password, address)
    with services.database.read() as connection:
        note_caller(body.name if users.find(connection, body.name) else None)
    if not passed:
        raise unauthorized("the name or password is wrong")
    now_us = services.clock()
    kind, life_us = (TokenKind.SCREEN, SCREEN_IDLE_US) if body.screen else (TokenKind.SESSION, SESSION_US)
    with services.database.write() as connection:
        token = users.issue_token(connection, now_us, body.name, now_us + life_us, kind=kind, label=address)
    return Session(token=token, expires_at=at(now_us + life_us))


@router.delete("/sessions/current", status_code=HTTPStatus.NO_CONTENT)
def sign_out(services: Cloud, user: Anyone, caller: Caller) -> None:
    """Revoke the token that this request carries."""
    with changing_access(services, user.name) as connection:
        users.revoke_token(connection, user.name, caller.token.id)


@router.get("/me")
def read_me(user: Anyone, caller: Caller) -> Me:
    """Say whom the token stands for."""
    return Me(**dict(user_view(user)), token=token_view(caller.token))


@router.put("/me/password", status_code=HTTPStatus.NO_CONTENT)
def change_password(
    services: Cloud, user: Anyone, caller: Caller, address: Address, body: PasswordChange
) -> None:
    """Change one's own password. Every other session and screen that it signed in is signed out."""
    if not _passes(services, user.name, body.password, address):
        raise HTTPException(HTTPStatus.FORBIDDEN, "the password in use is wrong")
    with changing_access(services, user.name) as connection:
        users.set_password(connection, user.name, body.new_password, keep_digest=caller.token.digest)

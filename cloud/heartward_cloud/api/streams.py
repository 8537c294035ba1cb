"""What every live stream needs: a thread of its own, and a caller who is still allowed."""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from http import HTTPStatus
from threading import Thread
from typing import Annotated, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, HTTPException, Request

from heartward_cloud.api.access import Anyone, Cloud, TokenDigest
from heartward_cloud.people.bearers import find_bearer
from heartward_cloud.services import Services
from heartward_cloud.store.users import User
from heartward_cloud.worker import OUTAGE, Every

RECHECK_INTERVAL_S = 2.0
# Each takes a thread and a connection to Redis. A hospital's screens are several times fewer.
MAX_STREAMS = 500

Result = TypeVar("Result")


class Listener:
    """The caller of one stream."""

    def __init__(self, services: Services, digest: str, user: User) -> None:
        self._services = services
        self._digest = digest
        self._user: User | None = user
        self._recheck = Every(services.clock, RECHECK_INTERVAL_S)
        self._checking = False
        self._own_thread = CapacityLimiter(1)

    def user(self) -> User | None:
        """The caller as they now stand, or None once their token has stopped working. It never waits."""
        if not self._checking and self._recheck.due():
            self._checking = True
            Thread(target=self._check, daemon=True).start()
        return self._user

    def _check(self) -> None:
        try:
            with suppress(*OUTAGE):
                bearer = find_bearer(self._services, self._digest)
                self._user = None if bearer is None else bearer.user
        finally:
            self._checking = False

    async def run(self, work: Callable[[], Result]) -> Result:
        """Do blocking work apart from the threads of ordinary requests, which a hung database can use up."""
        return await to_thread.run_sync(work, limiter=self._own_thread)


async def _listener(
    request: Request, services: Cloud, user: Anyone, digest: TokenDigest
) -> AsyncIterator[Listener]:
    listeners: set[Listener] = request.app.state.listeners
    if len(listeners) >= MAX_STREAMS:
        raise HTTPException(
            HTTPStatus.TOO_MANY_REQUESTS, f"{MAX_STREAMS} streams are open already", {"Retry-After": "5"}
        )
    listener = Listener(services, digest, user)
    listeners.add(listener)
    try:
        yield listener
    finally:
        listeners.discard(listener)


Listening = Annotated[Listener, Depends(_listener)]

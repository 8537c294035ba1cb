"""Puts each request in the audit log before its answer is sent."""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import quote

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from heartward_cloud.people import audit
from heartward_cloud.services import Services
from heartward_shared.clock import US_PER_S

# A console repeats its reads every few seconds; once a minute says as much.
REPEAT_US = 60 * US_PER_S
# Several times the longest form.
MAX_DETAILS_BYTES = 32_768
# A webhook's address often holds its key.
_SECRET_FIELDS = ("password", "target")
READS = ("GET", "HEAD")


@dataclass(slots=True)
class _Visit:
    user_name: str | None = None
    patient_ids: set[str] = field(default_factory=set)
    worth_noting: bool = False
    details: str | None = None


_visit: ContextVar[_Visit | None] = ContextVar("visit", default=None)


def note_caller(user_name: str | None) -> None:
    """Say who is calling. None is someone who tried a name that nobody has."""
    if (visit := _visit.get()) is not None:
        visit.user_name, visit.worth_noting = user_name, True


def note_patients(patient_ids: Iterable[str]) -> None:
    """Say whose data the request shows or changes."""
    if (visit := _visit.get()) is not None:
        visit.patient_ids.update(patient_ids)


def _details(body: bytes) -> str | None:
    try:
        sent = msgspec.json.decode(body, type=dict[str, object])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    shown = {name: "…" if name.endswith(_SECRET_FIELDS) else value for name, value in sent.items()}
    return msgspec.json.encode(shown).decode()


class Auditing:
    """Notes who called, what for, about whom and with what result, and the JSON of each change."""

    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app = app
        self._services = services
        self._period = 0
        self._reads: set[int] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Follow one request."""
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        visit, body = _Visit(), bytearray()

        async def receive_and_keep() -> Message:
            message = await receive()
            body.extend(message.get("body", b"")[: MAX_DETAILS_BYTES - len(body)])
            return message

        async def note_and_send(message: Message) -> None:
            if message["type"] == "http.response.start" and visit.worth_noting:
                if scope["method"] not in READS and message["status"] < HTTPStatus.BAD_REQUEST:
                    visit.details = _details(bytes(body))
                await self._note(scope, visit, message["status"])
            await send(message)

        before = _visit.set(visit)
        try:
            await self._app(scope, receive_and_keep, note_and_send)
        finally:
            _visit.reset(before)

    async def _note(self, scope: Scope, visit: _Visit, status: int) -> None:
        now_us, client = self._services.clock(), HTTPConnection(scope).client
        entry = audit.Entry(
            time_us=now_us,
            user_name=visit.user_name,
            address=client.host if client else None,
            # The query may hold a name, and is left out.
            action=f"{scope['method']} {quote(scope['path'], safe='/@$', errors='replace')[:200]}",
            status=status,
            patient_ids=" ".join(sorted(visit.patient_ids)),
            details=visit.details,
        )
        if scope["method"] in READS:
            if now_us // REPEAT_US != self._period:
                self._period, self._reads = now_us // REPEAT_US, set()
            read = hash((entry.user_name, entry.address, entry.action, status, entry.patient_ids))
            if read in self._reads:
                return
            self._reads.add(read)
        await run_in_threadpool(audit.note, self._services, entry)

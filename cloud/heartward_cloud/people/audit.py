"""The audit log. Entries wait in Redis until the watch copies them to SQL, which never lets them change."""

import logging
from collections.abc import Iterable
from typing import cast

import msgspec
from msgspec import Struct, field, structs
from sqlalchemy import Connection, select, tuple_

from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.buffer.streams import FIELD, RawEntries
from heartward_cloud.services import Services
from heartward_cloud.store.database import SQL_OUTAGE, as_record, new_id, upsert
from heartward_cloud.store.schema import audit

logger = logging.getLogger(__name__)

_WAITING_KEY = "heartward:audit"
# Days of a hospital's requests, in about 100 MB. Alerts need the rest of Redis.
MAX_WAITING = 250_000
RECORD_BATCH = 1000


class Entry(Struct, frozen=True, kw_only=True):
    """One request or command. `patient_ids` holds the ids of those concerned, between spaces."""

    id: str = field(default_factory=new_id)
    time_us: int
    user_name: str | None
    address: str | None = None
    action: str
    status: int | None = None
    patient_ids: str = ""
    details: str | None = None


def note(services: Services, entry: Entry) -> None:
    """Keep an entry. Only while Redis is down does this wait for SQL, and it never fails."""
    try:
        try:
            services.redis.xadd(_WAITING_KEY, {FIELD: msgspec.msgpack.encode(entry)}, maxlen=MAX_WAITING)
        except REDIS_OUTAGE:
            with services.database.write() as connection:
                add(connection, [entry])
    except SQL_OUTAGE:
        logger.error("neither store took this audit entry: %s", structs.replace(entry, details=None))


def add(connection: Connection, entries: Iterable[Entry]) -> None:
    """Store entries. A repeat changes nothing."""
    connection.execute(upsert(connection, audit).on_conflict_do_nothing(), list(map(structs.asdict, entries)))


def record(services: Services) -> None:
    """Move a batch of waiting entries to SQL. Anyone may call this at any time."""
    if waiting := cast("RawEntries", services.redis.xrange(_WAITING_KEY, count=RECORD_BATCH)):
        with services.database.write() as connection:
            add(connection, (msgspec.msgpack.decode(fields[FIELD], type=Entry) for _, fields in waiting))
        services.redis.xdel(_WAITING_KEY, *(entry_id for entry_id, _ in waiting))


def search(
    connection: Connection,
    limit: int,
    *,
    user_name: str | None = None,
    patient_id: str | None = None,
    since_us: int = 0,
    before: tuple[int, str] | None = None,
) -> list[Entry]:
    """List entries, newest first."""
    column = audit.c
    query = select(audit).where(column.time_us >= since_us).order_by(column.time_us.desc(), column.id.desc())
    if user_name is not None:
        query = query.where(column.user_name == user_name)
    if patient_id is not None:
        query = query.where(column.patient_ids.contains(patient_id, autoescape=True))
    if before is not None:
        query = query.where(tuple_(column.time_us, column.id) < before)
    return [as_record(row, Entry) for row in connection.execute(query.limit(limit))]

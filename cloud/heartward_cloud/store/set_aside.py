"""Messages that could not be used, kept for an engineer to look at."""

from collections.abc import Sequence

from msgspec import Struct, structs
from sqlalchemy import Connection, delete, func, insert, select

from heartward_cloud.store import counters
from heartward_cloud.store.schema import set_aside

TOTAL = "set_aside_total"
# Together these hold the table to about 40 MB, however much a broken sender sends.
KEPT_MESSAGES = 10_000
KEPT_BYTES = 4096


class SetAside(Struct, frozen=True, array_like=True):
    """Why a message was refused, and its first `KEPT_BYTES`."""

    time_us: int
    gateway_id: str
    cause: str
    payload: bytes
    id: int = 0


def add(connection: Connection, messages: Sequence[SetAside]) -> None:
    """Count messages, and keep the newest."""
    if not messages:
        return
    counters.add(connection, TOTAL, len(messages))
    rows = [structs.asdict(message) for message in messages[-KEPT_MESSAGES:]]
    for row in rows:
        del row["id"]
        row["cause"] = row["cause"].replace("\0", "")  # PostgreSQL's text cannot hold it.
    connection.execute(insert(set_aside), rows)
    newest = select(func.max(set_aside.c.id)).scalar_subquery()
    connection.execute(delete(set_aside).where(set_aside.c.id <= newest - KEPT_MESSAGES))


def search(connection: Connection, *, before: int | None, limit: int) -> list[SetAside]:
    """List the kept messages, newest first."""
    query = select(set_aside).order_by(set_aside.c.id.desc()).limit(limit)
    if before is not None:
        query = query.where(set_aside.c.id < before)
    return [
        SetAside(row.time_us, row.gateway_id, row.cause, row.payload, row.id)
        for row in connection.execute(query)
    ]

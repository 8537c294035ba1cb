"""One message to one recipient, and the lasting record of them."""

from collections.abc import Collection
from enum import StrEnum, auto

from msgspec import Struct, structs
from sqlalchemy import Connection, delete, select, tuple_

from heartward_cloud.store import alerts
from heartward_cloud.store.alerts import Alert, AlertFilter
from heartward_cloud.store.database import as_record, upsert
from heartward_cloud.store.schema import deliveries
from heartward_shared.alerts import Priority


class Status(StrEnum):
    """`failed` means given up."""

    PENDING = auto()
    DELIVERED = auto()
    FAILED = auto()


class Delivery(Struct, frozen=True, kw_only=True):
    """Its id follows from the alert's version and the recipient, so a repeat has the same one."""

    id: str
    recipient: str
    alert_id: str
    priority: Priority
    queued_us: int
    title: str
    body: str
    status: Status = Status.PENDING
    attempts: int = 0
    cause: str | None = None


def save(connection: Connection, changed: Collection[Delivery]) -> None:
    """Store deliveries as they now stand."""
    if changed:
        insert = upsert(connection, deliveries)
        values = {name: insert.excluded[name] for name in ("status", "attempts", "cause")}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["id"], set_=values),
            list(map(structs.asdict, changed)),
        )


def forget_before(connection: Connection, time_us: int) -> None:
    """Drop the record of old deliveries."""
    connection.execute(delete(deliveries).where(deliveries.c.queued_us < time_us))


def search(
    connection: Connection,
    *,
    status: Status | None = None,
    before: tuple[int, str] | None = None,
    limit: int | None = None,
) -> list[Delivery]:
    """List deliveries, newest first."""
    column = deliveries.c
    query = select(deliveries).order_by(column.queued_us.desc(), column.id.desc()).limit(limit)
    if status is not None:
        query = query.where(column.status == status)
    if before is not None:
        query = query.where(tuple_(column.queued_us, column.id) < before)
    return [as_record(row, Delivery) for row in connection.execute(query)]


def untold(connection: Connection, since_us: int) -> list[Alert]:
    """List the alerts raised since a time for which nothing has been queued."""
    told = set(connection.scalars(select(deliveries.c.alert_id).where(deliveries.c.queued_us >= since_us)))
    return [
        alert for alert in alerts.search(connection, AlertFilter(since_us=since_us)) if alert.id not in told
    ]

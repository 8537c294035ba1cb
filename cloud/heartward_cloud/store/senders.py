"""The gateways and devices that may send frames."""

from typing import Literal, TypeVar

from msgspec import Struct, structs
from sqlalchemy import Connection, Table, select, update

from heartward_cloud.errors import NotFoundError
from heartward_cloud.store.counters import begin_register_change
from heartward_cloud.store.database import as_record, upsert
from heartward_cloud.store.schema import devices, gateways

DeviceKind = Literal["ecg", "spo2", "pressure", "temperature", "heart_rate"]
DEFAULT_SITE = "main"
# Streams report each second. Cuffs and thermometers are read at least hourly on a monitored ward.
DEFAULT_INTERVAL_S: dict[DeviceKind, float] = {
    "ecg": 1.0,
    "spo2": 1.0,
    "heart_rate": 1.0,
    "pressure": 3600.0,
    "temperature": 3600.0,
}


class Sender(Struct, frozen=True, kw_only=True):
    """Whatever holds a broker credential."""

    id: str
    site: str
    password_hash: str
    issued_us: int
    revoked_us: int | None = None


class Gateway(Sender, frozen=True, kw_only=True):
    """A cluster head. It may forward the frames of its site's devices only."""

    ward_certificate: str | None = None


class Device(Sender, frozen=True, kw_only=True):
    """A sensor, expected to report every `interval_s`."""

    kind: DeviceKind
    interval_s: float


Kind = TypeVar("Kind", bound=Sender)


def _table(kind: type[Sender]) -> Table:
    return devices if kind is Device else gateways


def save(connection: Connection, sender: Sender) -> None:
    """Add a gateway or device, or replace the one with its id."""
    begin_register_change(connection)
    values = structs.asdict(sender)
    insert = upsert(connection, _table(type(sender))).values(values)
    connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=values))


def find(connection: Connection, kind: type[Kind], sender_id: str) -> Kind | None:
    """Find a gateway or device, revoked or not."""
    table = _table(kind)
    row = connection.execute(select(table).where(table.c.id == sender_id)).first()
    return None if row is None else as_record(row, kind)


def get(connection: Connection, kind: type[Kind], sender_id: str) -> Kind:
    """Like `find`, for one that must exist."""
    sender = find(connection, kind, sender_id)
    if sender is None:
        raise NotFoundError(f"there is no {kind.__name__.lower()} {sender_id}")
    return sender


def revoke(connection: Connection, now_us: int, kind: type[Kind], sender_id: str) -> Kind:
    """Withdraw a credential. What was sent before stays."""
    begin_register_change(connection)
    table = _table(kind)
    connection.execute(
        update(table).where(table.c.id == sender_id, table.c.revoked_us.is_(None)).values(revoked_us=now_us)
    )
    return get(connection, kind, sender_id)


def search(
    connection: Connection, kind: type[Kind], *, after: str = "", limit: int | None = None
) -> list[Kind]:
    """List gateways or devices by id."""
    table = _table(kind)
    query = select(table).where(table.c.id > after).order_by(table.c.id).limit(limit)
    return [as_record(row, kind) for row in connection.execute(query)]

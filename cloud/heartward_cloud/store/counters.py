"""Named numbers that outlive every process."""

from sqlalchemy import Connection, select

from heartward_cloud.store.database import upsert
from heartward_cloud.store.schema import counters

# Grows with every change to patients, devices, gateways or assignments.
REGISTER_REVISION = "register_revision"


def add(connection: Connection, name: str, amount: int = 1) -> None:
    """Add to a counter, which also holds its row's lock until the commit."""
    insert = upsert(connection, counters).values(name=name, value=amount)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["name"], set_={"value": counters.c.value + amount})
    )


def put(connection: Connection, name: str, value: int) -> None:
    """Replace a counter's value."""
    insert = upsert(connection, counters).values(name=name, value=value)
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_={"value": value}))


def read(connection: Connection, name: str) -> int:
    """Give a counter's value, or 0 if it was never written."""
    return connection.scalar(select(counters.c.value).where(counters.c.name == name)) or 0


def begin_register_change(connection: Connection) -> None:
    """Mark the cached directory stale, and queue behind any other change to the register."""
    add(connection, REGISTER_REVISION)

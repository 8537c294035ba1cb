"""Who is called, and when, about an alert that nobody has acknowledged."""

from collections.abc import Sequence
from itertools import pairwise

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, insert, select

from heartward_cloud.errors import InvalidError
from heartward_cloud.store import counters, users
from heartward_cloud.store.database import as_record
from heartward_cloud.store.schema import chains
from heartward_cloud.store.users import Role
from heartward_shared.alerts import Priority


class Step(Struct, frozen=True):
    """Call these users, or all the ward's staff if None, once the alert has waited `after_s`."""

    after_s: float
    users: tuple[str, ...] | None = None


class Chain(Struct, frozen=True):
    """The steps for one priority, on one ward or, if None, wherever no other chain applies."""

    ward: str | None
    priority: Priority
    steps: tuple[Step, ...]


# Long enough for whoever is nearest to answer, and inside the first minutes of an arrest.
DEFAULT = Chain(None, Priority.HIGH, (Step(60),))


def steps_for(known: Sequence[Chain], ward: str | None, priority: Priority) -> tuple[Step, ...]:
    """Choose the ward's own chain, or else the general one."""
    by_ward = {chain.ward: chain.steps for chain in known if chain.priority is priority}
    return by_ward.get(ward, by_ward.get(None, ()))


def read(connection: Connection) -> list[Chain]:
    """List the chains in force. High alerts always have one."""
    stored = [as_record(row, Chain) for row in connection.execute(select(chains).order_by(chains.c.position))]
    return stored if steps_for(stored, None, Priority.HIGH) else [*stored, DEFAULT]


def replace(connection: Connection, new: Sequence[Chain]) -> None:
    """Put these chains in place of all the others."""
    if len({(chain.ward, chain.priority) for chain in new}) < len(new):
        raise InvalidError("two chains are for the same ward and priority")
    staff = {
        user.name
        for user in users.search(connection)
        if user.role is not Role.PATIENT and not user.disabled_us
    }
    for chain in new:
        if any(later.after_s <= earlier.after_s for earlier, later in pairwise(chain.steps)):
            raise InvalidError("each step's after_s must be greater than the one before")
        if strangers := {name for step in chain.steps for name in step.users or ()} - staff:
            raise InvalidError(f"{min(strangers)} is not an enabled member of staff")
    # Takes a lock, so that of two replacements one wins whole.
    counters.add(connection, "chains_revision")
    connection.execute(delete(chains))
    for position, chain in enumerate(new):
        connection.execute(insert(chains).values(position=position, **msgspec.to_builtins(chain)))

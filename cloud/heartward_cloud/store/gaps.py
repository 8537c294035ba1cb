"""The queue of stored signal that the live monitor never saw."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, structs
from sqlalchemy import Connection, delete, func, insert, select, tuple_, update

from heartward_cloud.store.database import as_record
from heartward_cloud.store.schema import gaps
from heartward_shared.clock import US_PER_S

# Lets the rest of a backlog land, and the live monitor see some signal after the gap.
SETTLE_US = 8 * US_PER_S
# A backlog that takes longer than this to land is analysed in parts, so that its alerts do not wait for days.
MAX_POSTPONED_US = 120 * US_PER_S
# Ten times what a claim takes to analyse. A dead worker's claim is taken over after this.
LEASE_US = 20 * US_PER_S
# About an hour for each of a gateway's devices, since a gap is usually one block.
MAX_CLAIM = 2000


class Gap(Struct, frozen=True):
    """A span of one device's samples that awaits analysis: its readings and, if `has_ecg`, its ECG."""

    device_id: str
    start_us: int
    end_us: int
    has_ecg: bool = True
    id: int = 0


def add(connection: Connection, now_us: int, new: Iterable[Gap]) -> None:
    """Queue spans for review, once they have settled."""
    _queue(connection, new, due_us=now_us + SETTLE_US)


def _queue(connection: Connection, new: Iterable[Gap], *, due_us: int) -> None:
    rows = [
        {
            "device_id": gap.device_id,
            "start_us": gap.start_us,
            "end_us": gap.end_us,
            "has_ecg": gap.has_ecg,
            "due_us": due_us,
        }
        for gap in new
    ]
    if rows:
        connection.execute(insert(gaps), rows)


def withdraw(connection: Connection, needless: Iterable[Gap]) -> None:
    """Take back spans that `add` was given."""
    named = tuple_(gaps.c.device_id, gaps.c.start_us, gaps.c.end_us, gaps.c.has_ecg)
    for gap in needless:
        connection.execute(
            delete(gaps).where(named == (gap.device_id, gap.start_us, gap.end_us, gap.has_ecg))
        )


def any_due(connection: Connection, now_us: int) -> bool:
    """Look for work without taking a write lock."""
    return connection.scalar(select(gaps.c.id).where(gaps.c.due_us <= now_us).limit(1)) is not None


def claim(connection: Connection, now_us: int) -> list[Gap]:
    """Lease the due gaps of the device that has waited longest, oldest signal first.

    A backlog that is still landing is left, so that what is found does not depend on how it was cut.
    """
    due, first_due_us = gaps.c.due_us <= now_us, func.min(gaps.c.due_us)
    device_id = connection.scalar(
        select(gaps.c.device_id)
        .group_by(gaps.c.device_id)
        .having((func.max(gaps.c.due_us) <= now_us) | (first_due_us <= now_us - MAX_POSTPONED_US))
        .order_by(func.min(gaps.c.id))
        .limit(1)
    )
    if device_id is None:
        return []
    rows = connection.execute(
        select(gaps)
        .where(due, gaps.c.device_id == device_id)
        .order_by(gaps.c.start_us)
        .limit(MAX_CLAIM)
        .with_for_update(skip_locked=True)
    )
    claimed = [as_record(row, Gap) for row in rows]
    ids = [gap.id for gap in claimed]
    connection.execute(update(gaps).where(gaps.c.id.in_(ids)).values(due_us=now_us + LEASE_US))
    return claimed


def finish(connection: Connection, now_us: int, claimed: Sequence[Gap], through_us: int) -> None:
    """Drop what was analysed up to `through_us`, and put the rest of the claim last in the queue."""
    connection.execute(delete(gaps).where(gaps.c.id.in_([gap.id for gap in claimed])))
    rest = (
        structs.replace(gap, start_us=max(gap.start_us, through_us))
        for gap in claimed
        if gap.end_us > through_us
    )
    # Overdue, so that it does not wait again for a backlog that is still landing.
    _queue(connection, rest, due_us=now_us - MAX_POSTPONED_US)

"""Blocks of samples by device, and the ledger that makes a repeated frame change nothing."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec import structs
from sqlalchemy import ColumnElement, Connection, bindparam, select, tuple_, update
from sqlalchemy.exc import IntegrityError, OperationalError

from heartward_cloud.store.codec import BLOCK_SPAN_US, Block, Spread, decode_summary
from heartward_cloud.store.database import is_postgres, upsert
from heartward_cloud.store.schema import blocks, ledger
from heartward_shared.clock import DAY_US, US_PER_S, to_datetime
from heartward_shared.frames import MAX_ECG_FRAME_BYTES, MIN_SAMPLE_RATE_HZ
from heartward_shared.ranges import RangeSet

# Days that get a partition, around today. Anything else has a wrong clock and goes to the default one.
PARTITION_DAYS = range(-3, 3)
# A block can run over its span by one frame.
_LONGEST_BLOCK_US = BLOCK_SPAN_US + round(MAX_ECG_FRAME_BYTES / 2 / MIN_SAMPLE_RATE_HZ * US_PER_S)

Boot = tuple[str, int]


def prepare_partitions(connection: Connection, now_us: int) -> None:
    """On PostgreSQL, make sure that the days around now each have a partition."""
    if not is_postgres(connection):
        return
    # A backup holds the table, and every reader would queue behind this wait. There are days to try again.
    connection.exec_driver_sql("SET LOCAL lock_timeout = '200ms'")
    for offset in PARTITION_DAYS:
        start_us = (now_us // DAY_US + offset) * DAY_US
        # Fails when a wrong clock has already put that day's rows in the default partition: they stay there.
        with suppress(IntegrityError, OperationalError), connection.begin_nested():
            connection.exec_driver_sql(
                f"CREATE TABLE IF NOT EXISTS blocks_{to_datetime(start_us):%Y%m%d} "
                f"PARTITION OF blocks FOR VALUES FROM ({start_us}) TO ({start_us + DAY_US})"
            )


def lock_ledger(connection: Connection, boots: Collection[Boot]) -> dict[Boot, RangeSet]:
    """Give the numbers stored so far for each boot, and keep other writers of those boots waiting."""
    if not boots:
        return {}
    empty = msgspec.msgpack.encode([])
    rows = [{"device_id": device, "boot": boot, "stored_seqs": empty} for device, boot in sorted(boots)]
    connection.execute(upsert(connection, ledger).on_conflict_do_nothing(), rows)
    return read_ledger(connection, boots, lock=True)


def read_ledger(
    connection: Connection, boots: Collection[Boot], *, lock: bool = False
) -> dict[Boot, RangeSet]:
    """Give the numbers stored so far for those of these boots that have any."""
    if not boots:
        return {}
    key = (ledger.c.device_id, ledger.c.boot)
    query = select(ledger).where(tuple_(*key).in_(boots)).order_by(*key)
    rows = connection.execute(query.with_for_update() if lock else query)
    return {(device, boot): RangeSet(msgspec.msgpack.decode(seqs)) for device, boot, seqs in rows}


def save_ledger(connection: Connection, stored: Mapping[Boot, RangeSet]) -> None:
    """Write back what `lock_ledger` gave."""
    if stored:
        connection.execute(
            update(ledger).where(
                ledger.c.device_id == bindparam("device"), ledger.c.boot == bindparam("of_boot")
            ),
            [
                {"device": device, "of_boot": boot, "stored_seqs": msgspec.msgpack.encode(list(seqs))}
                for (device, boot), seqs in stored.items()
            ],
        )


def add(connection: Connection, new: Iterable[Block]) -> None:
    """Store blocks."""
    if rows := [structs.asdict(block) for block in new]:
        connection.execute(upsert(connection, blocks).on_conflict_do_nothing(), rows)


def _within(device_id: str, kinds: Sequence[str], start_us: int, end_us: int) -> ColumnElement[bool]:
    column = blocks.c
    return (
        (column.device_id == device_id)
        & column.kind.in_(kinds)
        & column.start_us.between(start_us - _LONGEST_BLOCK_US, end_us - 1)
        & (column.end_us > start_us)
    )


def read(
    connection: Connection, device_id: str, kinds: Sequence[str], start_us: int, end_us: int
) -> list[Block]:
    """Give the blocks that overlap a span, oldest first."""
    query = select(blocks).where(_within(device_id, kinds, start_us, end_us)).order_by(blocks.c.start_us)
    return [Block(*row) for row in connection.execute(query)]


def extent(
    connection: Connection, device_id: str, kind: str, start_us: int, end_us: int
) -> tuple[int, int] | None:
    """Give the starts of the first and the last block that overlap a span."""
    starts = select(blocks.c.start_us).where(_within(device_id, [kind], start_us, end_us)).limit(1)
    first_us = connection.scalar(starts.order_by(blocks.c.start_us))
    if first_us is None:
        return None
    return first_us, connection.scalar(starts.order_by(blocks.c.start_us.desc())) or first_us


def read_summaries(
    connection: Connection, device_id: str, kinds: Sequence[str], start_us: int, end_us: int
) -> list[tuple[int, dict[str, Spread]]]:
    """Give the middle time and the summary of each block whose middle lies in a span."""
    middle_us = (blocks.c.start_us + blocks.c.end_us) // 2
    query = select(middle_us, blocks.c.summary).where(
        _within(device_id, kinds, start_us, end_us), middle_us.between(start_us, end_us - 1)
    )
    return [(time_us, decode_summary(summary)) for time_us, summary in connection.execute(query).all()]

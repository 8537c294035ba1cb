"""Deletes signal past its age, apart from the strips of alerts."""

import logging
from collections.abc import Generator, Iterator
from datetime import UTC, datetime

from sqlalchemy import Connection, bindparam, delete, select, text, tuple_

from heartward_cloud.services import Services
from heartward_cloud.store.database import SQL_OUTAGE, is_postgres
from heartward_cloud.store.schema import blocks, devices, set_aside
from heartward_cloud.upkeep.strips import spans_to_keep, touches
from heartward_cloud.worker import Every, Worker
from heartward_shared.clock import DAY_US, to_datetime, to_us

logger = logging.getLogger(__name__)

# After an outage, or finding a backup in the way.
RETRY_S = 600
# A few hundredths of a second, so that other writers never wait long.
BLOCKS_PER_STEP = 2000
# Everyone else queues behind a wait for the table. Below PostgreSQL's 1 s before it looks for a deadlock.
LOCK_TIMEOUT = "500ms"
_THINNED = "alert strips only"
_WHOLE_DAYS = text(
    "SELECT relname FROM pg_inherits JOIN pg_class ON oid = inhrelid "
    "WHERE inhparent = 'blocks'::regclass AND relname ~ '^blocks_[0-9]{8}$' "
    "AND obj_description(oid, 'pg_class') IS DISTINCT FROM :thinned ORDER BY relname"
).bindparams(thinned=_THINNED)


class Retention(Worker):
    """Makes one pass for each UTC day that expires, a little in each step. One is enough."""

    role = "retention"
    interval_s = 1.0

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._pass: Generator[None] | None = None
        self._done_before_us: int | None = None
        self._attempt = Every(services.clock, RETRY_S)

    def step(self) -> bool:
        """Go on with the pass, or begin one that is due."""
        if (days := self.services.settings.retention_days) is None:
            return False
        cutoff_us = (self.services.clock() // DAY_US - days) * DAY_US
        if self._pass is None and cutoff_us != self._done_before_us and self._attempt.due():
            self._pass = self._expire(cutoff_us)
        if self._pass is None:
            return False
        try:
            next(self._pass)
        except StopIteration:
            self._pass = None
        except SQL_OUTAGE:
            self._pass = None
            raise
        return self._pass is not None

    def close(self) -> None:
        """Roll back a day that is half done."""
        if self._pass is not None:
            self._pass.close()

    def _expire(self, cutoff_us: int) -> Generator[None]:
        database = self.services.database
        with database.read() as connection:
            partitions = list(connection.scalars(_WHOLE_DAYS)) if is_postgres(connection) else []
            device_ids = list(connection.scalars(select(devices.c.id)))
        for name in partitions:
            start_us = to_us(datetime.strptime(name, "blocks_%Y%m%d").replace(tzinfo=UTC))
            if start_us < cutoff_us:
                with database.write() as connection:
                    yield from _thin_partition(connection, name, start_us)
        # All of SQLite's. On PostgreSQL: what came late, has a wrong date, or is no longer a strip.
        for device_id in device_ids:
            yield from self._sweep(device_id, cutoff_us)
        with database.write() as connection:
            connection.execute(delete(set_aside).where(set_aside.c.time_us < cutoff_us))
        self._done_before_us = cutoff_us
        logger.info(
            "signal from before %s is deleted, apart from alert strips", to_datetime(cutoff_us).date()
        )

    def _sweep(self, device_id: str, cutoff_us: int) -> Iterator[None]:
        database, key = self.services.database, list(blocks.primary_key)
        expired = (
            select(*key, blocks.c.end_us)
            .where(blocks.c.device_id == device_id, blocks.c.start_us < cutoff_us)
            .order_by(*key)
            .limit(BLOCKS_PER_STEP)
        )
        removal = delete(blocks).where(*(column == bindparam(column.name) for column in key))
        with database.read() as connection:
            rows = connection.execute(expired).all()
            kept = spans_to_keep(connection, 0, cutoff_us, device_id).get(device_id, []) if rows else []
        yield
        while rows:
            # A block that runs on past the cutoff waits for the next pass.
            doomed = [
                row._asdict()
                for row in rows
                if row.end_us <= cutoff_us and not touches(kept, row.start_us, row.end_us)
            ]
            if doomed:
                with database.write() as connection:
                    connection.execute(removal, doomed)
            with database.read() as connection:
                rows = connection.execute(expired.where(tuple_(*key) > tuple(rows[-1][:-1]))).all()
            yield


def _thin_partition(connection: Connection, name: str, start_us: int) -> Iterator[None]:
    """Drop a day's partition, which frees its disk at once, for a small one that holds its strips."""
    end_us, run = start_us + DAY_US, connection.exec_driver_sql
    run(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")
    # Or the copy could miss a late block, or bring back an erased one.
    run(f"LOCK TABLE {name} IN SHARE MODE")
    run(f"CREATE TABLE {name}_kept (LIKE blocks INCLUDING ALL)")
    copy = f"INSERT INTO {name}_kept SELECT * FROM {name} WHERE {{}} ON CONFLICT DO NOTHING"
    strip = text(copy.format("device_id = :device AND start_us < :end AND end_us > :start"))
    for device_id, spans in spans_to_keep(connection, start_us, end_us).items():
        if spans:
            connection.execute(strip, [{"device": device_id, "start": a, "end": b} for a, b in spans])
        yield
    # These hold the next day's first seconds. The sweep deletes them in their turn.
    run(copy.format(f"end_us > {end_us}"))
    # With this, attaching need not read the table while it holds everyone up.
    run(f"ALTER TABLE {name}_kept ADD CHECK (start_us >= {start_us} AND start_us < {end_us})")
    run(f"DROP TABLE {name}")
    if connection.scalar(text(f"SELECT EXISTS (SELECT FROM {name}_kept)")):
        run(f"ALTER TABLE {name}_kept RENAME TO {name}")
        run(f"COMMENT ON TABLE {name} IS '{_THINNED}'")
        run(f"ALTER TABLE blocks ATTACH PARTITION {name} FOR VALUES FROM ({start_us}) TO ({end_us})")
    else:
        run(f"DROP TABLE {name}_kept")

"""The connection to SQLite or PostgreSQL, and its migrations."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from sqlalchemy import (
    URL,
    Connection,
    Engine,
    MetaData,
    Row,
    Table,
    create_engine,
    event,
    exc,
    func,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine.interfaces import DBAPIConnection

from heartward_shared.errors import HeartwardError

# What an unreachable, full or read-only database raises, as against a wrong statement.
SQL_OUTAGE = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)
# Short, because callers have a way to go on without SQL. libpq's least is 2 s.
CONNECT_TIMEOUT_S = 2
# Far above the longest write, which is a minute of every patient's samples.
SQLITE_BUSY_TIMEOUT_S = 10
# As for solid-state disks. PostgreSQL's own 4 has it read every recent alert rather than one kind's index.
RANDOM_PAGE_COST = 1.1
_MIGRATION_LOCK = int.from_bytes(b"heart")

Record = TypeVar("Record")


class Database:
    """Hands out connections for reading, and transactions for writing."""

    def __init__(self, url: str, password: str | None = None) -> None:
        try:
            address = make_url(url)
        except exc.ArgumentError:
            raise HeartwardError("the database URL cannot be parsed") from None
        match address.get_backend_name():
            case "sqlite":
                self.engine = _sqlite_engine(address)
            case "postgresql":
                self.engine = _postgres_engine(address.set(password=password))
            case other:
                raise HeartwardError(f"the database must be sqlite or postgresql, not {other}")

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Borrow a connection that commits nothing."""
        with self.engine.connect() as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Borrow a connection whose reads all see the same moment."""
        with self.read() as connection:
            if is_postgres(connection):
                connection.execution_options(isolation_level="REPEATABLE READ")
            else:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Run one transaction, durable once the block ends."""
        with self.engine.connect() as connection, connection.begin():
            if not is_postgres(connection):
                # Taking the write lock first makes SQLite wait for it; upgrading later would fail at once.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def migrate(self) -> None:
        """Bring the schema up to date. Of several callers, one migrates and the others wait."""
        with self.write() as connection:
            upgrade(connection)

    def close(self) -> None:
        """Close the pooled connections."""
        self.engine.dispose()


def upgrade(connection: Connection, revision: str = "head") -> None:
    """Migrate up to a revision, within a transaction of `Database.write`."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", "heartward_cloud.store:migrations")
    if is_postgres(connection):
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    config.attributes["connection"] = connection
    try:
        command.upgrade(config, revision)
    except CommandError as error:
        raise HeartwardError(f"the data is from a newer Heartward, so upgrade this one: {error}") from error


def stored_tables(connection: Connection) -> list[Table]:
    """The tables as the database has them, without partitions, each after those that it refers to."""
    query = "SELECT relname FROM pg_class WHERE relispartition"
    partitions = set(connection.exec_driver_sql(query).scalars()) if is_postgres(connection) else set()
    found = MetaData()
    found.reflect(connection, only=lambda name, _: name not in partitions)
    return found.sorted_tables


def _sqlite_engine(address: URL) -> Engine:
    if address.database:
        # SQLite gives its journal the same permissions, so patients' data is private from the start.
        path = Path(address.database)
        if not path.exists():
            path.touch(mode=0o600)
    engine = create_engine(
        address,
        hide_parameters=True,
        connect_args={"timeout": SQLITE_BUSY_TIMEOUT_S, "isolation_level": None},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres_engine(address: URL) -> Engine:
    from heartward_cloud.store.liveness import fail_fast

    engine = create_engine(
        address.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_timeout=CONNECT_TIMEOUT_S,
        connect_args={"connect_timeout": CONNECT_TIMEOUT_S, "tcp_user_timeout": CONNECT_TIMEOUT_S * 1000},
    )
    fail_fast(engine, CONNECT_TIMEOUT_S)

    @event.listens_for(engine, "connect")
    def configure(connection: DBAPIConnection, _record: object) -> None:
        connection.cursor().execute(f"SET random_page_cost = {RANDOM_PAGE_COST}")
        connection.commit()

    return engine


def is_postgres(connection: Connection) -> bool:
    """Tell the two databases apart."""
    return connection.dialect.name == "postgresql"


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """Begin an insert that can take an `ON CONFLICT` clause."""
    return postgresql.insert(table) if is_postgres(connection) else sqlite.insert(table)


def as_record(row: Row[*tuple[object, ...]], kind: type[Record]) -> Record:
    """Turn a row into the struct whose fields are its columns."""
    return msgspec.convert(row, kind, from_attributes=True)


def new_id() -> str:
    """Make an identifier that says nothing of what it names."""
    return secrets.token_hex(8)

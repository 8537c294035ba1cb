"""Backup of a running site, and restore on an empty one. A backup of either database restores to both."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct
from sqlalchemy import JSON, Connection, Table, Text, cast, column, func, insert, inspect, select, table

from heartward_cloud.errors import ConflictError
from heartward_cloud.services import Services
from heartward_cloud.store import blocks, counters
from heartward_cloud.store.database import is_postgres, stored_tables, upgrade
from heartward_cloud.upkeep.backup_file import Part, read_parts, write_parts
from heartward_shared.clock import DAY_US
from heartward_shared.errors import HeartwardError
from heartward_shared.private_files import write_private

LAST_BACKUP = "last_backup_us"
# A part ends with the row that takes it past this, which bounds memory at both ends.
PART_BYTES = 8 * 2**20
# Few, since one row can be a whole echo study or a model.
ROWS_PER_FETCH = 16
# Blocks are small and nearly all of the rows.
BLOCKS_PER_FETCH = 1000
_VERSION_TABLE = "alembic_version"


class Manifest(Struct, frozen=True):
    """The first part. `files` are by folder, and then by their path inside it."""

    time_us: int
    revision: str
    columns: dict[str, list[str]]
    files: dict[str, dict[str, bytes]]


def _folders(services: Services, secrets_dir: Path | None) -> dict[str, Path]:
    return {"trust": services.settings.trust_dir} | ({"secrets": secrets_dir} if secrets_dir else {})


def back_up(services: Services, out: IO[bytes], secrets_dir: Path | None = None) -> None:
    """Write the database as of one moment, the trust folder, and what else is under `secrets_dir`."""
    now_us = services.clock()
    files = _read_files(services, secrets_dir)
    with services.database.snapshot() as connection:
        write_parts(_parts(connection, now_us, files), out)


def note_backup(services: Services, time_us: int) -> None:
    """Record that a backup which began then is safely written."""
    with services.database.write() as connection:
        counters.put(connection, LAST_BACKUP, time_us)


def _read_files(services: Services, secrets_dir: Path | None) -> dict[str, dict[str, bytes]]:
    settings = services.settings
    if not any(settings.trust_dir.glob("*.pem")):
        raise HeartwardError(f"{settings.trust_dir} holds no authority: is HEARTWARD_TRUST_DIR the site's?")
    # The stores on a new host have passwords of their own.
    taken = {
        file.resolve() for file in (settings.database_password_file, settings.redis_password_file) if file
    }
    files: dict[str, dict[str, bytes]] = {}
    for name, folder in _folders(services, secrets_dir).items():
        paths = {path for path in folder.resolve().rglob("[!.]*") if path.is_file()} - taken
        files[name] = {path.relative_to(folder.resolve()).as_posix(): path.read_bytes() for path in paths}
        taken |= paths
    return files


def _parts(connection: Connection, now_us: int, files: dict[str, dict[str, bytes]]) -> Iterator[Part]:
    if is_postgres(connection):
        # Before the first read: a partition that retention swapped after it would look empty.
        connection.exec_driver_sql(f"LOCK TABLE {_VERSION_TABLE}, blocks IN ACCESS SHARE MODE")
    revision = connection.exec_driver_sql(f"SELECT version_num FROM {_VERSION_TABLE}").scalar_one()
    tables = [each for each in stored_tables(connection) if each.name != _VERSION_TABLE]
    columns = {str(each.name): list(map(str, each.columns.keys())) for each in tables}
    yield "manifest", msgspec.msgpack.encode(Manifest(now_us, revision, columns, files))
    for each in tables:
        for rows in _encoded_rows(connection, each):
            yield each.name, msgspec.msgpack.encode(rows)


def _encoded_rows(connection: Connection, source: Table) -> Iterator[list[msgspec.Raw]]:
    # As text, JSON's null stays apart from SQL's.
    query = select(*(cast(each, Text) if isinstance(each.type, JSON) else each for each in source.columns))
    fetched = BLOCKS_PER_FETCH if source.name == "blocks" else ROWS_PER_FETCH
    rows: list[msgspec.Raw] = []
    size_bytes = 0
    with connection.execute(query, execution_options={"yield_per": fetched}) as result:
        for row in result:
            rows.append(msgspec.Raw(msgspec.msgpack.encode(tuple(row))))
            size_bytes += len(rows[-1])
            if size_bytes >= PART_BYTES:
                yield rows
                rows, size_bytes = [], 0
    if rows:
        yield rows


def restore(services: Services, source: IO[bytes], secrets_dir: Path | None = None) -> int:
    """Fill an empty site, migrate it, and give the backup's time. A bad backup changes nothing."""
    parts = read_parts(source)
    manifest = msgspec.msgpack.decode(next(parts)[1], type=Manifest)
    files = _places(manifest.files, _folders(services, secrets_dir))
    with services.database.write() as connection:
        if inspect(connection).get_table_names():
            raise ConflictError("the database already has tables: restore into a new one, before any start")
        upgrade(connection, manifest.revision)
        days: set[int] = set()
        for name, content in parts:
            columns = manifest.columns[name]
            rows = [dict(zip(columns, row, strict=True)) for row in msgspec.msgpack.decode(content)]
            if name == "blocks":
                for day in {row["start_us"] // DAY_US for row in rows} - days:
                    blocks.prepare_partitions(connection, day * DAY_US)
                    days.add(day)
            # Without types, so that the database itself reads dates and JSON from their text.
            connection.execute(insert(table(name, *map(column, columns))), rows)
        _continue_numbering(connection)
        upgrade(connection)
        counters.put(connection, LAST_BACKUP, manifest.time_us)
        for path, content in files.items():
            write_private(path, content)
    return manifest.time_us


def _places(files: Mapping[str, Mapping[str, bytes]], folders: Mapping[str, Path]) -> dict[Path, bytes]:
    places = {}
    for name, contents in files.items():
        if name not in folders:
            raise HeartwardError("the backup holds a folder of secrets: say where they go with --secrets-dir")
        for inner, content in contents.items():
            path = (folders[name] / inner).resolve()
            if not path.is_relative_to(folders[name].resolve()):
                raise HeartwardError(f"the backup names a file outside its folder: {inner}")
            if path.exists() and path.read_bytes() != content:
                raise ConflictError(f"{path} is another site's: restore on an empty host, before any start")
            places[path] = content
    return places


def _continue_numbering(connection: Connection) -> None:
    """SQLite goes on from the highest id by itself."""
    if is_postgres(connection):
        for each in stored_tables(connection):
            if (serial := each.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(each.name, serial.name)
                connection.execute(select(func.setval(sequence, func.max(serial))))

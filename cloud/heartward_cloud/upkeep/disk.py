"""How much room the database has left, and when that is too little."""

import shutil
from pathlib import Path

from sqlalchemy import Connection, func, select

from heartward_cloud.settings import Settings
from heartward_cloud.store.database import is_postgres

BYTES_PER_GB = 10**9
# A day of 250 Hz ECG at a byte a sample, with its beats and vital signs.
BYTES_PER_PATIENT_DAY = 30_000_000
# A weekend, and a day in which to add a disk.
WARNING_DAYS = 3
# For the write-ahead log and uploads, however few the patients.
RESERVE_BYTES = BYTES_PER_GB
# The warning ends only this far above where it began, so that a log being recycled does not repeat it.
RECOVERY_FACTOR = 1.25


def database_bytes(connection: Connection) -> int:
    """The size of the database."""
    if is_postgres(connection):
        return int(connection.scalar(select(func.pg_database_size(func.current_database()))) or 0)
    return _sqlite_bytes(connection, "page_count") - _sqlite_bytes(connection, "freelist_count")


def room_bytes(connection: Connection, settings: Settings) -> int | None:
    """How much more fits, or None for a PostgreSQL whose disk and capacity are both unknown."""
    rooms_bytes = []
    if settings.database_capacity_gb is not None:
        rooms_bytes.append(round(settings.database_capacity_gb * BYTES_PER_GB) - database_bytes(connection))
    if not is_postgres(connection):
        # SQLite's file never shrinks, but it fills the pages that retention has freed first.
        free_bytes = shutil.disk_usage(Path(connection.engine.url.database or "").parent).free
        rooms_bytes.append(free_bytes + _sqlite_bytes(connection, "freelist_count"))
    elif settings.database_disk is not None:
        rooms_bytes.append(shutil.disk_usage(settings.database_disk).free)
    return max(0, min(rooms_bytes)) if rooms_bytes else None


def is_short(room: int | None, patient_count: int, *, was_short: bool) -> bool:
    """Whether `room` bytes are too few for the next days of these patients."""
    needed_bytes = RESERVE_BYTES + WARNING_DAYS * BYTES_PER_PATIENT_DAY * patient_count
    return room is not None and room < needed_bytes * (RECOVERY_FACTOR if was_short else 1)


def _sqlite_bytes(connection: Connection, pragma: str) -> int:
    pages, page_bytes = (
        connection.exec_driver_sql(f"PRAGMA {name}").scalar_one() for name in (pragma, "page_size")
    )
    return int(pages * page_bytes)

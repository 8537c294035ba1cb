"""The outbox's file: a SQLite database, whose format later releases must still open."""

import secrets
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import msgpack

from heartward_shared.errors import HeartwardError
from heartward_shared.frames import Number

FORMAT_VERSION = 1
# "HWO" and then the format again, which tells a newer file from one whose version the disk has changed.
_APPLICATION_BASE = 0x48574F00
# Bounds how far a receipt's look-up must search past its own range.
MAX_BLOCK_FRAMES = 1024
# Free pages go back to the disk 16 MB at a time, so that no call takes long.
_SHRINK_PAGES = 4096

_SCHEMA = f"""
BEGIN;
CREATE TABLE journal (id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, frames BLOB NOT NULL);
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY, device TEXT NOT NULL, boot INTEGER NOT NULL,
    first_seq INTEGER NOT NULL, last_seq INTEGER NOT NULL, size_bytes INTEGER NOT NULL,
    checksum INTEGER NOT NULL, frames BLOB NOT NULL
);
CREATE INDEX blocks_by_stream ON blocks (device, boot, last_seq, first_seq, size_bytes);
CREATE TABLE totals (name TEXT PRIMARY KEY, total INTEGER NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
PRAGMA application_id = {_APPLICATION_BASE + FORMAT_VERSION};
COMMIT;
"""
# In `totals`: the sum of a checksum of each block's place.
_FINGERPRINT = "blocks_fingerprint"
_SPAN = "id, device, boot, first_seq, last_seq, size_bytes"

# Damage can also show as text that is not UTF-8, or as a value of the wrong type.
DISK_ERRORS = (sqlite3.Error, OSError, UnicodeDecodeError, msgspec.DecodeError)
_DAMAGE_CODES = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
)

# A device and one of its boots.
Stream = tuple[str, int]
# A frame's device, boot, sequence number and bytes.
JournalEntry = tuple[str, int, int, bytes]


class Span(NamedTuple):
    """A block's place: consecutive frames of one device and boot. Lower ids are older."""

    id: Number
    device: str
    boot: Number
    first_seq: Number
    last_seq: Number
    size_bytes: Number


class Spool:
    """The file, held by one process at a time. Methods raise one of `DISK_ERRORS` when the disk fails."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        self._db = sqlite3.connect(path, timeout=0, isolation_level=None)
        try:
            self._prepare(path)
        except (*DISK_ERRORS, HeartwardError) as error:
            self._db.close()
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise HeartwardError(f"another process is using {path}") from error
            raise

    def _prepare(self, path: Path) -> None:
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        (application,) = self._db.execute("PRAGMA application_id").fetchone()
        if version > FORMAT_VERSION and application == _APPLICATION_BASE + version:
            raise HeartwardError(f"{path} has format {version}, from a newer Heartward: upgrade to send it")
        # A new file holds nothing worth waiting for the disk over, and a ward opens hundreds at once.
        self._db.execute(f"PRAGMA synchronous = {'NORMAL' if version else 'OFF'}")
        if not version:
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._db.execute("PRAGMA journal_mode = WAL")
        if not version:
            self._db.executescript(_SCHEMA)
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._db.execute("PRAGMA cache_size = 64")
        self._db.execute(f"PRAGMA journal_size_limit = {8 * 2**20}")

    def close(self) -> None:
        """Let the file go."""
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the writes inside happen together or not at all."""
        with self._db:
            self._db.execute("BEGIN")
            yield

    def spans(self) -> Iterator[Span]:
        """Every block's place, read from the index alone."""
        return map(_span, self._db.execute(f"SELECT {_SPAN} FROM blocks INDEXED BY blocks_by_stream"))

    def mend_index(self) -> None:
        """Rebuild the index if it no longer lists what was stored, which SQLite may not notice."""
        row = self._db.execute("SELECT total FROM totals WHERE name = ?", (_FINGERPRINT,)).fetchone()
        if _fingerprint(self.spans()) != (row[0] if row else 0):
            with self.transaction():
                self._db.execute("REINDEX blocks_by_stream")
                self.write_totals({_FINGERPRINT: _fingerprint(self.spans())})

    def span_after(self, block_id: int) -> Span | None:
        """The oldest block that is newer than this one."""
        query = f"SELECT {_SPAN} FROM blocks WHERE id > ? ORDER BY id LIMIT 1"
        row = self._db.execute(query, (block_id,)).fetchone()
        span = None if row is None else _span(row)
        if span is not None and span.id <= block_id:
            # Whoever walks the blocks would never reach the end.
            raise sqlite3.DatabaseError("its blocks are out of order")
        return span

    def spans_touching(self, device: str, boot: int, first_seq: int, last_seq: int) -> list[Span]:
        """The blocks with any frame in a range."""
        query = (
            f"SELECT {_SPAN} FROM blocks"
            " WHERE device = ? AND boot = ? AND last_seq BETWEEN ? AND ? AND first_seq <= ?"
        )
        bounds = (device, boot, first_seq, last_seq + MAX_BLOCK_FRAMES, last_seq)
        return [_span(row) for row in self._db.execute(query, bounds)]

    def read_block(self, span: Span) -> list[bytes] | None:
        """A block's frames in order, or None if the disk has changed them."""
        row = self._db.execute("SELECT checksum, frames FROM blocks WHERE id = ?", (span.id,)).fetchone()
        if row is None or not _is_intact(*row):
            return None
        frames = msgpack.decode(row[1], type=list[bytes])
        return frames if len(frames) == span.last_seq - span.first_seq + 1 else None

    def add_block(self, span: Span, frames: Sequence[bytes]) -> None:
        """Store a block."""
        self._db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*span, *_packed(frames)))
        self._adjust_fingerprint(_fingerprint([span]))

    def delete_blocks(self, spans: Sequence[Span]) -> None:
        """Remove blocks."""
        self._db.executemany("DELETE FROM blocks WHERE id = ?", [(span.id,) for span in spans])
        self._adjust_fingerprint(-_fingerprint(spans))

    def _adjust_fingerprint(self, change: int) -> None:
        query = "INSERT INTO totals VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET total = total + ?2"
        self._db.execute(query, (_FINGERPRINT, change))

    def read_journal(self) -> Iterator[tuple[int, list[JournalEntry] | None]]:
        """Each row's id and frames, or None for frames that the disk has changed."""
        for row_id, checksum, packed in self._db.execute("SELECT * FROM journal ORDER BY id").fetchall():
            intact = _is_intact(checksum, packed)
            yield row_id, msgpack.decode(packed, type=list[JournalEntry]) if intact else None

    def add_to_journal(self, row_id: int, entries: Sequence[JournalEntry]) -> None:
        """Store frames of any devices as one row, which writes few pages however many devices there are."""
        self._db.execute("INSERT INTO journal VALUES (?, ?, ?)", (row_id, *_packed(entries)))

    def trim_journal(self, keep_from_id: int) -> None:
        """Remove the rows before this one."""
        self._db.execute("DELETE FROM journal WHERE id < ?", (keep_from_id,))

    def read_totals(self) -> dict[str, int]:
        """The running counts."""
        rows = self._db.execute("SELECT name, total FROM totals WHERE name != ?", (_FINGERPRINT,))
        return msgspec.convert(dict(rows), dict[str, Number])

    def write_totals(self, totals: Mapping[str, int]) -> None:
        """Store the running counts."""
        self._db.executemany("INSERT OR REPLACE INTO totals VALUES (?, ?)", totals.items())

    def shrink(self) -> None:
        """Give some of the space that a backlog left behind back to the disk."""
        (free_pages,) = self._db.execute("PRAGMA freelist_count").fetchone()
        if free_pages > _SHRINK_PAGES:
            self._db.executescript(f"PRAGMA incremental_vacuum({_SHRINK_PAGES})")


def is_damage(error: Exception) -> bool:
    """Whether one of `DISK_ERRORS` comes from the file's content, so that trying again cannot help."""
    if isinstance(error, sqlite3.Error):
        # The low byte is the primary result code.
        return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE_CODES
    return not isinstance(error, OSError)


def put_aside(path: Path) -> Path:
    """Rename a damaged file, so that a new one can take its place and an engineer can still examine it."""
    kept = path.with_name(f"{path.name}.damaged-{secrets.token_hex(4)}")
    for suffix in ("-wal", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{kept}{suffix}")
    return kept


def _span(row: object) -> Span:
    span = msgspec.convert(row, Span)
    if not 0 <= span.last_seq - span.first_seq < MAX_BLOCK_FRAMES:
        raise sqlite3.DatabaseError("a block has an impossible range")
    return span


def _fingerprint(spans: Iterable[Span]) -> int:
    return sum(zlib.crc32(msgpack.encode(span)) for span in spans)


def _packed(items: Sequence[object]) -> tuple[int, bytes]:
    packed = msgpack.encode(items)
    return zlib.crc32(packed), packed


def _is_intact(checksum: object, packed: object) -> bool:
    return isinstance(packed, bytes) and zlib.crc32(packed) == checksum

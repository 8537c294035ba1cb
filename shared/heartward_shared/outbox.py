"""Frames that the cloud has not yet receipted, kept alike by nodes and gateways.

A live frame is *fresh*: it waits in memory, with a copy in the file's journal in case the process dies.
Most are receipted there. The rest are *sealed* into blocks, and every block is due on the backlog lane.
While the disk fails, blocks wait in memory instead, and are sent from there.
"""

import logging
import math
import secrets
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from heartward_shared.frames import MAX_NUMBER, Fault, Frame
from heartward_shared.fresh_frames import FreshFrames
from heartward_shared.messages import Lane, Receipt
from heartward_shared.ranges import RangeSet
from heartward_shared.spool import (
    DISK_ERRORS,
    JournalEntry,
    Span,
    Spool,
    Stream,
    is_damage,
    put_aside,
)
from heartward_shared.unsaved_blocks import Block, UnsavedBlocks
from heartward_shared.wire import FrameId

logger = logging.getLogger(__name__)

# 72 hours of one patient: 16-bit ECG at 500 Hz in four frames a second, and a vital sign each second.
PATIENT_CAP_BYTES = 375_000_000
# With the default caps this leaves a day and a half to act.
FILLING_PERCENT = 50.0
# The cloud receipts live ECG when it stores the minute, so only after this long is a receipt overdue.
LIVE_RECEIPT_TIMEOUT_S = 90.0
# After this many unreadable blocks in a row, about a second's work, the rest of the file is given up.
MAX_DAMAGED_BLOCKS = 50_000
DISK_RETRY_S = 2.0
TIDY_INTERVAL_S = 5.0
LOST_FRAMES = "lost_frames"


def new_boot() -> int:
    """A boot number. It is random, so it needs neither a right clock nor a surviving disk to be new."""
    return secrets.randbelow(MAX_NUMBER)


class Outbox:
    """One thread's outbox. A failing disk never raises: it shows in `faults`.

    Past `cap_bytes` the oldest blocks are dropped. `memory_bytes` bounds the fresh frames, and again the
    blocks that wait for a failed disk. `totals` are running counts that outlive the process.
    """

    def __init__(
        self, path: Path, cap_bytes: int, memory_bytes: int, timer: Callable[[], float] = time.monotonic
    ) -> None:
        self.totals: Counter[str] = Counter()
        self.lost_since_opening = 0
        self._path = path
        self._cap_bytes = cap_bytes
        self._memory_bytes = memory_bytes
        self._timer = timer
        self._held: dict[Stream, RangeSet] = {}
        self._fresh = FreshFrames()
        self._journal_kept_from = 1
        self._unsaved = UnsavedBlocks()
        self._saved_bytes = 0
        self._saved_totals: Counter[str] = Counter()
        self._cursor = 0
        self._unfound: dict[Stream, RangeSet] = {}
        self._to_sweep: defaultdict[Stream, RangeSet] = defaultdict(RangeSet)
        self._spool: Spool | None = None
        self._failed = False
        self._damage: Exception | None = None
        self._retry_at_s = -math.inf
        self._tidy_at_s = -math.inf
        self._disk_free_bytes = cap_bytes
        try:
            self._open()
        except DISK_ERRORS as error:
            self._fail(error)
        self.flush()

    def add(self, frame: Frame | FrameId, raw: bytes, lane: Lane) -> None:
        """Keep a frame, unless it is already kept. It is on disk after the next `flush`."""
        stream = (frame.device, frame.boot)
        held = self._held.get(stream)
        if held is None:
            held = self._held[stream] = RangeSet()
        elif frame.seq in held:
            return
        held.add(frame.seq)
        if lane is Lane.BACKLOG:
            self._unsaved.add(stream, frame.seq, raw)
        else:
            self._fresh.add(stream, frame.seq, raw, self._timer())

    def holds(self, device: str, boot: int, first_seq: int, last_seq: int) -> bool:
        """Whether any frame in a range still waits for its receipt."""
        held = self._held.get((device, boot))
        return held is not None and bool(held.within(first_seq, last_seq))

    def release(self, receipts: Iterable[Receipt]) -> None:
        """Let receipted frames go."""
        for receipt in receipts:
            self._forget((receipt.device, receipt.boot), receipt.first_seq, receipt.last_seq)

    def make_all_due(self) -> None:
        """Stop waiting for receipts: offer every frame to the backlog lane, from the oldest."""
        self._seal_fresh(math.inf)
        self.rewind()

    def rewind(self) -> None:
        """Have `next_due` start again from the oldest block."""
        self._cursor = 0
        self._unfound = {stream: RangeSet(held) for stream, held in self._held.items()}

    def next_due(self) -> Block | None:
        """The unreceipted frames of the next block, or None after the newest."""
        self._unsaved.seal()
        while (block := self._next_block()) is not None:
            span = block.span
            if (unfound := self._unfound.get((span.device, span.boot))) is not None:
                unfound.discard(span.first_seq, span.last_seq)
            if frames := self._unreceipted(block):
                return Block(span, frames)
        self._write_off_unfound()
        return None

    def flush(self) -> None:
        """Seal what is overdue, and bring the file up to date."""
        now_s = self._timer()
        crowded = self._fresh.size_bytes > self._memory_bytes
        self._seal_fresh(math.inf if crowded else now_s - LIVE_RECEIPT_TIMEOUT_S)
        self._unsaved.seal()
        self._sweep_unsaved()
        if now_s >= self._retry_at_s:
            try:
                self._write(now_s)
            except DISK_ERRORS as error:
                self._fail(error)
        self._fresh.unjournalled = []
        while self._unsaved.size_bytes > min(self._memory_bytes, self._cap_bytes):
            self._lose(self._unsaved.pop(self._unsaved.first_id))

    def close(self) -> None:
        """Write everything, and let the file go."""
        self._seal_fresh(math.inf)
        self._retry_at_s = self._tidy_at_s = -math.inf
        self.flush()
        if blocks := self._unsaved.blocks:
            logger.error("%s cannot be written, so %d blocks are not kept", self._path, len(blocks))
        if self._spool is not None:
            self._spool.close()

    @property
    def frame_count(self) -> int:
        """How many frames wait for a receipt."""
        return sum(held.size for held in self._held.values())

    @property
    def backlog_count(self) -> int:
        """How many of them are due on the backlog lane."""
        return max(0, self.frame_count - self._fresh.count)

    @property
    def used_percent(self) -> float:
        """How full it is, against its cap or the room on its disk, whichever is less."""
        used_bytes = self._saved_bytes + self._unsaved.size_bytes
        room_bytes = min(self._cap_bytes, self._saved_bytes + self._disk_free_bytes + self._memory_bytes)
        return min(100.0, 100 * used_bytes / room_bytes)

    @property
    def faults(self) -> frozenset[Fault]:
        """What an engineer should be told."""
        # An outbox that is nearly empty reuses its own pages, and so would not notice a full disk.
        cramped = not self._failed and self._disk_free_bytes < self._memory_bytes
        filling = cramped or self.used_percent >= FILLING_PERCENT
        conditions = {Fault.OUTBOX_FAILED: self._failed, Fault.OUTBOX_FILLING: filling}
        return frozenset(fault for fault, present in conditions.items() if present)

    def _forget(self, stream: Stream, first_seq: int, last_seq: int) -> int:
        held = self._held.get(stream)
        if held is None:
            return 0
        parts = held.within(first_seq, last_seq)
        held.discard(first_seq, last_seq)
        if not held:
            del self._held[stream]
        for first, last in parts:
            self._to_sweep[stream].add(first, last)
        self._fresh.discard(stream, first_seq, last_seq)
        self._unsaved.discard_unsealed(stream, first_seq, last_seq)
        return sum(last - first + 1 for first, last in parts)

    def _lose(self, span: Span) -> None:
        self._count_lost(self._forget((span.device, span.boot), span.first_seq, span.last_seq))

    def _count_lost(self, frames: int) -> None:
        if frames and not self.lost_since_opening:
            logger.error("%s is full or damaged, and frames are being lost", self._path)
        self.lost_since_opening += frames
        self.totals[LOST_FRAMES] += frames

    def _unreceipted(self, block: Block) -> list[bytes]:
        span, frames = block
        held = self._held.get((span.device, span.boot), RangeSet())
        return [
            raw
            for first, last in held.within(span.first_seq, span.last_seq)
            for raw in frames[first - span.first_seq : last - span.first_seq + 1]
        ]

    def _is_held(self, span: Span) -> bool:
        return self.holds(span.device, span.boot, span.first_seq, span.last_seq)

    def _seal_fresh(self, added_before_s: float) -> None:
        for stream, seq, raw in self._fresh.take_overdue(added_before_s):
            self._unsaved.add(stream, seq, raw)

    def _sweep_unsaved(self) -> None:
        if self._to_sweep:
            for block in list(self._unsaved.blocks.values()):
                if not self._is_held(block.span):
                    self._unsaved.pop(block.span.id)

    def _next_block(self) -> Block | None:
        if self._cursor >= self._unsaved.last_id:
            return None
        try:
            if (block := self._next_saved_block()) is not None:
                return block
        except DISK_ERRORS as error:
            # The disk may come back, so this pass proves nothing lost.
            self._unfound = {}
            self._fail(error)
        while self._unsaved.blocks and self._cursor < self._unsaved.last_id:
            self._cursor = max(self._cursor + 1, self._unsaved.first_id)
            if self._cursor in self._unsaved.blocks:
                return self._unsaved.blocks[self._cursor]
        self._cursor = self._unsaved.last_id
        return None

    def _next_saved_block(self) -> Block | None:
        """The next block that can be read. Damaged ones are passed over, to be written off."""
        last_saved_id = self._unsaved.first_id - 1
        failures = 0
        while self._spool is not None and self._cursor < last_saved_id and failures < MAX_DAMAGED_BLOCKS:
            after_id = self._cursor
            self._cursor += 1
            try:
                if (span := self._spool.span_after(after_id)) is None or span.id > last_saved_id:
                    self._cursor = last_saved_id
                    return None
                frames = self._spool.read_block(span) if self._is_held(span) else None
            except DISK_ERRORS as error:
                if not is_damage(error):
                    raise
                failures += 1
                continue
            self._cursor = span.id
            if frames is not None:
                return Block(span, frames)
        return None

    def _write_off_unfound(self) -> None:
        """Count as lost what a whole pass could not read, so that another copy of it can be taken."""
        unfound, self._unfound = self._unfound, {}
        for stream, seqs in unfound.items():
            for seq in self._fresh.seqs(stream):
                seqs.discard(seq, seq)
            for first, last in seqs:
                self._count_lost(self._forget(stream, first, last))

    def _open(self) -> Spool:
        try:
            return self._load()
        except DISK_ERRORS as error:
            if not is_damage(error):
                raise
            self._put_aside(error)
            spool = self._load()
            # How many it held cannot be known, but the loss must be reported.
            self._count_lost(1)
            return spool

    def _put_aside(self, error: Exception) -> None:
        logger.error("%s is damaged (%s), and is kept as %s", self._path, error, put_aside(self._path).name)

    def _replace_if_drained(self) -> None:
        """Give up a damaged file, but not while any frame that only it holds may still be read."""
        if self._damage is None or self._spool is None:
            return
        in_memory = sum(len(self._unreceipted(block)) for block in self._unsaved.blocks.values())
        if self.backlog_count <= in_memory:
            self._spool.close()
            self._spool, self._saved_bytes = None, 0
            self._put_aside(self._damage)
            self._damage = None

    def _load(self) -> Spool:
        spool = Spool(self._path)
        stored: defaultdict[Stream, RangeSet] = defaultdict(RangeSet)
        saved_bytes = last_block_id = 0
        try:
            spool.mend_index()
            for span in spool.spans():
                stored[span.device, span.boot].add(span.first_seq, span.last_seq)
                saved_bytes += span.size_bytes
                last_block_id = max(last_block_id, span.id)
            journal = list(spool.read_journal())
            totals = spool.read_totals()
        except DISK_ERRORS:
            spool.close()
            raise
        # If the disk was away at first, the blocks made meanwhile are sealed anew, after the file's own.
        self._unsaved.unseal(last_block_id)
        self._spool, self._saved_bytes = spool, saved_bytes
        self._saved_totals = Counter(totals)
        self.totals.update(totals)
        for stream, seqs in stored.items():
            for first, last in seqs:
                self._held.setdefault(stream, RangeSet()).add(first, last)
        self._recover(journal)
        self._seal_fresh(math.inf)
        self._unsaved.seal()
        self.rewind()
        return spool

    def _recover(self, journal: list[tuple[int, list[JournalEntry] | None]]) -> None:
        for row_id, entries in journal:
            self._fresh.journal_row = max(self._fresh.journal_row, row_id + 1)
            self._count_lost(entries is None)
            for device, boot, seq, raw in entries or ():
                self.add(FrameId(device, boot, seq), raw, Lane.BACKLOG)

    def _write(self, now_s: float) -> None:
        self._replace_if_drained()
        spool = self._spool or self._open()
        # Deleting is a step of its own, so that it still frees space when a full disk refuses new rows.
        self._sweep(spool)
        tidy = now_s >= self._tidy_at_s or self._failed
        if self._failed:
            self._fresh.journal_anew()
        self._save(spool, trim=tidy)
        self._enforce_cap(spool)
        if tidy:
            self._tidy_at_s = now_s + TIDY_INTERVAL_S
            self._disk_free_bytes = shutil.disk_usage(self._path.parent).free
            if not self._saved_bytes:
                spool.shrink()
        if self._failed:
            logger.info("%s can be written again", self._path)
            self._failed, self._damage = False, None
            self.rewind()

    def _save(self, spool: Spool, *, trim: bool) -> None:
        keep_from = self._fresh.first_needed_row if trim else self._journal_kept_from
        unchanged = keep_from == self._journal_kept_from and self.totals == self._saved_totals
        if unchanged and not (self._unsaved.blocks or self._fresh.unjournalled or self._failed):
            return
        with spool.transaction():
            for block in self._unsaved.blocks.values():
                spool.add_block(*block)
            if self._fresh.unjournalled or self._failed:
                spool.add_to_journal(self._fresh.journal_row, self._fresh.unjournalled)
            if not unchanged:
                spool.trim_journal(keep_from)
                spool.write_totals(self.totals)
        self._saved_bytes += self._unsaved.size_bytes
        self._unsaved.clear()
        self._fresh.journal_row += 1
        self._journal_kept_from = keep_from
        self._saved_totals = self.totals.copy()

    def _sweep(self, spool: Spool) -> None:
        if self._saved_bytes:
            touched = {
                span
                for stream, seqs in self._to_sweep.items()
                for first, last in seqs
                for span in spool.spans_touching(*stream, first, last)
            }
            self._delete(spool, [span for span in touched if not self._is_held(span)])
        self._to_sweep.clear()

    def _enforce_cap(self, spool: Spool) -> None:
        oldest: list[Span] = []
        excess_bytes = self._saved_bytes - self._cap_bytes
        while excess_bytes > 0 and (span := spool.span_after(oldest[-1].id if oldest else 0)) is not None:
            oldest.append(span)
            excess_bytes -= span.size_bytes
        self._delete(spool, oldest)
        for span in oldest:
            self._lose(span)

    def _delete(self, spool: Spool, spans: list[Span]) -> None:
        if spans:
            with spool.transaction():
                spool.delete_blocks(spans)
            self._saved_bytes -= sum(span.size_bytes for span in spans)

    def _fail(self, error: Exception) -> None:
        if not self._failed:
            logger.error("Cannot use %s, so frames are kept in memory: %s", self._path, error)
        self._failed = True
        self._damage = error if is_damage(error) else None
        self._disk_free_bytes = 0
        self._retry_at_s = self._timer() + DISK_RETRY_S

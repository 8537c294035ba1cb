"""An outbox's live frames while they wait in memory, and the rows of its journal that hold their copies."""

from collections.abc import Iterable
from typing import NamedTuple

from heartward_shared.spool import JournalEntry, Stream

# What Python spends on keeping a frame in memory, beyond its bytes.
FRAME_OVERHEAD_BYTES = 150


class _Fresh(NamedTuple):
    added_s: float
    journal_row: int
    raw: bytes


class FreshFrames:
    """Each stream's frames in the order they came. `unjournalled` is what belongs in row `journal_row`."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self.journal_row = 1
        self.unjournalled: list[JournalEntry] = []
        self._streams: dict[Stream, dict[int, _Fresh]] = {}

    @property
    def count(self) -> int:
        """How many frames there are."""
        return sum(map(len, self._streams.values()))

    @property
    def first_needed_row(self) -> int:
        """The journal's rows before this one hold no frame that is still fresh."""
        rows = (_oldest(fresh).journal_row for fresh in self._streams.values())
        return min(rows, default=self.journal_row + bool(self.unjournalled))

    def seqs(self, stream: Stream) -> Iterable[int]:
        """The sequence numbers of a stream's frames."""
        return self._streams.get(stream, ())

    def add(self, stream: Stream, seq: int, raw: bytes, now_s: float) -> None:
        """Keep a frame, unless it is already kept."""
        fresh = self._streams.setdefault(stream, {})
        if seq not in fresh:
            fresh[seq] = _Fresh(now_s, self.journal_row, raw)
            self.size_bytes += len(raw) + FRAME_OVERHEAD_BYTES
            self.unjournalled.append((*stream, seq, raw))

    def discard(self, stream: Stream, first_seq: int, last_seq: int) -> None:
        """Let a range of frames go."""
        if (fresh := self._streams.get(stream)) is not None:
            for seq in [seq for seq in fresh if first_seq <= seq <= last_seq]:
                self.size_bytes -= len(fresh.pop(seq).raw) + FRAME_OVERHEAD_BYTES
            if not fresh:
                del self._streams[stream]

    def take_overdue(self, added_before_s: float) -> list[tuple[Stream, int, bytes]]:
        """Remove and give all the frames of each stream whose oldest was added before a time."""
        overdue = [
            stream for stream, fresh in self._streams.items() if _oldest(fresh).added_s < added_before_s
        ]
        frames = [
            (stream, seq, entry.raw) for stream in overdue for seq, entry in self._streams.pop(stream).items()
        ]
        self.size_bytes -= sum(len(raw) + FRAME_OVERHEAD_BYTES for _, _, raw in frames)
        return frames

    def journal_anew(self) -> None:
        """Put every frame in the next row, since a failed disk may have no copy of it."""
        self.unjournalled = []
        for stream, fresh in self._streams.items():
            for seq, entry in fresh.items():
                fresh[seq] = entry._replace(journal_row=self.journal_row)
                self.unjournalled.append((*stream, seq, entry.raw))


def _oldest(fresh: dict[int, _Fresh]) -> _Fresh:
    return next(iter(fresh.values()))

"""Seals an outbox's late frames into blocks, and holds those until the disk takes them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from heartward_shared.spool import MAX_BLOCK_FRAMES, Span, Stream

# Holds the 90 s for which one patient's live ECG may wait for its receipt.
MAX_BLOCK_BYTES = 131_072


class Block(NamedTuple):
    """Frames of one device in sequence order."""

    span: Span
    frames: list[bytes]


class UnsavedBlocks:
    """`blocks` are by id, oldest first. `last_id` is that of the newest block, saved or not."""

    def __init__(self) -> None:
        self.blocks: dict[int, Block] = {}
        self.size_bytes = 0
        self.last_id = 0
        self._late: defaultdict[Stream, dict[int, bytes]] = defaultdict(dict)

    @property
    def first_id(self) -> int:
        """The id of the oldest block here, or else of the next to be sealed."""
        return next(iter(self.blocks), self.last_id + 1)

    def add(self, stream: Stream, seq: int, raw: bytes) -> None:
        """Keep a frame for the next `seal`."""
        self._late[stream][seq] = raw

    def discard_unsealed(self, stream: Stream, first_seq: int, last_seq: int) -> None:
        """Let go those frames of a range that are not yet in a block."""
        if (late := self._late.get(stream)) is not None:
            for seq in [seq for seq in late if first_seq <= seq <= last_seq]:
                del late[seq]

    def seal(self) -> None:
        """Make blocks of the frames that have been added."""
        while self._late:
            stream = next(iter(self._late))
            for first_seq, frames in _runs(self._late.pop(stream)):
                self.last_id += 1
                size_bytes = sum(map(len, frames))
                span = Span(self.last_id, *stream, first_seq, first_seq + len(frames) - 1, size_bytes)
                self.blocks[span.id] = Block(span, frames)
                self.size_bytes += size_bytes

    def unseal(self, last_id: int) -> None:
        """Undo every block, so that the next `seal` numbers them after `last_id`."""
        for span, frames in self.blocks.values():
            self._late[span.device, span.boot].update(enumerate(frames, span.first_seq))
        self.clear()
        self.last_id = last_id

    def pop(self, block_id: int) -> Span:
        """Let one block go."""
        span = self.blocks.pop(block_id).span
        self.size_bytes -= span.size_bytes
        return span

    def clear(self) -> None:
        """Let every block go."""
        self.blocks, self.size_bytes = {}, 0


def _runs(frames: dict[int, bytes]) -> Iterator[tuple[int, list[bytes]]]:
    """Cut frames into blocks of consecutive sequence numbers, each given with its first."""
    first_seq, size_bytes = 0, 0
    run: list[bytes] = []
    for seq, raw in sorted(frames.items()):
        if run and (
            seq != first_seq + len(run) or size_bytes >= MAX_BLOCK_BYTES or len(run) == MAX_BLOCK_FRAMES
        ):
            yield first_seq, run
            run = []
        if not run:
            first_seq, size_bytes = seq, 0
        run.append(raw)
        size_bytes += len(raw)
    if run:
        yield first_seq, run

"""Frames, batches and messages as MessagePack."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Annotated, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct, msgpack

from heartward_shared.errors import HeartwardError
from heartward_shared.frames import MAX_ECG_FRAME_BYTES, Frame, Identifier, Number
from heartward_shared.messages import MAX_MESSAGE_BYTES, Batch, Receipt
from heartward_shared.ranges import RangeSet

# The largest ECG frame, with room for its other fields.
MAX_FRAME_BYTES = MAX_ECG_FRAME_BYTES + 1024
# Bounds the work that one message can cause.
MAX_BATCH_FRAMES = 4096
# A receipt is at most 100 bytes, so this many always fit in a message.
MAX_RECEIPTS_PER_MESSAGE = 8192
# A cause may quote the sender's own text, which must not fill a log.
MAX_CAUSE_CHARACTERS = 200

MessageT = TypeVar("MessageT", bound=Struct)
# What msgspec raises on hostile input: deep nesting and broken UTF-8 are not DecodeErrors.
DECODE_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)


class WireError(HeartwardError):
    """A message or frame that cannot be used."""

    def __init__(self, cause: object) -> None:
        one_line = str(cause)[:MAX_CAUSE_CHARACTERS].encode("unicode_escape").decode()
        super().__init__(one_line)


class FrameId(NamedTuple):
    """What names a frame."""

    device: str
    boot: int
    seq: int


class Received(NamedTuple):
    """A good frame, with the bytes that it came as."""

    frame: Frame
    raw: bytes


class Reject(NamedTuple):
    """A frame or a whole message to set aside. `frame_id` is given where it could be read."""

    cause: str
    raw: bytes
    frame_id: FrameId | None = None


class DecodedBatch(NamedTuple):
    """A message's good frames, in the order sent, and the rest."""

    frames: list[Received]
    rejects: list[Reject]


class _Header(Struct, array_like=True):
    kind: Raw
    device: Identifier
    boot: Number
    seq: Number


class _BoundedBatch(Struct):
    frames: Annotated[list[Raw], Meta(max_length=MAX_BATCH_FRAMES)]


_FRAME: msgpack.Decoder[Frame] = msgpack.Decoder(Frame)
_decoder = cache(msgpack.Decoder)


def encode(message: Struct) -> bytes:
    """Encode a frame, or any message."""
    return msgpack.encode(message)


def decode(payload: bytes, kind: type[MessageT]) -> MessageT:
    """Decode and check a message of a known kind."""
    _check_size(payload, MAX_MESSAGE_BYTES, "message")
    try:
        message: MessageT = _decoder(kind).decode(payload)
    except DECODE_ERRORS as error:
        raise WireError(error) from error
    return message


def decode_frame(raw: bytes) -> Frame:
    """Decode and check one frame."""
    _check_size(raw, MAX_FRAME_BYTES, "frame")
    try:
        return _FRAME.decode(raw)
    except DECODE_ERRORS as error:
        raise WireError(error) from error


def encode_batch(raw_frames: Iterable[bytes]) -> bytes:
    """Wrap encoded frames as one message."""
    return encode(Batch([Raw(raw) for raw in raw_frames]))


def decode_batch(payload: bytes) -> DecodedBatch:
    """Sort a message into good frames and rejects. No input makes it raise."""
    try:
        batch = decode(payload, _BoundedBatch)
    except WireError as error:
        return DecodedBatch([], [Reject(f"not a batch: {error}", payload)])
    decoded = DecodedBatch([], [])
    for raw in map(bytes, batch.frames):
        try:
            decoded.frames.append(Received(decode_frame(raw), raw))
        except WireError as error:
            decoded.rejects.append(Reject(str(error), raw, _identify(raw)))
    return decoded


def receipts_for(frames: Iterable[Frame | FrameId]) -> list[Receipt]:
    """The fewest receipts that name exactly these frames."""
    streams: defaultdict[tuple[str, int], RangeSet] = defaultdict(RangeSet)
    for frame in frames:
        streams[frame.device, frame.boot].add(frame.seq)
    return [Receipt(*stream, first, last) for stream, seqs in streams.items() for first, last in seqs]


def _identify(raw: bytes) -> FrameId | None:
    try:
        header = decode(raw, _Header)
    except WireError:
        return None
    return FrameId(header.device, header.boot, header.seq)


def _check_size(payload: bytes, limit_bytes: int, what: str) -> None:
    if len(payload) > limit_bytes:
        raise WireError(f"the {what} has {len(payload):,} bytes, and the limit is {limit_bytes:,}")

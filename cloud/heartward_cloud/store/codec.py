"""How frames and beats become compressed blocks of about a minute, and back, without loss."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import Literal

import msgspec
import numpy as np
import zstandard
from msgspec import Struct, structs

from heartward_cloud.store.compression import CompressedCounts, compress_counts, expand_counts
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import EcgFrame, Frame, kind_of

BEATS = "beats"
# For readings and beats: the quickest, since a minute of them is under a kilobyte either way.
ZSTD_LEVEL = 1
# Long enough to take a live minute whole, short enough that a 10 s strip decodes little else.
BLOCK_SPAN_US = 75 * US_PER_S
# The fields of vital-sign frames that trends are drawn from.
MEASURES = ("spo2_percent", "pulse_bpm", "systolic_mmhg", "diastolic_mmhg", "temperature_c", "heart_rate_bpm")


class Block(Struct, frozen=True):
    """One device's frames of one kind from `start_us` up to `end_us`."""

    device_id: str
    kind: str
    start_us: int
    boot: int
    first_seq: int
    end_us: int
    summary: bytes | None
    payload: bytes


class Spread(Struct, frozen=True, array_like=True, gc=False):
    """One measure over a block."""

    low: float
    mean: float
    high: float


class Beats(Struct, frozen=True, array_like=True, gc=False):
    """Beats found in one device's ECG, a letter of `labels` each, and the heart rate shown meanwhile."""

    device: str
    times_us: list[int]
    labels: str
    heart_rate_bpm: float | None


class _PackedEcg(Struct, array_like=True):
    sample_rate_hz: float
    microvolts_per_count: float
    bytes_per_count: Literal[2, 4]
    zero_count: int
    counts: CompressedCounts


_encode = msgspec.msgpack.encode
_decode_frames = msgspec.msgpack.Decoder(list[Frame]).decode
decode_summary = msgspec.msgpack.Decoder(dict[str, Spread]).decode


def ecg_runs(frames: Iterable[EcgFrame], max_span_us: float = np.inf) -> Iterator[EcgFrame]:
    """Join frames that continue each other to within half a sample."""
    run: list[EcgFrame] = []
    size_bytes = 0
    for frame in frames:
        if run and not _continues(run[0], size_bytes, frame, max_span_us):
            yield _joined(run)
            run, size_bytes = [], 0
        run.append(frame)
        size_bytes += len(frame.counts)
    if run:
        yield _joined(run)


def _continues(head: EcgFrame, size_bytes: int, frame: EcgFrame, max_span_us: float) -> bool:
    period_us = US_PER_S / head.sample_rate_hz
    span_us = size_bytes // head.bytes_per_count * period_us
    return (
        abs(frame.time_us - head.time_us - span_us) < period_us / 2
        and span_us < max_span_us
        and frame.sample_rate_hz == head.sample_rate_hz
        and frame.microvolts_per_count == head.microvolts_per_count
        and frame.bytes_per_count == head.bytes_per_count
        and frame.zero_count == head.zero_count
    )


def _joined(run: Sequence[EcgFrame]) -> EcgFrame:
    return structs.replace(run[0], counts=b"".join([frame.counts for frame in run]))


def pack_frames(frames: Iterable[Frame]) -> Iterator[Block]:
    """Pack the frames of one device and boot, given in the order of their numbers."""
    ecg: list[EcgFrame] = []
    groups: defaultdict[str, list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        if isinstance(frame, EcgFrame):
            ecg.append(frame)
            continue
        of_kind = groups[kind_of(frame)]
        if of_kind and 0 <= frame.time_us - of_kind[-1][0].time_us < BLOCK_SPAN_US:
            of_kind[-1].append(frame)
        else:
            of_kind.append([frame])
    yield from map(_pack_ecg, ecg_runs(ecg, BLOCK_SPAN_US))
    for kind, of_kind in groups.items():
        yield from (_pack_readings(kind, group) for group in of_kind)


def _pack_ecg(run: EcgFrame) -> Block:
    packed = _PackedEcg(
        run.sample_rate_hz,
        run.microvolts_per_count,
        run.bytes_per_count,
        run.zero_count,
        compress_counts(run.count_array()),
    )
    return Block(run.device, kind_of(run), run.time_us, run.boot, run.seq, run.end_us, None, _encode(packed))


def _pack_readings(kind: str, frames: Sequence[Frame]) -> Block:
    first = frames[0]
    # Skin temperatures stay out of the trend, where they would pass for core ones.
    judged = [frame for frame in frames if getattr(frame, "site", "core") == "core"]
    values = {name: [getattr(frame, name) for frame in judged] for name in MEASURES if hasattr(first, name)}
    end_us = max(frame.time_us for frame in frames) + 1
    payload = zstandard.compress(_encode(frames), ZSTD_LEVEL)
    return Block(first.device, kind, first.time_us, first.boot, first.seq, end_us, _summary(values), payload)


def _summary(values: dict[str, list[float | None]]) -> bytes:
    known = {name: [value for value in each if value is not None] for name, each in values.items()}
    return _encode({name: Spread(min(each), fmean(each), max(each)) for name, each in known.items() if each})


def unpack_frames(block: Block) -> list[Frame]:
    """Give back a block's frames. ECG comes as one long frame."""
    if block.kind != "ecg":
        return _decode_frames(zstandard.decompress(block.payload))
    packed = msgspec.msgpack.decode(block.payload, type=_PackedEcg)
    return [
        EcgFrame(
            block.device_id,
            block.boot,
            block.first_seq,
            block.start_us,
            packed.sample_rate_hz,
            packed.microvolts_per_count,
            expand_counts(packed.counts).tobytes(),
            packed.bytes_per_count,
            packed.zero_count,
        )
    ]


def pack_beats(found: Iterable[Beats]) -> Iterator[Block]:
    """Pack one device's beats."""
    group: list[Beats] = []
    for beats in sorted((each for each in found if each.times_us), key=lambda each: each.times_us[0]):
        if group and beats.times_us[-1] - group[0].times_us[0] >= BLOCK_SPAN_US:
            yield _pack_beats(group)
            group = []
        group.append(beats)
    if group:
        yield _pack_beats(group)


def _pack_beats(group: Sequence[Beats]) -> Block:
    times_us = [time_us for beats in group for time_us in beats.times_us]
    steps_us = [later - earlier for earlier, later in pairwise(times_us)]
    payload = zstandard.compress(_encode((steps_us, "".join(beats.labels for beats in group))), ZSTD_LEVEL)
    summary = _summary({"heart_rate_bpm": [beats.heart_rate_bpm for beats in group]})
    # Beats have no frame numbers: their count tells apart two analyses that start at the same beat.
    return Block(group[0].device, BEATS, times_us[0], 0, len(times_us), max(times_us) + 1, summary, payload)


def unpack_beats(block: Block) -> Beats:
    """Give back a block's beats."""
    steps_us, labels = msgspec.msgpack.decode(zstandard.decompress(block.payload), type=tuple[list[int], str])
    return Beats(block.device_id, list(accumulate(steps_us, initial=block.start_us)), labels, None)

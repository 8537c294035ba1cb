"""WFDB records: every signal format, several rates in one record, and segments with gaps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import wfdb

from heartward_shared.formats.channels import Channel, Samples, common_step, rescale, with_gaps
from heartward_shared.formats.recording import CHUNK_SAMPLES, MISSING, Counts, RecordingError

# The header format's own value for a signal whose gain is left out or zero.
_DEFAULT_GAIN = 200.0
_GAP_SEGMENT = "~"
_SAMPLE_BITS = {"8": 8, "80": 8, "212": 12, "16": 16, "61": 16, "160": 16, "24": 24, "32": 32}


@dataclass
class _Segment:
    """A single-segment record, placed in the whole."""

    path: Path
    header: wfdb.SingleSegmentHeader
    first_frame: int

    @cached_property
    def frame_count(self) -> int:
        if self.header.n_frames:
            return int(self.header.n_frames)
        # The header may leave the length to the size of the signal file.
        first, signals = self.header.signals[0], self.header.signals
        if first.format not in _SAMPLE_BITS:
            return len(self._whole[0]) // self.samples_per_frame(0)
        width = sum(
            self.samples_per_frame(i) for i, s in enumerate(signals) if s.file_name == first.file_name
        )
        size = (self.path.parent / first.file_name).stat().st_size - (first.byte_offset or 0)
        return int(8 * size // (width * _SAMPLE_BITS[first.format]))

    @cached_property
    def _whole(self) -> list[Counts]:
        return self._read()

    def samples_per_frame(self, index: int) -> int:
        return int(self.header.signals[index].samples_per_frame or 1)

    def step(self, index: int) -> float:
        return 1 / float(self.header.signals[index].adc_gain or _DEFAULT_GAIN)

    def zero(self, index: int) -> int:
        return int(self.header.signals[index].baseline or 0)

    def chunks(self, index: int, *, keep: bool) -> Iterator[Counts]:
        """Read one signal. With `keep`, a short record is decoded once for all its leads."""
        frames = CHUNK_SAMPLES * 2 // sum(map(self.samples_per_frame, range(self.header.n_signals))) + 1
        if keep and self.frame_count <= frames:
            yield self._whole[index]
            return
        for start in range(0, self.frame_count, frames):
            yield self._read(channels=[index], start=start, stop=min(start + frames, self.frame_count))[0]

    def _read(self, **selection: object) -> list[Counts]:
        record = wfdb.read_record(self.path, layout="expanded", kind="digital", resolution=32, **selection)
        return [np.ma.filled(values, MISSING) for values in record.signals.values]


def read_channels(path: Path) -> list[Channel]:
    """List the signals of the record whose header is at `path`."""
    header = wfdb.read_header(path)
    if isinstance(header, wfdb.SingleSegmentHeader):
        segment = _Segment(path, header, 0)
        return [
            Channel(_name(header, index), signal.units, partial(_load, header, [(segment, index)]))
            for index, signal in enumerate(header.signals)
        ]
    parts: dict[tuple[str, str], list[tuple[_Segment, int]]] = {}
    for segment in _segments(path, header):
        for index, signal in enumerate(segment.header.signals):
            found = parts.setdefault((_name(segment.header, index), signal.units), [])
            if segment.header.n_frames and (not found or found[-1][0] is not segment):
                found.append((segment, index))
    return [
        Channel(name, unit, partial(_load, header, found)) for (name, unit), found in parts.items() if found
    ]


def _name(header: wfdb.SingleSegmentHeader, index: int) -> str:
    return str(header.signals[index].name or index + 1).strip()


def _segments(path: Path, header: wfdb.MultiSegmentHeader) -> Iterator[_Segment]:
    first_frame = 0
    for reference in header.segments:
        if reference.name != _GAP_SEGMENT:
            segment_path = path.with_name(f"{reference.name}.hea")
            own = wfdb.read_header(segment_path)
            if not isinstance(own, wfdb.SingleSegmentHeader):
                raise RecordingError(f"its segment {reference.name} has segments of its own")
            if ((own.n_frames or 0), own.fs) != (reference.n_frames, header.fs):
                raise RecordingError(f"its segment {reference.name} has another length or rate than it lists")
            yield _Segment(segment_path, own, first_frame)
        first_frame += reference.n_frames


def _load(
    header: wfdb.SingleSegmentHeader | wfdb.MultiSegmentHeader, parts: list[tuple[_Segment, int]]
) -> Samples:
    first, first_index = parts[0]
    per_frame = first.samples_per_frame(first_index)
    if any(segment.samples_per_frame(index) != per_frame for segment, index in parts):
        raise RecordingError("its segments differ in sample rate")
    single = isinstance(header, wfdb.SingleSegmentHeader)
    sample_count = per_frame * (
        first.frame_count if single else sum(part.n_frames for part in header.segments)
    )
    scales = {(segment.step(index), segment.zero(index)) for segment, index in parts}
    step, zero = min(scales) if len(scales) == 1 else (common_step({abs(step) for step, _ in scales}), 0)

    def pieces() -> Iterator[tuple[int, Counts]]:
        for segment, index in parts:
            position = segment.first_frame * per_frame
            for counts in segment.chunks(index, keep=single):
                if len(scales) > 1:
                    counts = rescale(counts, segment.zero(index), segment.step(index) / step)
                yield position, counts
                position += len(counts)

    return Samples(
        float(header.fs) * per_frame,
        step,
        zero,
        sample_count,
        lambda: with_gaps(pieces(), sample_count),
        header.base_datetime,
    )

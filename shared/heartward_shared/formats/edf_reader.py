"""EDF, EDF+ and BDF files, continuous or with gaps."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heartward_shared.formats.channels import Channel, Samples, rescale, with_gaps
from heartward_shared.formats.edf_header import (
    ANNOTATIONS,
    BLOCK_BYTES,
    FILE_FIELDS,
    RECORDING_ENDS,
    SIGNAL_FIELDS,
    Fields,
    unpack,
)
from heartward_shared.formats.recording import MISSING, Counts, RecordingError

_READ_BYTES = 4 << 20
# The format advises 60 kB.
MAX_RECORD_BYTES = 64 << 20
# A zero that falls between two counts is kept to this share of a count.
_ZERO_PARTS = 64
_ONSET = re.compile(rb"[+-]\d+(?:\.\d*)?(?=\x14)")
_ENDS = re.compile(rb"(?<![^\0])([+-]\d+(?:\.\d*)?)\x14" + RECORDING_ENDS.encode())
# Room for the sign, a century of seconds and more decimals than a double has.
_ONSET_BYTES = 40


@dataclass
class _File:
    path: Path
    header: Fields
    signals: list[Fields]

    @cached_property
    def sample_bytes(self) -> int:
        return 3 if self.header["version"] == "\xffBIOSEMI" else 2

    @cached_property
    def offsets(self) -> list[int]:
        """Where each signal starts in a record, and then the record's size."""
        sizes = (int(_number(signal, "samples_per_record")) * self.sample_bytes for signal in self.signals)
        offsets = [0, *accumulate(sizes)]
        if offsets != sorted(offsets) or not 0 < offsets[-1] <= MAX_RECORD_BYTES:
            raise RecordingError(f"its records must be from 1 byte to {MAX_RECORD_BYTES >> 20} MB long")
        return offsets

    @cached_property
    def record_count(self) -> int:
        held = (self.path.stat().st_size - BLOCK_BYTES * (len(self.signals) + 1)) // self.offsets[-1]
        listed = int(_number(self.header, "record_count"))
        if listed > held:
            raise RecordingError(
                f"it is cut short: its header lists {listed:,} records, and it holds {held:,}"
            )
        if not held:
            raise RecordingError("it holds no samples")
        # A recorder that is still writing, or was stopped, leaves -1.
        return held if listed <= 0 else listed

    @cached_property
    def onsets_s(self) -> NDArray[np.float64] | None:
        """When each record starts. Of a continuous file, only the first is read."""
        if self.annotations is None:
            return None
        blocks = self.blocks(self.annotations, range(self.record_count if self.has_gaps else 1))
        return np.fromiter(
            (_onset_s(row.tobytes()) for block in blocks for row in block[:, :_ONSET_BYTES]), float
        )

    @cached_property
    def last_record_s(self) -> float:
        """How long the signal in the last record lasts, where an annotation marks the rest as padding."""
        if self.annotations is not None:
            notes = next(self.blocks(self.annotations, range(self.record_count)[-1:])).tobytes()
            if ends := _ENDS.search(notes):
                return float(ends[1]) - _onset_s(notes)
        return float(_number(self.header, "record_duration_s"))

    @property
    def annotations(self) -> int | None:
        return next((index for index, signal in enumerate(self.signals) if _is_annotations(signal)), None)

    @property
    def has_gaps(self) -> bool:
        return self.header["variant"][3:5] == "+D"

    def blocks(self, index: int, records: range) -> Iterator[NDArray[np.uint8]]:
        """Read one signal's bytes, a row for each record."""
        size = self.offsets[-1]
        step = _READ_BYTES // size + 1
        with self.path.open("rb") as file:
            file.seek(BLOCK_BYTES * (len(self.signals) + 1) + records.start * size)
            for first in records[::step]:
                count = min(step, records.stop - first)
                block = np.frombuffer(file.read(count * size), np.uint8).reshape(count, size)
                yield block[:, self.offsets[index] : self.offsets[index + 1]]


def read_channels(path: Path) -> list[Channel]:
    """List a file's signals."""
    with path.open("rb") as stream:
        (header,) = unpack(stream.read(BLOCK_BYTES), FILE_FIELDS, 1)
        count = max(0, min(int(_number(header, "signal_count")), 9999))
        block = stream.read(BLOCK_BYTES * count)
    if len(block) < BLOCK_BYTES * count:
        raise RecordingError("it is cut short inside its header")
    file = _File(path, header, unpack(block, SIGNAL_FIELDS, count))
    return [
        Channel(signal["label"] or str(index + 1), signal["unit"] or None, partial(_load, file, index))
        for index, signal in enumerate(file.signals)
        if not _is_annotations(signal)
    ]


def _is_annotations(signal: Fields) -> bool:
    return signal["label"] in (ANNOTATIONS, "BDF Annotations")


def _number(fields: Fields, name: str) -> Fraction:
    try:
        return Fraction(str(float(fields[name].replace(",", "."))))
    except ValueError:
        raise RecordingError(f"its header has {fields[name]!r} as {name.replace('_', ' ')}") from None


def _onset_s(annotations: bytes) -> float:
    match = _ONSET.match(annotations)
    if not match:
        raise RecordingError("one of its records does not start with its time")
    return float(match[0])


def _load(file: _File, index: int) -> Samples:
    signal = file.signals[index]
    low, high = _number(signal, "digital_min"), _number(signal, "digital_max")
    bottom, top = _number(signal, "physical_min"), _number(signal, "physical_max")
    duration_s = _number(file.header, "record_duration_s")
    per_record = int(_number(signal, "samples_per_record"))
    if low >= high or bottom == top or duration_s <= 0 or not per_record:
        raise RecordingError(f"its header gives {signal['label']!r} an empty range or empty records")
    step = (top - bottom) / (high - low)
    zero = (low - bottom / step).limit_denominator(_ZERO_PARTS)
    rate_hz = float(per_record / duration_s)
    firsts = _first_samples(file, per_record, rate_hz)
    sample_count = int(firsts[-1]) + min(max(round(file.last_record_s * rate_hz), 0), per_record)
    # The format has no mark for a lost sample. The lowest count serves, if it is below the declared range.
    lost = -(1 << (8 * file.sample_bytes - 1))

    def pieces() -> Iterator[tuple[int, Counts]]:
        record = 0
        for block in file.blocks(index, range(file.record_count)):
            counts = _decode(block, file.sample_bytes)
            if lost < low:
                counts[counts == lost] = MISSING
            if zero.denominator > 1:
                counts = rescale(counts, float(zero), zero.denominator)
            own = firsts[record : record + len(block)]
            for start, end in pairwise([0, *(np.flatnonzero(np.diff(own) != per_record) + 1), len(block)]):
                yield int(own[start]), counts[start * per_record : end * per_record]
            record += len(block)

    return Samples(
        rate_hz,
        float(step / zero.denominator),
        0 if zero.denominator > 1 else int(zero),
        sample_count,
        lambda: with_gaps(pieces(), sample_count),
        _start_at(file),
    )


def _first_samples(file: _File, per_record: int, rate_hz: float) -> NDArray[np.int64]:
    """The index of each record's first sample."""
    unbroken = np.arange(0, file.record_count * per_record, per_record)
    if not file.has_gaps:
        return unbroken
    if file.onsets_s is None:
        raise RecordingError("it has gaps, but no annotations that say where")
    missing = (file.onsets_s - file.onsets_s[0]) * rate_hz - unbroken
    settled = np.maximum.accumulate(missing)
    # Onsets are written to a few decimals, so a record may seem to start a little early.
    if (settled - missing).max() > max(1, rate_hz / 100):
        raise RecordingError("its records overlap in time")
    return unbroken + np.rint(np.minimum(settled, 2.0**62)).astype(np.int64)


def _decode(block: NDArray[np.uint8], sample_bytes: int) -> Counts:
    if sample_bytes == 2:
        return block.view("<i2").astype(np.int32).ravel()
    padded = np.zeros((block.size // 3, 4), np.uint8)
    padded[:, 1:] = block.reshape(-1, 3)
    return np.asarray(padded.view("<i4").ravel() >> 8, np.int32)


def _start_at(file: _File) -> datetime | None:
    """The start, unless the date was taken out to hide who the patient is."""
    fields = re.findall(r"\d\d", file.header["start_date"] + file.header["start_time"])
    if len(fields) != 6 or file.header["recording"].startswith("Startdate X"):
        return None
    day, month, year, hour, minute, second = fields
    try:
        # Two-digit years run from 1985 to 2084.
        start = datetime.fromisoformat(
            f"{19 if year >= '85' else 20}{year}{month}{day}T{hour}{minute}{second}"
        )
    except ValueError:
        return None
    return start + timedelta(seconds=0 if file.onsets_s is None else file.onsets_s[0])

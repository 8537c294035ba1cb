"""ECG as EDF+: continuous if it has no gap, else discontinuous."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heartward_shared.clock import US_PER_S, to_datetime
from heartward_shared.formats import edf_header
from heartward_shared.formats.export.parts import EcgSegment, Part, split_into_parts
from heartward_shared.formats.recording import MISSING
from heartward_shared.frames import missing_count

_LOST = missing_count(2)
_MAX_COUNT = -_LOST - 1
# Holds a record's onset and, in the last record, where the signal ends.
_ANNOTATION_BYTES = 64
# Keeps a record within the 61,440 bytes that the format advises.
_MAX_RECORD_SAMPLES = 30_000
_MAX_RECORD_S = 10
# A header's number has eight characters, and one may be its sign.
_DIGITS = 7
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")


@dataclass(frozen=True, slots=True)
class _Scale:
    """A stored count is `divisor` of the source's, and they run from `-limit` to `limit`."""

    microvolts_per_count: float
    divisor: int
    limit: int


def write_edf(segments: Iterable[EcgSegment], stem: Path) -> list[Path]:
    """Write EDF+ in UTC, with no patient details. A missing sample is -32768, below the declared range.

    A segment whose counts pass 16 bits is rounded to fit, in a file of its own so that the others stay exact.
    """
    return [_write_file(part) for part in split_into_parts(segments, stem, _scale_of)]


def _scale_of(segment: EcgSegment) -> _Scale:
    counts = segment.wide_counts()
    peak = int(np.abs(counts[counts != MISSING] - np.int64(segment.zero_count)).max(initial=0))
    # The header gives the gain as a ratio of two short numbers, so the range is one that makes it exact.
    denominator = Fraction(segment.microvolts_per_count).limit_denominator(_MAX_COUNT).denominator
    exact_limit = _MAX_COUNT - _MAX_COUNT % denominator
    divisor = 1 << (max(peak - 1, 0) // _MAX_COUNT).bit_length()
    return _Scale(
        segment.microvolts_per_count, divisor, exact_limit if peak <= exact_limit * divisor else _MAX_COUNT
    )


def _record_shape(rate_hz: float) -> tuple[int, str]:
    """The samples in a record, and its duration as the header will hold it, that best give this rate."""
    sizes = np.arange(round(rate_hz), min(round(rate_hz * _MAX_RECORD_S), _MAX_RECORD_SAMPLES))
    durations_s = np.round(sizes / rate_hz, _DIGITS - 1)
    best = int(np.argmin(np.round(np.abs(sizes / durations_s / rate_hz - 1), 14)))
    return int(sizes[best]), _decimal(durations_s[best])


def _decimal(value: float) -> str:
    return np.format_float_positional(value, 6, trim="-")


def _records(part: Part, scale: _Scale, size: int) -> Iterator[tuple[int, int, NDArray[np.int16]]]:
    """Give each record's first sample's index, the index at which its signal ends, and its counts."""
    record, first, end = np.full(size, _LOST, "<i2"), 0, 0
    for index, segment in part.placed:
        wide = segment.wide_counts()
        stored = np.where(
            wide == MISSING, _LOST, np.rint((wide - np.float64(segment.zero_count)) / scale.divisor)
        )
        while len(stored):
            if index >= first + size:
                yield first, end, record
                record, first = np.full(size, _LOST, "<i2"), index
            taken = stored[: first + size - index]
            record[index - first : index - first + len(taken)] = taken
            stored, index = stored[len(taken) :], index + len(taken)
            end = index
    yield first, end, record


def _write_file(part: Part) -> Path:
    path, scale = Path(f"{part.stem}.edf"), _scale_of(part.first)
    size, duration = _record_shape(part.first.sample_rate_hz)
    period_s, offset_s = float(duration) / size, part.first.start_us % US_PER_S / US_PER_S
    record_count = first = 0
    with path.open("wb") as file:
        file.seek(3 * edf_header.BLOCK_BYTES)
        for current, following in pairwise(chain(_records(part, scale, size), [None])):
            assert current
            first, end, record = current
            notes = f"+{_decimal(offset_s + first * period_s)}\x14\x14\0"
            if following is None and end < first + size:
                notes += f"+{_decimal(offset_s + end * period_s)}\x14{edf_header.RECORDING_ENDS}\x14\0"
            file.write(record.tobytes() + notes.encode().ljust(_ANNOTATION_BYTES, b"\0"))
            record_count += 1
        file.seek(0)
        file.write(
            _file_header(part.first, record_count, duration, has_gaps=first != (record_count - 1) * size)
        )
        file.write(_signal_headers(scale, size))
    return path


def _file_header(first: EcgSegment, record_count: int, duration: str, *, has_gaps: bool) -> bytes:
    start = to_datetime(first.start_us)
    fields = {
        "version": "0",
        "patient": "X X X X",
        "recording": f"Startdate {start:%d}-{_MONTHS[start.month - 1]}-{start:%Y} X X Heartward UTC",
        "start_date": f"{start:%d.%m.%y}",
        "start_time": f"{start:%H.%M.%S}",
        "header_bytes": str(3 * edf_header.BLOCK_BYTES),
        "variant": "EDF+D" if has_gaps else "EDF+C",
        "record_count": str(record_count),
        "record_duration_s": duration,
        "signal_count": "2",
    }
    return edf_header.pack([fields], edf_header.FILE_FIELDS)


def _signal_headers(scale: _Scale, size: int) -> bytes:
    top_uv = scale.microvolts_per_count * scale.divisor * scale.limit
    unit, top = next(
        (u, top_uv / uv) for u, uv in (("uV", 1), ("mV", 1e3), ("V", 1e6)) if top_uv / uv < 1e6 or u == "V"
    )
    text = np.format_float_positional(top, max(_DIGITS - 1 - len(str(round(top))), 0), trim="-")
    ecg = {
        "label": "ECG",
        "unit": unit,
        "physical_min": f"-{text}",
        "physical_max": text,
        "digital_min": str(-scale.limit),
        "digital_max": str(scale.limit),
        "samples_per_record": str(size),
    }
    annotations = {
        "label": edf_header.ANNOTATIONS,
        "physical_min": "-1",
        "physical_max": "1",
        "digital_min": str(_LOST),
        "digital_max": str(_MAX_COUNT),
        "samples_per_record": str(_ANNOTATION_BYTES // 2),
    }
    return edf_header.pack([ecg, annotations], edf_header.SIGNAL_FIELDS)

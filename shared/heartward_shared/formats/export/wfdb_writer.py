"""ECG as a WFDB record of one signal."""

import re
from collections.abc import Iterable
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile

import numpy as np

from heartward_shared.clock import to_datetime
from heartward_shared.formats.export.parts import EcgSegment, Part, split_into_parts
from heartward_shared.formats.recording import CHUNK_SAMPLES, MISSING
from heartward_shared.frames import missing_count

_MISSING_16 = missing_count(2)
# WFDB allows 50, and a later part's number needs some.
_NAME_CHARACTERS = 44


def record_name(name: str) -> str:
    """Make a name that WFDB accepts, with an underscore for each character that it does not."""
    return re.sub(r"^-|[^A-Za-z0-9_-]", "_", name[-_NAME_CHARACTERS:])


def write_wfdb(segments: Iterable[EcgSegment], stem: Path) -> list[Path]:
    """Write a header and a signal file: format 16, or 32 if the counts need it. Gaps are invalid samples."""
    stem = stem.with_name(record_name(stem.name))
    parts = split_into_parts(
        segments, stem, lambda segment: (segment.microvolts_per_count, segment.zero_count)
    )
    return [path for part in parts for path in _write_record(part)]


def _write_record(part: Part) -> tuple[Path, Path]:
    header_path, signal_path = Path(f"{part.stem}.hea"), Path(f"{part.stem}.dat")
    end = total = peak = present = 0
    # The width is known only after the last sample, so the signal waits in 32 bits.
    with TemporaryFile(dir=part.stem.parent) as wide, signal_path.open("wb") as file:
        for index, segment in part.placed:
            for start in range(end, index, CHUNK_SAMPLES):
                wide.write(np.full(min(CHUNK_SAMPLES, index - start), MISSING, "<i4").tobytes())
            counts = segment.wide_counts()
            wide.write(counts.astype("<i4").tobytes())
            valid = counts[counts != MISSING]
            end, present = index + len(counts), present + len(valid)
            total, peak = total + int(valid.sum(dtype=np.int64)), max(peak, int(np.abs(valid).max(initial=0)))
        bits = 16 if peak < -_MISSING_16 else 32
        wide.seek(0)
        if bits == 32:
            copyfileobj(wide, file)
        while block := wide.read(CHUNK_SAMPLES * 4):
            file.write(np.maximum(np.frombuffer(block, "<i4"), _MISSING_16).astype("<i2").tobytes())

    first, invalid = part.first, missing_count(bits // 8)
    checksum = (total + (end - present) * invalid + 2**15) % 2**16 - 2**15
    initial = max(int(first.wide_counts()[0]), invalid)
    gain = np.format_float_positional(1000 / first.microvolts_per_count, trim="-")
    rate = np.format_float_positional(first.sample_rate_hz, trim="-")
    header_path.write_text(
        f"{part.stem.name} 1 {rate} {end} {to_datetime(first.start_us):%H:%M:%S.%f %d/%m/%Y}\n"
        f"{signal_path.name} {bits} {gain}({first.zero_count})/mV {bits} 0 {initial} {checksum} 0 ECG\n"
        "# Times are in UTC.\n",
        encoding="ascii",
    )
    return header_path, signal_path

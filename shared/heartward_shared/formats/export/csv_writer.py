"""ECG as a table of times and microvolts."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from heartward_shared.clock import US_PER_S
from heartward_shared.formats.export.parts import EcgSegment, split_into_parts
from heartward_shared.formats.recording import CHUNK_SAMPLES, MISSING


def write_csv(segments: Iterable[EcgSegment], stem: Path) -> list[Path]:
    """Write a row for each sample, in UTC. A gap has no rows, and a missing sample has an empty cell."""
    paths = []
    for part in split_into_parts(segments, stem, lambda segment: segment.microvolts_per_count):
        paths.append(Path(f"{part.stem}.csv"))
        period_us = US_PER_S / part.first.sample_rate_hz
        with paths[-1].open("w", encoding="utf-8", newline="") as file:
            file.write("time,ECG (uV)\n")
            for index, segment in part.placed:
                wide = segment.wide_counts()
                for start in range(0, len(wide), CHUNK_SAMPLES):
                    levels, level_of = np.unique(wide[start : start + CHUNK_SAMPLES], return_inverse=True)
                    endings = np.array([_row_ending(count, segment) for count in levels.tolist()])
                    offsets_us = np.rint((np.arange(len(level_of)) + index + start) * period_us).astype(
                        np.int64
                    )
                    times = np.datetime_as_string((part.first.start_us + offsets_us).astype("datetime64[us]"))
                    file.write("".join(np.strings.add(times, endings[level_of]).tolist()))
    return paths


def _row_ending(count: int, segment: EcgSegment) -> str:
    if count == MISSING:
        return "Z,\n"
    return f"Z,{(count - segment.zero_count) * segment.microvolts_per_count:.15g}\n"

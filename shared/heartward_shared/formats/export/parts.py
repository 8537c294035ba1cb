"""Sorting segments into files, and placing them on each file's grid of samples."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heartward_shared.clock import US_PER_S
from heartward_shared.formats.recording import MAX_DURATION_S, MISSING, Counts
from heartward_shared.frames import missing_count

# A sensor's measured rate wanders by less than this.
_SAME_RATE = 1e-3
# How far a segment may be moved to join the one before it.
_SLIP_S = 0.1
# WFDB stores a gap sample by sample, so a longer one starts a new file.
_LONGEST_GAP_S = 86_400


@dataclass(frozen=True, slots=True)
class EcgSegment:
    """Consecutive samples. As in a frame, the most negative count of the array's type marks a missing one."""

    start_us: int
    sample_rate_hz: float
    counts: NDArray[np.signedinteger]
    microvolts_per_count: float
    zero_count: int = 0

    @property
    def end_us(self) -> float:
        """When the sample after the last is due."""
        return self.start_us + len(self.counts) * US_PER_S / self.sample_rate_hz

    def wide_counts(self) -> Counts:
        """The counts in 32 bits, with `MISSING` for missing samples."""
        wide = self.counts.astype(np.int32)
        wide[self.counts == missing_count(self.counts.itemsize)] = MISSING
        return wide


@dataclass(frozen=True, slots=True)
class Part:
    """What goes into one file: segments like `first`, each with the index of its first sample."""

    stem: Path
    first: EcgSegment
    placed: Iterator[tuple[int, EcgSegment]]


def split_into_parts(
    segments: Iterable[EcgSegment], stem: Path, scale_of: Callable[[EcgSegment], Hashable]
) -> Iterator[Part]:
    """Group segments into files. Each part must be used up before the next is taken."""
    for number, group in groupby(_place(segments, scale_of), itemgetter(0)):
        placed = (entry[1:] for entry in group)
        first = next(placed)
        yield Part(
            stem if number == 1 else stem.with_name(f"{stem.name}_{number}"), first[1], chain([first], placed)
        )


def _place(
    segments: Iterable[EcgSegment], scale_of: Callable[[EcgSegment], Hashable]
) -> Iterator[tuple[int, int, EcgSegment]]:
    number = end = 0
    first = previous = scale = None
    for segment in segments:
        if not len(segment.counts):
            continue
        own_scale = scale_of(segment)
        index = _index(first, previous, end, segment) if first and previous and own_scale == scale else None
        if index is None:
            number, index, first, scale = number + 1, 0, segment, own_scale
        yield number, index, segment
        previous, end = segment, index + len(segment.counts)


def _index(first: EcgSegment, previous: EcgSegment, end: int, segment: EcgSegment) -> int | None:
    """Where the segment goes in the file that `first` began and that is filled up to `end`, if it fits."""
    rate_hz = first.sample_rate_hz
    index = round((segment.start_us - first.start_us) * rate_hz / US_PER_S)
    late_s = (index - end) / rate_hz
    too_long = segment.end_us - first.start_us > (MAX_DURATION_S - 1) * US_PER_S
    if too_long or not math.isclose(segment.sample_rate_hz, rate_hz, rel_tol=_SAME_RATE):
        return None
    if not -_SLIP_S <= late_s <= _LONGEST_GAP_S:
        return None
    unbroken = (segment.start_us - previous.end_us) * rate_hz < US_PER_S / 2
    return end if late_s < 0 or (unbroken and late_s <= _SLIP_S) else index

"""What each format's reader gives, before the user's options are applied."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction

import numpy as np

from heartward_shared.formats.recording import CHUNK_SAMPLES, MISSING, Counts, RecordingError

# A sensor's clock is this far from its nominal rate at worst: Polar allows the H10 5 %.
RATE_TOLERANCE = 0.05
# Steps with no common divisor this large are rounded to this share of the finest one.
_FINEST_SHARE = 1024


@dataclass(frozen=True, slots=True)
class Samples:
    """A channel's samples. The rate is None where the file does not give it."""

    sample_rate_hz: float | None
    units_per_count: float
    zero_count: int
    sample_count: int
    chunks: Callable[[], Iterator[Counts]]
    start_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Channel:
    """A signal in a file, not yet read. The unit is None where the file does not give it."""

    name: str
    unit: str | None
    load: Callable[[], Samples]


def with_gaps(pieces: Iterable[tuple[int, Counts]], sample_count: int) -> Iterator[Counts]:
    """Lay out pieces, each with the index of its first sample, in even chunks with `MISSING` between them."""
    pieces = iter(pieces)
    piece = next(pieces, None)
    for start in range(0, sample_count, CHUNK_SAMPLES):
        end = min(start + CHUNK_SAMPLES, sample_count)
        chunk = np.full(end - start, MISSING, np.int32)
        while piece and piece[0] < end:
            first, counts = piece
            part = counts[max(start - first, 0) : end - first]
            offset = max(first - start, 0)
            chunk[offset : offset + len(part)] = part
            if first + len(counts) > end:
                break
            piece = next(pieces, None)
        yield chunk


def common_step(steps: Collection[float]) -> float:
    """The largest step of which all `steps` are whole multiples, or else a small share of the finest."""
    finest = min(steps)
    ratios = (Fraction(step / finest).limit_denominator(_FINEST_SHARE) for step in steps)
    return finest / min(math.lcm(*(ratio.denominator for ratio in ratios)), _FINEST_SHARE)


def rescale(counts: Counts, zero_count: float, factor: float) -> Counts:
    """Move the zero to 0 and multiply by `factor`, keeping missing samples missing."""
    missing = counts == MISSING
    scaled = np.rint((counts - np.float64(zero_count)) * factor)
    scaled[missing] = 0
    if np.abs(scaled).max(initial=0) >= -MISSING:
        raise RecordingError("its gains and values together need more than 32 bits a sample")
    scaled[missing] = MISSING
    return scaled.astype(np.int32)

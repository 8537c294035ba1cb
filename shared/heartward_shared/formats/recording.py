"""One lead of a recording, whichever file it came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from heartward_shared.errors import HeartwardError
from heartward_shared.frames import missing_count

MISSING = missing_count(4)
# A megabyte of counts: enough to hide each read's fixed cost, and little beside the memory a day would take.
CHUNK_SAMPLES = 1 << 18
# Twice the longest patch recording, gaps included. A longer one has a wrong clock or header.
MAX_DURATION_S = 62 * 86_400
# Body-surface mapping uses 352 leads.
MAX_CHANNELS = 1024

Counts = NDArray[np.int32]


class RecordingError(HeartwardError):
    """A file cannot be read as an ECG. The message gives the cause, but not the file's name."""


@dataclass(frozen=True, slots=True)
class Recording:
    """One lead, evenly sampled. Samples stay in the file until they are asked for.

    `count_chunks()` gives the source's own counts as 32-bit integers, in chunks of any length, with `MISSING`
    for each sample that is invalid or falls in a gap. `start_at` has no zone where the file names none.
    """

    name: str
    lead: str
    sample_rate_hz: float
    microvolts_per_count: float
    zero_count: int
    sample_count: int
    count_chunks: Callable[[], Iterator[Counts]] = field(repr=False)
    start_at: datetime | None = None

    @property
    def duration_s(self) -> float:
        """The length, gaps included."""
        return self.sample_count / self.sample_rate_hz

    def microvolt_chunks(self) -> Iterator[NDArray[np.float64]]:
        """Read the signal piece by piece, with NaN for missing samples."""
        for counts in self.count_chunks():
            scaled = counts - np.float64(self.zero_count)
            scaled *= self.microvolts_per_count
            scaled[counts == MISSING] = np.nan
            yield scaled

    def microvolts(self) -> NDArray[np.float64]:
        """Read the whole signal into memory."""
        return np.concatenate(list(self.microvolt_chunks()))

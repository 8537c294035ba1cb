"""Packing ECG counts into a frame's bytes."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from heartward_shared.frames import missing_count

MISSING_COUNT = missing_count(4)


def pack_counts(counts: NDArray[np.int32]) -> tuple[bytes, Literal[2, 4]]:
    """Give `counts` and `bytes_per_count` for a frame: two bytes each where every count fits."""
    missing = counts == MISSING_COUNT
    if np.abs(counts).max(where=~missing, initial=0) >= -missing_count(2):
        return counts.astype("<i4").tobytes(), 4
    return np.where(missing, missing_count(2), counts).astype("<i2").tobytes(), 2

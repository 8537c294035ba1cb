"""Decimal values as exact integer counts, parked on disk so that a long file is parsed only once."""

import math
import weakref
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

import numpy as np
from numpy.typing import NDArray

from heartward_shared.formats.channels import rescale
from heartward_shared.formats.recording import MISSING, Counts, RecordingError

# An hour of signal stays in memory.
_MEMORY_BYTES = 8 << 20
_MAX_COUNT = 2**31 - 2
# Past this, the digits of a value in volts are below a femtovolt.
_MAX_DECIMALS = 15
# A usual sample must keep this many counts when one huge value forces a coarser step.
_MIN_USUAL_COUNTS = 100
# Tried on this many values before the whole block.
_TRIAL_VALUES = 64

Floats = NDArray[np.float64]


class CountStore:
    """Takes values block by block, then gives them back in counts of one step."""

    def __init__(self) -> None:
        self.row_count = 0
        self._file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115 - lives as long as the recording
        weakref.finalize(self, self._file.close)
        self._blocks: list[tuple[int, int, float]] = []
        self._steps: set[float] = set()
        self._peak = self._usual = 0.0
        self._rounded = False
        self._any_value = False

    def add(self, values: Floats) -> None:
        """Take the next rows. Any that is not finite is missing."""
        given = np.isfinite(values)
        complete = given.all()
        self._any_value |= bool(given.any())
        values = values if complete else np.where(given, values, 0)
        step = 1.0
        if peak := float(np.abs(values).max()):
            exact = _exact_step(values, peak)
            step = exact or _finest_step(peak)
            self._rounded |= exact is None
            self._steps.add(step)
            self._peak = max(self._peak, peak)
            self._usual = self._usual or float(np.median(np.abs(values[values != 0])))
        counts = np.rint(values / step).astype(np.int32)
        if not complete:
            counts[~given] = MISSING
        self._file.write(counts.tobytes())
        self._blocks.append((self.row_count, len(counts), step))
        self.row_count += len(counts)

    def step(self) -> float:
        """The step that holds every block."""
        if not self._any_value:
            raise RecordingError("its ECG column holds no numbers")
        step = min(self._steps, default=1.0)
        rounded = self._rounded
        if self._peak / step > _MAX_COUNT or not _all_multiples(np.array(list(self._steps)), step):
            step, rounded = _finest_step(self._peak), True
        if rounded and self._usual / step < _MIN_USUAL_COUNTS:
            raise RecordingError(
                f"it holds {self._peak:g} among values near {self._usual:g}; leave that cell empty"
            )
        return step

    def blocks(self, step: float) -> Iterator[tuple[int, Counts]]:
        """Give each block with its first row."""
        for first_row, length, own_step in self._blocks:
            self._file.seek(first_row * 4)
            counts = np.frombuffer(self._file.read(length * 4), np.int32)
            yield first_row, counts if own_step == step else rescale(counts, 0, own_step / step)


def _finest_step(peak: float) -> float:
    return 10.0 ** max(math.ceil(math.log10(peak) - math.log10(_MAX_COUNT)), -_MAX_DECIMALS)


def _exact_step(values: Floats, peak: float) -> float | None:
    """The largest power of ten that divides all values or, failing that, the converter's own step."""
    for decimals in range(_MAX_DECIMALS + 1):
        step = 10.0**-decimals
        if peak / step > _MAX_COUNT:
            break
        if step <= peak and _all_multiples(values[:_TRIAL_VALUES], step) and _all_multiples(values, step):
            return step
    step = float(np.diff(np.unique(np.append(values, 0))).min())
    if peak > _MAX_COUNT * step:
        return None
    step = peak / round(peak / step)
    return step if _all_multiples(values, step) else None


def _all_multiples(values: Floats, step: float) -> bool:
    """Allows for the last digits of a double, as in 0.07200000000000001."""
    counts = values / step
    return bool((np.abs(counts - np.rint(counts)) <= 1e-12 * np.abs(counts) + 1e-9).all())

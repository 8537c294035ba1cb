"""Seeded randomness that can be read at any place, so that a signal never depends on how it was cut."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from heartward_simulators.timeline import Floats

# A band's table holds this many cycles of its highest frequency before it repeats.
_TABLE_CYCLES = 2**14
_POINTS_PER_CYCLE = 8
_TABLE_SIZE = _TABLE_CYCLES * _POINTS_PER_CYCLE
# Prime, so that the draws never fall into step with a scenario's groups of beats.
_DRAWS = 65_521


@cache
def _band_table(low_hz: float, high_hz: float) -> Floats:
    rng = np.random.default_rng([round(low_hz * 1000), round(high_hz * 1000)])
    spectrum = np.zeros(_TABLE_SIZE // 2 + 1, np.complex128)
    first = max(1, round(_TABLE_CYCLES * low_hz / high_hz))
    spectrum[first:_TABLE_CYCLES] = np.exp(2j * np.pi * rng.random(_TABLE_CYCLES - first))
    table = np.fft.irfft(spectrum)
    return np.append(table, table[0]) / float(table.std())


@cache
def _draw_table(stream: int) -> Floats:
    return np.random.default_rng(stream).random(_DRAWS)


class Noise:
    """One patient's place in tables that all patients share."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._offset = int(rng.integers(_TABLE_SIZE))

    def band(self, low_hz: float, high_hz: float, times_s: ArrayLike) -> Floats:
        """Noise of unit variance, flat between two frequencies."""
        table = _band_table(low_hz, high_hz)
        position = np.asarray(times_s) * (high_hz * _POINTS_PER_CYCLE)
        whole = np.floor(position)
        index = (whole.astype(np.int64) + self._offset) & (_TABLE_SIZE - 1)
        before = table[index]
        return np.asarray(before + (table[index + 1] - before) * (position - whole))

    def uniform(self, stream: int, indices: NDArray[np.int64]) -> Floats:
        """Independent draws between 0 and 1."""
        return _draw_table(stream)[(indices + self._offset) % _DRAWS]

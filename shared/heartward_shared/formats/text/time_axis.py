"""The sample rate and the gaps, from a column of times that may be rounded, jittery or shared by a packet.

A *tick* is a row at which the clock has moved on. From one tick to the next, the clock should advance by a
period for each row. What it advances beyond that is the *excess*, and an excess beyond the clock's own error
is a gap.
"""

import math

import numpy as np
from numpy.typing import NDArray

from heartward_shared.formats.recording import RecordingError

# Rows over which the first estimate of the period is taken: several packets, or a whole second's stamps.
_SPAN_ROWS = 2048
# Ticks over which the rate is checked, and by how much it may differ: more than any sensor's clock drifts.
_CHECKED_TICKS = 256
_DRIFT = 0.08
# A clock whose steps are this often alike is exact, so that even one lost sample shows.
_EXACT_SHARE = 0.99
# Where rows share a time, a tick can be a whole period late.
_SHARED_PERIODS = 1.5
# Fewer repeated times than this in a block are doubled rows, not a coarse clock.
_STRAY_REPEATS = 8

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]


class TimeAxis:
    """Takes a column's times block by block, in any one unit. NaN is a row whose time is left out."""

    def __init__(self) -> None:
        self.first_time = math.nan
        self._row_count = 0
        self._last_time = math.nan
        self._tick: tuple[int, float] | None = None
        self._period = self._tolerance = self._error = 0.0
        self._shared = False
        self._steady_rows, self._steady_time = 0, 0.0
        self._gaps: list[tuple[Rows, Rows, Floats]] = []

    @property
    def period(self) -> float | None:
        """The mean step from row to row outside gaps, if the clock ever moved."""
        return self._steady_time / self._steady_rows if self._steady_rows else None

    def add(self, times: Floats) -> None:
        """Take the next rows."""
        given = np.flatnonzero(np.isfinite(times))
        rows = given + self._row_count
        self._row_count += len(times)
        if not len(given):
            return
        if math.isnan(self.first_time):
            self.first_time = float(times[given[0]])
        times = (times if len(given) == len(times) else times[given]) - self.first_time
        steps = np.diff(times, prepend=self._last_time)
        self._last_time = times[-1]
        if self._period or self._learn(rows, times):
            self._refuse_backwards(rows, steps < -self._tolerance)
            self._follow(rows, times, steps)
        else:
            self._refuse_backwards(rows, steps < 0)

    def sample_rate_hz(self, seconds_per_unit: float) -> float:
        """The roundest rate that the clock's error allows."""
        rate_hz = self._steady_rows / self._steady_time / seconds_per_unit
        runs = 1 + sum(len(rows) for rows, _, _ in self._gaps)
        doubt_hz = rate_hz * (self._error * math.sqrt(runs) / self._steady_time + 1e-9)
        return next(
            (r for digits in range(9) if abs((r := round(rate_hz, digits)) - rate_hz) <= doubt_hz), rate_hz
        )

    def gaps(self, period: float) -> tuple[Rows, Rows]:
        """The row after each gap, and how many samples are missing in all before it."""
        if not self._gaps:
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        rows, row_steps, time_steps = map(np.concatenate, zip(*self._gaps, strict=True))
        missing = np.cumsum(np.maximum(time_steps / period - row_steps, 0))
        return rows, np.rint(np.minimum(missing, 2.0**62)).astype(np.int64)

    def _learn(self, rows: Rows, times: Floats) -> bool:
        """Estimate the period and the clock's error from the first block."""
        spans = (min(_SPAN_ROWS, max(1, len(times) // share)) for share in (8, 2))
        # Gaps only lengthen a span, so a short one is taken.
        periods = (
            np.quantile((times[n:] - times[:-n]) / (rows[n:] - rows[:-n]), 0.1)
            for n in spans
            if n < len(times)
        )
        self._period = next((float(period) for period in periods if period > 0), 0.0)
        if not self._period:
            return False
        steps = np.diff(times) / np.diff(rows)
        usual = float(np.median(steps))
        if usual > self._period / 4 and _mostly_near(steps, usual):
            self._period = usual
        ticks = np.flatnonzero(steps > self._period / 4) + 1
        self._shared = len(ticks) < _EXACT_SHARE * len(steps)
        if not self._shared:
            ticks = np.append(0, ticks)
        row_steps, time_steps = np.diff(rows[ticks]), np.diff(times[ticks])
        if not len(row_steps):
            self._period = 0.0
            return False
        for _ in range(3):
            excess = time_steps - row_steps * self._period
            self._tolerance = self._tolerance_for(excess, time_steps)
            steady = excess <= max(self._tolerance, excess.min())
            self._period = float(time_steps[steady].sum() / row_steps[steady].sum())
        self._error = float(np.ptp(excess[steady]))
        if not self._shared:
            self._tick = int(rows[0]), float(times[0])
        return True

    def _tolerance_for(self, excess: Floats, time_steps: Floats) -> float:
        # Gaps only ever add time, so the steps that come early show the clock's own error.
        jitter = -2 * float(np.quantile(excess, 0.001))
        finest = float(time_steps.min())
        decade = math.log10(finest)
        exact = np.mean(np.abs(time_steps - finest) < finest / 100) >= _EXACT_SHARE
        rounding = 1.01 * finest if abs(decade - round(decade)) < 1e-3 and not exact else 0.0
        return max(
            jitter, _SHARED_PERIODS * self._period if self._shared else max(self._period / 2, rounding)
        )

    def _follow(self, rows: Rows, times: Floats, steps: Floats) -> None:
        ticks = steps > self._period / 4
        if not self._shared and len(ticks) - np.count_nonzero(ticks) > _STRAY_REPEATS:
            # Times kept to a few significant digits grow coarse as they grow large.
            self._tolerance = max(self._tolerance, float(np.nanquantile(steps, _EXACT_SHARE)) + self._period)
        if not ticks.all():
            rows, times = rows[ticks], times[ticks]
        if not len(rows):
            return
        last_row, last_time = self._tick or (rows[0], times[0])
        row_steps, time_steps = np.diff(rows, prepend=last_row), np.diff(times, prepend=last_time)
        self._tick = int(rows[-1]), float(times[-1])
        gap = time_steps - row_steps * self._period > self._tolerance
        if gap.any():
            self._gaps.append((rows[gap], row_steps[gap], time_steps[gap]))
            row_steps[gap], time_steps[gap] = 0, 0
        self._steady_rows += int(row_steps.sum())
        self._steady_time += float(time_steps.sum())
        self._refuse_other_rate(rows, row_steps, time_steps)

    def _refuse_other_rate(self, rows: Rows, row_steps: Rows, time_steps: Floats) -> None:
        whole = len(rows) - len(rows) % _CHECKED_TICKS
        due = row_steps[:whole].reshape(-1, _CHECKED_TICKS).sum(axis=1) * self._period
        taken = time_steps[:whole].reshape(-1, _CHECKED_TICKS).sum(axis=1)
        other = (np.abs(taken - due) > _DRIFT * due + 2 * self._tolerance) | (due == 0)
        if other.any():
            row = rows[np.argmax(other) * _CHECKED_TICKS] + 1
            raise RecordingError(
                f"its sample rate changes (see the times near row {row:,}); split the file there"
            )

    @staticmethod
    def _refuse_backwards(rows: Rows, backwards: NDArray[np.bool_]) -> None:
        if backwards.any():
            row = rows[np.argmax(backwards)] + 1
            raise RecordingError(
                f"its time goes backwards at row {row:,} of the table; sort or split the file"
            )


def _mostly_near(steps: Floats, usual: float) -> bool:
    """Whether the usual step is the period: nearly no step is shorter, and most are the same."""
    return bool(np.quantile(steps, 0.01) > 0.9 * usual and np.quantile(steps, 0.6) < 1.1 * usual)

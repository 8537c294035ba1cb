"""A text file's columns as channels."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np

from heartward_shared.formats.channels import RATE_TOLERANCE, Channel, Samples, with_gaps
from heartward_shared.formats.recording import Counts, RecordingError
from heartward_shared.formats.text.blocks import read_blocks, read_head
from heartward_shared.formats.text.cells import is_value
from heartward_shared.formats.text.columns import Column, Role, describe_columns
from heartward_shared.formats.text.count_store import CountStore
from heartward_shared.formats.text.layout import Layout, find_layout
from heartward_shared.formats.text.time_axis import Rows, TimeAxis
from heartward_shared.formats.text.written_times import WrittenTimes
from heartward_shared.frames import MIN_SAMPLE_RATE_HZ

_TIME_UNITS_S = (1.0, 1e-3, 1e-6, 1e-9)
# Those units are a thousand times apart, so at most one gives a rate from the lowest to this one. It is
# low enough that no usual rate in minutes passes for one in seconds.
_MAX_DEDUCED_RATE_HZ = 4096
# From 2001 to 2096: a clock in this range counts from 1970. Polar's counts from 2000, and stays below it.
_UNIX_TIMES_S = (1e9, 4e9)


def read_channels(path: Path) -> list[Channel]:
    """List a table's signal columns."""
    layout = find_layout(read_head(path))
    columns = describe_columns(layout)
    clock = min(
        (column for column in columns if column.role < Role.SIGNAL), key=lambda c: c.role, default=None
    )
    return [
        Channel(column.name, column.unit, partial(_load, path, layout, column, clock))
        for column in columns
        if column.role is Role.SIGNAL
    ]


def _load(path: Path, layout: Layout, signal: Column, clock: Column | None) -> Samples:
    store, axis, written = CountStore(), TimeAxis(), None
    if clock and clock.role is Role.WRITTEN_TIME:
        written = WrittenTimes(next(filter(is_value, clock.sample)))
    for values, *times in read_blocks(path, layout, [signal, clock] if clock else [signal]):
        store.add(values)
        if times:
            axis.add(written.seconds(times[0]) if written else times[0])
    step = store.step()

    rate_hz, start_at, period = layout.preamble.sample_rate_hz, layout.preamble.start_at, axis.period
    if clock and period and (unit_s := clock.seconds_per_unit or _deduce_unit_s(clock, axis, period)):
        timed_hz = axis.sample_rate_hz(unit_s)
        if rate_hz and not math.isclose(rate_hz, timed_hz, rel_tol=RATE_TOLERANCE):
            raise RecordingError(
                f"it says it is sampled at {rate_hz:g} Hz, but its times show {timed_hz:g} Hz"
            )
        rate_hz, period = rate_hz or timed_hz, 1 / timed_hz / unit_s
        start_at = written.start_at if written else _unix_time(axis.first_time * unit_s)
    gap_rows, missing = axis.gaps(period or 1)
    sample_count = store.row_count + int(missing.max(initial=0))

    def chunks() -> Iterator[Counts]:
        return with_gaps(_place(store.blocks(step), gap_rows, missing), sample_count)

    return Samples(rate_hz, step, 0, sample_count, chunks, start_at)


def _deduce_unit_s(clock: Column, axis: TimeAxis, period: float) -> float | None:
    """The only unit in which a clock's steps are those of an ECG."""
    if clock.role is Role.COUNTER:
        return None
    # Steps of one may be milliseconds or a count of samples, unless they tell today's date.
    if math.isclose(period, 1, rel_tol=1e-3) and not _unix_time(axis.first_time * 1e-3):
        return None
    lowest_hz = MIN_SAMPLE_RATE_HZ * (1 - RATE_TOLERANCE)
    return next((s for s in _TIME_UNITS_S if lowest_hz <= 1 / (period * s) <= _MAX_DEDUCED_RATE_HZ), None)


def _unix_time(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if _UNIX_TIMES_S[0] < seconds < _UNIX_TIMES_S[1] else None


def _place(
    blocks: Iterator[tuple[int, Counts]], gap_rows: Rows, missing: Rows
) -> Iterator[tuple[int, Counts]]:
    """Cut blocks of rows at the gaps, and give each piece the index of its first sample."""
    shifts = np.append(0, missing)
    for first_row, counts in blocks:
        first, last = np.searchsorted(gap_rows, [first_row, first_row + len(counts) - 1], side="right")
        starts = [0, *(gap_rows[first:last] - first_row).tolist()]
        ends = [*starts[1:], len(counts)]
        for start, end, shift in zip(starts, ends, shifts[first : last + 1].tolist(), strict=True):
            yield first_row + start + shift, counts[start:end]

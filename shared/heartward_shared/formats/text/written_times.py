"""Turning dates and times of day into seconds from the first."""

import re
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from heartward_shared.formats.recording import RecordingError

_DAY_S = 86_400
_TIME_OF_DAY = re.compile(r"\[?\d+(:\d\d){1,2}(?:[.,]\d+)?\]?")
_DATES = {
    r"\d{4}([/.])\d\d?\1\d\d?": ("%Y{0}%m{0}%d",),
    r"\d\d?([-/.])\d\d?\1\d{4}": ("%d{0}%m{0}%Y", "%m{0}%d{0}%Y"),
    r"\d\d?([-/.])\d\d?\1\d\d": ("%d{0}%m{0}%y", "%m{0}%d{0}%y"),
    r"\d\d?([- ])[A-Za-z]{3}\1\d{4}": ("%d{0}%b{0}%Y",),
}
_AFTER_DATE = (
    r"(?P<between>[ T]|, )\d\d?:\d\d:\d\d(?:[.,]\d+)?(?P<half> ?[AaPp][Mm])?(?P<zone> ?(?:Z|[+-]\d\d:?\d\d))?"
)
_ZONED = re.compile(r":\d\d(?:[.,]\d+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)$")


class WrittenTimes:
    """Reads a column block by block, in the spelling of its first cell."""

    def __init__(self, example: str) -> None:
        self._example = example
        self._formats = [] if _TIME_OF_DAY.fullmatch(example) else _formats_of(example)
        self._origins: dict[str, pd.Timestamp] = {}
        self._last_s = np.nan
        self._turned_s = 0.0

    @property
    def start_at(self) -> datetime | None:
        """The first time, if it has a date that reads only one way."""
        origins = {self._origins[form] for form in self._formats}
        if len(origins) != 1:
            return None
        start: datetime = origins.pop().floor("us").to_pydatetime()
        return start if _ZONED.search(self._example) else start.replace(tzinfo=None)

    def seconds(self, cells: NDArray[Any]) -> NDArray[np.float64]:
        """Read the next block, with NaN for empty cells."""
        seconds = np.full(len(cells), np.nan)
        given = pd.notna(cells)
        if given.any():
            seconds[given] = self._dated(cells[given]) if self._formats else self._undated(cells[given])
        return seconds

    def _undated(self, cells: NDArray[Any]) -> NDArray[np.float64]:
        rest = np.strings.replace(np.strings.strip(cells.astype("U32"), "[] "), ",", ".")
        seconds = np.zeros(len(cells))
        for size in (1, 60, 3600):
            rest, _, field = np.strings.rpartition(rest, ":")
            try:
                seconds += np.where(field == "", "0", field).astype(np.float64) * size
            except ValueError:
                raise self._unlike(next(c for c in cells if not _TIME_OF_DAY.fullmatch(c.strip()))) from None
        # A clock turns over at midnight, or each hour if it shows no hours.
        turn_s = _DAY_S if self._example.count(":") == 2 else 3600
        turned_s = self._turned_s + turn_s * np.cumsum(np.diff(seconds, prepend=self._last_s) < -turn_s / 2)
        self._last_s, self._turned_s = seconds[-1], turned_s[-1]
        return seconds + turned_s

    def _dated(self, cells: NDArray[Any]) -> NDArray[np.float64]:
        readings = {}
        for form in self._formats:
            moments = _parse(cells, form)
            unread = np.flatnonzero(moments.isna())
            if not len(unread):
                origin = self._origins.setdefault(form, moments[0])
                readings[form] = (moments - origin).to_numpy() / np.timedelta64(1, "s")
        if not readings:
            raise self._unlike(cells[unread[0]])
        if len({seconds[-1] for seconds in readings.values()}) > 1:
            # Day and month read either way until the date changes. Only one passes midnight unbroken.
            last_s = np.nan_to_num(self._last_s)
            readings = {
                form: seconds
                for form, seconds in readings.items()
                if np.abs(np.diff(seconds, prepend=last_s)).max() < _DAY_S
            }
            if not readings:
                raise RecordingError(
                    f"{self._example!r} could have day or month first; write dates as 2024-01-31"
                )
        self._formats = list(readings)
        found: NDArray[np.float64] = readings[self._formats[0]]
        self._last_s = found[-1]
        return found

    def _unlike(self, cell: str) -> RecordingError:
        return RecordingError(f"{cell[:40]!r} in its time column is not a time like {self._example!r}")


def _formats_of(example: str) -> list[str]:
    if re.match(r"\d{4}-\d\d-\d\d", example):
        return ["ISO8601"]
    for pattern, dates in _DATES.items():
        if match := re.fullmatch(pattern + _AFTER_DATE, example):
            half, zone = (
                re.sub(r"\S+", code, match[part] or "") for part, code in (("half", "%p"), ("zone", "%z"))
            )
            clock = f"{match['between']}{'%I' if half else '%H'}:%M:%S.%f{half}{zone}"
            return [date.format(match[1]) + clock for date in dates]
    raise RecordingError(
        f"its times, such as {example[:40]!r}, should be written like 2024-01-31 13:59:59.123"
    )


def _parse(cells: NDArray[Any], form: str) -> pd.DatetimeIndex:
    moments = pd.to_datetime(cells, format=form, utc=True, errors="coerce", cache=False)
    if not moments.hasnans:
        return moments
    # Writers leave out a fraction of zero, or mark it with a comma.
    mended = [
        re.sub(r"(:\d\d:\d\d)(?:[.,](\d+))?", lambda m: f"{m[1]}.{m[2] or 0}", c.strip(), count=1)
        for c in cells
    ]
    return pd.to_datetime(mended, format=form, utc=True, errors="coerce", cache=False)

"""What the lines above a table say about its recording."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from heartward_shared.formats.units import fold, microvolts_per

_APPLE_WATCH = re.compile(r"\bwatch\d+[,;\t ]+\d+")
_RATE_KEY = re.compile(
    r"sampl\w*[ _]?(?:rate|freq)|^\W*(?:fs|sfreq|rate)\b|abtast|messrate|échantillonnage|muestreo"
)
_RATE = re.compile(r"(\d+(?:[.,]\d+)?)\s*(k(?=hz))?")
_LAST_WORD = re.compile(r"[,;:=\t]\s*\"?([^\W\d]+)\W*$")
_UNIT_KEY = re.compile(r"unit|einheit|unidad|eenheid|enhe[dt]")
_START = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [+-]\d{4}")


@dataclass(frozen=True, slots=True)
class Preamble:
    """Each is None where the file does not say."""

    sample_rate_hz: float | None
    unit: str | None
    lead: str | None
    start_at: datetime | None


def is_apple_watch(lines: Sequence[str]) -> bool:
    """Whether these lines name an Apple Watch, which every language spells as `Watch6,2` or the like."""
    return any(_APPLE_WATCH.search(fold(line)) for line in lines)


def states_setting(line: str) -> bool:
    """Whether this line gives the sample rate or the unit, and so cannot be a row of column names."""
    line = fold(line)
    return bool(_rate([line]) or (_UNIT_KEY.search(line) and _unit([line])))


def read_preamble(lines: Sequence[str]) -> Preamble:
    """Read the lines above the table, less the empty ones."""
    lines = [fold(line) for line in lines]
    device = next((index for index, line in enumerate(lines) if _APPLE_WATCH.search(line)), None)
    if device is None:
        return Preamble(_rate(lines), _unit([line for line in lines if _UNIT_KEY.search(line)]), None, None)
    # Apple translates every key but keeps their order: the device, the rate, the lead and the unit.
    start = _START.search("\n".join(lines))
    return Preamble(
        _rate(lines) or _number("".join(lines[device + 1 : device + 2])),
        _unit(lines[device + 1 :]) or "µV",
        "I",
        datetime.fromisoformat(start[0]) if start else None,
    )


def _rate(lines: Sequence[str]) -> float | None:
    return next((_number(line[key.end() :]) for line in lines if (key := _RATE_KEY.search(line))), None)


def _number(text: str) -> float | None:
    match = _RATE.search(text)
    return float(match[1].replace(",", ".")) * (1000 if match[2] else 1) if match else None


def _unit(lines: Sequence[str]) -> str | None:
    words = (match[1] for line in lines if (match := _LAST_WORD.search(line)))
    return next((word for word in words if microvolts_per(word)), None)

"""What a table's columns hold: which is the clock, which are signals, and in what units."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from itertools import pairwise

from heartward_shared.formats.leads import names_ecg
from heartward_shared.formats.text.cells import NO_VALUE, is_number, is_value
from heartward_shared.formats.text.layout import Layout
from heartward_shared.formats.units import fold, microvolts_per

_SECONDS = {
    fold(name): size
    for size, names in {
        60.0: "min minutes",
        1.0: "s sec secs second seconds sek",
        1e-3: "ms msec millis milliseconds",
        1e-6: "us µs micros microseconds",
        1e-9: "ns nanos nanoseconds",
    }.items()
    for name in names.split()
}
_BRACKETED = re.compile(r"(.*?)[\s_]*[(\[]\s*([^()\[\]]*?)\s*[)\]]")
_SUFFIXED = re.compile(r"(?:(.*?)(?: in)?[\s_/,-]+)?([^\W\d_]+)")
_TIME = re.compile(r"time|zeit|temps|tiempo|elapsed|epoch|^ts?$")
_COUNTER = re.compile(
    r"^(?:(?:sample|row|frame)s?[\s_]*(?:#|no\.?|nr|num\w*|index|id|count\w*)|index|idx|#|n)$"
)
_MISSPELT_NUMBER = re.compile(r"\W*\d+(?:[.,]\d+)?\W*\w{0,3}")
_POLAR_ECG_LOGGER = {"time", "ecg", "hr", "rr"}
# The H10's range; the same samples in microvolts would be whole and far larger.
_POLAR_RANGE_MV = 20


class Role(IntEnum):
    """What a column holds. Clocks come first, the most exact before the rest."""

    NUMERIC_TIME = auto()
    WRITTEN_TIME = auto()
    UNNAMED_TIME = auto()
    COUNTER = auto()
    SIGNAL = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Column:
    """One column, with its first cells."""

    index: int
    name: str
    unit: str | None
    role: Role
    sample: tuple[str, ...]

    @property
    def seconds_per_unit(self) -> float | None:
        """The size of a clock's unit, if its title gives one."""
        return 1.0 if self.role is Role.WRITTEN_TIME else _SECONDS.get(fold(self.unit or ""))


def describe_columns(layout: Layout) -> list[Column]:
    """Name each column and find its role."""
    columns = []
    for index, sample in enumerate(layout.sample):
        title = layout.titles[index].lstrip("# ") if index < len(layout.titles) else ""
        name, unit = _split_title(title)
        role = _role(fold(name), unit, sample, alone=len(layout.sample) == 1)
        if role is Role.SIGNAL:
            name, unit = name or layout.preamble.lead or str(index + 1), unit or layout.preamble.unit
        columns.append(Column(index, name, unit, role, sample))
    if {fold(column.name) for column in columns} >= _POLAR_ECG_LOGGER:
        return [replace(column, unit="mV") if _is_polar_millivolts(column) else column for column in columns]
    return columns


def _split_title(title: str) -> tuple[str, str | None]:
    if bracketed := _BRACKETED.fullmatch(title):
        return bracketed[1] or title, bracketed[2] or None
    suffixed = _SUFFIXED.fullmatch(title)
    # A bare V may be the name of a chest lead.
    if (
        suffixed
        and fold(suffixed[2]) != "v"
        and (microvolts_per(suffixed[2]) or fold(suffixed[2]) in _SECONDS)
    ):
        return suffixed[1] or title, suffixed[2]
    return title, None


def _role(name: str, unit: str | None, sample: tuple[str, ...], *, alone: bool) -> Role:
    cells = [cell for cell in sample if cell not in NO_VALUE]
    numbers = [cell for cell in cells if is_number(cell)]
    if len(numbers) * 2 < len(cells):
        if sum(map(is_value, cells)) * 2 > len(cells):
            return Role.WRITTEN_TIME
        # Oddly spelt numbers keep their role, so that the cell is named and no other column is used.
        numbers = [cell for cell in cells if _MISSPELT_NUMBER.fullmatch(cell)]
        if len(numbers) * 2 < len(cells):
            return Role.OTHER
    if not any(sample) and not name:
        return Role.OTHER
    if _TIME.search(name) or fold(unit or "") == name in _SECONDS:
        return Role.NUMERIC_TIME if numbers else Role.OTHER
    if _COUNTER.match(name):
        return Role.COUNTER
    if not alone and not microvolts_per(unit or "") and len(numbers) * 2 > len(sample) and _rises(numbers):
        return Role.COUNTER if name.startswith("sample") else Role.UNNAMED_TIME
    # Such as a patient's number.
    constant = len(set(numbers)) == 1 < len(numbers) and name and not (alone or unit or names_ecg(name))
    return Role.OTHER if constant else Role.SIGNAL


def _rises(numbers: list[str]) -> bool:
    try:
        values = [float(cell.replace(",", ".")) for cell in numbers]
    except ValueError:
        return False
    return len(set(values)) > 2 and all(later >= earlier for earlier, later in pairwise(values))


def _is_polar_millivolts(column: Column) -> bool:
    if fold(column.name) != "ecg" or column.unit:
        return False
    values = [
        float(cell.replace(",", "."))
        for cell in column.sample
        if re.fullmatch(r"-?\d*[.,]?\d+(e-?\d+)?", cell, re.I)
    ]
    return any(value % 1 for value in values) and max(map(abs, values)) <= _POLAR_RANGE_MV

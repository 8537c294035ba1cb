"""Finding the table in a text file: its separator, its first row, and its columns' names."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from heartward_shared.formats.recording import MAX_CHANNELS, RecordingError
from heartward_shared.formats.text.cells import NO_VALUE, is_number, is_value
from heartward_shared.formats.text.preamble import (
    Preamble,
    is_apple_watch,
    read_preamble,
    states_setting,
)
from heartward_shared.formats.units import microvolts_per

# The separator of a table with one column: no row holds it, so a decimal comma stays in its cell.
UNSPLIT = "\x1f"
FILLER = re.compile(r"^(?:[ \t,;|\"]*[ \t,;|][ \t,;|\"]*|```\w*|)$", re.MULTILINE)
# Far more than any export's title and settings.
MAX_PREAMBLE_LINES = 200
# Enough rows to outvote a totals row or a stray note.
_VOTING_ROWS = 40
# Several heartbeats, so that no signal rises all the way as a clock does.
_SAMPLE_ROWS = 2000
_SEPARATORS = "\t;,| "
_DECIMAL_COMMA_SIGN = re.compile(r"^-0,\d|,0\d|^\".*,.*\"$")


@dataclass(frozen=True, slots=True)
class Dialect:
    """How a row is cut into cells."""

    separator: str
    quote: str = '"'

    def cells(self, line: str) -> list[str]:
        """Cut one row."""
        if self.separator == UNSPLIT:
            return [line.strip(_SEPARATORS).strip('"').strip()]
        line = line.replace("\t", " ").strip() if self.separator == " " else line
        row = csv.reader([line], delimiter=self.separator, quotechar=self.quote, skipinitialspace=True)
        return [cell.strip() for cell in next(row, [])]


@dataclass(frozen=True, slots=True)
class Layout:
    """A file's table. `titles` is empty if it has no header; `sample` holds its first cells, by column."""

    dialect: Dialect
    lines_above: int
    titles: list[str]
    sample: list[tuple[str, ...]]
    preamble: Preamble


def find_layout(lines: Sequence[str]) -> Layout:
    """Work out the layout from a file's first lines."""
    numbered = [(number, line) for number, line in enumerate(lines) if not FILLER.fullmatch(line)]
    # Alone, two quotes are a spreadsheet's empty row.
    numbered = [
        (n, line) for n, line in numbered if line != '""' or lines[max(n - 1, 0) : n + 2].count(line) > 1
    ]
    filled = [line for _, line in numbered[: MAX_PREAMBLE_LINES + _SAMPLE_ROWS]]
    voters = [line for line in filled[len(filled) // 2 :] if not line.startswith("#")][-_VOTING_ROWS:]
    dialect = _find_dialect(filled, voters)
    rows = [dialect.cells(line.removeprefix("# ")) for line in filled]
    if any(len(row) > MAX_CHANNELS for row in rows):
        raise RecordingError(f"it has over {MAX_CHANNELS} columns; a recording needs one sample to a row")
    votes = zip_longest(*map(dialect.cells, voters), fillvalue="")
    valued = [
        index for index, cells in enumerate(votes) if _mostly([is_value(c) or _is_gap(c) for c in cells])
    ]
    start = _first_data_row(
        filled[:MAX_PREAMBLE_LINES], rows, [0] if dialect.separator == UNSPLIT else valued
    )
    if start is None:
        raise RecordingError("it has no rows of plain numbers, and is not a WFDB, EDF or DICOM file")
    titles, above, start = _find_header(filled[:start], rows[:start], dialect, valued)
    if titles and set("".join(rows[start])) == {"-"} and start + 1 < len(rows):
        start += 1
    sample = list(zip_longest(*rows[start:], fillvalue=""))
    if titles and any(_mostly([bool(cell) for cell in column]) for column in sample[len(titles) :]):
        raise RecordingError(
            "its rows have more cells than its header; with decimal commas, separate them by semicolons"
        )
    return Layout(dialect, numbered[start][0], titles, sample, read_preamble(filled[:above]))


def _mostly(answers: Sequence[bool]) -> bool:
    return sum(answers) * 2 > len(answers)


def _is_gap(cell: str) -> bool:
    return bool(cell) and cell in NO_VALUE


def _first_data_row(lines: list[str], rows: list[list[str]], valued: list[int]) -> int | None:
    # In a table of one column, rows of two quotes are missing samples.
    empty = None if is_apple_watch(lines) else '""'
    found = (
        i for i, line in enumerate(lines) if line == empty or (line[:2] != "# " and _is_data(rows[i], valued))
    )
    return next(found, None)


def _is_data(row: list[str], valued: list[int]) -> bool:
    cells = [row[index] for index in valued if index < len(row) and row[index]]
    # A title or a setting may hold a date, but then has words before it.
    worded = len(valued) == 1 and bool(cells) and not is_number(cells[0]) and cells[0][0].isalpha()
    if worded:
        return _is_gap(cells[0])
    return bool(cells) and all(_is_gap(cell) or is_number(cell) or _is_moment(cell) for cell in cells)


def _is_moment(cell: str) -> bool:
    return is_value(cell) and not re.match(r"\W*[^\W\d]{4}", cell)


def _find_dialect(filled: list[str], voters: list[str]) -> Dialect:
    whole = Dialect(UNSPLIT)
    if _mostly([is_number(cell) or cell in NO_VALUE for line in voters for cell in whole.cells(line)]):
        if _is_one_column(filled, voters):
            return whole
        return Dialect(",")
    quote = "'" if any(line.lstrip().startswith("'") for line in filled[:_VOTING_ROWS]) else '"'

    def score(dialect: Dialect) -> float:
        rows = [dialect.cells(line) for line in voters]
        if not _mostly([len(row) > 1 for row in rows]):
            return -1
        cells = [cell for row in rows for cell in row if cell]
        return sum(is_number(cell) or cell in NO_VALUE or _is_moment(cell) for cell in cells) / max(
            len(cells), 1
        )

    dialects = [Dialect(separator, quote) for separator in _SEPARATORS]
    # A space also stands inside dates and notes, so it separates only where nothing else does as well.
    best = max(dialects[:-1], key=score)
    return dialects[-1] if score(best) <= 0 or score(best) < score(dialects[-1]) == 1 else best


def _is_one_column(filled: list[str], voters: list[str]) -> bool:
    """Tell `57,992`, a number with a decimal comma, from the same row as two whole numbers."""
    whole = Dialect(UNSPLIT)
    above = []
    for line in filled[:MAX_PREAMBLE_LINES]:
        if is_number(whole.cells(line)[0]):
            break
        above.append(line)
    if is_apple_watch(above):
        return True
    if above and not states_setting(above[-1]):
        return sum(map(bool, Dialect(",").cells(above[-1]))) < 2 or not any("," in line for line in voters)
    numbers = [line.strip(_SEPARATORS) for line in filled[len(above) :]]
    return not _mostly(["," in whole.cells(line)[0] for line in voters]) or any(
        map(_DECIMAL_COMMA_SIGN.search, numbers)
    )


def _find_header(
    lines: list[str], rows: list[list[str]], dialect: Dialect, valued: list[int]
) -> tuple[list[str], int, int]:
    """Give the columns' titles, and how many lines lie above the header and above the first row of data."""
    end = len(rows)
    if dialect.separator == UNSPLIT:
        return _single_header(lines, rows)

    def is_titles(index: int) -> bool:
        cells = [rows[index][column] for column in valued if column < len(rows[index])]
        named = len(cells) >= min(len(valued), 2) and bool(cells[-1]) and not any(map(is_value, cells))
        return named and not states_setting(lines[index])

    last = next((index for index in reversed(range(end)) if is_titles(index)), None)
    if last is None:
        return [], end, end
    units = [cell.strip("()[] ") for cell in rows[last]]
    if last and is_titles(last - 1) and _is_units_row(units, rows[last - 1]):
        pairs = zip_longest(rows[last - 1], units, fillvalue="")
        return (
            [f"{name} ({unit})" if unit and "(" not in name else name for name, unit in pairs],
            last - 1,
            last + 1,
        )
    return rows[last], last, last + 1


def _is_units_row(cells: list[str], row_above: list[str]) -> bool:
    """A lead named V is no unit, unless the row holds nothing else like a name."""
    voltages = [cell for cell in cells if microvolts_per(cell)]
    if any(cell.upper() != "V" for cell in voltages):
        return True
    return all(row_above[1:]) and all(cell in ("", "-", "V", "s", "ms", "sec", "seconds") for cell in cells)


def _single_header(lines: list[str], rows: list[list[str]]) -> tuple[list[str], int, int]:
    end = len(rows)
    if end and re.search(r"\d[.,]\d+\W*$", rows[-1][0]) and not states_setting(lines[-1]):
        # A damaged first sample, which the reader will name.
        return _single_header(lines[:-1], rows[:-1])
    if not end or is_apple_watch(lines) or states_setting(lines[-1]):
        return [], end, end
    title = rows[-1][0]
    if end > 1 and microvolts_per(title.strip("()[] ")) and not states_setting(lines[-2]):
        return [f"{rows[-2][0]} ({title.strip('()[] ')})"], end - 2, end
    return [title], end - 1, end

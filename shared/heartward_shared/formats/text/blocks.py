"""Parsing a table's rows, a few megabytes at a time."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from heartward_shared.formats.recording import RecordingError
from heartward_shared.formats.text.cells import NO_VALUE, decimal_mark_of, plain, to_number
from heartward_shared.formats.text.columns import Column, Role
from heartward_shared.formats.text.layout import FILLER, UNSPLIT, Layout

# Sixty-four characters for each of the most columns allowed.
MAX_LINE_CHARACTERS = 65_536
_BLOCK_CHARACTERS = 1 << 21
_HEAD_CHARACTERS = 1 << 18


def read_head(path: Path) -> list[str]:
    """The file's first lines."""
    with _open(path) as file:
        head = _read_lines(file, _HEAD_CHARACTERS)
    if "\0" in head:
        raise RecordingError("it is not a WFDB, EDF or DICOM file, nor text in UTF-8")
    if not head.strip():
        raise RecordingError("it is empty")
    return head.split("\n")


def read_blocks(path: Path, layout: Layout, columns: Sequence[Column]) -> Iterator[list[NDArray[Any]]]:
    """Give an array for each column: floats with NaN for no value, or text for written times."""
    marks = [
        None if column.role is Role.WRITTEN_TIME else decimal_mark_of(column.sample) for column in columns
    ]
    with _open(path) as file:
        for _ in range(layout.lines_above):
            file.readline()
        first_line = layout.lines_above + 1
        following = _read_lines(file, _BLOCK_CHARACTERS)
        while text := following:
            following = _read_lines(file, _BLOCK_CHARACTERS)
            if not following:
                text = _without_tail(text, layout, columns)
            try:
                arrays = _parse_quickly(text, layout, columns, marks)
            except ValueError:
                arrays = _parse_carefully(text, first_line, layout, columns, marks)
            if len(arrays[0]):
                yield arrays
            first_line += text.count("\n")


def _open(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def _read_lines(file: TextIO, characters: int) -> str:
    text = file.read(characters)
    rest = file.readline(MAX_LINE_CHARACTERS)
    if len(rest) == MAX_LINE_CHARACTERS and "\0" not in text:
        raise RecordingError(
            f"it has a line of over {MAX_LINE_CHARACTERS:,} characters; a recording needs one sample to a row"
        )
    return plain(text + rest)


def _without_tail(text: str, layout: Layout, columns: Sequence[Column]) -> str:
    """Drop the empty rows at a file's end, and a last row of which a stopped logger wrote only the start."""
    end = text.rfind("\n") + 1
    if len(layout.dialect.cells(text[end:])) > max(column.index for column in columns):
        end = len(text)
    while end and FILLER.fullmatch(text[(start := text.rfind("\n", 0, end - 1) + 1) : end].rstrip("\n")):
        end = start
    return text[:end]


def _is_skipped(line: str, *, timed: bool) -> bool:
    """Without a clock to show the gap, a row of empty cells must count as a missing sample."""
    return FILLER.fullmatch(line) is not None if timed else not line.strip()


def _parse_quickly(
    text: str, layout: Layout, columns: Sequence[Column], marks: Sequence[str | None]
) -> list[NDArray[Any]]:
    """Parse in C. Raises ValueError on any cell that is not plain."""
    separator, quote = layout.dialect.separator, layout.dialect.quote
    if len(set(marks) - {None}) > 1 or "\0" in text:
        raise ValueError("not one plain dialect")
    table = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=r"\s+" if separator == " " else separator,
        quotechar=quote,
        decimal=next(mark for mark in marks if mark),
        skipinitialspace=True,
        header=None,
        usecols=[column.index for column in columns],
        dtype={
            column.index: np.float64 if mark else object for column, mark in zip(columns, marks, strict=True)
        },
        na_values=NO_VALUE,
        keep_default_na=False,
        low_memory=False,
    )
    if len(columns) > 1 and table.isna().all(axis=1).any() and (tidy := FILLER.sub("", text)) != text:
        return _parse_quickly(tidy, layout, columns, marks)
    # A stray quote would swallow the rows up to the next one.
    if quote in text and separator != UNSPLIT and len(table) != len(re.findall(r"(?m)^[ \t]*\S", text)):
        raise ValueError("a cell spans lines")
    return [table[column.index].to_numpy() for column in columns]


def _parse_carefully(
    text: str, first_line: int, layout: Layout, columns: Sequence[Column], marks: Sequence[str | None]
) -> list[NDArray[Any]]:
    """Parse cell by cell, allowing comments and grouped digits, and naming any that is no number."""
    parsed: list[list[float | str | None]] = [[] for _ in columns]
    for number, line in enumerate(text.split("\n"), first_line):
        cells = layout.dialect.cells(line)
        if _is_skipped(line, timed=len(columns) > 1) or (line.startswith("#") and cells[0] not in NO_VALUE):
            continue
        for column, mark, values in zip(columns, marks, parsed, strict=True):
            cell = cells[column.index] if column.index < len(cells) else ""
            try:
                values.append(to_number(cell, mark) if mark else None if cell in NO_VALUE else cell)
            except ValueError:
                name = column.name or column.index + 1
                raise RecordingError(
                    f"line {number}: {cell[:40]!r} in column {name!r} is not a number"
                ) from None
    return [
        np.array(values, np.float64 if mark else object) for values, mark in zip(parsed, marks, strict=True)
    ]

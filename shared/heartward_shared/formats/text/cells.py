"""Numbers as the world's locales and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Sequence

from heartward_shared.formats.recording import RecordingError

NO_VALUE = frozenset(
    spelling
    for word in (
        "",
        "-",
        "--",
        "?",
        "NaN",
        "-NaN",
        "NA",
        "N/A",
        "null",
        "None",
        "#N/A",
        "#DIV/0!",
        "#VALUE!",
        "#NUM!",
    )
    for spelling in (word, word.lower(), word.upper())
) | {"inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity"}

_NUMBER = re.compile(r"[-+]?(?:\d{1,3}(?:[.,' ]\d{3})+(?:[.,]\d*)?|\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{other}' ]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_CLOCK = re.compile(r"\d:\d\d")
_FOREIGN = re.compile(r"[^\x00-\x7f]")
# The minus sign, Arabic separators, the Swiss thousands mark, and the marks of writing direction.
_PLAIN = {
    "\u2212": "-",
    "\u066b": ".",
    "\u066c": " ",
    "\u2019": "'",
    "\u200e": "",
    "\u200f": "",
    "\u061c": "",
}
# With decimals, one value in a thousand is whole. This many whole ones mean that the mark groups thousands.
_WHOLE_SHARE = 0.1


def plain(text: str) -> str:
    """Put digits, signs and spaces of other scripts into ASCII."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    for character in set(_FOREIGN.findall(text)):
        ascii_form = str(int(character)) if character.isdecimal() else _PLAIN.get(character, character)
        text = text.replace(character, ascii_form)
    return text


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Whether the cell is a number, or holds a time of day."""
    return is_number(cell) or _CLOCK.search(cell) is not None


def to_number(cell: str, decimal_mark: str) -> float:
    """Read a cell, giving NaN for one that has no value. Raises ValueError."""
    if cell in NO_VALUE:
        return math.nan
    if _GROUPED[decimal_mark].fullmatch(cell):
        cell = re.sub(rf"[^-\d{decimal_mark}]", "", cell)
    if not is_number(cell):
        raise ValueError(cell)
    return float(cell.replace(decimal_mark, "."))


def decimal_mark_of(cells: Sequence[str]) -> str:
    """Tell a column's decimal mark from its cells."""
    numbers = [cell for cell in cells if is_number(cell)]
    for mark, other in (".,", ",."):
        if any(cell.count(mark) == 1 and not _GROUPED[other].fullmatch(cell) for cell in numbers):
            return mark
        if any(cell.count(other) > 1 for cell in numbers):
            return mark
    marked = [cell for cell in numbers if "." in cell or "," in cell]
    if marked and ("," in marked[0] or len(marked) < (1 - _WHOLE_SHARE) * len(numbers)):
        raise RecordingError(
            f"the mark in {marked[0]!r} could be decimal or group thousands; save it without grouping"
        )
    return "."

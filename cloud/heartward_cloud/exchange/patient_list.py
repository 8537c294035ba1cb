"""Reading a list of patients as people save it from a spreadsheet."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from heartward_cloud.errors import InvalidError

DateOrder = Literal["dmy", "mdy"]

# A large hospital's beds. They are admitted in one transaction.
MAX_PATIENTS = 2000
# Far more than any report's title.
MAX_LINES_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"
_TITLES = {
    "name": ("name", "patient", "patientname", "fullname"),
    "first_name": ("firstname", "givenname", "forename"),
    "last_name": ("lastname", "familyname", "surname"),
    "record_number": (
        "recordnumber",
        "recordno",
        "mrn",
        "medicalrecordnumber",
        "hospitalnumber",
        "patientid",
    ),
    "birth_date": ("birthdate", "dateofbirth", "dob", "born", "birthday"),
    "sex": ("sex", "gender"),
    "ward": ("ward",),
    "bed": ("bed", "bednumber", "bedno"),
}
_FIELD_OF_TITLE = {title: field for field, titles in _TITLES.items() for title in titles}
_SEXES = {"f": "female", "female": "female", "m": "male", "male": "male", "o": "other", "other": "other"}
_NO_VALUE = frozenset({"", "-", "--", "?", "n/a", "#n/a", "na", "null", "none", "nan", "unknown"})
_TIME_OF_DAY = re.compile(r"[ T]+\d\d?:\d\d.*")
_NUMERIC_DATE = re.compile(r"(\d\d?) (\d\d?) (\d{4})")
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_TOTALS = re.compile(r"(grand )?(totals?|sum|count)\b\W*\d*", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class PatientList:
    """Each patient's fields by the number of their line, and the titles of the columns that were not read."""

    rows: dict[int, dict[str, object]]
    ignored_columns: list[str]


def read_patient_list(content: bytes, date_order: DateOrder | None = None) -> PatientList:
    """Read the whole file, or refuse it with the line and the cause."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidError('the file is not UTF-8 text: save it as "CSV UTF-8"') from None
    lines = list(io.StringIO(unicodedata.normalize("NFC", text), newline=None))
    above, separator, titles = _find_header(lines)
    fields = list(map(_field_of, titles))
    if repeated := [
        title for title, field in zip(titles, fields, strict=True) if field and fields.count(field) > 1
    ]:
        raise InvalidError(f"the columns {' and '.join(map(repr, repeated[:2]))} mean the same: remove one")
    rows: dict[int, dict[str, str]] = {}
    for number, cells in _rows(lines, above + 1, separator):
        if cells != titles:
            rows[number] = _fields(number, cells, fields)
        if len(rows) > MAX_PATIENTS:
            raise InvalidError(f"a file may hold {MAX_PATIENTS:,} patients at most")
    if not rows:
        raise InvalidError("there are no patients under the header")
    order = date_order or _evident_order([row["birth_date"] for row in rows.values() if "birth_date" in row])
    return PatientList(
        {number: _typed(number, row, order) for number, row in rows.items()},
        [title for title, field in zip(titles, fields, strict=True) if title and not field],
    )


def _field_of(title: str) -> str | None:
    return _FIELD_OF_TITLE.get(
        re.sub(r"\([^()]*\)|[\W_]", "", unicodedata.normalize("NFKC", title).casefold())
    )


def _tidy(cells: Sequence[str]) -> list[str]:
    return [" ".join(cell.split()) for cell in cells]


def _find_header(lines: Sequence[str]) -> tuple[int, str, list[str]]:
    best, most = None, 0
    for index, line in enumerate(lines[:MAX_LINES_ABOVE_HEADER]):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                titles = _tidy(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
                known = set(filter(None, map(_field_of, titles)))
                if known & {"name", "last_name"} and len(known) > most:
                    best, most = (index, separator, titles), len(known)
    if best is None:
        raise InvalidError(
            "no header was found: the file needs a column titled name, and may have record_number, "
            "birth_date, sex, ward and bed, separated by commas, semicolons or tabs"
        )
    return best


def _rows(lines: Sequence[str], above: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True)
    number = above + 1
    try:
        for cells in reader:
            tidy = _tidy(cells)
            if any(re.search(r"\w", cell) for cell in tidy) and not tidy[0].startswith("#"):
                if any(cell.count(separator) > 1 and "\n" in cell for cell in cells):
                    raise InvalidError(f"line {number}: a quotation mark is opened and not closed")
                if not _TOTALS.fullmatch(next(filter(None, tidy))):
                    yield number, tidy
            number = above + reader.line_num + 1
    except csv.Error as error:
        raise InvalidError(f"line {number}: {error}") from None


def _fields(number: int, cells: Sequence[str], fields: Sequence[str | None]) -> dict[str, str]:
    if any(cells[len(fields) :]):
        raise InvalidError(
            f"line {number} has more cells than the header: put quotes around a name with a comma"
        )
    row = {
        field: cell
        for field, cell in zip(fields, cells, strict=False)
        if field and cell and (field.endswith("name") or cell.casefold() not in _NO_VALUE)
    }
    first, name, last = (row.pop(part, "") for part in ("first_name", "name", "last_name"))
    # Beside only one of the two, "name" is the other, or else the whole.
    row["name"] = (
        name if name and first in name and last in name else " ".join(filter(None, (first, name, last)))
    )
    if not row["name"]:
        raise InvalidError(f"line {number} has no name")
    if len(row) == 1 and len(set(filter(None, fields)) - {"name", "first_name", "last_name"}) > 1:
        raise InvalidError(f"line {number} has only {row['name'][:40]!r}: if that is a patient, add a detail")
    return row


def _date_words(cell: str) -> str:
    plain = _TIME_OF_DAY.sub("", unicodedata.normalize("NFKC", cell))
    plain = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", plain)
    return " ".join(re.findall(r"\d+|[A-Za-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", plain)))


def _evident_order(cells: Sequence[str]) -> DateOrder | None:
    """Tell day from month by a date that reads only one way. Dates with dots have the day first."""
    pairs = [
        (int(found[1]), int(found[2]))
        for cell in cells
        if (found := _NUMERIC_DATE.fullmatch(_date_words(cell)))
    ]
    day_first, month_first = any(pair[0] > 12 for pair in pairs), any(pair[1] > 12 for pair in pairs)
    if day_first != month_first:
        return "dmy" if day_first else "mdy"
    return "dmy" if not month_first and all("." in cell for cell in cells) else None


def _date(number: int, cell: str, order: DateOrder | None) -> date:
    words = _date_words(cell)
    formats: Sequence[str] = _DATE_FORMATS
    if numeric := _NUMERIC_DATE.fullmatch(words):
        if order is None and int(numeric[1]) != int(numeric[2]):
            raise InvalidError(
                f"line {number}: {cell!r} could have day or month first: set date_order to dmy or mdy"
            )
        formats = ["%m %d %Y" if order == "mdy" else "%d %m %Y"]
    for form in formats:
        with suppress(ValueError):
            return datetime.strptime(f"{words} Z", f"{form} %z").date()
    raise InvalidError(f"line {number}: {cell[:40]!r} is not a date with a full year, such as 1951-03-14")


def _typed(number: int, row: dict[str, str], order: DateOrder | None) -> dict[str, object]:
    typed: dict[str, object] = dict(row)
    if "birth_date" in row:
        typed["birth_date"] = _date(number, row["birth_date"], order)
    if "sex" in row:
        if row["sex"].casefold() not in _SEXES:
            raise InvalidError(f"line {number}: sex must be female, male or other, not {row['sex'][:40]!r}")
        typed["sex"] = _SEXES[row["sex"].casefold()]
    if _ROUNDED_NUMBER.fullmatch(row.get("record_number", "")):
        raise InvalidError(
            f"line {number}: a spreadsheet has rounded its record number: format that column as text"
        )
    return typed

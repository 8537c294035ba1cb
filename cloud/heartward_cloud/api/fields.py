"""The types that requests and responses share: text, times and pages."""

import base64
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Generic, TypeVar, overload

import msgspec
from fastapi import Path, Query
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints

from heartward_cloud.errors import InvalidError
from heartward_shared.clock import to_datetime, to_us
from heartward_shared.frames import ID_PATTERN, MAX_NUMBER, Identifier, Number
from heartward_shared.wire import DECODE_ERRORS

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
# Control characters have no place in a name, and PostgreSQL cannot store the first of them.
_ONE_LINE = r"^[^\x00-\x1f\x7f]*$"

Item = TypeVar("Item")
Key = TypeVar("Key")

Id = Annotated[str, StringConstraints(pattern=ID_PATTERN)]
PathId = Annotated[str, Path(pattern=ID_PATTERN)]
Line = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=_ONE_LINE)
]
Note = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000, pattern=r"^[^\x00]*$")
]
# Times beyond what can be stored mean "from the start" or "for ever".
Moment = Annotated[
    AwareDatetime, AfterValidator(lambda moment: to_datetime(min(max(to_us(moment), 0), MAX_NUMBER)))
]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE, description="The most items to give.")]
Cursor = Annotated[str | None, Query(max_length=300, description="The `next` of the page before.")]
# The key of most lists: a time, and an id to break ties.
TIME_AND_ID: type[tuple[int, str]] = tuple[Number, Identifier]


class Body(BaseModel):
    """A request body. A misspelt field is refused rather than ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Page(BaseModel, Generic[Item]):
    """Part of a list."""

    items: list[Item]
    next: str | None = Field(description="Pass this as `cursor` for the next page; null on the last.")


@overload
def at(time_us: int) -> datetime: ...
@overload
def at(time_us: int | None) -> datetime | None: ...
def at(time_us: int | None) -> datetime | None:
    """Turn a stored time into a response's."""
    return None if time_us is None else to_datetime(time_us)


def span_us(start: datetime | None, end: datetime | None) -> tuple[int, int]:
    """Turn a request's optional bounds into a span."""
    start_us, end_us = 0 if start is None else to_us(start), MAX_NUMBER if end is None else to_us(end)
    if end_us < start_us:
        raise InvalidError("end is before start")
    return start_us, end_us


def read_cursor(cursor: str | None, kind: type[Key]) -> Key | None:
    """Give the key of the last item of the page before."""
    if cursor is None:
        return None
    try:
        return msgspec.msgpack.decode(base64.urlsafe_b64decode(cursor + "=="), type=kind)
    except (ValueError, *DECODE_ERRORS):
        raise InvalidError("the cursor is not one that this list gave") from None


def cut_page(
    rows: Sequence[Item], limit: int, key: Callable[[Item], object]
) -> tuple[Sequence[Item], str | None]:
    """Cut `limit` + 1 rows to a page and its `next`."""
    if len(rows) <= limit:
        return rows, None
    return rows[:limit], base64.urlsafe_b64encode(
        msgspec.msgpack.encode(key(rows[limit - 1]))
    ).decode().rstrip("=")

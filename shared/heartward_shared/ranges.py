"""Sets of sequence numbers, held as ranges."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Self


class RangeSet:
    """A set of integers whose size in memory follows its gaps, not its members. Ranges are inclusive."""

    __slots__ = ("_firsts", "_lasts")

    def __init__(self, ranges: Iterable[tuple[int, int]] = ()) -> None:
        self._firsts: list[int] = []
        self._lasts: list[int] = []
        for first, last in ranges:
            self.add(first, last)

    @classmethod
    def of(cls, ascending: Sequence[int]) -> Self:
        """Hold some different numbers, which costs next to nothing if they have no gap."""
        if ascending and ascending[-1] - ascending[0] + 1 == len(ascending):
            return cls([(ascending[0], ascending[-1])])
        return cls(zip(ascending, ascending, strict=True))

    def add(self, first: int, last: int | None = None) -> None:
        """Add a range, or the one number `first`."""
        last = first if last is None else last
        if last < first:
            return
        if self._lasts and self._lasts[-1] == first - 1:
            # Frames nearly always come in order.
            self._lasts[-1] = last
            return
        start = bisect_left(self._lasts, first - 1)
        stop = bisect_right(self._firsts, last + 1)
        if start < stop:
            first = min(first, self._firsts[start])
            last = max(last, self._lasts[stop - 1])
        self._firsts[start:stop] = (first,)
        self._lasts[start:stop] = (last,)

    def discard(self, first: int, last: int) -> None:
        """Remove whatever is held of a range."""
        start, stop = self._overlapping(first, last)
        if start >= stop:
            return
        edges = ((self._firsts[start], first - 1), (last + 1, self._lasts[stop - 1]))
        kept = [(low, high) for low, high in edges if low <= high]
        self._firsts[start:stop] = [low for low, _ in kept]
        self._lasts[start:stop] = [high for _, high in kept]

    def within(self, first: int, last: int) -> list[tuple[int, int]]:
        """The parts of a range that are held."""
        return [
            (max(first, self._firsts[index]), min(last, self._lasts[index]))
            for index in range(*self._overlapping(first, last))
        ]

    def _overlapping(self, first: int, last: int) -> tuple[int, int]:
        if last < first:
            return 0, 0
        return bisect_left(self._lasts, first), bisect_right(self._firsts, last)

    @property
    def range_count(self) -> int:
        """How many separate ranges there are."""
        return len(self._firsts)

    def __contains__(self, number: int) -> bool:
        index = bisect_left(self._lasts, number)
        return index < len(self._firsts) and self._firsts[index] <= number

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """Give the ranges in order."""
        return zip(self._firsts, self._lasts, strict=True)

    @property
    def size(self) -> int:
        """How many numbers are held."""
        return sum(self._lasts) - sum(self._firsts) + len(self._firsts)

    def __bool__(self) -> bool:
        return bool(self._firsts)

    def __repr__(self) -> str:
        return f"RangeSet({list(self)})"

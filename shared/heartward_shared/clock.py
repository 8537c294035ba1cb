"""Time as whole microseconds since the Unix epoch, and the clock that services are handed."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

US_PER_S = 1_000_000
DAY_US = 86_400 * US_PER_S
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Clock = Callable[[], int]


def now_us() -> int:
    """Read the system clock."""
    return time.time_ns() // 1000


def to_us(moment: datetime) -> int:
    """Convert a zoned time exactly."""
    return (moment - _EPOCH) // timedelta(microseconds=1)


def to_datetime(time_us: int) -> datetime:
    """Convert to UTC exactly."""
    return _EPOCH + timedelta(microseconds=time_us)

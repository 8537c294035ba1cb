"""Limits on how fast one sender may send."""

import time
from collections.abc import Callable


class TokenBucket:
    """Allows `rate_per_s` on average, and up to `burst` at once."""

    def __init__(self, rate_per_s: float, burst: float, timer: Callable[[], float] = time.monotonic) -> None:
        self._rate_per_s = rate_per_s
        self._burst = burst
        self._timer = timer
        self._tokens = burst
        self._counted_s = timer()

    def take(self, cost: float) -> bool:
        """Spend `cost` if that much is allowed now, and say whether it was."""
        now_s = self._timer()
        self._tokens = min(self._burst, self._tokens + (now_s - self._counted_s) * self._rate_per_s)
        self._counted_s = now_s
        if cost > self._tokens:
            return False
        self._tokens -= cost
        return True

    def charge(self, cost: float) -> None:
        """Spend a cost that is known only afterwards. Nothing is allowed until any debt is repaid."""
        self._tokens -= cost

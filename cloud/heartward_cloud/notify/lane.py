"""What waits for one recipient. Each has a lane of its own, so that none can hold up another."""

from collections.abc import Iterator
from heapq import heappop, heappush

from heartward_cloud.notify.audience import RANK
from heartward_cloud.notify.deliveries import Delivery
from heartward_shared.alerts import Priority
from heartward_shared.clock import US_PER_S

# Few enough for any receiver. The rest of the room is kept for a high alert's first attempt.
MAX_SENDING = 4
MAX_SENDING_HIGH = 32
# Retries wait 1, 2, 4... seconds, up to this.
MAX_BACKOFF_US = 30 * US_PER_S
# One hiccup is no failure. Three take about 3 s; a receiver that hangs is caught by the time instead.
FAILING_AFTER_ATTEMPTS = 3
FAILING_AFTER_US = 30 * US_PER_S


def _backoff_us(failures: int) -> int:
    return min(US_PER_S << min(failures - 1, 10), MAX_BACKOFF_US)


class Lane:
    """New messages go at once, the most urgent first. While the recipient fails, retries go one by one."""

    def __init__(self) -> None:
        self.pending: dict[str, Delivery] = {}
        self._fresh: list[tuple[int, int, str]] = []
        self._retries: list[tuple[int, str]] = []
        self._added = 0
        self._sending: set[str] = set()
        self._failures = 0
        self._retry_us = 0
        self._stuck: set[str] = set()
        self._cause: str | None = None

    def add(self, delivery: Delivery) -> None:
        """Queue a message."""
        self.pending[delivery.id] = delivery
        self._added += 1
        heappush(self._fresh, (RANK[delivery.priority], self._added, delivery.id))

    def take_due(self, now_us: int) -> Iterator[Delivery]:
        """Give the messages to try now. Each must come back to `finished` or `retry`."""
        while self._fresh and len(self._sending) < (
            MAX_SENDING_HIGH if self._fresh[0][0] == RANK[Priority.HIGH] else MAX_SENDING
        ):
            yield self._begin(heappop(self._fresh)[2])
        while (
            self._retries
            and now_us >= max(self._retries[0][0], self._retry_us)
            and len(self._sending) < (1 if self._failures else MAX_SENDING)
        ):
            yield self._begin(heappop(self._retries)[1])

    def _begin(self, delivery_id: str) -> Delivery:
        self._sending.add(delivery_id)
        return self.pending[delivery_id]

    def finished(self, delivery: Delivery, now_us: int) -> None:
        """Let go of a message that was delivered or, if it has a cause, given up."""
        del self.pending[delivery.id]
        self._sending.remove(delivery.id)
        self._stuck.discard(delivery.id)
        if delivery.cause is None:
            self._failures = self._retry_us = 0
        else:
            self._note_failure(delivery, now_us)

    def retry(self, delivery: Delivery, now_us: int) -> None:
        """Take back a message whose attempt failed."""
        self._sending.remove(delivery.id)
        self.pending[delivery.id] = delivery
        if delivery.attempts >= FAILING_AFTER_ATTEMPTS:
            self._stuck.add(delivery.id)
        heappush(self._retries, (now_us + _backoff_us(delivery.attempts), delivery.id))
        self._note_failure(delivery, now_us)

    def _note_failure(self, delivery: Delivery, now_us: int) -> None:
        self._failures += 1
        self._retry_us, self._cause = now_us + _backoff_us(self._failures), delivery.cause

    def trouble(self, now_us: int) -> str | None:
        """Why messages are not getting through, if they are not."""
        if self._stuck or self._failures >= FAILING_AFTER_ATTEMPTS:
            return self._cause
        oldest = next(iter(self.pending.values()), None)
        if oldest is not None and now_us - oldest.queued_us > FAILING_AFTER_US:
            return self._cause if self._failures else "it is too slow"
        return None

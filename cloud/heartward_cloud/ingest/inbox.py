"""Messages on their way from the broker to Redis. What is dropped here has no receipt, so it is resent."""

from collections import defaultdict, deque
from threading import Lock
from typing import NamedTuple

from heartward_shared import topics
from heartward_shared.rate_limit import TokenBucket

# Above a gateway's whole backlog window, and several seconds of 5,000 patients.
MAX_WAITING_BYTES = 64 * 2**20
# For one gateway and lane in one second: its whole backlog window, or 500 times the traffic of 64 patients.
MAX_BYTES_PER_S = 32 * 2**20
MAX_MESSAGES_PER_S = 2000


class Message(NamedTuple):
    """One message from a gateway."""

    gateway_id: str
    channel: str
    payload: bytes


class Inbox:
    """A bounded queue that drops its oldest, and holds each gateway to a rate."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._waiting: deque[Message] = deque()
        self._waiting_bytes = 0
        self._allowances: defaultdict[str, TokenBucket] = defaultdict(
            lambda: TokenBucket(MAX_BYTES_PER_S, MAX_BYTES_PER_S)
        )
        self._over_rate: set[str] = set()

    def put(self, topic: str, payload: bytes) -> None:
        """Take a message from the broker."""
        gateway_id = topics.owner_of(topic)
        with self._lock:
            if not self._allowances[gateway_id].take(max(len(payload), MAX_BYTES_PER_S / MAX_MESSAGES_PER_S)):
                self._over_rate.add(gateway_id)
                return
            self._waiting.append(Message(gateway_id, topics.channel_of(topic), payload))
            self._waiting_bytes += len(payload)
            while self._waiting_bytes > MAX_WAITING_BYTES:
                self._pop()

    def take(self, max_bytes: int) -> tuple[list[Message], set[str]]:
        """Give the oldest messages up to about a size, and the gateways that have gone over their rate."""
        with self._lock:
            keep_bytes = self._waiting_bytes - max_bytes
            taken: list[Message] = []
            while self._waiting and self._waiting_bytes > keep_bytes:
                taken.append(self._pop())
            over_rate, self._over_rate = self._over_rate, set()
        return taken, over_rate

    def _pop(self) -> Message:
        message = self._waiting.popleft()
        self._waiting_bytes -= len(message.payload)
        return message

    def __bool__(self) -> bool:
        return bool(self._waiting)

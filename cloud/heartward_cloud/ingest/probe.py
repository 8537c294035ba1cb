"""Times the live lane from the broker to Redis, by sending a message of ingest's own along it."""

from heartward_cloud.worker import Every
from heartward_shared import topics
from heartward_shared.clock import US_PER_S, Clock
from heartward_shared.mqtt import Connection
from heartward_shared.topics import Channel

INTERVAL_S = 0.5


class Probe:
    """A queue inside the broker shows in no other way, since gateways' clocks may be wrong."""

    def __init__(self, worker_index: int, clock: Clock) -> None:
        # No gateway can have this id, and so none can publish under it.
        self.sender = f"@ingest-{worker_index}"
        self._clock = clock
        self._every = Every(clock, INTERVAL_S)
        self._newest_back_us: int | None = None

    def send(self, link: Connection) -> None:
        """Send the time, if that is due."""
        if self._every.due():
            link.publish(topics.gateway_topic(self.sender, Channel.REPORT), self._clock().to_bytes(8))

    def receive(self, payload: bytes) -> None:
        """Take one back."""
        self._newest_back_us = int.from_bytes(payload)

    def lag_us(self) -> int:
        """For how long the next has been on its way. That is 0 on a broker that has never let one through."""
        if self._newest_back_us is None:
            return 0
        return max(0, self._clock() - self._newest_back_us - round(INTERVAL_S * US_PER_S))

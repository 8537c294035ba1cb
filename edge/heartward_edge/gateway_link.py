"""A node's standing connection to one gateway, and what it learns of that gateway."""

import logging
import random
from collections import deque
from collections.abc import Callable
from functools import partial

from heartward_edge.selection import GatewayOffer
from heartward_shared import wire
from heartward_shared.clock import Clock
from heartward_shared.endpoint import Endpoint
from heartward_shared.loop_thread import LoopThread
from heartward_shared.messages import BEACON_INTERVAL_S, HELLO_INTERVAL_S, Beacon, Hello, Receipts
from heartward_shared.mqtt import TICK_S, Connection
from heartward_shared.sender import Route
from heartward_shared.topics import BEACON, Channel, device_topic

logger = logging.getLogger(__name__)

# A gateway is taken for dead after three missed beacons, which leaves time to move within 5 s.
DEAD_TICKS = round(3 * BEACON_INTERVAL_S / TICK_S)
LATE_TICKS = round(1.5 * BEACON_INTERVAL_S / TICK_S)
HELLO_TICKS = round(HELLO_INTERVAL_S / TICK_S)
# Link quality remembers about the last half minute.
QUALITY_SMOOTHING = TICK_S / 30
# A round trip up to the first value is as good as any; one longer by the second halves the quality.
GOOD_ROUND_TRIP_S = 0.05
HALVING_DELAY_S = 0.25
# Each node rates each link a little differently, so that a ward does not rush to one of two equals.
LEAST_LIKING = 0.9
# Of these the least delayed beacon is used, so that a slow network is not taken for a wrong clock.
CLOCK_BEACONS = 4
# A busy node reads its beacons late, which looks just like a clock that is ahead. That takes more proof.
CLOCK_AHEAD_BEACONS = 30


class GatewayLink:
    """Kept open even while another gateway is used, so that moving needs no handshake."""

    def __init__(
        self,
        device: str,
        endpoint: Endpoint,
        thread: LoopThread,
        clock: Clock,
        on_change: Callable[["GatewayLink"], None],
        on_receipts: Callable[[Receipts], None],
    ) -> None:
        self.beacon: Beacon | None = None
        self._device = device
        self._clock = clock
        self._on_change = on_change
        self._on_receipts = on_receipts
        self._joined = False
        self._quality = 1.0
        self._liking = random.uniform(LEAST_LIKING, 1)
        self._was_heard = False
        self._quiet_ticks = 0
        self._ticks_to_hello = 0
        self._offsets_us: deque[int] = deque(maxlen=CLOCK_AHEAD_BEACONS)
        self.connection = Connection(
            endpoint,
            subscriptions=[BEACON, device_topic(device, Channel.RECEIPTS)],
            on_message=self._received,
            on_disconnect=self._lost,
            thread=thread,
        )
        self.route = Route(self.connection, partial(device_topic, device))

    def offer(self) -> GatewayOffer | None:
        """What the gateway offers, or None if it is not heard."""
        if (beacon := self.beacon) is None:
            return None
        energy = 1.0 if beacon.battery_percent is None else beacon.battery_percent / 100
        return GatewayOffer(
            self._quality * self._liking, beacon.load_percent / 100, energy, beacon.reaches_cloud
        )

    @property
    def clock_offset_us(self) -> int | None:
        """How far the gateway's clock is ahead of the node's, once enough beacons have come."""
        offsets_us = list(self._offsets_us)
        if self.beacon is None or len(offsets_us) < CLOCK_BEACONS:
            return None
        if (recent_us := max(offsets_us[-CLOCK_BEACONS:])) >= 0:
            return recent_us
        return min(0, max(offsets_us)) if len(offsets_us) == CLOCK_AHEAD_BEACONS else 0

    def set_joined(self, joined: bool) -> None:
        """Tell the gateway whether the node's frames now go through it."""
        self._joined = joined
        self._greet()

    def tick(self) -> None:
        """Let TICK_S pass."""
        self._quiet_ticks += 1
        if self._was_heard:
            self._quality += QUALITY_SMOOTHING * (self._quality_now() - self._quality)
        if self.beacon is None:
            return
        self._ticks_to_hello -= 1
        if self._quiet_ticks > DEAD_TICKS:
            self._lost()
        elif self._ticks_to_hello <= 0:
            self._greet()

    def _quality_now(self) -> float:
        if self.beacon is None or self._quiet_ticks > LATE_TICKS:
            return 0.0
        delay_s = max(0.0, (self.connection.round_trip_s or 0.0) - GOOD_ROUND_TRIP_S)
        return 1 / (1 + delay_s / HALVING_DELAY_S)

    def _greet(self) -> None:
        self._ticks_to_hello = HELLO_TICKS
        hello = Hello(self._joined, 100 * self._quality)
        self.connection.publish(device_topic(self._device, Channel.HELLO), wire.encode(hello))

    def _received(self, topic: str, payload: bytes) -> None:
        try:
            if topic == BEACON:
                self._heard(wire.decode(payload, Beacon))
            else:
                self._on_receipts(wire.decode(payload, Receipts))
        except wire.WireError as error:
            logger.warning("Ignored a message from %s: %s", self.connection.endpoint, error)

    def _heard(self, beacon: Beacon) -> None:
        previous, self.beacon = self.beacon, beacon
        self._was_heard = True
        self._quiet_ticks = 0
        self._offsets_us.append(beacon.time_us - self._clock())
        if previous is None:
            self._on_change(self)

    def _lost(self) -> None:
        self.beacon = None
        self._on_change(self)

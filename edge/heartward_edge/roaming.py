"""Keeps a node's frames pointed at the best gateway."""

import logging
import random
from collections.abc import Callable, Sequence

from heartward_edge.gateway_link import LATE_TICKS, GatewayLink
from heartward_edge.selection import choose_gateway
from heartward_shared.clock import Clock
from heartward_shared.endpoint import Endpoint
from heartward_shared.loop_thread import LoopThread
from heartward_shared.mqtt import TICK_S
from heartward_shared.sender import Sender

logger = logging.getLogger(__name__)

# Nodes compare working gateways at random moments, this far apart on average, so they never move as a herd.
REVIEW_INTERVAL_S = 30.0
# When the cloud itself comes or goes, gateways say so a moment apart. That is no reason to move.
CUT_OFF_TICKS = round(2.5 / TICK_S)


class Roaming:
    """One device's links. Use it on `thread`."""

    def __init__(
        self,
        device: str,
        endpoints: Sequence[Endpoint],
        sender: Sender,
        thread: LoopThread,
        clock: Clock,
        on_join: Callable[[], None],
    ) -> None:
        self.current: GatewayLink | None = None
        self.links = [
            GatewayLink(device, endpoint, thread, clock, self._changed, sender.take_receipts)
            for endpoint in endpoints
        ]
        self._device = device
        self._sender = sender
        self._on_join = on_join
        self._ticks_to_survey = LATE_TICKS
        self._cut_off_ticks = 0
        for link in self.links:
            link.connection.start()

    def close(self) -> None:
        """Disconnect from every gateway."""
        for link in self.links:
            link.connection.close()

    def tick(self) -> None:
        """Let TICK_S pass."""
        for link in self.links:
            link.tick()
        beacons = [link.beacon for link in self.links if link.beacon is not None]
        if beacons and self._ticks_to_survey:
            self._ticks_to_survey -= 1
        if self.current is None or self.current.beacon is None:
            self._join_if_surveyed()
            return
        cut_off = not self.current.beacon.reaches_cloud
        self._sender.backlog_paused = cut_off
        can_do_better = cut_off and any(beacon.reaches_cloud for beacon in beacons)
        self._cut_off_ticks = self._cut_off_ticks + 1 if can_do_better else 0
        if self._cut_off_ticks >= CUT_OFF_TICKS or (
            not cut_off and random.random() < TICK_S / REVIEW_INTERVAL_S
        ):
            self._choose()

    def _changed(self, link: GatewayLink) -> None:
        if link is self.current:
            self._choose()
        elif self.current is None:
            self._join_if_surveyed()

    def _join_if_surveyed(self) -> None:
        # At first, wait to hear the others too: the first beacon to come need not be the best.
        if not self._ticks_to_survey or all(link.beacon is not None for link in self.links):
            self._ticks_to_survey = 0
            self._choose()

    def _choose(self) -> None:
        offers = {link: offer for link in self.links if (offer := link.offer()) is not None}
        best = choose_gateway(offers, self.current)
        if best is self.current:
            return
        if self.current is not None:
            self.current.set_joined(False)
        self.current = best
        if best is None:
            logger.warning("%s has no gateway, and keeps its frames until one is back", self._device)
            self._sender.use(None)
            return
        logger.info("%s joins %s", self._device, best.connection.endpoint)
        best.set_joined(True)
        self._sender.backlog_paused = not offers[best].reaches_cloud
        self._sender.use(best.route)
        self._on_join()

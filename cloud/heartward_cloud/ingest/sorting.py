"""Checking what a gateway sent, and sorting it by shard."""

from collections import defaultdict

from heartward_cloud.buffer.contents import Delivery
from heartward_cloud.buffer.directory import Directory
from heartward_cloud.buffer.streams import shard_of
from heartward_cloud.store.senders import Gateway
from heartward_cloud.store.set_aside import KEPT_BYTES, SetAside
from heartward_cloud.telemetry.metrics import FRAMES_RECEIVED
from heartward_shared import wire
from heartward_shared.frames import Frame
from heartward_shared.messages import Lane

# Enough to see what is wrong with a message, which may hold thousands of bad frames.
MAX_SET_ASIDE_PER_MESSAGE = 20


class Sorter:
    """Gathers one lane's messages into a delivery for each shard and gateway."""

    def __init__(self, directory: Directory, lane: Lane, now_us: int) -> None:
        self._directory = directory
        self._lane = lane
        self._now_us = now_us
        self._deliveries: dict[tuple[int, str], Delivery] = {}

    def add(self, gateway: Gateway, payload: bytes) -> None:
        """Take one message."""
        frames, rejects = wire.decode_batch(payload)
        for frame, raw in frames:
            if (cause := self._objection(gateway, frame)) is None:
                self._delivery(self._directory.shard(frame.device, frame.time_us), gateway.id).frames.append(
                    frame
                )
            else:
                # A live frame may have beaten its device's enrolment here, so only its resend is let go.
                named = (
                    wire.FrameId(frame.device, frame.boot, frame.seq) if self._lane is Lane.BACKLOG else None
                )
                rejects.append(wire.Reject(cause, raw, named))
        if rejects:
            self.set_aside(gateway.id, rejects)

    def set_aside(self, gateway_id: str, rejects: list[wire.Reject]) -> None:
        """Keep bad input for an engineer, and owe a receipt for whatever of it has a name."""
        delivery = self._delivery(shard_of(gateway_id), gateway_id)
        delivery.set_aside += [
            SetAside(self._now_us, gateway_id, reject.cause, reject.raw[:KEPT_BYTES])
            for reject in rejects[:MAX_SET_ASIDE_PER_MESSAGE]
        ]
        delivery.refused += wire.receipts_for(
            reject.frame_id for reject in rejects if reject.frame_id is not None
        )

    def take(self) -> dict[int, list[Delivery]]:
        """Give all that was added since the last call, by shard."""
        entries: defaultdict[int, list[Delivery]] = defaultdict(list)
        for (shard, _), delivery in self._deliveries.items():
            entries[shard].append(delivery)
        FRAMES_RECEIVED.labels(self._lane).inc(sum(len(each.frames) for each in self._deliveries.values()))
        self._deliveries = {}
        return entries

    def _objection(self, gateway: Gateway, frame: Frame) -> str | None:
        device = self._directory.devices.get(frame.device)
        if device is None or device.site != gateway.site:
            return f"device {frame.device} is not enrolled at site {gateway.site}"
        if device.revoked_us is not None and frame.time_us >= device.revoked_us:
            return f"device {frame.device} had been revoked"
        return None

    def _delivery(self, shard: int, gateway_id: str) -> Delivery:
        key = (shard, gateway_id)
        if key not in self._deliveries:
            self._deliveries[key] = Delivery(gateway_id)
        return self._deliveries[key]

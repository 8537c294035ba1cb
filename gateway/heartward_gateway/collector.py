"""The ward side of a gateway: takes what nodes send, and hands them their receipts."""

import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import msgspec

from heartward_gateway.json_form import JsonReader
from heartward_gateway.set_aside import SetAside
from heartward_shared import wire
from heartward_shared.clock import US_PER_S, Clock, to_datetime
from heartward_shared.frames import Frame, kind_of
from heartward_shared.messages import HELLO_INTERVAL_S, Hello, Lane, NodeLink, Receipt, Receipts
from heartward_shared.ranges import RangeSet
from heartward_shared.rate_limit import TokenBucket
from heartward_shared.sender import Sender, lane_for
from heartward_shared.topics import Channel, channel_of, device_topic, owner_of
from heartward_shared.wire import FrameId, Reject, WireError

# For one device, in bytes. The live rate is six times ECG at its highest; a burst holds 15 s of that rate.
LIVE_RATE = (262_144, 15 * 262_144)
# Two hours of ECG a second.
BACKLOG_RATE = (8 * 2**20, 24 * 2**20)
# Each message, frame and bad frame counts as this much more, so that the work of tiny ones is limited too.
MESSAGE_COST_BYTES = 1024
FRAME_COST_BYTES = 48
REJECT_COST_BYTES = 4096
# A node is listed until it has missed three greetings.
NODE_TIMEOUT_S = 3 * HELLO_INTERVAL_S
# How much of the cloud's past receipts is remembered. Forgetting costs only a repeat.
REMEMBERED_STREAMS = 4096
REMEMBERED_RANGES = 64


@dataclass(slots=True)
class _Member:
    seen_s: float
    link_quality_percent: float | None = None


class Collector:
    """Checks each message, and passes good frames to the sender. `publish` sends on the ward's broker."""

    def __init__(
        self, sender: Sender, set_aside: SetAside, publish: Callable[[str, bytes], object], clock: Clock
    ) -> None:
        self._sender = sender
        self._set_aside = set_aside
        self._publish = publish
        self._clock = clock
        self._json = JsonReader(clock)
        self._members: dict[str, _Member] = {}
        self._live_allowances: defaultdict[str, TokenBucket] = defaultdict(lambda: TokenBucket(*LIVE_RATE))
        self._backlog_allowances: defaultdict[str, TokenBucket] = defaultdict(
            lambda: TokenBucket(*BACKLOG_RATE)
        )
        self._receipted: OrderedDict[tuple[str, int], RangeSet] = OrderedDict()
        self._replies: list[tuple[str, dict[str, object]]] = []

    def take(self, topic: str, payload: bytes) -> None:
        """Handle one message from a device."""
        device, channel = owner_of(topic), channel_of(topic)
        allowances = self._backlog_allowances if channel == Lane.BACKLOG else self._live_allowances
        allowance = allowances[device]
        try:
            if not allowance.take(len(payload) + MESSAGE_COST_BYTES):
                # No receipt is given, so a node sends these frames again and none is lost.
                raise WireError("the device is sending faster than its limit")
            if channel == Channel.HELLO:
                self._take_hello(device, wire.decode(payload, Hello))
            elif channel == Channel.JSON:
                self._take_json(device, payload)
            else:
                self._take_batch(device, Lane(channel), payload, allowance)
        except WireError as error:
            self._set_aside.add(device, str(error), payload)
            if channel == Channel.JSON:
                self._replies.append((device, {"accepted": False, "error": str(error)}))

    def send_replies(self) -> None:
        """Answer JSON senders. Call it once their readings are on disk."""
        replies, self._replies = self._replies, []
        for device, reply in replies:
            self._publish(device_topic(device, Channel.REPLY), msgspec.json.encode(reply))

    def relay(self, receipts: Iterable[Receipt]) -> None:
        """Pass the cloud's receipts to their devices, and remember them for any frame that comes again."""
        by_device: defaultdict[str, list[Receipt]] = defaultdict(list)
        for receipt in receipts:
            by_device[receipt.device].append(receipt)
            self._remember(receipt)
        for device, own in by_device.items():
            self._give(device, own)

    def nodes(self) -> list[NodeLink]:
        """The devices that use this gateway."""
        now_s, time_us = time.monotonic(), self._clock()
        self._members = {
            device: member
            for device, member in self._members.items()
            if now_s - member.seen_s < NODE_TIMEOUT_S
        }
        return [
            NodeLink(device, time_us - round((now_s - member.seen_s) * US_PER_S), member.link_quality_percent)
            for device, member in self._members.items()
        ]

    def _take_hello(self, device: str, hello: Hello) -> None:
        if hello.joined:
            self._members[device] = _Member(time.monotonic(), hello.link_quality_percent)
        else:
            self._members.pop(device, None)

    def _take_json(self, device: str, payload: bytes) -> None:
        frame, raw = self._json.read(device, payload)
        self._seen(device)
        self._sender.send(frame, raw, lane_for(frame, self._clock()))
        reply = {"accepted": True, "kind": kind_of(frame), "time": to_datetime(frame.time_us)}
        self._replies.append((device, reply))

    def _take_batch(self, device: str, lane: Lane, payload: bytes, allowance: TokenBucket) -> None:
        frames, rejects = wire.decode_batch(payload)
        settled: list[Frame | FrameId] = []
        for frame, raw in frames:
            if frame.device != device:
                rejects.append(Reject(f"it holds a frame of {frame.device}", raw))
                continue
            receipted = frame.seq in self._receipted.get((device, frame.boot), ())
            if receipted:
                settled.append(frame)
            # A live frame's backlog copy may have overtaken it, and the live monitor still needs it.
            if not receipted or lane is Lane.LIVE:
                self._sender.send(frame, raw, lane)
        allowance.charge(FRAME_COST_BYTES * len(frames) + REJECT_COST_BYTES * len(rejects))
        for cause, raw, frame_id in rejects:
            self._set_aside.add(device, cause, raw)
            if frame_id is not None and frame_id.device == device:
                settled.append(frame_id)
        if settled:
            self._give(device, wire.receipts_for(settled))
        if frames and lane is Lane.LIVE:
            self._seen(device)

    def _seen(self, device: str) -> None:
        self._members.setdefault(device, _Member(0)).seen_s = time.monotonic()

    def _remember(self, receipt: Receipt) -> None:
        stream = (receipt.device, receipt.boot)
        seqs = self._receipted.pop(stream, None)
        if seqs is None or seqs.range_count >= REMEMBERED_RANGES:
            seqs = RangeSet()
        seqs.add(receipt.first_seq, receipt.last_seq)
        self._receipted[stream] = seqs
        if len(self._receipted) > REMEMBERED_STREAMS:
            self._receipted.popitem(last=False)

    def _give(self, device: str, receipts: list[Receipt]) -> None:
        for start in range(0, len(receipts), wire.MAX_RECEIPTS_PER_MESSAGE):
            message = Receipts(receipts[start : start + wire.MAX_RECEIPTS_PER_MESSAGE])
            self._publish(device_topic(device, Channel.RECEIPTS), wire.encode(message))

"""Gateways' traffic to the cloud's broker, over TLS. Nothing is ever sent again, so any loss shows."""

import time
from array import array
from dataclasses import dataclass, field

from benchmarks.load.signals import MICROVOLTS_PER_COUNT, RATE_HZ, Signal
from heartward_gateway.gateway import BACKLOG_BYTES_PER_S, BACKLOG_WINDOW_BYTES, BATCH_INTERVAL_S
from heartward_shared import topics, wire
from heartward_shared.clock import US_PER_S, now_us
from heartward_shared.endpoint import Endpoint
from heartward_shared.frames import EcgFrame, PressureFrame, Spo2Frame, TemperatureFrame
from heartward_shared.loop_thread import LoopThread
from heartward_shared.messages import GATEWAY_REPORT_INTERVAL_S, GatewayReport, Lane, NodeLink, Receipts
from heartward_shared.mqtt import Connection
from heartward_shared.sender import BACKLOG_BATCH_BYTES
from heartward_shared.topics import Channel

BOOT = 1
# Seconds between a patient's readings of each kind.
INTERVALS_S = {"ecg": 1, "spo2": 1, "pressure": 300, "temperature": 60}
SPOT_READINGS = (("pressure", PressureFrame, (118.0, 76.0)), ("temperature", TemperatureFrame, (36.8,)))


@dataclass
class Wearer:
    """One patient, whose second `n` begins at `origin_us` + n s and is sent once it is over."""

    number: int
    signal: Signal
    patient_id: str = ""
    origin_us: int = 0
    published_s: array = field(default_factory=lambda: array("d"))

    def __post_init__(self):
        self.devices = {kind: f"{kind}-{self.number:06}" for kind in INTERVALS_S}

    def frames(self, second):
        time_us, devices = self.origin_us + second * US_PER_S, self.devices
        counts = self.signal.second(second)
        yield EcgFrame(devices["ecg"], BOOT, second, time_us, RATE_HZ, MICROVOLTS_PER_COUNT, counts)
        yield Spo2Frame(devices["spo2"], BOOT, second, time_us, 96.0 + second // 7 % 3, 70.0 + second % 5)
        # The first readings come at once, and later ones are spread out.
        for kind, make, values in SPOT_READINGS:
            seq, phase_s = divmod(second + self.number % INTERVALS_S[kind], INTERVALS_S[kind])
            if second == 0 or phase_s == 0:
                yield make(devices[kind], BOOT, seq, time_us, *values)


class Gateway:
    def __init__(self, bundle, wearers, thread):
        self.name, self.wearers, self.receipted = bundle.gateway, wearers, 0
        self.sent = 0
        self._devices = [name for each in wearers for name in each.devices.values()]
        self._report_due_s = 0.0
        endpoint = Endpoint.from_url(
            bundle.cloud_url, username=self.name, password=bundle.password, authority=bundle.cloud_authority
        )
        receipts = topics.gateway_topic(self.name, Channel.RECEIPTS)
        self.link = Connection(endpoint, subscriptions=[receipts], on_message=self._count, thread=thread)
        self.link.start()

    def _count(self, _topic, payload):
        receipts = wire.decode(payload, Receipts).receipts
        self.receipted += sum(each.last_seq - each.first_seq + 1 for each in receipts)

    def publish(self, lane, raw_frames):
        self.link.publish(topics.gateway_topic(self.name, lane), wire.encode_batch(raw_frames))
        self.sent += len(raw_frames)

    def begin(self, start_us):
        """Spread the wearers' seconds evenly in time."""
        for wearer in self.wearers:
            wearer.origin_us = start_us + wearer.number * 618_034 % US_PER_S
        self._in_turn, self._turn = sorted(self.wearers, key=lambda wearer: wearer.origin_us), 0

    def send_due(self, seconds):
        """Send the seconds that have ended since the last batch, as a gateway does."""
        time_us, batch = now_us(), []
        time_s = time_us / US_PER_S
        while (second := self._turn // len(self._in_turn)) < seconds:
            wearer = self._in_turn[self._turn % len(self._in_turn)]
            if time_us < wearer.origin_us + (second + 1) * US_PER_S:
                break
            batch += map(wire.encode, wearer.frames(second))
            wearer.published_s.append(time_s)
            self._turn += 1
        if batch:
            self.publish(Lane.LIVE, batch)
        self.report(time_us)

    def report(self, time_us):
        if time.monotonic() >= self._report_due_s:
            self._report_due_s = time.monotonic() + GATEWAY_REPORT_INTERVAL_S
            nodes = [NodeLink(name, time_us) for name in self._devices]
            report = wire.encode(GatewayReport(time_us, nodes, 0, 0))
            self.link.publish(topics.gateway_topic(self.name, Channel.REPORT), report)

    def send_backlog(self, seconds):
        """Send past seconds, minute by minute, at a real gateway's rate and within its window."""
        batch, size_bytes, sent_bytes, started_s = [], 0, 0, time.monotonic()
        for minute in range(0, seconds, 60):
            for wearer in self.wearers:
                for second in range(minute, min(minute + 60, seconds)):
                    raw = list(map(wire.encode, wearer.frames(second)))
                    batch += raw
                    size_bytes += sum(map(len, raw))
                    if size_bytes < BACKLOG_BATCH_BYTES:
                        continue
                    self.publish(Lane.BACKLOG, batch)
                    batch, size_bytes, sent_bytes = [], 0, sent_bytes + size_bytes
                    while (
                        sent_bytes * (1 - self.receipted / self.sent) > BACKLOG_WINDOW_BYTES
                        or sent_bytes > (time.monotonic() - started_s) * BACKLOG_BYTES_PER_S
                    ):
                        time.sleep(0.01)
        self.publish(Lane.BACKLOG, batch)


class Feed:
    """Every gateway, on one thread."""

    def __init__(self, wards):
        self._thread = LoopThread("feed")
        self.gateways = [Gateway(bundle, wearers, self._thread) for bundle, wearers in wards]

    @property
    def connected(self):
        return all(gateway.link.connected for gateway in self.gateways)

    def stream(self, gateways, seconds):
        """Begin sending. Gateways' batches are spread evenly in time."""
        start_us, loop = now_us(), self._thread.loop

        def send(gateway):
            loop.call_later(BATCH_INTERVAL_S, send, gateway)
            gateway.send_due(seconds)

        for turn, gateway in enumerate(gateways):
            gateway.begin(start_us)
            self._thread.submit(loop.call_later, BATCH_INTERVAL_S * turn / len(gateways), send, gateway)

    def close(self):
        for gateway in self.gateways:
            gateway.link.close()
        self._thread.close()

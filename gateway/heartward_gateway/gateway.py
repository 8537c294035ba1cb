"""A cluster head: collects its ward's frames, keeps them, and forwards them to the cloud."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Self

import psutil

from heartward_gateway.admission import Admission
from heartward_gateway.collector import Collector
from heartward_gateway.set_aside import SET_ASIDE, SetAside
from heartward_gateway.settings import GatewaySettings
from heartward_shared import wire
from heartward_shared.clock import Clock, now_us
from heartward_shared.enrolment import GatewayBundle
from heartward_shared.loop_thread import LoopThread, Ticker
from heartward_shared.messages import (
    BEACON_INTERVAL_S,
    GATEWAY_REPORT_INTERVAL_S,
    Beacon,
    GatewayReport,
    Lane,
    Receipts,
    Roster,
)
from heartward_shared.mqtt import Connection
from heartward_shared.outbox import LOST_FRAMES, Outbox
from heartward_shared.sender import Route, Sender
from heartward_shared.topics import ANY, BEACON, Channel, channel_of, device_topic, gateway_topic

logger = logging.getLogger(__name__)

# The longest that a live frame waits for others to share its message.
BATCH_INTERVAL_S = 0.15
# Three times what 64 patients have waiting for receipts. With a failed disk it holds six minutes of them.
MEMORY_BYTES = 32 * 2**20
# About eight patient-hours for each round of receipts.
BACKLOG_WINDOW_BYTES = 32 * 2**20
# Sends a full outbox in a quarter of an hour, without taking all of the cloud from other gateways.
BACKLOG_BYTES_PER_S = 16 * 2**20
# Full load: 64 patients with four devices each. More are carried, but nodes prefer another gateway.
RATED_NODES = 256


def system_battery_percent() -> float | None:
    """The machine's charge, or None on mains power."""
    try:
        battery = psutil.sensors_battery()
    except OSError:
        return None
    return None if battery is None or battery.power_plugged else min(float(battery.percent), 100.0)


class Gateway:
    """Runs, with its ward's broker, on a thread of its own for the length of a `with` block."""

    def __init__(
        self,
        bundle: GatewayBundle,
        settings: GatewaySettings,
        *,
        clock: Clock = now_us,
        battery_percent: Callable[[], float | None] = system_battery_percent,
    ) -> None:
        self._name = bundle.gateway
        self._settings = settings
        self._clock = clock
        self._battery_percent = battery_percent
        self._admission = Admission(bundle, settings)
        self._running = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as starting:
            self._thread = LoopThread(self._name)
            starting.callback(self._thread.close)
            starting.callback(self._thread.call, self._running.close)
            self._thread.call(self._start)
            self._stopping = starting.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.close()

    def _start(self) -> None:
        settings, running = self._settings, self._running
        # Opened first: its lock keeps a second gateway from touching this folder's broker.
        self._outbox = Outbox(settings.folder / "outbox", settings.outbox_cap_bytes, MEMORY_BYTES)
        running.callback(self._outbox.close)
        self._admission.start()
        running.callback(self._admission.stop)
        self._sender = Sender(self._outbox, BACKLOG_WINDOW_BYTES, BACKLOG_BYTES_PER_S, settings.live_window_s)
        set_aside = SetAside(settings.folder / "set-aside.jsonl", self._outbox.totals, self._clock)
        self._collector = Collector(self._sender, set_aside, self._tell_ward, self._clock)
        # The backlog has a connection of its own, so that it never queues ahead of live frames.
        running.enter_context(self._ward_connection(Lane.BACKLOG))
        self._ward = running.enter_context(self._ward_connection(Lane.LIVE, Channel.HELLO, Channel.JSON))
        self._cloud = Connection(
            self._admission.cloud_endpoint(),
            subscriptions=[
                gateway_topic(self._name, channel) for channel in (Channel.RECEIPTS, Channel.ROSTER)
            ],
            on_message=self._from_cloud,
            on_connect=self._cloud_connected,
            on_disconnect=partial(self._sender.use, None),
            thread=self._thread,
        )
        running.enter_context(self._cloud)
        for interval_s, job in (
            (BATCH_INTERVAL_S, self._forward),
            (BEACON_INTERVAL_S, self._beacon),
            (BEACON_INTERVAL_S, self._admission.keep_running),
            (GATEWAY_REPORT_INTERVAL_S, self._report),
        ):
            running.callback(Ticker(self._thread.loop, interval_s, job).cancel)

    def _ward_connection(self, *channels: Channel | Lane) -> Connection:
        return Connection(
            self._admission.ward_endpoint,
            subscriptions=[device_topic(ANY, channel) for channel in channels],
            on_message=self._collector.take,
            # A reading that its sender had retained would be stamped as new at every reconnection.
            take_retained=False,
            thread=self._thread,
        )

    def _tell_ward(self, topic: str, payload: bytes) -> None:
        self._ward.publish(topic, payload)

    def _cloud_connected(self) -> None:
        self._sender.use(Route(self._cloud, partial(gateway_topic, self._name)))
        self._report()

    def _from_cloud(self, topic: str, payload: bytes) -> None:
        try:
            if channel_of(topic) == Channel.RECEIPTS:
                receipts = wire.decode(payload, Receipts)
                self._sender.take_receipts(receipts)
                self._collector.relay(receipts.receipts)
            elif payload:
                self._admission.take(wire.decode(payload, Roster))
                self._cloud.endpoint = self._admission.cloud_endpoint()
        except wire.WireError as error:
            logger.warning("Ignored a message from the cloud on %s: %s", topic, error)

    def _forward(self) -> None:
        self._sender.flush()
        self._collector.send_replies()

    def _beacon(self) -> None:
        self._sender.probe()
        load_percent = min(100.0, 100 * len(self._collector.nodes()) / RATED_NODES)
        beacon = Beacon(self._name, self._clock(), load_percent, self._sender.heard, self._battery_percent())
        self._tell_ward(BEACON, wire.encode(beacon))

    def _report(self) -> None:
        round_trip_s = self._cloud.round_trip_s
        report = GatewayReport(
            time_us=self._clock(),
            nodes=self._collector.nodes(),
            backlog_frames=self._outbox.backlog_count,
            outbox_used_percent=self._outbox.used_percent,
            battery_percent=self._battery_percent(),
            round_trip_ms=None if round_trip_s is None else 1000 * round_trip_s,
            faults=self._outbox.faults,
            lost_frames=self._outbox.totals[LOST_FRAMES],
            set_aside=self._outbox.totals[SET_ASIDE],
            certificates_expire_us=self._admission.certificates_expire_us(),
        )
        self._cloud.publish(gateway_topic(self._name, Channel.REPORT), wire.encode(report))

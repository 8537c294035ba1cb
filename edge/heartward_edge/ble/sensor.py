"""Keeps one sensor connected and streaming to its node, for ever."""

import asyncio
import logging
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bleak import BleakClient
from bleak.backends.characteristic import BleakGATTCharacteristic
from bleak.exc import BleakError

from heartward_edge.ble.ecg_protocols import ECG_PROTOCOLS, EcgProtocol
from heartward_edge.ble.health import Uuid
from heartward_edge.ble.packet import Fields, PacketError
from heartward_edge.ble.radio import Radio
from heartward_edge.ble.reporter import SensorReporter, Site
from heartward_edge.node import Node
from heartward_shared.clock import Clock, now_us
from heartward_shared.errors import HeartwardError

logger = logging.getLogger(__name__)

# macOS hides the hardware address behind a UUID.
_ADDRESS = re.compile(r"([0-9A-F]{2}:){5}[0-9A-F]{2}|[0-9A-F-]{36}")
_CONTINUOUS = (Uuid.HEART_RATE.full, Uuid.CONTINUOUS_OXIMETRY.full)
# Bounds each exchange with a sensor that has stopped answering but is still connected.
_SET_UP_TIMEOUT_S, _PARTING_TIMEOUT_S = 30.0, 3.0
_BATTERY_INTERVAL_S = 300.0


@dataclass(frozen=True, slots=True)
class SensorOptions:
    """How to treat a sensor."""

    pair: bool = False
    # Where a thermometer names no site, it is safest not to judge its readings by core limits.
    unstated_site: Site = "skin"
    # A cuff advertises for about half a minute after a reading, and must be caught within it.
    first_retry_s: float = 0.25
    longest_retry_s: float = 8.0
    # Several packets' time. A stream that is quiet for longer is started again on a new connection.
    ecg_silence_s: float = 5.0


class Sensor:
    """A sensor at a Bluetooth address, whose readings go out through one node."""

    def __init__(
        self, radio: Radio, address: str, node: Node, options: SensorOptions, *, clock: Clock = now_us
    ) -> None:
        self._radio = radio
        self._address = address
        self._options = options
        self._reporter = SensorReporter(node, address, unstated_site=options.unstated_site, clock=clock)
        self._stays_connected = True
        self._ecg_packets = 0

    async def run(self) -> None:
        """Stream until cancelled, reconnecting with backoff whatever goes wrong."""
        loop = asyncio.get_running_loop()
        retry_s, last_cause = self._options.first_retry_s, ""
        while True:
            lost = asyncio.Event()
            try:
                client = await self._radio.connect(self._address, lost.set, pair=self._options.pair)
                connected_s = loop.time()
                await self._serve(client, lost)
                if loop.time() - connected_s > self._options.longest_retry_s:
                    retry_s, last_cause = self._options.first_retry_s, ""
            except Exception as error:  # noqa: BLE001 (each platform's backend has errors of its own)
                self._reporter.disconnected(expected=not self._stays_connected)
                cause = str(error) or type(error).__name__
                level = logging.WARNING if self._stays_connected and cause != last_cause else logging.DEBUG
                logger.log(level, "%s: no connection, and trying again: %s", self._address, cause)
                last_cause = cause
            await asyncio.sleep(retry_s)
            retry_s = min(2 * retry_s, self._options.longest_retry_s)

    async def _serve(self, client: BleakClient, lost: asyncio.Event) -> None:
        ecg = None
        try:
            offered = {found.uuid: found for found in client.services.characteristics.values()}
            ecg = next((protocol for protocol in ECG_PROTOCOLS if protocol.control in offered), None)
            measurements = self._measurements(offered)
            if not ecg and not measurements:
                raise BleakError("it offers no supported measurement")
            self._stays_connected = bool(ecg or measurements.intersection(_CONTINUOUS))
            async with asyncio.timeout(_SET_UP_TIMEOUT_S):
                await self._set_up(client, offered, ecg)
            await self._watch(client, offered.get(Uuid.BATTERY.full), ecg, lost)
        finally:
            self._reporter.disconnected(expected=not self._stays_connected)
            await _part(client, ecg)

    async def _set_up(
        self, client: BleakClient, offered: dict[str, BleakGATTCharacteristic], ecg: EcgProtocol | None
    ) -> None:
        shown = await _read(client, offered.get(Uuid.CURRENT_TIME.full) or offered.get(Uuid.DATE_TIME.full))
        site = await _read(client, offered.get(Uuid.TEMPERATURE_TYPE.full))
        self._reporter.connected(ecg, _date_time(shown), site[0] if site else None)
        # Before subscribing, since a cuff may leave as soon as it has sent its reading.
        await self._read_battery(client, offered.get(Uuid.BATTERY.full))
        if (battery := offered.get(Uuid.BATTERY.full)) and "notify" in battery.properties:
            with suppress(BleakError):
                await client.start_notify(battery, self._on_packet)
        started = [await self._subscribe(client, uuid) for uuid in sorted(self._measurements(offered))]
        if ecg:
            try:
                for uuid in ecg.notifying:
                    await client.start_notify(uuid, self._on_ecg_packet)
                await client.write_gatt_char(ecg.control, ecg.start, response=True)
            except BleakError as error:
                self._reporter.stream_failed(ecg.control, f"{error}; it may need pairing")
        elif not any(started):
            raise BleakError("it refused every subscription")

    def _measurements(self, offered: dict[str, BleakGATTCharacteristic]) -> set[str]:
        return (offered.keys() & self._reporter.readers.keys()) - {Uuid.BATTERY.full}

    async def _subscribe(self, client: BleakClient, uuid: str) -> bool:
        try:
            await client.start_notify(uuid, self._on_packet)
        except BleakError as error:
            if client.is_connected:
                self._reporter.stream_failed(uuid, f"{error}; it may need pairing")
            return False
        self._reporter.stream_started(uuid)
        return True

    async def _watch(
        self,
        client: BleakClient,
        battery: BleakGATTCharacteristic | None,
        ecg: EcgProtocol | None,
        lost: asyncio.Event,
    ) -> None:
        """Return once the connection is lost, or its ECG has stopped."""
        loop = asyncio.get_running_loop()
        battery_read_s = loop.time()
        while True:
            packets = self._ecg_packets
            with suppress(TimeoutError):
                async with asyncio.timeout(self._options.ecg_silence_s):
                    await lost.wait()
            if lost.is_set():
                return
            if ecg and packets == self._ecg_packets:
                self._reporter.stream_failed(ecg.control, "no ECG is arriving")
                return
            if loop.time() - battery_read_s >= _BATTERY_INTERVAL_S:
                battery_read_s = loop.time()
                async with asyncio.timeout(_SET_UP_TIMEOUT_S):
                    await self._read_battery(client, battery)

    async def _read_battery(self, client: BleakClient, battery: BleakGATTCharacteristic | None) -> None:
        if level := await _read(client, battery):
            self._reporter.receive(Uuid.BATTERY.full, level)

    def _on_packet(self, characteristic: BleakGATTCharacteristic, packet: bytearray) -> None:
        self._reporter.receive(characteristic.uuid, bytes(packet))

    def _on_ecg_packet(self, characteristic: BleakGATTCharacteristic, packet: bytearray) -> None:
        self._ecg_packets += 1
        self._reporter.receive_ecg(characteristic.uuid, bytes(packet))


def parse_sensors(arguments: Iterable[str]) -> dict[str, Path]:
    """Read `ADDRESS=CREDENTIAL` arguments."""
    credentials: dict[str, Path] = {}
    for argument in arguments:
        address, _, path = argument.partition("=")
        address = address.upper()
        if not path or not _ADDRESS.fullmatch(address):
            raise HeartwardError(f"{argument!r} is not ADDRESS=CREDENTIAL, like A0:9E:1A:12:34:56=strap.json")
        if address in credentials:
            raise HeartwardError(f"the sensor {address} is given twice")
        credentials[address] = Path(path).expanduser()
    return credentials


async def stream_sensors(radio: Radio, nodes: Mapping[str, Node], options: SensorOptions) -> None:
    """Run the sensor at each address through its node, until cancelled."""
    async with asyncio.TaskGroup() as tasks:
        for address, node in nodes.items():
            tasks.create_task(Sensor(radio, address, node, options).run())


async def _read(client: BleakClient, characteristic: BleakGATTCharacteristic | None) -> bytes:
    """Read something that the sensor can be used without."""
    if characteristic:
        with suppress(BleakError):
            return bytes(await client.read_gatt_char(characteristic))
    return b""


def _date_time(packet: bytes) -> datetime | None:
    with suppress(PacketError):
        return Fields(packet).date_time()
    return None


async def _part(client: BleakClient, ecg: EcgProtocol | None) -> None:
    """End the stream first: one that is left running keeps a Polar awake until its battery is empty."""
    if ecg and client.is_connected:
        with suppress(BleakError, TimeoutError):
            async with asyncio.timeout(_PARTING_TIMEOUT_S):
                await client.write_gatt_char(ecg.control, ecg.stop, response=True)
    with suppress(BleakError, TimeoutError):
        async with asyncio.timeout(_PARTING_TIMEOUT_S):
            await client.disconnect()

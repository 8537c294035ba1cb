"""Virtual sensors: GATT servers that answer as their makers describe."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from bleak.exc import BleakError
from bumble.core import UUID, AdvertisingData
from bumble.device import Connection
from bumble.gatt import Characteristic, CharacteristicValue, Service
from numpy.typing import NDArray

from heartward_edge.ble.ecg_protocols import EcgProtocol, Movesense, Polar
from heartward_edge.ble.health import Uuid
from heartward_simulators.bluetooth.air import Air, bumble_call

_Properties = Characteristic.Properties
_ADVERTISING_INTERVAL_MS = 20
_STANDARD = {
    Uuid.BATTERY: (Uuid.BATTERY_SERVICE, _Properties.READ | _Properties.NOTIFY),
    Uuid.CURRENT_TIME: (Uuid.CURRENT_TIME_SERVICE, _Properties.READ),
    Uuid.HEART_RATE: (Uuid.HEART_RATE_SERVICE, _Properties.NOTIFY),
    Uuid.PRESSURE: (Uuid.PRESSURE_SERVICE, _Properties.INDICATE),
    Uuid.TEMPERATURE: (Uuid.THERMOMETER_SERVICE, _Properties.INDICATE),
    Uuid.TEMPERATURE_TYPE: (Uuid.THERMOMETER_SERVICE, _Properties.READ),
    Uuid.SPOT_OXIMETRY: (Uuid.OXIMETER_SERVICE, _Properties.INDICATE),
    Uuid.CONTINUOUS_OXIMETRY: (Uuid.OXIMETER_SERVICE, _Properties.NOTIFY),
}
_OPEN = Characteristic.READABLE | Characteristic.WRITEABLE


class Peripheral:
    """A sensor with standard characteristics, each given with what reading it returns."""

    def __init__(self, air: Air, name: str, values: Mapping[Uuid, bytes]) -> None:
        self._device = air.add_device(name)
        self.address = str(self._device.random_address)
        self._characteristics: dict[Uuid | str, Characteristic[bytes]] = {}
        services: dict[Uuid, list[Characteristic[bytes]]] = {}
        for uuid, value in values.items():
            service, properties = _STANDARD[uuid]
            self._characteristics[uuid] = Characteristic(UUID(uuid), properties, _OPEN, value)
            services.setdefault(service, []).append(self._characteristics[uuid])
        self._device.add_services(Service(UUID(uuid), members) for uuid, members in services.items())
        listed = struct.pack(f"<{len(services)}H", *services)
        self._advertisement = AdvertisingData(
            [
                (AdvertisingData.COMPLETE_LOCAL_NAME, name.encode()),
                (AdvertisingData.COMPLETE_LIST_OF_16_BIT_SERVICE_CLASS_UUIDS, listed),
            ]
        )

    async def appear(self) -> None:
        """Come into range: advertise whenever there is no connection."""
        if not self._device.powered_on:
            await self._device.power_on()
        await self._device.start_advertising(
            auto_restart=True,
            advertising_data=bytes(self._advertisement),
            advertising_interval_min=_ADVERTISING_INTERVAL_MS,
            advertising_interval_max=_ADVERTISING_INTERVAL_MS,
        )

    async def drop(self) -> None:
        """Break the connection."""
        for connection in list(self._device.connections.values()):
            await connection.disconnect()

    def is_subscribed(self, uuid: Uuid | str) -> bool:
        """Whether anybody would hear this characteristic."""
        handle = self._characteristics[uuid].handle
        return any(any(cccds.get(handle, b"")) for cccds in self._device.gatt_server.subscribers.values())

    async def send(self, uuid: Uuid | str, packet: bytes) -> None:
        """Notify or indicate, as the characteristic does. With nobody in range, the packet is lost."""
        characteristic = self._characteristics[uuid]
        indicates = characteristic.properties & _Properties.INDICATE
        send = self._device.indicate_subscribers if indicates else self._device.notify_subscribers
        with suppress(BleakError), bumble_call():
            await send(characteristic, packet)


class EcgStrap(Peripheral, ABC):
    """A chest strap. While `refusal` holds a status, it answers a start command with that."""

    protocol: EcgProtocol
    samples_per_packet: int

    def __init__(self, air: Air, name: str, data: str, control_properties: _Properties) -> None:
        super().__init__(air, name, {Uuid.HEART_RATE: b"", Uuid.BATTERY: bytes([90])})
        self.streaming = False
        self.refusal: int | None = None
        self._data = data
        control = self.protocol.control
        self._characteristics[control] = Characteristic(
            control, control_properties, _OPEN, CharacteristicValue(write=self._obey)
        )
        self._characteristics[data] = Characteristic(data, _Properties.NOTIFY, _OPEN, b"")
        members = [self._characteristics[control], self._characteristics[data]]
        self._device.add_service(Service(self.protocol.service, members))

    async def send_samples(self, microvolts: NDArray[np.float64], sensor_time_s: float) -> None:
        """Send a packet whose first sample was taken at this time by the sensor's clock."""
        if self.streaming:
            counts = np.rint(microvolts / self.protocol.microvolts_per_count).astype("<i4")
            await self.send(self._data, self._packet(counts, sensor_time_s))

    @abstractmethod
    async def _obey(self, connection: Connection, command: bytes) -> None: ...

    @abstractmethod
    def _packet(self, counts: NDArray[np.int32], sensor_time_s: float) -> bytes: ...


class PolarH10(EcgStrap):
    """Answers on its control point, and stamps each packet's last sample."""

    protocol = Polar()
    samples_per_packet = 73
    # Where its clock falls back to: 2019-01-01, in seconds since 2000.
    _UNSET_CLOCK_S = 599_616_000

    def __init__(self, air: Air) -> None:
        super().__init__(air, "Polar H10 VIRTUAL", Polar.data, _Properties.WRITE | _Properties.INDICATE)

    async def _obey(self, connection: Connection, command: bytes) -> None:
        if command == Polar.start:
            status = self.refusal or (6 if self.streaming else 0)
            self.streaming = not self.refusal
        elif command == Polar.stop:
            status, self.streaming = 0, False
        else:
            status = 1
        await self.send(Polar.control, bytes([0xF0, *command[:2], status, 0]))

    def _packet(self, counts: NDArray[np.int32], sensor_time_s: float) -> bytes:
        last_s = self._UNSET_CLOCK_S + sensor_time_s + (len(counts) - 1) / Polar.sample_rate_hz
        return (
            struct.pack("<BQB", 0, round(last_s * 1e9), 0) + counts.view("u1").reshape(-1, 4)[:, :3].tobytes()
        )


class MovesenseSensor(EcgStrap):
    """Answers under the reference byte that the subscriber chose."""

    protocol = Movesense()
    samples_per_packet = Movesense.SAMPLES_PER_PACKET

    def __init__(self, air: Air) -> None:
        super().__init__(air, "Movesense VIRTUAL", Movesense.data, _Properties.WRITE)
        self._reference = 0

    async def _obey(self, connection: Connection, command: bytes) -> None:
        code, self._reference = command[:2]
        status = self.refusal or (200 if code == 2 or command[2:] == b"/Meas/ECG/250\0" else 404)
        self.streaming = code == 1 and status == 200
        await self.send(Movesense.data, struct.pack("<BBH", 1, self._reference, status))

    def _packet(self, counts: NDArray[np.int32], sensor_time_s: float) -> bytes:
        return struct.pack("<BBI", 2, self._reference, round(sensor_time_s * 1000) % 2**32) + counts.tobytes()

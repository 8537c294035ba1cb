"""One Bluetooth adapter, shared by all of a node's sensors."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from bleak import BleakClient, BleakScanner
from bleak.backends.client import BaseBleakClient
from bleak.backends.device import BLEDevice
from bleak.backends.scanner import AdvertisementData, BaseBleakScanner
from bleak.exc import BleakDeviceNotFoundError, BleakError

from heartward_edge.ble.health import Uuid
from heartward_shared.errors import HeartwardError

# Sensors advertise at least once a second while they want a connection.
SEARCH_S = 2.0
# Long enough to pair. No other sensor can connect meanwhile.
_CONNECT_TIMEOUT_S = 15.0
_MEASUREMENTS = {
    Uuid.HEART_RATE_SERVICE.full: "heart rate",
    Uuid.OXIMETER_SERVICE.full: "SpO2",
    Uuid.PRESSURE_SERVICE.full: "blood pressure",
    Uuid.THERMOMETER_SERVICE.full: "temperature",
}
# Neither is sure to advertise its ECG service.
_ECG_NAMES = ("Polar H10", "Movesense")


class RadioError(HeartwardError):
    """Bluetooth cannot be used on this machine."""


@dataclass(frozen=True, slots=True)
class Sighting:
    """A sensor that is advertising."""

    address: str
    name: str
    rssi_dbm: int
    measurements: tuple[str, ...]


class Radio:
    """Scans and connects one at a time, as adapters need. Backends of None are the platform's own."""

    def __init__(
        self,
        client_backend: type[BaseBleakClient] | None = None,
        scanner_backend: type[BaseBleakScanner] | None = None,
        search_s: float = SEARCH_S,
    ) -> None:
        self._client_backend = client_backend
        self._scanner_backend = scanner_backend
        self._search_s = search_s
        self._turn = asyncio.Lock()
        self._seen: dict[str, BLEDevice] = {}
        self._searches = 0

    async def scan(self, duration_s: float) -> list[Sighting]:
        """List the supported sensors nearby, the strongest signal first."""
        try:
            found = await self._discover(duration_s)
        except (BleakError, OSError) as error:
            cause = error.args[0] if isinstance(error, BleakError) else f"no Bluetooth service ({error})"
            raise RadioError(f"cannot scan for sensors: {cause}") from error
        sightings = (_sighting(*pair) for pair in found)
        return sorted((seen for seen in sightings if seen.measurements), key=lambda seen: -seen.rssi_dbm)

    async def connect(self, address: str, on_lost: Callable[[], None], *, pair: bool) -> BleakClient:
        """Connect to a sensor if it is advertising. All who are waiting share one search."""
        searches = self._searches
        async with self._turn:
            if searches == self._searches:
                found = await self._discover(self._search_s)
                self._seen = {device.address.upper(): device for device, _ in found}
                self._searches += 1
            device = self._seen.get(address.upper())
            if device is None:
                raise BleakDeviceNotFoundError(address, "it is not advertising")
            client = BleakClient(
                device,
                lambda _: on_lost(),
                timeout=_CONNECT_TIMEOUT_S,
                pair=pair,
                backend=self._client_backend,
            )
            await client.connect()
            return client

    async def _discover(self, duration_s: float) -> list[tuple[BLEDevice, AdvertisementData]]:
        async with BleakScanner(backend=self._scanner_backend) as scanner:
            await asyncio.sleep(duration_s)
        return list(scanner.discovered_devices_and_advertisement_data.values())


def _sighting(device: BLEDevice, advertised: AdvertisementData) -> Sighting:
    name = "".join(filter(str.isprintable, advertised.local_name or device.name or ""))
    measurements = ["ECG"] if name.startswith(_ECG_NAMES) else []
    measurements += [label for uuid, label in _MEASUREMENTS.items() if uuid in advertised.service_uuids]
    return Sighting(device.address, name, advertised.rssi, tuple(measurements))

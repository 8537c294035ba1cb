"""A virtual radio space, with the bleak backends that reach into it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from bleak.args import SizedBuffer
from bleak.assigned_numbers import gatt_char_props_to_strs
from bleak.backends.characteristic import BleakGATTCharacteristic
from bleak.backends.client import BaseBleakClient, NotifyCallback
from bleak.backends.descriptor import BleakGATTDescriptor
from bleak.backends.scanner import AdvertisementData, AdvertisementDataCallback, BaseBleakScanner
from bleak.backends.service import BleakGATTService, BleakGATTServiceCollection
from bleak.exc import BleakError
from bleak.uuids import normalize_uuid_str
from bumble.controller import Controller
from bumble.core import UUID, AdvertisingData, BaseBumbleError
from bumble.device import Advertisement, Device, Peer
from bumble.hci import Address
from bumble.host import Host
from bumble.link import LocalLink
from bumble.transport.common import AsyncPipeSink

from heartward_edge.ble.radio import Radio

# What a Polar's frame needs. An operating system asks for at least this by itself.
ROOMY_MTU = 232
# Virtual sensors advertise every 20 ms.
_SEARCH_S = 0.1


class Air:
    """Virtual devices that can hear each other, one of which is the node's adapter."""

    def __init__(self, mtu: int = ROOMY_MTU) -> None:
        self.mtu = mtu
        self._link = LocalLink()  # type: ignore[no-untyped-call]
        self.adapter = self.add_device("node")

    def add_device(self, name: str) -> Device:
        """Make a device with its own controller and the next address."""
        controller = Controller(name, link=self._link)
        address = Address(f"F0:00:00:00:00:{len(self._link.controllers):02X}")
        return Device(name, address, host=Host(controller, AsyncPipeSink(controller)))

    async def radio(self) -> Radio:
        """Switch the adapter on."""
        await self.adapter.power_on()

        class Client(_Client):
            air = self

        class Scanner(_Scanner):
            air = self

        return Radio(Client, Scanner, _SEARCH_S)


def _uuid_text(uuid: UUID) -> str:
    return normalize_uuid_str(uuid.to_hex_str())


@contextmanager
def bumble_call() -> Iterator[None]:
    """Give Bumble's failures as bleak's, and keep cancellation true to its meaning.

    Bumble cancels a request whose connection is lost. It also waits with `wait_for`, which in Python 3.11
    swallows a cancellation that comes together with the answer.
    """
    task = asyncio.current_task()
    assert task
    cancellations = task.cancelling()
    try:
        yield
    except (BaseBumbleError, asyncio.CancelledError) as error:
        raise BleakError(repr(error)) from error
    finally:
        if task.cancelling() > cancellations:
            raise asyncio.CancelledError


class _Scanner(BaseBleakScanner):
    air: ClassVar[Air]

    def __init__(
        self, callback: AdvertisementDataCallback | None, service_uuids: list[str] | None, *_: Any, **__: Any
    ) -> None:
        super().__init__(callback, service_uuids)

    async def start(self) -> None:
        self.air.adapter.on(Device.EVENT_ADVERTISEMENT, self._heard)
        with bumble_call():
            await self.air.adapter.start_scanning(active=False)

    async def stop(self) -> None:
        self.air.adapter.remove_listener(Device.EVENT_ADVERTISEMENT, self._heard)
        with bumble_call():
            await self.air.adapter.stop_scanning()

    def _heard(self, heard: Advertisement) -> None:
        name = heard.data.get(AdvertisingData.Type.COMPLETE_LOCAL_NAME)
        services = heard.data.get(AdvertisingData.Type.COMPLETE_LIST_OF_16_BIT_SERVICE_CLASS_UUIDS) or []
        advertised = AdvertisementData(name, {}, {}, list(map(_uuid_text, services)), None, heard.rssi, ())
        address = str(heard.address)
        device = self.create_or_update_device(address, address, name, None, advertised)
        self.call_detection_callbacks(device, advertised)


class _Client(BaseBleakClient):
    air: ClassVar[Air]
    _peer: Peer | None = None

    @property
    def mtu_size(self) -> int:
        return self._connected().gatt_client.mtu

    @property
    def is_connected(self) -> bool:
        return self._peer is not None

    async def connect(self, pair: bool, **kwargs: Any) -> None:
        with bumble_call():
            connection = await self.air.adapter.connect(Address(self.address), timeout=self._timeout)
            connection.on(connection.EVENT_DISCONNECTION, self._lost)
            self._peer = peer = Peer(connection)
            if pair:
                await self.pair()
            await peer.request_mtu(self.air.mtu)
            self.services = await self._discover(peer)

    async def _discover(self, peer: Peer) -> BleakGATTServiceCollection:
        services = BleakGATTServiceCollection()
        for remote in await peer.discover_services():
            service = BleakGATTService(remote, remote.handle, _uuid_text(remote.uuid))
            services.add_service(service)
            for found in await peer.discover_characteristics(service=remote):
                properties = list(gatt_char_props_to_strs(found.properties))
                services.add_characteristic(
                    BleakGATTCharacteristic(
                        found,
                        found.handle,
                        _uuid_text(found.uuid),
                        properties,
                        lambda: self.mtu_size - 3,
                        service,
                    )
                )
        return services

    def _lost(self, reason: int) -> None:
        self._peer = None
        if self._disconnected_callback:
            self._disconnected_callback()

    def _connected(self) -> Peer:
        if self._peer is None:
            raise BleakError("Not connected")
        return self._peer

    async def disconnect(self) -> None:
        if self._peer:
            with bumble_call():
                await self._peer.connection.disconnect()

    async def pair(self, *args: Any, **kwargs: Any) -> None:
        await self._connected().connection.pair()

    async def unpair(self) -> None:
        raise BleakError("the virtual adapter keeps no bonds")

    async def read_gatt_char(self, characteristic: BleakGATTCharacteristic, **kwargs: Any) -> bytearray:
        return await self._read(characteristic.handle)

    async def read_gatt_descriptor(self, descriptor: BleakGATTDescriptor, **kwargs: Any) -> bytearray:
        return await self._read(descriptor.handle)

    async def _read(self, handle: int) -> bytearray:
        with bumble_call():
            return bytearray(await self._connected().read_value(handle))

    async def write_gatt_char(
        self, characteristic: BleakGATTCharacteristic, data: SizedBuffer, response: bool
    ) -> None:
        with bumble_call():
            await self._connected().write_value(characteristic.handle, bytes(data), response)

    async def write_gatt_descriptor(self, descriptor: BleakGATTDescriptor, data: SizedBuffer) -> None:
        with bumble_call():
            await self._connected().write_value(descriptor.handle, bytes(data), with_response=True)

    async def start_notify(
        self, characteristic: BleakGATTCharacteristic, callback: NotifyCallback, **kwargs: Any
    ) -> None:
        with bumble_call():
            await self._connected().subscribe(characteristic.obj, lambda value: callback(bytearray(value)))

    async def stop_notify(self, characteristic: BleakGATTCharacteristic) -> None:
        with bumble_call():
            await self._connected().unsubscribe(characteristic.obj)

"""The makers' own ECG protocols: Polar Measurement Data, and Movesense's GATT SensorData."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from heartward_edge.ble.packet import Fields, PacketError


@dataclass(frozen=True, slots=True)
class Samples:
    """Consecutive samples, with the sensor's own time for the first."""

    sensor_time_s: float
    counts: NDArray[np.int32]


@dataclass(frozen=True, slots=True)
class StreamState:
    """The sensor's word on its stream. `refusal` is None where the stream has started."""

    refusal: str | None


class EcgProtocol(Protocol):
    """How to start, read and stop one maker's stream. Subscribe to all of `notifying` before writing."""

    name: str
    service: str
    control: str
    notifying: tuple[str, ...]
    start: bytes
    stop: bytes
    sample_rate_hz: float
    microvolts_per_count: float

    def parse(self, characteristic: str, packet: bytes) -> Samples | StreamState | None:
        """Read a notification, or return None where it is about something else."""


class Polar:
    """The H10: 130 Hz, at 14 bits."""

    name = "Polar"
    service = "fb005c80-02e7-f387-1cad-8acd2d8df0c8"
    control = "fb005c81-02e7-f387-1cad-8acd2d8df0c8"
    data = "fb005c82-02e7-f387-1cad-8acd2d8df0c8"
    notifying: tuple[str, ...] = (control, data)
    start = bytes.fromhex("02 00 00 01 82 00 01 01 0e 00")
    stop = bytes.fromhex("03 00")
    sample_rate_hz = 130.0
    microvolts_per_count = 1.0

    _STARTED = (0, 6)  # Success, and "already in that state".
    _REFUSALS = (
        "success",
        "unknown opcode",
        "unknown measurement type",
        "not supported",
        "wrong length",
        "wrong parameter",
        "already in that state",
        "wrong resolution",
        "wrong sample rate",
        "wrong range",
        "MTU too small",
        "wrong number of channels",
        "wrong state",
        "in its charger",
        "disk full",
    )

    def parse(self, characteristic: str, packet: bytes) -> Samples | StreamState | None:
        """Read a control point reply or a data frame."""
        fields = Fields(packet)
        return self._parse_reply(fields) if characteristic == self.control else self._parse_data(fields)

    def _parse_reply(self, fields: Fields) -> StreamState | None:
        opcode = fields.unsigned(1)
        if opcode == 0x01:
            return StreamState("the sensor stopped the stream") if 0 in fields.array(1) else None
        if opcode != 0xF0 or fields.take(2) != self.start[:2]:
            return None
        status = fields.unsigned(1)
        if status in self._STARTED:
            return StreamState(None)
        return StreamState(self._REFUSALS[status] if status < len(self._REFUSALS) else f"status {status}")

    def _parse_data(self, fields: Fields) -> Samples | None:
        if fields.unsigned(1) & 0x3F:
            return None
        last_sample_ns = fields.unsigned(8)
        if frame_type := fields.unsigned(1):
            raise PacketError(f"ECG frame type {frame_type:#04x} is not supported")
        # Each 24-bit sample goes into the top of a 32-bit word, and is shifted down with its sign.
        triples = np.frombuffer(fields.array(3), np.uint8).reshape(-1, 3)
        words = np.zeros((len(triples), 4), np.uint8)
        words[:, 1:] = triples
        counts = words.view("<i4").ravel() >> 8
        return Samples(last_sample_ns / 1e9 - (len(counts) - 1) / self.sample_rate_hz, counts)


class Movesense:
    """The raw ECG path at 250 Hz, which every firmware with this service offers."""

    name = "Movesense"
    service = "34802252-7185-4d5d-b431-630e7050e8f0"
    control = "34800001-7185-4d5d-b431-630e7050e8f0"
    data = "34800002-7185-4d5d-b431-630e7050e8f0"
    notifying: tuple[str, ...] = (data,)
    _REFERENCE = 0x48
    start = bytes([1, _REFERENCE]) + b"/Meas/ECG/250\0"
    stop = bytes([2, _REFERENCE])
    sample_rate_hz = 250.0
    microvolts_per_count = 0.381469726563

    SAMPLES_PER_PACKET = 16

    def parse(self, characteristic: str, packet: bytes) -> Samples | StreamState | None:
        """Read a command's result or a data packet."""
        fields = Fields(packet)
        code, reference = fields.take(2)
        if reference != self._REFERENCE or code not in (1, 2):
            return None
        if code == 1:
            status = fields.unsigned(2)
            return StreamState(None if 200 <= status < 300 else f"status {status}")
        sensor_time_ms = fields.unsigned(4)
        counts = np.frombuffer(fields.array(4), "<i4")
        # Any other length is a packet cut by a small MTU, or samples of another width and gain.
        if len(counts) != self.SAMPLES_PER_PACKET:
            raise PacketError(f"an ECG packet has {len(packet)} bytes, and not 16 samples of 4 bytes")
        return Samples(sensor_time_ms / 1000, counts)


ECG_PROTOCOLS: tuple[EcgProtocol, ...] = (Polar(), Movesense())

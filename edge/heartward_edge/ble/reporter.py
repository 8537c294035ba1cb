"""Turns one sensor's packets into frames and faults. It does no I/O of its own."""

import logging
from collections import deque
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from heartward_edge.ble import health
from heartward_edge.ble.dating import ReadingDater
from heartward_edge.ble.ecg_protocols import EcgProtocol, Samples, StreamState
from heartward_edge.ble.health import CuffStatus, OximetryStatus, ProbeStatus, Stamp, Uuid
from heartward_edge.ble.packet import PacketError
from heartward_edge.ble.sample_clock import SampleClock
from heartward_edge.node import Node
from heartward_shared.clock import US_PER_S, Clock
from heartward_shared.counts import MISSING_COUNT, pack_counts
from heartward_shared.frames import (
    EcgFrame,
    Fault,
    HeartRateFrame,
    PressureFrame,
    Spo2Frame,
    TemperatureFrame,
    VitalFrame,
)

logger = logging.getLogger(__name__)

Site = Literal["core", "skin"]

# Smaller packets are gathered into frames of at least this length.
_FRAME_S = 0.4
# Body, ear, gut, mouth, rectum and eardrum. An armpit, a finger or a toe is skin.
_CORE_SITES = frozenset({2, 3, 5, 6, 7, 9})
# More than a sensor's memory holds.
_REMEMBERED_READINGS = 1024
_MAX_RR_INTERVALS = 256
_CUFF_MISPLACED = CuffStatus.LOOSE_CUFF | CuffStatus.WRONG_POSITION
_PROBE_OFF = ProbeStatus.NOT_ON_USER | ProbeStatus.DISPLACED | ProbeStatus.DISCONNECTED
_PROBE_BROKEN = ProbeStatus.EQUIPMENT_FAULT | ProbeStatus.UNKNOWN_PROBE | ProbeStatus.PROBE_FAULT
_NO_SIGNAL = ProbeStatus.INADEQUATE_SIGNAL | ProbeStatus.NON_PULSATILE
_NOT_A_PATIENT = OximetryStatus.DEMONSTRATION | OximetryStatus.TEST
_NOT_A_READING = (
    OximetryStatus.EARLY_ESTIMATE
    | OximetryStatus.CALIBRATING
    | OximetryStatus.UNAVAILABLE
    | OximetryStatus.QUESTIONABLE
    | OximetryStatus.INVALID
)
_LINK = "link"


class EcgFramer:
    """Gathers one sensor's samples into frames on the node's clock."""

    def __init__(self, node: Node, protocol: EcgProtocol) -> None:
        self.protocol = protocol
        self._node = node
        self._clock = SampleClock(protocol.sample_rate_hz)
        self._parts: list[NDArray[np.int32]] = []
        self._time_us = 0
        self._rate_hz = protocol.sample_rate_hz

    def add(self, samples: Samples, arrival_us: int, *, on_patient: bool) -> None:
        """Take a packet. Samples that were lost, or taken off the patient, are marked as missing."""
        placement = self._clock.place(samples.sensor_time_s, len(samples.counts), arrival_us)
        skipped_s = (placement.time_us - self._time_us) / US_PER_S - self._held_s()
        if placement.sample_rate_hz != self._rate_hz or abs(skipped_s) * self._rate_hz > 0.5:
            self._flush()
        if not self._parts:
            self._time_us, self._rate_hz = placement.time_us, placement.sample_rate_hz
        counts = np.full(placement.lost + len(samples.counts), MISSING_COUNT, np.int32)
        if on_patient:
            counts[placement.lost :] = samples.counts
        self._parts.append(counts)
        if self._held_s() >= _FRAME_S:
            self._flush()

    def end(self) -> None:
        """Send what is held, as the stream has ended."""
        self._flush()
        self._clock.restart()

    def _held_s(self) -> float:
        return sum(map(len, self._parts)) / self._rate_hz

    def _flush(self) -> None:
        if self._parts:
            counts, bytes_per_count = pack_counts(np.concatenate(self._parts))
            self._parts.clear()
            self._node.publish(
                EcgFrame,
                self._time_us,
                sample_rate_hz=self._rate_hz,
                microvolts_per_count=self.protocol.microvolts_per_count,
                counts=counts,
                bytes_per_count=bytes_per_count,
            )


class SensorReporter:
    """One sensor, over all its connections. A characteristic's fault lasts until its next good packet."""

    def __init__(self, node: Node, label: str, *, unstated_site: Site, clock: Clock) -> None:
        self._node = node
        self._label = label
        self._unstated_site = unstated_site
        self._clock = clock
        self._dater = ReadingDater(clock(), None)
        self._ecg: EcgFramer | None = None
        self._site: int | None = None
        self._battery_percent: float | None = None
        self._faults: dict[str, Fault] = {}
        self._stamped: deque[bytes] = deque(maxlen=_REMEMBERED_READINGS)
        self.readers: dict[str, Callable[[bytes], Fault | None]] = {
            Uuid.BATTERY.full: self._read_battery,
            Uuid.HEART_RATE.full: self._read_heart_rate,
            Uuid.PRESSURE.full: self._read_pressure,
            Uuid.TEMPERATURE.full: self._read_temperature,
            Uuid.SPOT_OXIMETRY.full: lambda packet: self._read_oximetry(health.parse_spot_oximetry, packet),
            Uuid.CONTINUOUS_OXIMETRY.full: lambda packet: self._read_oximetry(
                health.parse_continuous_oximetry, packet
            ),
        }

    def connected(self, ecg: EcgProtocol | None, sensor_clock: datetime | None, site: int | None) -> None:
        """Begin a connection, with what the sensor's services and settings say."""
        self._dater = ReadingDater(self._clock(), sensor_clock)
        self._site = site
        if self._ecg is None and ecg:
            self._ecg = EcgFramer(self._node, ecg)
        self._set_fault(_LINK, None)

    def disconnected(self, *, expected: bool) -> None:
        """End a connection. A cuff or thermometer is expected to leave between its readings."""
        if self._ecg:
            self._ecg.end()
        self._set_fault(_LINK, None if expected else Fault.DISCONNECTED, "there is no connection")

    def stream_started(self, characteristic: str) -> None:
        """End an earlier refusal, since a cuff may have nothing to send for hours."""
        if self._faults.get(characteristic) == Fault.STREAM_REFUSED:
            self._set_fault(characteristic, None)

    def stream_failed(self, characteristic: str, cause: str) -> None:
        """Report a stream that the sensor would not start or keep up."""
        self._set_fault(characteristic, Fault.STREAM_REFUSED, cause)

    def receive(self, characteristic: str, packet: bytes) -> None:
        """Take a packet of one of the `readers`."""
        try:
            self._set_fault(characteristic, self.readers[characteristic](packet))
        except PacketError as error:
            self._set_fault(characteristic, Fault.SENSOR_FAULT, str(error))

    def receive_ecg(self, characteristic: str, packet: bytes) -> None:
        """Take a packet of the maker's ECG protocol."""
        assert self._ecg
        stream = self._ecg.protocol.control
        try:
            message = self._ecg.protocol.parse(characteristic, packet)
        except PacketError as error:
            self._set_fault(stream, Fault.SENSOR_FAULT, str(error))
            return
        if isinstance(message, Samples):
            self._set_fault(stream, None)
            on_patient = self._faults.get(Uuid.HEART_RATE.full) != Fault.NO_CONTACT
            self._ecg.add(message, self._clock(), on_patient=on_patient)
        elif isinstance(message, StreamState) and message.refusal:
            self.stream_failed(stream, message.refusal)

    def _read_battery(self, packet: bytes) -> None:
        self._battery_percent = health.parse_battery(packet)
        self._send_status()

    def _read_heart_rate(self, packet: bytes) -> Fault | None:
        reading = health.parse_heart_rate(packet)
        if reading.contact is False:
            return Fault.NO_CONTACT
        # The ECG gives a better rate, so the sensor's own only stands in while that has failed.
        if reading.heart_rate_bpm and (self._ecg is None or self._ecg.protocol.control in self._faults):
            self._node.publish(
                HeartRateFrame,
                self._clock(),
                heart_rate_bpm=reading.heart_rate_bpm,
                rr_intervals_ms=reading.rr_intervals_ms[-_MAX_RR_INTERVALS:],
            )
        return None

    def _read_pressure(self, packet: bytes) -> Fault | None:
        reading = health.parse_pressure(packet)
        systolic, diastolic, mean = reading.systolic_mmhg, reading.diastolic_mmhg, reading.mean_mmhg
        if not systolic or not diastolic or systolic <= diastolic or reading.status & _CUFF_MISPLACED:
            return Fault.SENSOR_FAULT
        self._publish(
            PressureFrame,
            packet,
            reading.stamp,
            systolic_mmhg=systolic,
            diastolic_mmhg=diastolic,
            mean_mmhg=mean if mean and diastolic <= mean <= systolic else None,
            pulse_bpm=reading.pulse_bpm,
        )
        return None

    def _read_temperature(self, packet: bytes) -> Fault | None:
        reading = health.parse_temperature(packet)
        if reading.temperature_c is None:
            return Fault.SENSOR_FAULT
        code = reading.site or self._site
        site = self._unstated_site if not code else "core" if code in _CORE_SITES else "skin"
        self._publish(TemperatureFrame, packet, reading.stamp, temperature_c=reading.temperature_c, site=site)
        return None

    def _read_oximetry(self, parse: Callable[[bytes], health.Oximetry], packet: bytes) -> Fault | None:
        reading = parse(packet)
        if reading.probe & _PROBE_OFF:
            return Fault.NO_CONTACT
        if reading.probe & _PROBE_BROKEN or reading.status & _NOT_A_PATIENT:
            return Fault.SENSOR_FAULT
        if reading.spo2_percent and not (reading.status & _NOT_A_READING or reading.probe & _NO_SIGNAL):
            self._publish(
                Spo2Frame,
                packet,
                reading.stamp,
                stored=OximetryStatus.FROM_STORAGE in reading.status,
                spo2_percent=reading.spo2_percent,
                pulse_bpm=None if ProbeStatus.QUESTIONABLE_PULSE in reading.probe else reading.pulse_bpm,
            )
        return None

    def _publish(
        self,
        kind: type[VitalFrame],
        packet: bytes,
        stamp: Stamp | None,
        *,
        stored: bool = False,
        **fields: Any,
    ) -> None:
        # Many sensors send their whole memory again on each connection.
        if stamp and stamp.shown:
            if packet in self._stamped:
                return
            self._stamped.append(packet)
        time_us = self._dater.date(stamp, self._clock(), stored=stored)
        if time_us is None:
            logger.info("%s: kept a reading whose time is unknown, for no patient", self._label)
            self._node.publish_undated(kind, **fields)
        else:
            self._node.publish(kind, time_us, **fields)

    def _set_fault(self, place: str, fault: Fault | None, cause: str = "as the sensor reports") -> None:
        if self._faults.get(place) == fault:
            return
        if fault:
            self._faults[place] = fault
            logger.warning("%s: %s (%s)", self._label, fault, cause)
        else:
            logger.info("%s: %s is over", self._label, self._faults.pop(place))
        self._send_status()

    def _send_status(self) -> None:
        self._node.set_status(battery_percent=self._battery_percent, faults=frozenset(self._faults.values()))

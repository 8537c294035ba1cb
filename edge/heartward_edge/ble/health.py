"""The Bluetooth SIG's health characteristics. A field that no living person could give is None."""

import struct
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum, IntFlag

from bleak.uuids import normalize_uuid_16

from heartward_edge.ble.packet import Fields, PacketError

MMHG_PER_KPA = 7.50062
# Zero, which sensors send for "no reading", lies outside each of these.
_RATE_BPM = (1, 400)
_PRESSURE_MMHG = (10, 400)
_SPO2_PERCENT = (1, 100)
_TEMPERATURE_C = (10, 50)
_RR_UNITS_PER_S = 1024


class Uuid(IntEnum):
    """The assigned numbers of services and characteristics."""

    CURRENT_TIME_SERVICE = 0x1805
    THERMOMETER_SERVICE = 0x1809
    HEART_RATE_SERVICE = 0x180D
    BATTERY_SERVICE = 0x180F
    PRESSURE_SERVICE = 0x1810
    OXIMETER_SERVICE = 0x1822
    DATE_TIME = 0x2A08
    BATTERY = 0x2A19
    TEMPERATURE = 0x2A1C
    TEMPERATURE_TYPE = 0x2A1D
    CURRENT_TIME = 0x2A2B
    PRESSURE = 0x2A35
    HEART_RATE = 0x2A37
    SPOT_OXIMETRY = 0x2A5E
    CONTINUOUS_OXIMETRY = 0x2A5F

    @property
    def full(self) -> str:
        """All 128 bits, as bleak spells them."""
        return normalize_uuid_16(self)


class CuffStatus(IntFlag):
    """What a cuff noticed."""

    BODY_MOVEMENT = 1 << 0
    LOOSE_CUFF = 1 << 1
    IRREGULAR_PULSE = 1 << 2
    WRONG_POSITION = 1 << 5


class OximetryStatus(IntFlag):
    """How an oximeter rates its reading."""

    EARLY_ESTIMATE = 1 << 6
    FROM_STORAGE = 1 << 9
    DEMONSTRATION = 1 << 10
    TEST = 1 << 11
    CALIBRATING = 1 << 12
    UNAVAILABLE = 1 << 13
    QUESTIONABLE = 1 << 14
    INVALID = 1 << 15


class ProbeStatus(IntFlag):
    """How an oximeter rates itself."""

    EQUIPMENT_FAULT = 1 << 1
    INADEQUATE_SIGNAL = 1 << 3
    NON_PULSATILE = 1 << 7
    QUESTIONABLE_PULSE = 1 << 8
    NOT_ON_USER = 1 << 11
    UNKNOWN_PROBE = 1 << 12
    DISPLACED = 1 << 13
    PROBE_FAULT = 1 << 14
    DISCONNECTED = 1 << 15


@dataclass(frozen=True, slots=True)
class Stamp:
    """The time field of a reading that may come from memory. `shown` is None where the clock was not set."""

    shown: datetime | None


@dataclass(frozen=True, slots=True)
class HeartRate:
    """`contact` is None where the sensor cannot tell."""

    heart_rate_bpm: float | None
    contact: bool | None
    rr_intervals_ms: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Pressure:
    """A cuff's reading."""

    systolic_mmhg: float | None
    diastolic_mmhg: float | None
    mean_mmhg: float | None
    stamp: Stamp | None
    pulse_bpm: float | None
    status: CuffStatus


@dataclass(frozen=True, slots=True)
class Temperature:
    """`site` is the SIG's code for the place on the body."""

    temperature_c: float | None
    stamp: Stamp | None
    site: int | None


@dataclass(frozen=True, slots=True)
class Oximetry:
    """A reading of either kind of oximeter."""

    spo2_percent: float | None
    pulse_bpm: float | None
    stamp: Stamp | None
    status: OximetryStatus
    probe: ProbeStatus


def _within(
    value: float | None, bounds: tuple[int, int], *, scale: float = 1, zero: float = 0
) -> float | None:
    if value is None:
        return None
    converted = round((float(value) - zero) * scale, 2)
    return converted if bounds[0] <= converted <= bounds[1] else None


def parse_heart_rate(packet: bytes) -> HeartRate:
    """Read a Heart Rate Measurement."""
    fields = Fields(packet)
    flags = fields.unsigned(1)
    rate = fields.unsigned(2 if flags & 0x01 else 1)
    fields.take(2 if flags & 0x08 else 0)
    raw = struct.iter_unpack("<H", fields.array(2) if flags & 0x10 else b"")
    return HeartRate(
        _within(rate, _RATE_BPM),
        bool(flags & 0x02) if flags & 0x04 else None,
        tuple(units * 1000 / _RR_UNITS_PER_S for (units,) in raw),
    )


def parse_pressure(packet: bytes) -> Pressure:
    """Read a Blood Pressure Measurement, converting kPa."""
    fields = Fields(packet)
    flags = fields.unsigned(1)
    scale = MMHG_PER_KPA if flags & 0x01 else 1
    systolic, diastolic, mean = (_within(fields.sfloat(), _PRESSURE_MMHG, scale=scale) for _ in range(3))
    stamp = Stamp(fields.date_time()) if flags & 0x02 else None
    pulse = _within(fields.sfloat(), _RATE_BPM) if flags & 0x04 else None
    fields.take(1 if flags & 0x08 else 0)
    status = CuffStatus(fields.unsigned(2 if flags & 0x10 else 0))
    return Pressure(systolic, diastolic, mean, stamp, pulse, status)


def parse_temperature(packet: bytes) -> Temperature:
    """Read a Temperature Measurement, converting Fahrenheit."""
    fields = Fields(packet)
    flags = fields.unsigned(1)
    scale, zero = (5 / 9, 32) if flags & 0x01 else (1, 0)
    return Temperature(
        _within(fields.long_float(), _TEMPERATURE_C, scale=scale, zero=zero),
        Stamp(fields.date_time()) if flags & 0x02 else None,
        fields.unsigned(1) if flags & 0x04 else None,
    )


def parse_spot_oximetry(packet: bytes) -> Oximetry:
    """Read a PLX Spot-Check Measurement."""
    fields = Fields(packet)
    flags = fields.unsigned(1)
    spo2, pulse = fields.sfloat(), fields.sfloat()
    stamp = Stamp(fields.date_time()) if flags & 0x01 else None
    clock_unset = flags & 0x10
    return _oximetry(fields, flags >> 1, spo2, pulse, Stamp(None) if stamp and clock_unset else stamp)


def parse_continuous_oximetry(packet: bytes) -> Oximetry:
    """Read a PLX Continuous Measurement, passing over its fast and slow averages."""
    fields = Fields(packet)
    flags = fields.unsigned(1)
    spo2, pulse = fields.sfloat(), fields.sfloat()
    fields.take(4 * (flags & 0x03).bit_count())
    return _oximetry(fields, flags >> 2, spo2, pulse, None)


def _oximetry(
    fields: Fields, flags: int, spo2: float | None, pulse: float | None, stamp: Stamp | None
) -> Oximetry:
    status = OximetryStatus(fields.unsigned(2 if flags & 0x01 else 0))
    probe = ProbeStatus(fields.unsigned(3 if flags & 0x02 else 0))
    fields.take(2 if flags & 0x04 else 0)
    return Oximetry(_within(spo2, _SPO2_PERCENT), _within(pulse, _RATE_BPM), stamp, status, probe)


def parse_battery(packet: bytes) -> float:
    """Read a Battery Level, in percent."""
    percent = Fields(packet).unsigned(1)
    if percent > 100:
        raise PacketError(f"a battery cannot be {percent}% full")
    return float(percent)

"""Most vectors are from the tests of Nordic's, Polar's, Stanford Spezi's and derdilla's libraries."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartward_edge.ble import health
from heartward_edge.ble.ecg_protocols import Movesense, Polar, StreamState
from heartward_edge.ble.health import HeartRate, Oximetry, Pressure, Stamp, Temperature
from heartward_edge.ble.packet import Fields, PacketError

hexed = bytes.fromhex


def at(text):
    return Stamp(datetime.fromisoformat(text))


VECTORS = [
    (health.parse_heart_rate, "00 55", HeartRate(85, None, ())),
    (health.parse_heart_rate, "04 FF", HeartRate(255, False, ())),
    (health.parse_heart_rate, "1E 55 32 00 21 00", HeartRate(85, True, (33 / 1.024,))),
    (
        health.parse_heart_rate,
        "1F 01 01 32 01 01 00 02 01 FF FF",
        HeartRate(257, True, (1000 / 1024, 258_000 / 1024, 65_535_000 / 1024)),
    ),
    (
        health.parse_pressure,
        "1E 8A 00 58 00 78 00 00 00 04 11 14 29 3B 3C 00 01 27 00",
        Pressure(138, 88, 120, Stamp(None), 60, 0b100111),
    ),
    (
        health.parse_pressure,
        "15 BD F0 0B 00 9F F0 3C 00 12 00",
        Pressure(141.76, 82.51, 119.26, None, 60, 0x12),
    ),
    (
        health.parse_pressure,
        "16 7C 00 56 00 61 00 E8 07 06 0F 11 11 1B 33 00 00 00",
        Pressure(124, 86, 97, at("2024-06-15 17:17:27"), 51, 0),
    ),
    (
        health.parse_pressure,
        "16 FF 07 FF 07 FF 07 E8 07 06 17 0E 23 0A FF 07 00 00",
        Pressure(None, None, None, at("2024-06-23 14:35:10"), None, 0),
    ),
    (
        health.parse_pressure,
        "56 6A 00 47 00 00 00 EA 07 08 0B 12 1F 00 00 3F 00 00",
        Pressure(106, 71, None, at("2026-08-11 18:31:00"), None, 0),
    ),
    (
        health.parse_temperature,
        "06 B0 0E 00 FE DC 07 0C 05 0B 32 1B 04",
        Temperature(37.6, at("2012-12-05 11:50:27"), 4),
    ),
    (health.parse_temperature, "01 DA 03 00 FF", Temperature(37.0, None, None)),
    (health.parse_continuous_oximetry, "00 E8 F3 84 F3", Oximetry(100, 90, None, 0, 0)),
    (
        health.parse_continuous_oximetry,
        "1C 5F 00 5A 00 20 00 00 00 00 57 F0",
        Oximetry(95, 90, None, 0x20, 0),
    ),
    (
        health.parse_continuous_oximetry,
        "1F DE F3 CA F3 CA F3 5A F5 D4 F3 B2 F2 20 01 00 00 00 7A E3",
        Oximetry(99, 97, None, 0x120, 0),
    ),
    (
        health.parse_spot_oximetry,
        "0F AC F3 BE F5 E8 07 0B 1D 17 08 39 20 40 22 00 00 66 E3",
        Oximetry(94, 147, at("2024-11-29 23:08:57"), 0x4020, 0x22),
    ),
    (health.parse_spot_oximetry, "11 61 00 48 00 E8 07 0B 1D 17 08 39", Oximetry(97, 72, Stamp(None), 0, 0)),
    (health.parse_battery, "64", 100),
]


@pytest.mark.parametrize(("parse", "packet", "expected"), VECTORS)
def test_a_vector_reads_as_published(parse, packet, expected):
    assert parse(hexed(packet)) == expected
    if not getattr(expected, "rr_intervals_ms", None):
        assert parse(hexed(packet) + b"\0") == expected


@pytest.mark.parametrize(
    ("parse", "packet"),
    [
        *((parse, packet[:-3]) for parse, packet, _ in VECTORS),
        (health.parse_heart_rate, "17 01 01"),
        (health.parse_pressure, "03 02 03 04 05 06 07"),
        (health.parse_battery, "65"),
    ],
)
def test_a_short_or_impossible_packet_is_refused(parse, packet):
    with pytest.raises(PacketError):
        parse(hexed(packet))


def test_medical_floats():
    assert Fields(hexed("65 F0")).sfloat() == 10.1
    assert Fields(hexed("87 D6 12 FE")).long_float() == 12345.67
    for offset in range(-2, 3):
        assert Fields((0x0800 + offset).to_bytes(2, "little")).sfloat() is None
        assert Fields((0x800000 + offset).to_bytes(4, "little")).long_float() is None
    assert Fields(hexed("FF F7")).sfloat() == 204.7


@given(st.integers(-2045, 2045), st.integers(-8, 7))
def test_any_sfloat_is_its_mantissa_times_its_power_of_ten(mantissa, exponent):
    word = (exponent & 0xF) << 12 | mantissa & 0xFFF
    assert Fields(word.to_bytes(2, "little")).sfloat() == pytest.approx(mantissa * 10.0**exponent)


def test_polar_vectors():
    samples = Polar().parse(Polar.data, hexed("00 00 94 35 77 00 00 00 00 00 02 80 FF 02 80 00"))
    assert samples.counts.tolist() == [-32766, 32770]
    assert samples.sensor_time_s == pytest.approx(2 - 1 / 130)
    unset = Polar().parse(Polar.data, hexed("00 A0 7D C8 A5 8C 44 52 08 00 00 00 00"))
    assert unset.sensor_time_s == pytest.approx(599_617_071.261187, abs=1e-6)


@given(st.lists(st.integers(-(2**23), 2**23 - 1), min_size=1, max_size=73))
def test_any_polar_samples_come_back(counts):
    packet = bytes(10) + b"".join(count.to_bytes(3, "little", signed=True) for count in counts)
    assert Polar().parse(Polar.data, packet).counts.tolist() == counts


@pytest.mark.parametrize(
    ("protocol", "characteristic", "packet", "expected"),
    [
        (Polar, Polar.control, "F0 02 00 00 00", StreamState(None)),
        (Polar, Polar.control, "F0 02 00 06", StreamState(None)),
        (Polar, Polar.control, "F0 02 00 0D", StreamState("in its charger")),
        (Polar, Polar.control, "01 00", StreamState("the sensor stopped the stream")),
        (Polar, Polar.control, "F0 03 00 06", None),
        (Polar, Polar.data, "02" + "00" * 15, None),
        (Movesense, Movesense.data, "01 48 C8 00", StreamState(None)),
        (Movesense, Movesense.data, "01 48 94 01", StreamState("status 404")),
        (Movesense, Movesense.data, "02 07" + "00" * 68, None),
    ],
)
def test_replies_and_other_streams(protocol, characteristic, packet, expected):
    assert protocol().parse(characteristic, hexed(packet)) == expected


@pytest.mark.parametrize(
    ("protocol", "packet", "cause"),
    [
        (Polar, "00" * 9 + "80" + "00" * 6, "frame type 0x80"),
        (Polar, "00" * 20, "whole number"),
        (Movesense, "02 48" + "00" * 36, "not 16 samples of 4 bytes"),
    ],
)
def test_ecg_in_another_layout_is_refused(protocol, packet, cause):
    with pytest.raises(PacketError, match=cause):
        protocol().parse(protocol.data, hexed(packet))

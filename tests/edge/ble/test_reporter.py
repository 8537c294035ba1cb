import struct
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heartward_edge.ble.ecg_protocols import Movesense, Polar
from heartward_edge.ble.health import Uuid
from heartward_edge.ble.reporter import SensorReporter
from heartward_shared.clock import to_datetime
from heartward_shared.frames import EcgFrame, Fault, HeartRateFrame, PressureFrame, UndatedFrame
from tests.support.tapped_node import TappedNode

NOW_US = 1_800_000_000_000_000
NOW = to_datetime(NOW_US).astimezone().replace(tzinfo=None)
UNSET = NOW.replace(year=2010)


class Bench:
    def __init__(self, ecg=None, sensor_clock=None, site=None, unstated_site="skin"):
        self.now_us = NOW_US
        self.node = TappedNode()
        self.reporter = SensorReporter(self.node, "x", unstated_site=unstated_site, clock=lambda: self.now_us)
        self.reporter.connected(ecg, sensor_clock, site)

    def hear(self, uuid, packet):
        self.reporter.receive(uuid.full, bytes.fromhex(packet))

    def hear_cuff(self, shown):
        self.hear(Uuid.PRESSURE, "02 7800 5000 5D00" + struct.pack("<H5B", *shown.timetuple()[:6]).hex())
        return self.node.sent[-1]

    def hear_polar(self, index, microvolts=7):
        self.now_us = NOW_US + round((index + 1) * 73e6 / 130)
        header = struct.pack("<BQB", 0, (self.now_us - NOW_US) * 1000, 0)
        self.reporter.receive_ecg(Polar.data, header + microvolts.to_bytes(3, "little") * 73)


def oximetry(status=0, probe=0):
    return f"0C 6100 4800 {status.to_bytes(2, 'little').hex()} {probe.to_bytes(3, 'little').hex()}"


@pytest.mark.parametrize(
    ("uuid", "packet", "fault"),
    [
        (Uuid.HEART_RATE, "04 48", Fault.NO_CONTACT),
        (Uuid.HEART_RATE, "00 00", None),
        (Uuid.HEART_RATE, "10 48", Fault.SENSOR_FAULT),
        (Uuid.PRESSURE, "00 FF07 FF07 FF07", Fault.SENSOR_FAULT),
        (Uuid.PRESSURE, "00 5000 7800 5D00", Fault.SENSOR_FAULT),
        (Uuid.PRESSURE, "10 7800 5000 5D00 0200", Fault.SENSOR_FAULT),
        (Uuid.TEMPERATURE, "00 FFFF7F00", Fault.SENSOR_FAULT),
        (Uuid.CONTINUOUS_OXIMETRY, "00 FF07 FF07", None),
        (Uuid.CONTINUOUS_OXIMETRY, "00 0000 0000", None),
        (Uuid.CONTINUOUS_OXIMETRY, "00 7F00 FF00", None),
        *((Uuid.CONTINUOUS_OXIMETRY, oximetry(status=1 << bit), None) for bit in (6, 12, 13, 14, 15)),
        *((Uuid.CONTINUOUS_OXIMETRY, oximetry(status=1 << bit), Fault.SENSOR_FAULT) for bit in (10, 11)),
        *((Uuid.CONTINUOUS_OXIMETRY, oximetry(probe=1 << bit), None) for bit in (3, 7)),
        *((Uuid.CONTINUOUS_OXIMETRY, oximetry(probe=1 << bit), Fault.NO_CONTACT) for bit in (11, 13, 15)),
        *((Uuid.CONTINUOUS_OXIMETRY, oximetry(probe=1 << bit), Fault.SENSOR_FAULT) for bit in (1, 12, 14)),
    ],
)
def test_a_failed_test_or_off_patient_reading_is_never_a_number(uuid, packet, fault):
    bench = Bench()
    bench.hear(uuid, packet)
    assert bench.node.sent == []
    assert bench.node.faults == {fault} - {None}


def test_a_good_reading_ends_the_fault_and_one_bad_field_spoils_no_other():
    bench = Bench()
    bench.hear(Uuid.CONTINUOUS_OXIMETRY, oximetry(probe=1 << 11))
    bench.hear(Uuid.CONTINUOUS_OXIMETRY, oximetry(probe=1 << 8))
    bench.hear(Uuid.PRESSURE, "04 6A00 4700 0000 003F")
    spo2, cuff = bench.node.sent
    assert (spo2.spo2_percent, spo2.pulse_bpm, spo2.time_us) == (97, None, NOW_US)
    assert (cuff.systolic_mmhg, cuff.diastolic_mmhg, cuff.mean_mmhg, cuff.pulse_bpm) == (106, 71, None, None)
    assert bench.node.faults == set()


@pytest.mark.parametrize(
    ("packet", "sensor", "site"),
    [
        ("04 740E00FE 03", {}, "core"),
        ("04 740E00FE 01", {"unstated_site": "core"}, "skin"),
        ("04 740E00FE 04", {"site": 3}, "skin"),
        ("00 740E00FE", {"site": 6}, "core"),
        ("00 740E00FE", {}, "skin"),
        ("00 740E00FE", {"unstated_site": "core"}, "core"),
    ],
)
def test_a_temperature_is_core_only_where_that_is_known(packet, sensor, site):
    bench = Bench(**sensor)
    bench.hear(Uuid.TEMPERATURE, packet)
    assert [(frame.temperature_c, frame.site) for frame in bench.node.sent] == [(37, site)]


@pytest.mark.parametrize(
    ("sensor_clock", "shown", "age_s"),
    [
        (None, NOW - timedelta(seconds=40), 0),
        (NOW, NOW - timedelta(hours=20), 72_000),
        (UNSET, UNSET - timedelta(minutes=10), 600),
    ],
)
def test_a_stored_reading_is_dated_by_the_nodes_clock(sensor_clock, shown, age_s):
    frame = Bench(sensor_clock=sensor_clock).hear_cuff(shown)
    assert (type(frame), frame.time_us) == (PressureFrame, NOW_US - age_s * 1_000_000)


@pytest.mark.parametrize(
    ("sensor_clock", "shown"),
    [
        (None, UNSET),
        (None, NOW - timedelta(hours=3)),
        (UNSET, UNSET - timedelta(hours=3)),
        (UNSET, NOW - timedelta(hours=3)),
        (NOW, UNSET),
    ],
)
def test_a_stored_reading_that_cannot_be_dated_is_kept_for_no_patient(sensor_clock, shown):
    frame = Bench(sensor_clock=sensor_clock).hear_cuff(shown)
    assert (type(frame), frame.reading.systolic_mmhg) == (UndatedFrame, 120)


def test_a_reading_from_storage_without_a_stamp_is_undated():
    bench = Bench()
    bench.hear(Uuid.CONTINUOUS_OXIMETRY, oximetry(status=1 << 9))
    assert list(map(type, bench.node.sent)) == [UndatedFrame]


def test_an_unset_clock_is_trusted_once_it_keeps_step_but_not_for_a_dump_of_memory():
    bench = Bench()
    for minutes in range(5):
        bench.now_us += 200_000
        assert isinstance(bench.hear_cuff(UNSET + timedelta(minutes=minutes)), UndatedFrame)
    bench.now_us += 900_000_000
    assert bench.hear_cuff(UNSET + timedelta(minutes=4, seconds=918)).time_us == bench.now_us
    assert isinstance(bench.node.sent[-1], PressureFrame)


def test_memory_that_is_sent_again_is_published_once():
    bench = Bench(sensor_clock=NOW)
    bench.hear_cuff(NOW)
    bench.reporter.connected(None, NOW, None)
    bench.hear_cuff(NOW)
    assert len(bench.node.sent) == 1


def test_lost_packets_and_lost_contact_are_missing_samples_in_an_unbroken_stream():
    bench = Bench(Polar())
    for index, contact in [(0, "06"), (2, "06"), (3, "04"), (4, "06")]:
        bench.hear(Uuid.HEART_RATE, contact + "48")
        bench.hear_polar(index)
    frames = bench.node.frames(EcgFrame)
    microvolts = np.concatenate([frame.microvolts() for frame in frames])
    np.testing.assert_array_equal(microvolts, np.repeat([7, np.nan, 7, np.nan, 7], 73))
    assert [frame.time_us for frame in frames[1:]] == pytest.approx([f.end_us for f in frames[:-1]], abs=2)
    assert bench.node.frames(HeartRateFrame) == []


def test_a_straps_own_rate_stands_in_while_its_ecg_is_refused():
    bench = Bench(Polar())
    bench.reporter.receive_ecg(Polar.control, bytes.fromhex("F0 02 00 0C"))
    bench.hear(Uuid.HEART_RATE, "16 48 0004")
    assert [(f.heart_rate_bpm, f.rr_intervals_ms) for f in bench.node.sent] == [(72, (1000,))]
    assert bench.node.faults == {Fault.STREAM_REFUSED}


PACKETS = st.one_of(
    st.binary(max_size=24),
    st.binary(min_size=8, max_size=8).map(lambda stamp: b"\0" + stamp + bytes(220)),
    st.binary(min_size=68, max_size=68).map(lambda rest: b"\x02\x48" + rest),
)


@settings(max_examples=200)
@given(
    st.sampled_from([Polar(), Movesense()]),
    st.lists(st.tuples(st.integers(0, 7), st.integers(-(10**7), 10**7), PACKETS), max_size=30),
)
def test_no_packets_at_any_times_raise_or_make_an_invalid_frame(protocol, heard):
    bench = Bench(protocol, UNSET)
    standard = list(bench.reporter.readers)
    for place, waited_us, packet in heard:
        bench.now_us += waited_us
        if place < len(standard):
            bench.reporter.receive(standard[place], packet)
        else:
            bench.reporter.receive_ecg((protocol.control, protocol.data)[place % 2], packet)
    bench.reporter.disconnected(expected=False)
    assert len(bench.node.sent) <= len(heard)
    assert Fault.DISCONNECTED in bench.node.faults

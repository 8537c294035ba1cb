"""The real BleakClient and BleakScanner, against virtual sensors."""

import asyncio
import functools
import struct
from contextlib import asynccontextmanager
from datetime import datetime

import numpy as np
import pytest

from heartward_edge.ble.health import Uuid
from heartward_edge.ble.sensor import Sensor, SensorOptions, parse_sensors
from heartward_shared.clock import now_us
from heartward_shared.errors import HeartwardError
from heartward_shared.frames import (
    EcgFrame,
    Fault,
    HeartRateFrame,
    PressureFrame,
    Spo2Frame,
    TemperatureFrame,
)
from heartward_simulators.bluetooth.air import Air
from heartward_simulators.bluetooth.peripherals import MovesenseSensor, Peripheral, PolarH10
from tests.support.tapped_node import TappedNode

STRAPS = pytest.mark.parametrize("make", [PolarH10, MovesenseSensor])


def in_a_loop(test):
    @functools.wraps(test)
    def run(*arguments, **named):
        asyncio.run(asyncio.wait_for(test(*arguments, **named), 60))

    return run


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@asynccontextmanager
async def streaming(air, peripheral, ecg_silence_s=60, pair=False):
    node = TappedNode()
    options = SensorOptions(pair=pair, first_retry_s=0.01, longest_retry_s=0.1, ecg_silence_s=ecg_silence_s)
    task = asyncio.create_task(Sensor(await air.radio(), peripheral.address.lower(), node, options).run())
    try:
        yield node
    finally:
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()


async def send_ecg(strap, packets):
    counts = np.arange(packets * strap.samples_per_packet) * 37 - 4000
    for index, packet in enumerate(np.split(counts, packets)):
        sensor_time_s = index * len(packet) / strap.protocol.sample_rate_hz
        await strap.send_samples(packet * strap.protocol.microvolts_per_count, sensor_time_s)
    return counts


@in_a_loop
async def test_a_scan_lists_what_each_sensor_measures():
    air = Air()
    radio = await air.radio()
    others = [
        Peripheral(air, "Cuff\x1b", {Uuid.PRESSURE: b""}),
        Peripheral(air, "Mouse", {Uuid.BATTERY: b"5"}),
    ]
    for peripheral in (PolarH10(air), MovesenseSensor(air), *others):
        await peripheral.appear()
    while len(seen := await radio.scan(0.2)) < 3:
        pass
    assert {sighting.name: sighting.measurements for sighting in seen} == {
        "Polar H10 VIRTUAL": ("ECG", "heart rate"),
        "Movesense VIRTUAL": ("ECG", "heart rate"),
        "Cuff": ("blood pressure",),
    }


@STRAPS
@in_a_loop
async def test_a_strap_streams_its_exact_counts_reconnects_and_is_stopped_at_the_end(make):
    air = Air()
    strap = make(air)
    async with streaming(air, strap) as node:
        await until(lambda: node.faults == {Fault.DISCONNECTED})
        await strap.appear()
        await until(lambda: strap.streaming)
        counts = await send_ecg(strap, 7)
        await until(lambda: sum(len(frame.count_array()) for frame in node.sent) == len(counts))
        assert np.array_equal(np.concatenate([frame.count_array() for frame in node.sent]), counts)
        assert node.sent[0].microvolts_per_count == strap.protocol.microvolts_per_count
        assert node.sent[0].time_us == pytest.approx(now_us(), abs=60e6)
        assert (node.faults, node.battery_percent) == (set(), 90)

        await strap.send(Uuid.BATTERY, bytes([9]))
        await until(lambda: node.battery_percent == 9)
        node.all_faults.clear()
        strap.streaming = False
        await strap.drop()
        await until(lambda: strap.streaming)
        assert (node.all_faults, node.faults) == ({Fault.DISCONNECTED}, set())
    assert not strap.streaming


@STRAPS
@in_a_loop
async def test_a_refused_stream_is_a_fault_until_it_is_granted(make):
    air = Air()
    strap = make(air)
    strap.refusal = 13
    await strap.appear()
    async with streaming(air, strap, ecg_silence_s=0.3) as node:
        await until(lambda: Fault.STREAM_REFUSED in node.faults)
        strap.refusal = None
        while node.faults:
            await until(lambda: strap.streaming)
            await send_ecg(strap, 7)
            await asyncio.sleep(0.05)
    assert node.frames(EcgFrame)


@STRAPS
@in_a_loop
async def test_packets_cut_by_a_small_mtu_are_a_fault_and_not_samples(make):
    air = Air(mtu=23)
    strap = make(air)
    await strap.appear()
    async with streaming(air, strap) as node:
        await until(lambda: strap.streaming)
        await send_ecg(strap, 7)
        await until(lambda: node.faults == {Fault.SENSOR_FAULT})
    assert node.sent == []


@pytest.mark.parametrize(
    ("uuid", "packet", "kind", "field", "value", "stays"),
    [
        (Uuid.HEART_RATE, "06 48", HeartRateFrame, "heart_rate_bpm", 72, True),
        (Uuid.CONTINUOUS_OXIMETRY, "00 6100 4800", Spo2Frame, "spo2_percent", 97, True),
        (Uuid.SPOT_OXIMETRY, "00 6100 4800", Spo2Frame, "pulse_bpm", 72, False),
        (Uuid.PRESSURE, "01 A0F0 6BF0 7DF0", PressureFrame, "systolic_mmhg", 120.01, False),
        (Uuid.TEMPERATURE, "01 FE0300FF", TemperatureFrame, "temperature_c", 39, False),
    ],
)
@in_a_loop
async def test_each_standard_service_reports_and_only_a_continuous_one_is_missed(
    uuid, packet, kind, field, value, stays
):
    air = Air()
    sensor = Peripheral(air, "Sensor", {uuid: b""})
    await sensor.appear()
    async with streaming(air, sensor) as node:
        await until(lambda: sensor.is_subscribed(uuid))
        await sensor.send(uuid, bytes.fromhex(packet))
        await until(lambda: node.sent)
    assert [getattr(frame, field) for frame in node.frames(kind)] == [value]
    assert node.faults == ({Fault.DISCONNECTED} if stays else set())


@in_a_loop
async def test_a_paired_thermometer_is_asked_for_its_clock_and_its_site():
    def stamp(minute):
        return struct.pack("<H5B", *datetime.fromisoformat(f"2010-01-01 00:{minute}").timetuple()[:6])

    air = Air()
    values = {Uuid.TEMPERATURE: b"", Uuid.TEMPERATURE_TYPE: b"\3", Uuid.CURRENT_TIME: stamp(40) + bytes(3)}
    thermometer = Peripheral(air, "Ear", values)
    await thermometer.appear()
    async with streaming(air, thermometer, pair=True) as node:
        await until(lambda: thermometer.is_subscribed(Uuid.TEMPERATURE))
        await thermometer.send(Uuid.TEMPERATURE, bytes.fromhex("02 740E00FE") + stamp(10))
        await until(lambda: node.sent)
    assert node.sent[0].site == "core"
    assert node.sent[0].time_us == pytest.approx(now_us() - 1800e6, abs=60e6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["strap.json"], "is not ADDRESS=CREDENTIAL"),
        (["A0:9E=strap.json"], "is not ADDRESS=CREDENTIAL"),
        (["a0:9e:1a:12:34:56=a.json", "A0:9E:1A:12:34:56=b.json"], "given twice"),
    ],
)
def test_bad_sensor_arguments_are_explained(arguments, cause):
    with pytest.raises(HeartwardError, match=cause):
        parse_sensors(arguments)

"""A synthetic patient who wears virtual sensors, read by the same code as real ones."""

import asyncio
import itertools
import struct
from collections.abc import Mapping

import numpy as np

from heartward_edge.ble.health import MMHG_PER_KPA, Uuid
from heartward_edge.ble.sensor import SensorOptions, stream_sensors
from heartward_edge.node import Node
from heartward_simulators.bluetooth.air import Air
from heartward_simulators.bluetooth.peripherals import Peripheral, PolarH10
from heartward_simulators.source import Signs, readings_due
from heartward_simulators.synthetic import SyntheticPatient

# The strap's crystal is as far off as its maker allows, and its own time stamps do not show it.
_STRAP_SPEED = 1.02
_EAR = 3
_NAN = 0x07FF


async def wear_sensors(patient: SyntheticPatient, nodes: Mapping[str, Node]) -> None:
    """Stream a strap, an oximeter, a cuff in kPa and a thermometer in Fahrenheit, until cancelled."""
    air = Air()
    radio = await air.radio()
    strap = PolarH10(air)
    worn = {
        "ecg": strap,
        "spo2": Peripheral(
            air, "Virtual oximeter", {Uuid.CONTINUOUS_OXIMETRY: b"", Uuid.BATTERY: bytes([75])}
        ),
        "pressure": Peripheral(air, "Virtual cuff", {Uuid.PRESSURE: b""}),
        "temperature": Peripheral(air, "Virtual thermometer", {Uuid.TEMPERATURE: b""}),
    }
    for peripheral in worn.values():
        await peripheral.appear()
    by_address = {peripheral.address: nodes[sensor] for sensor, peripheral in worn.items()}
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(stream_sensors(radio, by_address, SensorOptions()))
        tasks.create_task(_play_ecg(patient, strap))
        tasks.create_task(_play_signs(patient, worn))


async def _play_ecg(patient: SyntheticPatient, strap: PolarH10) -> None:
    loop = asyncio.get_running_loop()
    start_s = loop.time()
    count, nominal_hz = strap.samples_per_packet, strap.protocol.sample_rate_hz
    true_hz = nominal_hz * _STRAP_SPEED
    for first in itertools.count(0, count):
        microvolts = patient.waveform.microvolts(first, count, true_hz)
        end_s = (first + count) / true_hz
        pulse_bpm = patient.signs(int(end_s)).pulse_bpm or 0
        await asyncio.sleep(start_s + end_s - loop.time())
        flags = 0x04 if np.isnan(microvolts).any() else 0x06
        await strap.send(Uuid.HEART_RATE, bytes([flags, min(round(pulse_bpm), 255)]))
        await strap.send_samples(np.nan_to_num(microvolts), first / nominal_hz)


async def _play_signs(patient: SyntheticPatient, worn: Mapping[str, Peripheral]) -> None:
    loop = asyncio.get_running_loop()
    start_s = loop.time()
    for second in itertools.count(1):
        await asyncio.sleep(start_s + second - loop.time())
        packets = _packets(patient.signs(second))
        for sensor in readings_due(patient.intervals_s, second):
            await worn[sensor].send(*packets[sensor])


def _packets(signs: Signs) -> dict[str, tuple[Uuid, bytes]]:
    def sfloats(*values: float, decimals: int = 0) -> bytes:
        words = [(-decimals & 0xF) << 12 | round(value * 10**decimals) for value in values]
        return struct.pack(f"<{len(words)}H", *(words if signs.pulse_bpm else [_NAN] * len(words)))

    pulse = sfloats(signs.pulse_bpm or 0)
    kpa = (mmhg / MMHG_PER_KPA for mmhg in (signs.systolic_mmhg, signs.diastolic_mmhg, signs.mean_mmhg))
    hundredths_f = round(100 * (signs.temperature_c * 9 / 5 + 32))
    return {
        "spo2": (Uuid.CONTINUOUS_OXIMETRY, b"\x00" + sfloats(signs.spo2_percent) + pulse),
        "pressure": (Uuid.PRESSURE, b"\x05" + sfloats(*kpa, decimals=1) + pulse),
        "temperature": (Uuid.TEMPERATURE, struct.pack("<BIB", 0x05, 0xFE << 24 | hundredths_f, _EAR)),
    }

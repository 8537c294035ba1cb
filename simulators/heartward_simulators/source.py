"""What a simulated patient offers to their wearables, and the frames that those make of it."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray

from heartward_shared.clock import US_PER_S
from heartward_shared.counts import pack_counts
from heartward_shared.frames import EcgFrame, Frame, PressureFrame, Spo2Frame, TemperatureFrame
from heartward_simulators.scenario import Intervals

# Half a second of ECG to a frame, much as a chest strap sends it.
TICKS_PER_S = 2
TICK_US = US_PER_S // TICKS_PER_S
# An oximeter averages its pulse over about this long.
PULSE_WINDOW_S = 8.0
# It gives up when no pulse has come for this long, which is two beats at 30 a minute.
_PULSE_LOST_S = 4.2
_MIN_PULSES = 3
# By then there is a pulse to read.
_FIRST_READING_S = 4


class Signs(NamedTuple):
    """The vital signs at one moment. Without a pulse, neither oximeter nor cuff can read theirs."""

    pulse_bpm: float | None
    spo2_percent: float
    systolic_mmhg: float
    diastolic_mmhg: float
    temperature_c: float

    @property
    def mean_mmhg(self) -> float:
        """The mean arterial pressure, by the usual rule of thirds."""
        return float(round((self.systolic_mmhg + 2 * self.diastolic_mmhg) / 3))


class Source(Protocol):
    """A patient, who gives the same answer whenever the same moment is asked for."""

    sample_rate_hz: float
    microvolts_per_count: float
    zero_count: int
    intervals_s: Intervals

    def counts(self, first_sample: int, count: int) -> NDArray[np.int32]:
        """ECG samples, with `MISSING_COUNT` for those lost, and fewer than `count` where the source ends."""

    def signs(self, second: int) -> Signs:
        """The vital signs, this many seconds from the start."""


def pulse_bpm(beat_times_s: NDArray[np.floating], now_s: float) -> float | None:
    """The pulse that a sensor would show for these beats."""
    first, last = np.searchsorted(beat_times_s, [now_s - PULSE_WINDOW_S, now_s])
    if last - first < _MIN_PULSES or now_s - beat_times_s[last - 1] > _PULSE_LOST_S:
        return None
    return float(round(60 * (last - 1 - first) / (beat_times_s[last - 1] - beat_times_s[first])))


def readings_due(intervals_s: Intervals, second: int) -> dict[str, int]:
    """The sensors that read at this second, each with the number of its reading."""
    since_s = second - _FIRST_READING_S
    steps = {sensor: divmod(since_s, interval_s) for sensor, interval_s in asdict(intervals_s).items()}
    return {sensor: number for sensor, (number, waited_s) in steps.items() if number >= 0 and not waited_s}


def tick_frames(source: Source, devices: Mapping[str, str], origin_us: int, tick: int) -> Iterator[Frame]:
    """The frames that are complete when a tick ends.

    Their boot is the origin and their sequence numbers follow from the tick, so a tick that is sent twice
    changes nothing.
    """
    rate_hz = source.sample_rate_hz
    first, end = (math.ceil(edge * rate_hz / TICKS_PER_S) for edge in (tick, tick + 1))
    counts = source.counts(first, end - first)
    if not len(counts):
        return
    packed, bytes_per_count = pack_counts(counts)
    yield EcgFrame(
        devices["ecg"],
        origin_us,
        tick,
        origin_us + round(first * US_PER_S / rate_hz),
        rate_hz,
        source.microvolts_per_count,
        packed,
        bytes_per_count,
        source.zero_count,
    )

    second, fraction = divmod(tick + 1, TICKS_PER_S)
    if fraction:
        return
    signs = source.signs(second)
    for sensor, seq in readings_due(source.intervals_s, second).items():
        header = (devices[sensor], origin_us, seq, origin_us + second * US_PER_S)
        if sensor == "temperature":
            yield TemperatureFrame(*header, signs.temperature_c)
        elif signs.pulse_bpm and sensor == "spo2":
            yield Spo2Frame(*header, signs.spo2_percent, signs.pulse_bpm)
        elif signs.pulse_bpm:
            yield PressureFrame(
                *header, signs.systolic_mmhg, signs.diastolic_mmhg, signs.mean_mmhg, signs.pulse_bpm
            )

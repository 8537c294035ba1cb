"""What a simulated patient offers to their wearables, and the frames that those make of it."""

import math
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from heartward_shared.clock import US_PER_S
from heartward_shared.formats import MISSING
from heartward_shared.frames import EcgFrame, Frame, PressureFrame, Spo2Frame, TemperatureFrame, missing_count
from heartward_simulators.scenario import Intervals

# Half a second of ECG to a frame, much as a chest strap sends it.
TICKS_PER_S = 2
TICK_US = US_PER_S // TICKS_PER_S
# An oximeter averages its pulse over about this long.
PULSE_WINDOW_S = 8.0
# It gives up when no pulse has come for this long, which is two beats at 30 a minute.
_PULSE_LOST_S = 4.2
_MIN_PULSES = 3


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
        """ECG samples, with `MISSING` for those lost, and fewer than `count` where the source ends."""

    def signs(self, second: int) -> Signs:
        """The vital signs, this many seconds from the start."""


def pulse_bpm(beat_times_s: NDArray[np.floating], now_s: float) -> float | None:
    """The pulse that a sensor would show for these beats."""
    first, last = np.searchsorted(beat_times_s, [now_s - PULSE_WINDOW_S, now_s])
    if last - first < _MIN_PULSES or now_s - beat_times_s[last - 1] > _PULSE_LOST_S:
        return None
    return float(round(60 * (last - 1 - first) / (beat_times_s[last - 1] - beat_times_s[first])))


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
    packed, bytes_per_count = _pack(counts)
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

    def header(sensor: str) -> tuple[str, int, int, int] | None:
        # Offset, so that the first reading of each kind comes as soon as there is a pulse to read.
        seq, wait_s = divmod(second - int(PULSE_WINDOW_S) // 2, getattr(source.intervals_s, sensor))
        return None if wait_s or seq < 0 else (devices[sensor], origin_us, seq, origin_us + second * US_PER_S)

    if signs.pulse_bpm and (spo2 := header("spo2")):
        yield Spo2Frame(*spo2, signs.spo2_percent, signs.pulse_bpm)
    if signs.pulse_bpm and (cuff := header("pressure")):
        yield PressureFrame(
            *cuff, signs.systolic_mmhg, signs.diastolic_mmhg, signs.mean_mmhg, signs.pulse_bpm
        )
    if thermometer := header("temperature"):
        yield TemperatureFrame(*thermometer, signs.temperature_c)


def _pack(counts: NDArray[np.int32]) -> tuple[bytes, Literal[2, 4]]:
    """Use two bytes for each count where every one of them fits."""
    missing = counts == MISSING
    if np.abs(counts).max(where=~missing, initial=0) >= -missing_count(2):
        return counts.astype("<i4").tobytes(), 4
    return np.where(missing, missing_count(2), counts).astype("<i2").tobytes(), 2

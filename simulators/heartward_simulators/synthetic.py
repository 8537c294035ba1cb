"""A seeded synthetic patient, whose ECG and vital signs all come from one scenario and one heart."""

from functools import lru_cache
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from heartward_shared.counts import MISSING_COUNT
from heartward_simulators.heart import Heart
from heartward_simulators.noise import Noise
from heartward_simulators.scenario import Scenario
from heartward_simulators.source import PULSE_WINDOW_S, Signs, pulse_bpm
from heartward_simulators.timeline import Timeline
from heartward_simulators.waveform import Waveform

# Long enough to spread numpy's cost per call thin, and short enough that thousands of patients stay small.
_BLOCK_S = 32
_SAMPLE_RATE_HZ = 250
_MIN_PULSE_PRESSURE_MMHG = 15


class SyntheticPatient:
    """A `Source` that never ends. `heart` and `waveform` give the truth behind its samples."""

    sample_rate_hz = float(_SAMPLE_RATE_HZ)
    microvolts_per_count = 1.0
    zero_count = 0

    def __init__(self, scenario: Scenario) -> None:
        rng = np.random.default_rng(scenario.seed)
        self.intervals_s = scenario.intervals_s
        self._timeline = Timeline(scenario)
        self._noise = Noise(rng)
        self.heart = Heart(self._timeline, self._noise)
        self.waveform = Waveform(self._timeline, self.heart, self._noise, rng)
        # Patients' blocks end at different times, so that a ward's work is spread evenly.
        self._lead_s = int(rng.integers(_BLOCK_S))
        self._count_block = lru_cache(1)(self._make_counts)
        self._sign_block = lru_cache(1)(self._make_signs)

    def counts(self, first_sample: int, count: int) -> NDArray[np.int32]:
        """ECG samples in microvolts."""
        block, start = divmod(first_sample + self._lead_s * _SAMPLE_RATE_HZ, _BLOCK_S * _SAMPLE_RATE_HZ)
        parts = [self._count_block(block)[start : start + count]]
        while count := count - len(parts[-1]):
            parts.append(self._count_block(block + len(parts))[:count])
        return np.concatenate(parts)

    def signs(self, second: int) -> Signs:
        """The vital signs, rounded as sensors show them."""
        block, index = divmod(second + self._lead_s, _BLOCK_S)
        beat_times_s, readings = self._sign_block(block)
        return Signs(pulse_bpm(beat_times_s, second), *readings[index].tolist())

    def write_csv(self, file: TextIO, duration_s: int) -> None:
        """Write the ECG with its times. A missing sample is NaN."""
        file.write("time (s),ECG (uV)\n")
        for second in range(duration_s):
            counts = self.counts(second * _SAMPLE_RATE_HZ, _SAMPLE_RATE_HZ).tolist()
            file.writelines(
                f"{second + index / _SAMPLE_RATE_HZ:.3f},{'NaN' if count == MISSING_COUNT else count}\n"
                for index, count in enumerate(counts)
            )

    def _make_counts(self, block: int) -> NDArray[np.int32]:
        first_sample = (block * _BLOCK_S - self._lead_s) * _SAMPLE_RATE_HZ
        microvolts = self.waveform.microvolts(first_sample, _BLOCK_S * _SAMPLE_RATE_HZ, _SAMPLE_RATE_HZ)
        return np.nan_to_num(np.rint(microvolts), nan=MISSING_COUNT).astype(np.int32)

    def _make_signs(self, block: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        times_s = np.arange(_BLOCK_S, dtype=np.float64) + (block * _BLOCK_S - self._lead_s)
        at = self._timeline.at
        swing = self._noise.band(0.004, 0.025, times_s)
        spo2 = np.minimum(at("spo2_percent", times_s) + 0.4 * self._noise.band(0.05, 0.12, times_s), 100)
        systolic = at("systolic_mmhg", times_s) + 2 * swing
        diastolic = np.minimum(
            at("diastolic_mmhg", times_s) + 1.5 * swing, systolic - _MIN_PULSE_PRESSURE_MMHG
        )
        temperature = at("temperature_c", times_s) + 0.03 * swing
        readings = np.column_stack([spo2.round(), systolic.round(), diastolic.round(), temperature.round(1)])
        return self.heart.beats(times_s[0] - PULSE_WINDOW_S, times_s[-1]).times_s, readings

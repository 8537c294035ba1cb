"""A recording as a patient: its own counts at its own rate, and vital signs that follow its beats."""

import logging

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, find_peaks, sosfilt

from heartward_shared.formats import MISSING, Recording, RecordingError
from heartward_simulators.scenario import Intervals
from heartward_simulators.source import PULSE_WINDOW_S, Signs, pulse_bpm

logger = logging.getLogger(__name__)

# A recording has no other signs, so these are a healthy adult's and raise no alert.
_STEADY_SIGNS = Signs(None, spo2_percent=97.0, systolic_mmhg=114.0, diastolic_mmhg=72.0, temperature_c=36.8)
_QRS_BAND_HZ = (7.0, 22.0)
_QRS_WIDTH_S = 0.1
_SHORTEST_BEAT_S = 0.28
# Of the third tallest peak, so that one or two large ectopic beats hide no others.
_BEAT_SHARE = 0.33
# Beats stand out of a quiet baseline by more than this. Noise and fibrillation do not.
_MIN_CONTRAST = 5.0


class ReplayedPatient:
    """A `Source` that ends with its recording. It reads forwards, and keeps only the last few seconds."""

    intervals_s = Intervals()

    def __init__(self, recording: Recording) -> None:
        self.sample_rate_hz = recording.sample_rate_hz
        self.microvolts_per_count = recording.microvolts_per_count
        self.zero_count = recording.zero_count
        self._chunks = recording.count_chunks()
        self._held = np.empty(0, np.int32)
        self._held_from = 0
        self._window = round(PULSE_WINDOW_S * self.sample_rate_hz)
        self._qrs_filter = butter(2, _QRS_BAND_HZ, "bandpass", fs=self.sample_rate_hz, output="sos")

    def counts(self, first_sample: int, count: int) -> NDArray[np.int32]:
        """The recording's own counts."""
        while self._held_from + len(self._held) < first_sample + count:
            chunk = self._next_chunk()
            if chunk is None:
                break
            spent = min(max(first_sample - 2 * self._window - self._held_from, 0), len(self._held))
            self._held = np.concatenate([self._held[spent:], chunk])
            self._held_from += spent
        start = first_sample - self._held_from
        return self._held[start : start + count]

    def signs(self, second: int) -> Signs:
        """Steady signs, which have a pulse only while the recording shows clear beats."""
        end = int(second * self.sample_rate_hz)
        counts = self.counts(max(end - self._window, 0), min(self._window, end))
        if not len(counts) or (counts == MISSING).any():
            return _STEADY_SIGNS
        return _STEADY_SIGNS._replace(
            pulse_bpm=pulse_bpm(self._clear_beats_s(counts), len(counts) / self.sample_rate_hz)
        )

    def _next_chunk(self) -> NDArray[np.int32] | None:
        """A file that is damaged part-way ends there, and the rest of the ward goes on."""
        try:
            return next(self._chunks, None)
        except RecordingError as error:
            logger.error(
                "a replay ends early, after %d samples: %s", self._held_from + len(self._held), error
            )
            return None

    def _clear_beats_s(self, counts: NDArray[np.int32]) -> NDArray[np.float64]:
        slopes = np.abs(sosfilt(self._qrs_filter, counts - np.float64(counts[0])))
        energy = uniform_filter1d(slopes, round(_QRS_WIDTH_S * self.sample_rate_hz))
        peaks, _ = find_peaks(energy, distance=_SHORTEST_BEAT_S * self.sample_rate_hz)
        heights = energy[peaks]
        usual = np.sort(heights)[-3:].min(initial=np.inf)
        if usual <= _MIN_CONTRAST * np.quantile(energy, 0.25):
            return np.empty(0)
        return np.asarray(peaks[heights >= _BEAT_SHARE * usual] / self.sample_rate_hz)

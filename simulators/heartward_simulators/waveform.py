"""The ECG that a synthetic heart gives on one chest lead."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heartward_simulators.heart import Heart, Origin
from heartward_simulators.noise import Noise
from heartward_simulators.scenario import Rhythm
from heartward_simulators.timeline import RHYTHM_CODES, Floats, Timeline


class _Wave(NamedTuple):
    """A bell whose two sides have their own widths."""

    microvolts: float
    peak_ms: float
    rise_ms: float
    fall_ms: float


_SINUS_P = [_Wave(125, 0, 23, 19)]
_ECTOPIC_P = [_Wave(-85, 0, 18, 18)]
# As at 60 beats a minute, with the QRS's peak at zero.
_COMPLEXES = {
    Origin.CONDUCTED: [
        _Wave(-85, -26, 7, 6),
        _Wave(1150, 0, 10.5, 8.5),
        _Wave(-240, 23, 7, 11),
        _Wave(25, 170, 60, 60),
        _Wave(270, 290, 55, 34),
        _Wave(14, 450, 35, 45),
    ],
    Origin.VENTRICULAR: [
        _Wave(130, -58, 12, 12),
        _Wave(-1450, 0, 25, 21),
        _Wave(-380, 42, 18, 20),
        _Wave(200, 150, 40, 70),
        _Wave(520, 300, 70, 52),
    ],
    Origin.TACHYCARDIA: [
        _Wave(260, -50, 14, 9),
        _Wave(-1500, 0, 16, 19),
        _Wave(-620, 44, 13, 17),
        _Wave(130, 150, 40, 70),
        _Wave(400, 260, 55, 42),
    ],
    Origin.ESCAPE: [_Wave(950, 0, 15, 14), _Wave(-380, 48, 18, 24), _Wave(250, 290, 55, 38)],
}
# A shape's table. Its steps are fine enough that no sample needs interpolating.
_STEP_S = 0.0005
_BEFORE_S, _AFTER_S = 0.12, 0.6
_SHAPE_MS = np.arange(-_BEFORE_S, _AFTER_S, _STEP_S) * 1000
# What follows the QRS stretches with the cube root of the interval (Fridericia).
_QRS_END_S = 0.06
_MIN_STRETCH, _MAX_STRETCH = 0.6, 1.15
_REACH_S = _AFTER_S * _MAX_STRETCH
# Fibrillation and movement come and go over this long, since a step would pass for a beat.
_FADE_S = 0.3


def _shape(waves: Sequence[_Wave], rng: np.random.Generator) -> Floats:
    """Add the waves up, each a little unlike anybody else's."""
    shape = np.zeros(len(_SHAPE_MS))
    for wave in waves:
        height, width = rng.uniform(0.8, 1.2), rng.uniform(0.93, 1.07)
        from_peak_ms = _SHAPE_MS - wave.peak_ms
        width_ms = width * np.where(from_peak_ms < 0, wave.rise_ms, wave.fall_ms)
        shape += height * wave.microvolts * np.exp(-0.5 * (from_peak_ms / width_ms) ** 2)
    shape[[0, -1]] = 0
    return shape


class Waveform:
    """One patient's ECG, at any rate and from any sample."""

    def __init__(self, timeline: Timeline, heart: Heart, noise: Noise, rng: np.random.Generator) -> None:
        self._timeline = timeline
        self._heart = heart
        self._noise = noise
        waves = [*(_COMPLEXES[origin] for origin in Origin), _SINUS_P, _ECTOPIC_P]
        self._shapes = np.array([_shape(shape, rng) for shape in waves], np.float32)
        self._atrial_hz = rng.uniform(5.5, 7.0)
        self._ventricular_hz = rng.uniform(3.9, 4.8)

    def microvolts(self, first_sample: int, count: int, sample_rate_hz: float) -> Floats:
        """Samples from the scenario's start, with NaN while the lead is off."""
        times_s = (first_sample + np.arange(count)) / sample_rate_hz
        signal = self._waves(first_sample, count, sample_rate_hz)
        # Electrode drift, breathing, and muscle with amplifier noise.
        signal += 25 * self._noise.band(0.03, 0.4, times_s) + 18 * self._heart.breathing(times_s)
        signal += 7 * self._noise.band(1, 60, times_s)
        for field, value, draw in (
            ("rhythm", RHYTHM_CODES[Rhythm.ATRIAL_FIBRILLATION], self._atrial_fibrillation),
            ("rhythm", RHYTHM_CODES[Rhythm.VENTRICULAR_FIBRILLATION], self._ventricular_fibrillation),
            ("motion", 1, self._motion),
        ):
            level = self._fade(field, value, times_s)
            if level.any():
                signal += level * draw(times_s)
        signal[self._timeline.at("lead_off", times_s) == 1] = np.nan
        return signal

    def _waves(self, first_sample: int, count: int, sample_rate_hz: float) -> Floats:
        start_s = first_sample / sample_rate_hz
        # Far enough back to know the interval before every beat that reaches these samples.
        beats = self._heart.beats(
            start_s - _REACH_S - _MAX_STRETCH**3, start_s + count / sample_rate_hz + _BEFORE_S
        )
        p_trains = (beats.sinus_p_times_s, beats.ectopic_p_times_s)
        peaks_s = np.concatenate([beats.times_s, *p_trains])
        shapes = np.concatenate(
            [beats.origins, *(np.full(len(train), len(Origin) + i) for i, train in enumerate(p_trains))]
        )
        stretch = np.ones((len(peaks_s), 1))
        intervals_s = np.diff(beats.times_s, prepend=-np.inf)
        stretch[: len(intervals_s), 0] = np.clip(np.cbrt(intervals_s), _MIN_STRETCH, _MAX_STRETCH)

        span = np.arange(int((_BEFORE_S + _REACH_S) * sample_rate_hz))
        samples = np.ceil((peaks_s - _BEFORE_S) * sample_rate_hz).astype(np.int64)[:, None] + span
        since_s = samples / sample_rate_hz - peaks_s[:, None]
        since_s += np.maximum(since_s - _QRS_END_S, 0) * (1 / stretch - 1)
        steps = np.minimum(np.rint((since_s + _BEFORE_S) / _STEP_S).astype(np.int64), len(_SHAPE_MS) - 1)
        values = self._shapes[shapes[:, None], steps] * (1 + 0.04 * self._heart.breathing(peaks_s))[:, None]
        slots = np.clip(samples - first_sample + 1, 0, count + 1)
        return np.bincount(slots.ravel(), values.ravel(), count + 2)[1:-1].astype(np.float64)

    def _fade(self, field: str, value: int, times_s: Floats) -> Floats:
        grid_s = np.arange(times_s[0] // _FADE_S - 1, times_s[-1] // _FADE_S + 3) * _FADE_S
        return np.asarray(np.interp(times_s, grid_s, self._timeline.at(field, grid_s) == value))

    def _atrial_fibrillation(self, times_s: Floats) -> Floats:
        phase = 2 * np.pi * self._atrial_hz * times_s + 1.5 * self._noise.band(0.1, 1.2, times_s)
        sawtooth = np.sin(phase) + 0.35 * np.sin(2 * phase)
        microvolts = 32 + 10 * self._noise.band(0.1, 0.9, times_s)
        return microvolts * sawtooth + 12 * self._noise.band(3, 9, times_s)

    def _ventricular_fibrillation(self, times_s: Floats) -> Floats:
        """Coarse, as at its onset: a wave near 4 Hz that waxes and wanes, with ever-changing notches."""
        phase = 2 * np.pi * self._ventricular_hz * times_s + self._noise.band(0.1, 1.2, times_s)
        notches = 1.5 * self._noise.band(0.05, 0.6, times_s)
        wave = np.sin(phase) + 0.24 * np.sin(2 * phase + notches) + 0.1 * np.sin(3 * phase - notches)
        microvolts = 650 + 220 * self._noise.band(0.1, 0.9, times_s)
        fragments = 130 * self._noise.band(1, 6, times_s) + 70 * self._noise.band(3, 18, times_s)
        return microvolts * wave + fragments

    def _motion(self, times_s: Floats) -> Floats:
        """Electrodes that slide on the skin, and bursts from the chest's muscles."""
        effort: Floats = np.abs(self._noise.band(0.05, 0.6, times_s))
        sliding = 420 * self._noise.band(0.1, 1.2, times_s) + 110 * effort * self._noise.band(1, 6, times_s)
        return sliding + (35 + 70 * effort) * self._noise.band(15, 60, times_s)

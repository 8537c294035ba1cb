"""Reduce ten seconds of twelve leads to what the network reads: a typical beat and the rhythm's measures."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from heartward_shared.errors import HeartwardError

LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")
# The rate of the training sets.
RATE_HZ = 100
# From before a late P wave to after a long T wave.
BEFORE_QRS = 36
AFTER_QRS = 60
BEAT_SAMPLES = BEFORE_QRS + AFTER_QRS
# Two seconds hold a whole beat at any rate over 40; each overlaps the last by half.
WINDOW_SAMPLES = 2 * RATE_HZ
HOP_SAMPLES = RATE_HZ
# Two intervals are the least from which evenness can be judged.
MIN_BEATS = 3
RHYTHM_MEASURES = 22

# Forward and backward, this removes drift without bending the ST segment.
_DRIFT = signal.butter(2, 0.5, "highpass", fs=RATE_HZ, output="sos")
_QRS_BAND = signal.butter(2, (8, 25), "bandpass", fs=RATE_HZ, output="sos")
# Flutter and fibrillation waves come 240 to 540 times a minute.
_ATRIAL_BAND = signal.butter(2, (4, 9), "bandpass", fs=RATE_HZ, output="sos")
_ATRIAL_LEADS = [LEADS.index(lead) for lead in ("II", "aVF", "V1")]
_REFRACTORY = 24
# Of the tallest complex in a typical two seconds. T waves stay below this in the QRS band.
_QRS_THRESHOLD = 0.35
# In the QRS band, even low-voltage complexes are several times this.
_MIN_QRS_MV = 0.01
_QRS = slice(BEFORE_QRS - 8, BEFORE_QRS + 9)
_P_WAVE = slice(BEFORE_QRS - 26, BEFORE_QRS - 8)
_MAX_SHIFT = 3
# Typical beats of real records correlate with their own beats at over 0.9, and of noise at under 0.6.
_MIN_LIKENESS = 0.65


class UnreadableEcgError(HeartwardError):
    """The recording is not a twelve-lead ECG that can be read."""


@dataclass(frozen=True, slots=True)
class Beats:
    """The beats of a strip, in millivolts at `RATE_HZ`."""

    strip: NDArray[np.float32]
    typical: NDArray[np.float32]
    peaks: NDArray[np.intp]
    likeness: NDArray[np.float64]
    rhythm: NDArray[np.float32]


def find_beats(millivolts: NDArray[np.floating]) -> Beats:
    """Find and measure the beats in an array of `LEADS` by samples at `RATE_HZ`."""
    strip = signal.sosfiltfilt(_DRIFT, millivolts, padlen=2 * RATE_HZ, padtype="even")
    padded = np.pad(strip, ((0, 0), (BEFORE_QRS + _MAX_SHIFT, AFTER_QRS + _MAX_SHIFT)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, BEAT_SAMPLES, axis=1).transpose(1, 0, 2)
    peaks = _align(windows, _detect(strip))
    beats = windows[peaks + _MAX_SHIFT]
    beats = beats - np.median(beats, axis=2, keepdims=True)
    likeness = _likeness(beats[:, :, _QRS])
    if np.quantile(likeness, 0.75) < _MIN_LIKENESS:
        raise UnreadableEcgError("no repeating heartbeat stands out from the noise")
    usual = beats[likeness >= min(0.9, np.median(likeness))]
    typical = (np.median(usual, axis=0) + usual.mean(axis=0)) / 2
    rhythm = [*_timing(peaks), *_shapes(beats, likeness, usual), *_atrial_waves(usual)]
    return Beats(
        strip.astype(np.float32), typical.astype(np.float32), peaks, likeness, np.array(rhythm, np.float32)
    )


def _detect(strip: NDArray[np.float64]) -> NDArray[np.intp]:
    power = ndimage.gaussian_filter1d(signal.sosfiltfilt(_QRS_BAND, strip) ** 2, 2.5)
    # Leaving out the two strongest leads at each moment keeps one loose electrode from making beats.
    envelope = np.sqrt(np.sort(power, axis=0)[:-2].mean(axis=0))
    level = np.median(ndimage.maximum_filter1d(envelope, 2 * RATE_HZ))
    peaks, _ = signal.find_peaks(
        envelope, height=max(_QRS_THRESHOLD * level, _MIN_QRS_MV), distance=_REFRACTORY
    )
    if len(peaks) < MIN_BEATS:
        raise UnreadableEcgError(
            f"{len(peaks)} heartbeats were found and {MIN_BEATS} are needed: check the patient and the unit"
        )
    return peaks


def _align(windows: NDArray[np.float64], peaks: NDArray[np.intp]) -> NDArray[np.intp]:
    """Move each peak to where its complex best matches the median one."""
    template = np.median(windows[peaks + _MAX_SHIFT][:, :, _QRS], axis=0)
    template -= template.mean(axis=1, keepdims=True)
    shifted = windows[:, :, _QRS][peaks[:, None] + np.arange(2 * _MAX_SHIFT + 1)]
    moved: NDArray[np.intp] = peaks + np.einsum("bslt,lt->bs", shifted, template).argmax(axis=1) - _MAX_SHIFT
    return moved


def _likeness(waves: NDArray[np.float64]) -> NDArray[np.float64]:
    """Correlate each beat's wave with the median one."""
    flat = (waves - waves.mean(axis=2, keepdims=True)).reshape(len(waves), -1)
    median = np.median(flat, axis=0)
    norms = np.linalg.norm(flat, axis=1) * np.linalg.norm(median)
    likeness: NDArray[np.float64] = flat @ median / np.maximum(norms, 1e-9)
    return likeness


def _timing(peaks: NDArray[np.intp]) -> list[float]:
    intervals = np.log(np.diff(peaks) / RATE_HZ)
    steps = np.diff(intervals)
    middle = np.median(intervals)
    rate_bpm = 60 / np.exp(intervals).mean()
    spreads = [
        intervals.std(),
        np.median(np.abs(intervals - middle)),
        np.median(np.abs(steps)),
        np.abs(steps).max(),
        middle - intervals.min(),
        intervals.max() - middle,
        max(steps.max(), 0),
        max(-steps.min(), 0),
    ]
    # Rhythms are named by these rates, so the network is handed soft steps at them.
    edges = np.tanh((rate_bpm - np.array([50, 60, 100])) / 4)
    return [middle, *edges, *np.log(np.array(spreads) + 0.02), float(np.mean(np.abs(steps) > 0.08))]


def _shapes(
    beats: NDArray[np.float64], likeness: NDArray[np.float64], usual: NDArray[np.float64]
) -> list[float]:
    sizes = np.log(beats[:, :, _QRS].std(axis=2).mean(axis=1) + 0.01)
    # The first and last beats may be cut short by the strip's ends.
    unlike = [1 - likeness[1:-1].min(), 1 - likeness.min(), 1 - np.median(likeness)]
    p_waves = _likeness(ndimage.gaussian_filter1d(usual[:, :, _P_WAVE], 1))
    return [*np.log(np.array(unlike) + 0.01), np.ptp(sizes), float(np.median(p_waves)), p_waves.min()]


def _atrial_waves(usual: NDArray[np.float64]) -> NDArray[np.float64]:
    """How much activity in the atrial band is not locked to the QRS."""
    rest = signal.sosfiltfilt(_ATRIAL_BAND, (usual - usual.mean(axis=0))[:, _ATRIAL_LEADS])
    strength: NDArray[np.float64] = np.log(np.median(np.abs(rest), axis=(0, 2)) + 0.001)
    return strength

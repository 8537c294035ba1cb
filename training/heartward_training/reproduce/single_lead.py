"""MIT-BIH's beats and Creighton's windows as examples. The papers do not say how they cut either."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import signal
from scipy.ndimage import median_filter

from heartward_training.ecg.databases import DS2, FIBRILLATION_RHYTHMS, Record, records
from heartward_training.recipes.examples import Examples, joined
from heartward_training.reproduce.splits import Split

# Below this is baseline drift, and above it mains hum and what the lower rates cannot hold.
BEAT_BAND_HZ = (0.5, 45)
BEAT_RATE_HZ = 120
# From before the P wave to the end of the T wave.
BEAT_BEFORE, BEAT_SAMPLES = 40, 96
# A beat is early or late against the median of this many intervals around it.
LOCAL_INTERVALS = 21
# Intervals are clipped to this range, in seconds, since flutter leaves long stretches with no beat marked.
INTERVAL_RANGE_S = (0.2, 3.0)
WINDOW_BAND_HZ = (0.5, 25)
WINDOW_RATE_HZ = 64
WINDOW_S = 4
# Records 201 and 202 are of one man, though de Chazal's split parts them.
SAME_PATIENT = {"201": "202"}
# AAMI leaves these out of a test, and so they are in neither DS1 nor DS2.
PACED = ("102", "104", "107", "217")
QUICK_RECORDS = {
    "mitdb": ("106", "119", "203", "208", "200", "233"),
    "cudb": ("cu01", "cu04", "cu05", "cu07"),
}
QUICK_BEATS = 1500

BEAT_INPUT = (
    f"[beat, 7, {BEAT_SAMPLES}]: two leads in mV, passed at {BEAT_BAND_HZ[0]} to {BEAT_BAND_HZ[1]} Hz, at "
    f"{BEAT_RATE_HZ} Hz from {BEAT_BEFORE} samples before the beat; the same less the record's median beat; "
    "and, as constant channels, the logarithms of the intervals before and after over the median of "
    f"{LOCAL_INTERVALS}, and of that median in seconds"
)


def read_beats(data_dir: Path, *, quick: bool = False) -> Examples:
    """Every annotated beat of MIT-BIH. Those outside AAMI's class N are arrhythmic."""
    beats = joined([_beats(record) for record in _records(data_dir, "mitdb", quick)])
    return beats.sample(QUICK_BEATS) if quick else beats


def read_windows(data_dir: Path, *, quick: bool = False) -> Examples:
    """Creighton's records in windows that do not overlap, each labelled by most of its samples."""
    return joined([_windows(record) for record in _records(data_dir, "cudb", quick)])


def de_chazal(beats: Examples) -> Split:
    """Train on DS1, less the patient who is in both halves, and test on DS2."""
    tested = np.isin(beats.patients, list(DS2))
    return Split("by patient", beats, [(~tested & ~np.isin(beats.patients, PACED), tested)])


def _records(data_dir: Path, database: str, quick: bool) -> list[Record]:
    return [one for one in records(data_dir, database) if not quick or one.name in QUICK_RECORDS[database]]


def _filtered(record: Record, band_hz: tuple[float, float]) -> tuple[NDArray[np.float64], float]:
    microvolts, rate_hz = record.leads()
    samples = np.arange(microvolts.shape[1])
    bridged = np.array([np.interp(samples, samples[~np.isnan(x)], x[~np.isnan(x)]) for x in microvolts])
    band = signal.butter(3, band_hz, "bandpass", fs=rate_hz, output="sos")
    return signal.sosfiltfilt(band, bridged / 1000), rate_hz


def _beats(record: Record) -> Examples:
    leads, rate_hz = _filtered(record, BEAT_BAND_HZ)
    labels = record.labels()
    times_s = labels.beat_times_s[:, None] + (np.arange(BEAT_SAMPLES) - BEAT_BEFORE) / BEAT_RATE_HZ
    shapes = leads.take(np.rint(times_s * rate_hz).astype(int), axis=1, mode="clip").swapaxes(0, 1)
    shapes = np.concatenate([shapes, shapes - np.median(shapes, axis=0)], 1)
    intervals = np.log(np.pad(np.diff(labels.beat_times_s), 1, "edge").clip(*INTERVAL_RANGE_S))
    local = median_filter(intervals, LOCAL_INTERVALS)[:-1]
    timing = np.stack([intervals[:-1] - local, intervals[1:] - local, local], 1)
    return Examples(
        np.concatenate([shapes, timing[:, :, None].repeat(BEAT_SAMPLES, 2)], 1, dtype=np.float32),
        np.concatenate([shapes.reshape(len(shapes), -1), timing], 1, dtype=np.float32),
        (labels.beat_classes != "N")[:, None],
        np.full(len(shapes), SAME_PATIENT.get(record.name, record.name)),
        ("arrhythmic beat",),
    )


def _windows(record: Record) -> Examples:
    leads, rate_hz = _filtered(record, WINDOW_BAND_HZ)
    count = int(leads.shape[1] / rate_hz / WINDOW_S)
    times_s = np.arange(count * WINDOW_S * WINDOW_RATE_HZ).reshape(count, -1) / WINDOW_RATE_HZ
    windows = np.interp(times_s, np.arange(leads.shape[1]) / rate_hz, leads[0]).astype(np.float32)
    fibrillating = np.isin(record.labels().rhythm_at(times_s), FIBRILLATION_RHYTHMS).mean(1) > 0.5
    # Windows are not aligned on anything, so the classic learners get their spectra.
    spectra = np.log(signal.welch(windows, nperseg=WINDOW_RATE_HZ)[1] + 1e-9).astype(np.float32)
    patients = np.full(count, record.name)
    return Examples(windows[:, None], spectra, fibrillating[:, None], patients, ("fibrillation",))

"""Mix records with electrode motion that no model was trained on."""

from pathlib import Path

import numpy as np
from scipy.stats import trim_mean

from heartward_analysis.ecg.layout import Times
from heartward_training.ecg.databases import Record, noise

# Each stretch of a record takes the next of these signal-to-noise ratios.
LEVELS_DB = (12, 6, 0, -6)
STRETCH_S = 125
# WFDB's `nst` sizes signal and noise from this many beats and seconds, less the extremes at each end.
CALIBRATION_COUNT, TRIMMED_SHARE = 300, 0.05
QRS_HALF_S = 0.05


def with_electrode_motion(record: Record, data_dir: Path) -> tuple[Times, float]:
    """A MIT-BIH record's first lead with the second half of nstdb's `em` added, and its rate."""
    leads, rate_hz = record.leads()
    motion = np.resize(noise(data_dir, "em", for_test=True)[0][0], leads.shape[1])
    motion -= motion.mean()
    labels, reach = record.labels(), round(QRS_HALF_S * rate_hz)
    peaks = (labels.beat_times_s[labels.beat_classes != "V"][:CALIBRATION_COUNT] * rate_hz).astype(int)
    complexes = leads[0].take(peaks[:, None] + np.arange(-reach, reach + 1), mode="clip")
    # A sine of that height would have this root mean square.
    signal_uv = trim_mean(np.ptp(complexes, axis=1), TRIMMED_SHARE) / np.sqrt(8)
    seconds = motion[: CALIBRATION_COUNT * round(rate_hz)].reshape(CALIBRATION_COUNT, -1)
    noise_uv = trim_mean(seconds.std(axis=1), TRIMMED_SHARE)
    level_db = np.take(LEVELS_DB, np.arange(len(motion)) // round(STRETCH_S * rate_hz), mode="wrap")
    return leads[0] + motion * signal_uv / noise_uv * 10 ** (-level_db / 20), rate_hz

"""What each patient's ECG is: a stretch of a real record, some with a dangerous rhythm planted in it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

from heartward_shared.formats import read_recording
from heartward_training.ecg.databases import DS2

RATE_HZ, MICROVOLTS_PER_COUNT = 250, 5.0
PLANTED_SHARE = 0.05
# Each planted rhythm's length in seconds, and the alerts that count as finding it.
PLANTS = {
    "asystole": (8, {"asystole"}),
    "fibrillation": (15, {"ventricular_fibrillation", "ventricular_tachycardia"}),
}
# Signal before the first plant, and after the last.
MARGIN_S = 15
# Well inside the fibrillation of cudb's first record.
FIBRILLATION_FROM_S = 230


@dataclass(frozen=True)
class Plant:
    kind: str
    start_s: int
    counts: np.ndarray

    @property
    def end_s(self):
        return self.start_s + len(self.counts) // RATE_HZ


@dataclass(frozen=True)
class Signal:
    record: np.ndarray
    offset_s: int
    plant: Plant | None

    def second(self, index):
        """One second's counts. The record loops."""
        if self.plant is not None and self.plant.start_s <= index < self.plant.end_s:
            return self.plant.counts[(index - self.plant.start_s) * RATE_HZ :][:RATE_HZ].tobytes()
        first = (self.offset_s + index) * RATE_HZ % len(self.record)
        return self.record[first : first + RATE_HZ].tobytes()


def _counts(header: Path):
    recording = read_recording(header)
    microvolts = resample_poly(
        np.nan_to_num(recording.microvolts()), RATE_HZ, round(recording.sample_rate_hz)
    )
    return np.round(microvolts[: len(microvolts) // RATE_HZ * RATE_HZ] / MICROVOLTS_PER_COUNT).astype("<i2")


def signals(data_dir: Path, patients: int, seconds: int) -> list[Signal]:
    """Spread patients over MIT-BIH's test half, which no model was trained on."""
    rng = np.random.default_rng(0)
    records = [_counts(data_dir / "mitdb" / f"{name}.hea") for name in sorted(DS2)[:patients]]
    fibrillation = _counts(data_dir / "cudb" / "cu01.hea")[FIBRILLATION_FROM_S * RATE_HZ :]
    planted = rng.permutation(patients)[: max(len(PLANTS), round(patients * PLANTED_SHARE))].tolist()
    kinds = {patient: list(PLANTS)[turn % len(PLANTS)] for turn, patient in enumerate(planted)}
    made = []
    for patient in range(patients):
        record, plant = records[patient % len(records)], None
        signal = Signal(record, int(rng.integers(len(record) // RATE_HZ)), None)
        if (kind := kinds.get(patient)) and (latest_s := seconds - PLANTS[kind][0] - 2) > MARGIN_S:
            start_s, size = int(rng.integers(MARGIN_S, latest_s)), PLANTS[kind][0] * RATE_HZ
            wave = fibrillation[:size] if kind == "fibrillation" else rng.normal(0, 2, size)
            level = np.median(np.frombuffer(signal.second(start_s - 1), "<i2"))
            plant = Plant(kind, start_s, np.round(wave + level).astype("<i2"))
        made.append(Signal(record, signal.offset_s, plant))
    return made

"""The public ECG databases: their records, labels and patient-wise folds."""

import csv
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import wfdb
from numpy.typing import NDArray

from heartward_analysis.ecg.layout import Times
from heartward_shared.errors import HeartwardError

FOLDS = 2
# De Chazal's test half of MIT-BIH. Nothing is trained or tuned on it.
DS2 = frozenset(
    map(str, (100, 103, 105, 111, 113, 117, 121, 123, 200, 202, 210, 212, 213, 214, 219, 221, 222, 228))
) | {"231", "232", "233", "234"}
# These have no fixed split, so each of their records belongs to a fold.
CROSS_VALIDATED = ("svdb", "cudb", "vfdb", "cinc2017", "cinc2015", "ludb")
# In the publisher's copy of the 2015 challenge, some records go on after the alarm.
ALARM_AT_S = 300
# The AAMI class of each beat symbol, as de Chazal groups them.
BEAT_CLASSES = {
    **dict.fromkeys("NLRBej", "N"),
    **dict.fromkeys("AaJSn", "S"),
    **dict.fromkeys("VrE", "V"),
    "F": "F",
    **dict.fromkeys("Q/f", "Q"),
}
FIBRILLATION_RHYTHMS = ("VF", "VFIB", "VFL")


@dataclass(frozen=True, slots=True)
class Labels:
    """A record's reference beats and rhythms. Each rhythm lasts until the next one starts."""

    beat_times_s: Times
    beat_classes: NDArray[np.str_]
    rhythm_starts_s: Times
    rhythms: NDArray[np.str_]

    def rhythm_at(self, times_s: Times) -> NDArray[np.str_]:
        """The rhythm's name, such as `AFIB`, at each time."""
        return self.rhythms[np.maximum(np.searchsorted(self.rhythm_starts_s, times_s, "right") - 1, 0)]


@dataclass(frozen=True, slots=True)
class Record:
    """One record of a database."""

    database: str
    header: Path

    @property
    def name(self) -> str:
        """The record's name in its database."""
        return self.header.stem

    @property
    def fold(self) -> int | None:
        """The fold that holds the record out. It follows from the name, so is the same in any subset."""
        return zlib.adler32(self.name.encode()) % FOLDS if self.database in CROSS_VALIDATED else None

    def leads(self) -> tuple[Times, float]:
        """The microvolts of the ECG leads that are used, as `[lead, sample]`, and their rate."""
        record = wfdb.read_record(self.header, layout="uniform")
        rate_hz = float(record.metadata.fs)
        microvolts: Times = np.ascontiguousarray(record.signals.values.T) * 1000
        if self.database == "cinc2015":
            return microvolts[:1, : round(ALARM_AT_S * rate_hz)], rate_hz
        if self.database == "ludb" and len(microvolts) > 1:
            return microvolts[1:2], rate_hz
        return microvolts, rate_hz

    def marks(self, annotator: str) -> tuple[Times, list[str], list[str]]:
        """The time, symbol and note of each annotation."""
        marks = wfdb.read_annotations(self.header.with_suffix(f".{annotator}"))
        rate_hz = marks.fs or wfdb.read_header(self.header.with_suffix("")).fs
        return marks.sample / rate_hz, list(marks.symbol), list(marks.aux_note)

    def labels(self) -> Labels:
        """The reference annotations. Time before the first rhythm label counts as normal."""
        times_s, symbols, notes = self.marks("atr")
        beats = [index for index, symbol in enumerate(symbols) if symbol in BEAT_CLASSES]
        changes = [(0.0, "N")] + [
            (time_s, {"[": "VF", "]": "N"}.get(symbol) or note.strip("(\0"))
            for time_s, symbol, note in zip(times_s, symbols, notes, strict=True)
            if symbol in "+[]"
        ]
        starts_s, rhythms = zip(*changes, strict=True)
        classes = np.array([BEAT_CLASSES[symbols[index]] for index in beats], "U1")
        return Labels(times_s[beats], classes, np.array(starts_s), np.array(rhythms))

    def waves(self, symbol: str) -> Times:
        """The onset and end of each of LUDB's P waves (`p`) or QRS complexes (`N`) in lead II."""
        times_s, symbols, _ = self.marks("ii")
        peaks = [i for i in range(1, len(symbols) - 1) if symbols[i - 1 : i + 2] == ["(", symbol, ")"]]
        return np.array([(times_s[peak - 1], times_s[peak + 1]) for peak in peaks]).reshape(-1, 2)

    def rhythm_class(self) -> str:
        """The 2017 challenge's label: N, A, O or ~."""
        return _table(self.header.parent / "REFERENCE-v3.csv")[self.name][0]

    def alarm(self) -> tuple[str, bool]:
        """The 2015 challenge's alarm, and whether it was true."""
        kind, true = _table(self.header.parent / "ALARMS")[self.name]
        return kind, true == "1"


def records(data_dir: Path, database: str) -> list[Record]:
    """All of a database's records, in the order of their names."""
    headers = sorted((data_dir / database).rglob("*_lr.hea" if database == "ptb-xl" else "*.hea"))
    if database == "mitdb":
        # The publisher's copy has a folder of excerpts from the same patients.
        headers = [header for header in headers if header.stem.isdigit()]
    if not headers:
        raise HeartwardError(f"{data_dir / database} holds no records: fetch it with `heartward data`")
    return [Record(database, header) for header in headers]


def training_records(data_dir: Path, database: str, *, quick: bool = False) -> list[Record]:
    """The records that some model may learn from."""
    allowed = [one for one in records(data_dir, database) if database != "mitdb" or one.name not in DS2]
    return few_of(allowed) if quick else allowed


def few_of(many: list[Record]) -> list[Record]:
    """The first record of each fold."""
    return list({record.fold: record for record in reversed(many)}.values())


def noise(data_dir: Path, name: str, *, for_test: bool = False) -> tuple[Times, float]:
    """One of nstdb's noises and its rate. The second half of `em` is for tests alone."""
    leads, rate_hz = Record("nstdb", data_dir / "nstdb" / f"{name}.hea").leads()
    half = leads.shape[1] // 2
    return (leads[:, half:] if for_test else leads[:, :half] if name == "em" else leads), rate_hz


@cache
def _table(path: Path) -> dict[str, list[str]]:
    with path.open(encoding="utf-8") as file:
        return {name: values for name, *values in csv.reader(file)}

"""Every database as one kind of labelled strip, from which the wave network learns."""

import csv
import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from heartward_analysis.ecg.conditioning import resample, resampling_kernel
from heartward_analysis.ecg.layout import RATE_HZ, RESAMPLER_LAG_S, Floats, Second, Times
from heartward_training.ecg.databases import FIBRILLATION_RHYTHMS, Labels, Record, training_records
from heartward_training.job import Job

# Strips are kept at twice the analysis rate, so that stretching them by straight lines loses nothing.
STRIP_RATE_HZ = 2 * RATE_HZ
# The resolution of rhythm labels.
TICKS_PER_S = 4
UNKNOWN = -1
# A beat whose place is known and whose class is not.
UNCLASSED = "?"
# A beat that is known only not to be ventricular.
CONDUCTED = "n"
# The 2015 challenge's alarms sounded within this long of their cause.
ALARM_WINDOW_S = 10
# Longer than this between reference beats, outside MIT-BIH and svdb, means that labelling lapsed.
LABELLED_GAP_S = 2.5
# A ventricular run is tachycardia from this rate; three beats are too few to say either way.
VT_INTERVAL_S = 0.6
VT_BEATS = 4
# Peaks of a 12-lead record's energy, against its typical QRS: surely a beat, and surely not one.
SURE_BEAT, SURE_NO_BEAT = 0.42, 0.25
# In a record said to have ventricular ectopy, those beats correlate less than this with the median beat.
ECTOPIC_LIKENESS = 0.6
# Normal beats are irregular where this share of so many intervals differ from the last by over a tenth.
IRREGULAR_SHARE, IRREGULAR_BEATS, UNEVEN_STEP = 0.25, 41, 0.1
# Statements of PTB-XL and SNOMED codes of Chapman.
AF_CODES = {"AFIB", "164889003"}
FLUTTER_CODES = {"AFLT", "164890007"}
PACED_CODES = {"PACE", "10370003"}
ECTOPY_CODES = {"PVC", "BIGU", "TRIGU", "PRC(S)", "17338001", "11157007", "75532003", "251180001"}


@dataclass(slots=True)
class Strip:
    """A record's leads in microvolts, and what is known of it.

    Attributes:
        rhythm: By `Second` output and tick: 1, 0 or UNKNOWN.
        beats_known: By tick, whether every beat there is among `beat_times_s`.
        waves: By sample, whether it is in a P wave and whether in a QRS: 1, 0 or UNKNOWN.
        somewhere: An output that is true at some time in the last ALARM_WINDOW_S.
    """

    record: Record
    leads: NDArray[np.float16]
    rhythm: NDArray[np.int8]
    beats_known: NDArray[np.bool_]
    beat_times_s: Times = field(default_factory=lambda: np.zeros(0))
    beat_classes: NDArray[np.str_] = field(default_factory=lambda: np.zeros(0, "U1"))
    waves: NDArray[np.int8] | None = None
    somewhere: Second | None = None

    @property
    def duration_s(self) -> float:
        """The strip's length."""
        return float(self.leads.shape[1] / STRIP_RATE_HZ)

    @property
    def ticks_s(self) -> Times:
        """The middle of each tick."""
        return (np.arange(len(self.beats_known)) + 0.5) / TICKS_PER_S


def load_strips(job: Job, database: str) -> list[Strip]:
    """A database's training strips, prepared once and then kept in the work folder."""
    wanted = training_records(job.data_dir, database, quick=job.quick)
    path = job.work_dir / "strips" / f"{database}-{len(wanted)}.pickle"
    if not path.exists():
        strips = [_labelled(record) for record in wanted]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(strips))
        return strips
    kept: list[Strip] = pickle.loads(path.read_bytes())
    return kept


def at_strip_rate(leads: Times, rate_hz: float) -> Floats:
    """Pass leads through the analyser's own resampler, without its lag."""
    kernel, seconds = resampling_kernel(rate_hz), int(leads.shape[1] / rate_hz) + 2
    padded = np.pad(leads, [(0, 0), (kernel.shape[1], round(3 * rate_hz))], constant_values=np.nan)
    origins = np.arange(len(leads)) * padded.shape[1] + kernel.shape[1]
    blocks = np.empty((len(leads), seconds, RATE_HZ), np.float32)
    resample(padded.ravel(), origins, np.zeros_like(origins), rate_hz, kernel, blocks)
    lag = round(RESAMPLER_LAG_S * RATE_HZ)
    slow = blocks.reshape(len(leads), -1)[:, lag : lag + int(leads.shape[1] / rate_hz * RATE_HZ)]
    missing = np.isnan(slow)
    for lead, absent in zip(slow, missing, strict=True):
        present = np.flatnonzero(~absent)
        lead[:] = np.interp(np.arange(len(lead)), present, lead[present]) if len(present) else 0
    fast = signal.resample_poly(slow - np.median(slow, axis=1, keepdims=True), 2, 1, axis=1, padtype="edge")
    return np.where(missing.repeat(2, axis=1), np.nan, fast).astype(np.float32)


def _labelled(record: Record) -> Strip:
    limit = float(np.finfo(np.float16).max)
    leads = at_strip_rate(*record.leads()).clip(-limit, limit).astype(np.float16)
    ticks = leads.shape[1] * TICKS_PER_S // STRIP_RATE_HZ + 1
    strip = Strip(record, leads, np.zeros((len(Second), ticks), np.int8), np.zeros(ticks, bool))
    _LABELLERS[record.database](strip)
    return strip


def _label_rhythms(strip: Strip) -> Labels:
    labels = strip.record.labels()
    rhythm = labels.rhythm_at(strip.ticks_s)
    fibrillating = np.isin(rhythm, FIBRILLATION_RHYTHMS)
    strip.rhythm[Second.FIBRILLATION] = fibrillating
    strip.rhythm[Second.VENTRICULAR_RHYTHM] = fibrillating | (rhythm == "VT")
    strip.rhythm[Second.ATRIAL_FIBRILLATION] = np.where(rhythm == "AFL", UNKNOWN, rhythm == "AFIB")
    strip.beat_times_s, strip.beat_classes = labels.beat_times_s, labels.beat_classes
    strip.beats_known = ~fibrillating
    return labels


def _label_holter(strip: Strip) -> None:
    labels = _label_rhythms(strip)
    quick = np.diff(labels.beat_times_s, prepend=-np.inf) < VT_INTERVAL_S
    ventricular = np.isin(labels.beat_classes, ["V", "F"])
    linked = "".join(np.where(ventricular & np.roll(ventricular, 1) & quick, "v", "."))
    for run in re.finditer("v{2,}", linked):
        start, end = (labels.beat_times_s[[run.start() - 1, run.end() - 1]] * TICKS_PER_S).astype(int)
        strip.rhythm[Second.VENTRICULAR_RHYTHM, start : end + 1] = (
            1 if len(run[0]) + 1 >= VT_BEATS else UNKNOWN
        )
    # Quality marks come in pairs around a noisy stretch, which may concern either lead.
    times_s, symbols, _ = strip.record.marks("atr")
    marks_s = times_s[np.array(symbols) == "~"]
    strip.rhythm[Second.NOISE, np.searchsorted(marks_s, strip.ticks_s) % 2 == 1] = UNKNOWN


def _label_svdb(strip: Strip) -> None:
    """It has no rhythm labels, and where its normal beats are irregular it may well be fibrillation."""
    _label_holter(strip)
    intervals_s, normal = np.diff(strip.beat_times_s), strip.beat_classes == "N"
    uneven = (np.abs(np.diff(np.log(intervals_s))) > UNEVEN_STEP) & normal[:-2] & normal[1:-1] & normal[2:]
    irregular = ndimage.uniform_filter1d(uneven.astype(float), IRREGULAR_BEATS) > IRREGULAR_SHARE
    beats = np.searchsorted(strip.beat_times_s, strip.ticks_s)
    strip.rhythm[Second.ATRIAL_FIBRILLATION, irregular.take(beats, mode="clip")] = UNKNOWN


def _label_cudb(strip: Strip) -> None:
    _label_rhythms(strip)
    edges_s = np.r_[-np.inf, strip.beat_times_s, np.inf]
    interval_s = np.diff(edges_s)[np.searchsorted(strip.beat_times_s, strip.ticks_s)]
    strip.beats_known &= interval_s < LABELLED_GAP_S
    strip.beat_classes = np.full(len(strip.beat_times_s), UNCLASSED)
    # Most tachycardia before the fibrillation has no label.
    other = strip.rhythm[Second.VENTRICULAR_RHYTHM] == 0
    strip.rhythm[Second.VENTRICULAR_RHYTHM, other & (interval_s < 0.4)] = UNKNOWN
    strip.rhythm[Second.NOISE, other] = UNKNOWN
    strip.rhythm[Second.STANDSTILL, other & ~strip.beats_known] = UNKNOWN
    strip.rhythm[Second.ATRIAL_FIBRILLATION, other] = UNKNOWN


def _label_vfdb(strip: Strip) -> None:
    labels = _label_rhythms(strip)
    rhythm = labels.rhythm_at(strip.ticks_s)
    strip.beats_known[:] = False
    strip.rhythm[Second.ATRIAL_FIBRILLATION, np.isin(rhythm, ["N", "NOISE", "SVTA", "PM"])] = UNKNOWN
    # The label does not say which lead is noisy, and asystole there includes escape beats.
    strip.rhythm[Second.NOISE, rhythm == "NOISE"] = UNKNOWN
    strip.rhythm[Second.STANDSTILL, np.isin(rhythm, ["ASYS", "SBR", "VER", "NOISE"])] = UNKNOWN
    strip.rhythm[Second.VENTRICULAR_RHYTHM, rhythm == "HGEA"] = UNKNOWN
    # Noise that follows a lethal rhythm may be resuscitation, with the rhythm still beneath it.
    before = labels.rhythms[np.maximum(np.searchsorted(labels.rhythm_starts_s, strip.ticks_s) - 2, 0)]
    hidden = (rhythm == "NOISE") & np.isin(before, [*FIBRILLATION_RHYTHMS, "VT", "ASYS"])
    strip.rhythm[: Second.VENTRICULAR_RHYTHM + 1, hidden] = UNKNOWN


def _label_cinc2017(strip: Strip) -> None:
    label = strip.record.rhythm_class()
    strip.rhythm[Second.ATRIAL_FIBRILLATION] = label == "A"
    strip.rhythm[Second.NOISE] = 1 if label == "~" else UNKNOWN
    if label == "O":
        strip.rhythm[[Second.VENTRICULAR_RHYTHM, Second.STANDSTILL]] = UNKNOWN


def _label_cinc2015(strip: Strip) -> None:
    kind, true = strip.record.alarm()
    strip.rhythm[[Second.ATRIAL_FIBRILLATION, Second.NOISE]] = UNKNOWN
    if kind == "Ventricular_Flutter_Fib" or (true and kind != "Bradycardia"):
        strip.rhythm[Second.VENTRICULAR_RHYTHM] = UNKNOWN
    if true and kind in ("Asystole", "Bradycardia"):
        strip.rhythm[Second.STANDSTILL] = UNKNOWN
    if true and kind == "Ventricular_Flutter_Fib":
        strip.rhythm[Second.FIBRILLATION] = UNKNOWN
    if true:
        strip.somewhere = {
            "Asystole": Second.STANDSTILL,
            "Ventricular_Tachycardia": Second.VENTRICULAR_RHYTHM,
            "Ventricular_Flutter_Fib": Second.FIBRILLATION,
        }.get(kind)


def _label_ludb(strip: Strip) -> None:
    p_waves, complexes = strip.record.waves("p"), strip.record.waves("N")
    marks_s, symbols, _ = strip.record.marks("ii")
    strip.beat_times_s = marks_s[np.array(symbols) == "N"]
    times_s = np.arange(strip.leads.shape[1]) / STRIP_RATE_HZ
    inside = [np.searchsorted(spans.ravel(), times_s) % 2 for spans in (p_waves, complexes)]
    # The first and last cycles of a record have no labels.
    first_s, last_s = strip.beat_times_s[0] - 0.1, strip.beat_times_s[-1] + 0.15
    strip.waves = np.where((times_s > first_s) & (times_s < last_s), inside, UNKNOWN).astype(np.int8)
    if len(complexes) < len(strip.beat_times_s):
        strip.waves[1] = UNKNOWN
    strip.beat_classes = np.full(len(strip.beat_times_s), UNCLASSED)
    strip.beats_known = (strip.ticks_s > first_s) & (strip.ticks_s < last_s)
    header = strip.record.header.read_text(encoding="utf-8")
    strip.rhythm[Second.ATRIAL_FIBRILLATION] = UNKNOWN if "flutter" in header else "fibrillation" in header


def _label_twelve_lead(strip: Strip) -> None:
    """Find the beats from all twelve leads at once, which is easy, to teach each lead alone."""
    codes = _codes(strip.record)
    strip.rhythm[Second.ATRIAL_FIBRILLATION] = UNKNOWN if codes & FLUTTER_CODES else bool(codes & AF_CODES)
    leads = np.nan_to_num(strip.leads.astype(np.float64))
    band = signal.sosfiltfilt(signal.butter(2, (7, 25), "bandpass", fs=STRIP_RATE_HZ, output="sos"), leads)
    energy = np.sqrt(ndimage.gaussian_filter1d(np.square(band).sum(axis=0), 0.025 * STRIP_RATE_HZ))
    peaks = signal.find_peaks(energy, distance=STRIP_RATE_HZ // 4)[0]
    if len(peaks) < 5 or codes & PACED_CODES:
        return
    heights = energy[peaks] / np.sort(energy[peaks])[-4]
    beats = peaks[heights > SURE_BEAT]
    strip.beat_times_s = beats / STRIP_RATE_HZ
    strip.beats_known[1:-2] = not np.any((heights > SURE_NO_BEAT) & (heights <= SURE_BEAT))
    shapes = leads.take(beats[:, None] + np.arange(-20, 30), axis=1, mode="clip").swapaxes(0, 1)
    shapes = (shapes - shapes.mean(axis=2, keepdims=True)).reshape(len(beats), -1)
    likeness = np.corrcoef(np.median(shapes, axis=0), shapes)[0, 1:]
    ectopic = (likeness < ECTOPIC_LIKENESS) & bool(codes & ECTOPY_CODES)
    strip.beat_classes = np.where(ectopic, "V", np.where(likeness > 0.9, CONDUCTED, UNCLASSED))


def _codes(record: Record) -> set[str]:
    if record.database == "ptb-xl":
        return _statements(record.header.parents[2] / "ptbxl_database.csv")[record.name]
    return set(re.findall(r"\d{8,}", record.header.read_text(encoding="utf-8")))


@cache
def _statements(table: Path) -> dict[str, set[str]]:
    with table.open(encoding="utf-8") as file:
        rows = csv.DictReader(file)
        return {Path(row["filename_lr"]).name: set(re.findall("'(.+?)'", row["scp_codes"])) for row in rows}


_LABELLERS: dict[str, Callable[[Strip], None]] = {
    "mitdb": _label_holter,
    "svdb": _label_svdb,
    "cudb": _label_cudb,
    "vfdb": _label_vfdb,
    "cinc2017": _label_cinc2017,
    "cinc2015": _label_cinc2015,
    "ludb": _label_ludb,
    "ptb-xl": _label_twelve_lead,
    "chapman": _label_twelve_lead,
}

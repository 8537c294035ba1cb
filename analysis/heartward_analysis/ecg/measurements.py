"""Keep a patient's beats, and measure rate, variability, intervals and burdens over them."""

import math
from array import array
from bisect import bisect_left

import numpy as np

from heartward_analysis.ecg.layout import BEAT_LABELS, Times
from heartward_analysis.ecg.results import EcgSummary, Episode, Variability

# The standard span for short-term heart rate variability.
SUMMARY_S = 300
# The baseline QRS width comes from the first span that is at least this clean.
BASELINE_CLEAN_SHARE = 0.5
# Time, the interval before it (NaN unless clean), label, whether it is a PVC, PR interval and QRS width.
BEAT_FIELDS = 6
# Fewer measured beats than this give no figure.
MIN_BEATS = 2
# With P waves before fewer of the conducted beats than this, there is no PR interval.
MIN_P_WAVE_SHARE = 0.25
# Successive intervals that differ by more than this share are uneven; sinus arrhythmia seldom does.
UNEVEN_SHARE = 0.15
PNN_MS = 50.0
_NORMAL, _VENTRICULAR = BEAT_LABELS.index("N"), BEAT_LABELS.index("V")


class Log:
    """The beats, clean seconds and episodes of atrial fibrillation of the last SUMMARY_S, or of all time."""

    __slots__ = ("_baseline_ms", "_clean", "_keep_all", "_start_s", "beats", "fibrillation")

    def __init__(self, keep_all: bool) -> None:
        self._keep_all, self._start_s = keep_all, 0
        self._clean = bytearray()
        self._baseline_ms: float | None = None
        self.beats = array("d")
        self.fibrillation: list[Episode] = []

    def add_second(self, clean: bool) -> None:
        """Note the next second, and now and then drop what is old."""
        self._clean.append(clean)
        if (self._start_s + len(self._clean)) % SUMMARY_S == 0 and not self._keep_all:
            self._drop_old()
            if self._baseline_ms is None and sum(self._clean) >= BASELINE_CLEAN_SHARE * SUMMARY_S:
                self._baseline_ms = self.summary(None, 0.0, {}).qrs_width_ms

    def _drop_old(self) -> None:
        spent = max(len(self._clean) - SUMMARY_S, 0)
        self._start_s += spent
        del self._clean[:spent]
        old = bisect_left(memoryview(self.beats)[::BEAT_FIELDS], self._start_s)
        del self.beats[: BEAT_FIELDS * old]
        self.fibrillation = [episode for episode in self.fibrillation if episode.end_s > self._start_s]

    def summary(
        self, fibrillating_since_s: float | None, doubt_s: float, versions: dict[str, str]
    ) -> EcgSummary:
        """Measure all that is kept."""
        if not self._keep_all:
            self._drop_old()
        times_s, intervals_s, labels, premature, pr_ms, widths_ms = (
            np.frombuffer(self.beats).reshape(-1, BEAT_FIELDS).T.copy()
        )
        clean = np.frombuffer(bytes(self._clean), bool)
        in_af = np.zeros(len(clean), bool)
        spans_s = [(episode.start_s, episode.end_s) for episode in self.fibrillation]
        if fibrillating_since_s is not None:
            spans_s.append((fibrillating_since_s, self._start_s + len(clean)))
        for start_s, end_s in spans_s:
            in_af[max(round(start_s) - self._start_s, 0) : max(round(end_s) - self._start_s, 0)] = True
        normal, trusted = labels == _NORMAL, ~np.isnan(intervals_s)
        conducted = ~np.isnan(widths_ms) & (labels != _VENTRICULAR)
        with_p_wave = conducted & ~np.isnan(pr_ms)
        between_normal = normal & np.concatenate([normal[-1:], normal[:-1]])
        if spans_s and len(clean):
            sinus = ~in_af.take(times_s.astype(int) - self._start_s, mode="clip")
            with_p_wave &= sinus
            between_normal &= sinus
        has_pr = np.count_nonzero(with_p_wave) >= MIN_P_WAVE_SHARE * np.count_nonzero(conducted)
        changes = _known(np.abs(_steps(intervals_s)) / intervals_s[:-1])
        mean_interval_s = _mean(intervals_s[trusted])
        return EcgSummary(
            duration_s=float(len(clean)),
            heart_rate_bpm=60 / mean_interval_s if mean_interval_s else None,
            variability=_variability(np.where(between_normal, 1000 * intervals_s, np.nan)),
            pr_interval_ms=_median(pr_ms[with_p_wave]) if has_pr else None,
            qrs_width_ms=_median(widths_ms[conducted]),
            af_burden=_share(in_af[clean]) if mean_interval_s else None,
            uneven_rhythm=_share(changes > UNEVEN_SHARE),
            pvc_burden=_share(premature[trusted]),
            clean_share=_share(clean) or 0.0,
            baseline_qrs_width_ms=self._baseline_ms,
            rhythm_doubt_s=doubt_s,
            model_versions=versions,
        )


# On a few hundred beats, NumPy's own `mean`, `median`, `diff` and `nanstd` spend most of their time on
# their arguments. A monitor sums up thousands of patients.


def _known(values: Times) -> Times:
    return values[~np.isnan(values)]


def _steps(values: Times) -> Times:
    return values[1:] - values[:-1]


def _share(flags: np.ndarray) -> float | None:
    return int(np.count_nonzero(flags)) / len(flags) if len(flags) >= MIN_BEATS else None


def _mean(values: Times) -> float | None:
    return float(values.sum()) / len(values) if len(values) >= MIN_BEATS else None


def _median(values: Times) -> float | None:
    if (count := len(values)) < MIN_BEATS:
        return None
    ordered = np.sort(values)
    return float(ordered[count // 2] + ordered[(count - 1) // 2]) / 2


def _variability(normal_ms: Times) -> Variability | None:
    steps_ms, known_ms = _known(_steps(normal_ms)), _known(normal_ms)
    if len(steps_ms) < MIN_BEATS:
        return None
    deviations_ms = known_ms - known_ms.sum() / len(known_ms)
    return Variability(
        sdnn_ms=math.sqrt(deviations_ms @ deviations_ms / (len(known_ms) - 1)),
        rmssd_ms=math.sqrt(steps_ms @ steps_ms / len(steps_ms)),
        pnn50_percent=100 * (_share(np.abs(steps_ms) > PNN_MS) or 0.0),
    )

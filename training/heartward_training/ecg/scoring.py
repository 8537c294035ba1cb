"""Score analysed records against their databases' labels."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.ecg import EcgResult
from heartward_analysis.ecg.layout import Times
from heartward_shared.alerts import AlertKind as Kind
from heartward_training.ecg.databases import FIBRILLATION_RHYTHMS, Labels, Record
from heartward_training.job import Figures

Scored = Sequence[tuple[Record, EcgResult]]

# ANSI/AAMI EC57: how near a detection must be to its beat, and the start of a record that is not scored.
MATCH_WINDOW_S = 0.15
LEARNING_S = 300.0
# Durations are counted on a grid of this step.
GRID_S = 0.1
# A lethal episode is scored from this length. Its alert may come this long after it, and last the third.
LETHAL_S, LATE_S, AFTERMATH_S = 8.0, 2.0, 10.0
PROMPT_S = 10.0
# The labels may support an alert from this long before it to this long after.
SUPPORT_S = (-15.0, 5.0)
SUPPORTING_PAUSE_S = 3.0
SUPPORTING_RUN = {Kind.VENTRICULAR_TACHYCARDIA: 3, Kind.VENTRICULAR_FIBRILLATION: 8}
# In the 2015 challenge a true alarm that is dropped costs as much as five false ones that are kept.
MISS_COST = 5
# What a record with P waves and no answer adds to the PR error.
NO_ANSWER_MS = 100.0

_VENTRICULAR = frozenset(SUPPORTING_RUN)
_ANSWERS = {
    "Asystole": {Kind.ASYSTOLE},
    "Bradycardia": {Kind.ASYSTOLE, Kind.EXTREME_BRADYCARDIA},
    "Tachycardia": {Kind.EXTREME_TACHYCARDIA, *_VENTRICULAR},
    "Ventricular_Tachycardia": _VENTRICULAR,
    "Ventricular_Flutter_Fib": {Kind.VENTRICULAR_FIBRILLATION},
}


def match_beats(wanted_s: Times, given_s: Times) -> list[tuple[int, int]]:
    """Pair beats one to one within the window, the closest first."""
    after = np.searchsorted(given_s, wanted_s)
    candidates = [
        (abs(given_s[given] - wanted_s[wanted]), wanted, given)
        for wanted, place in enumerate(after.tolist())
        for given in (place - 1, place)
        if 0 <= given < len(given_s)
    ]
    pairs: dict[int, int] = {}
    taken = set()
    for apart_s, wanted, given in sorted(candidates):
        if apart_s <= MATCH_WINDOW_S and wanted not in pairs and given not in taken:
            pairs[wanted] = given
            taken.add(given)
    return sorted(pairs.items())


def confusion(labels: Labels, times_s: Times, classes: str, duration_s: float) -> Counter[tuple[str, str]]:
    """Count beats by reference and given class, with "-" for a beat that one side lacks."""

    def scored(all_s: Times, all_classes: Iterable[str]) -> tuple[Times, NDArray[np.str_]]:
        start_s = LEARNING_S if duration_s > 2 * LEARNING_S else 0
        kept = (all_s >= start_s) & ~np.isin(labels.rhythm_at(all_s), FIBRILLATION_RHYTHMS)
        return all_s[kept], np.array(list(all_classes), "U1")[kept]

    (wanted_s, wanted), (given_s, given) = (
        scored(labels.beat_times_s, labels.beat_classes),
        scored(times_s, classes),
    )
    left, right = np.array(match_beats(wanted_s, given_s), int).reshape(-1, 2).T
    counts = Counter(zip(wanted[left].tolist(), given[right].tolist(), strict=True))
    counts.update((label, "-") for label in np.delete(wanted, left).tolist())
    counts.update(("-", label) for label in np.delete(given, right).tolist())
    return counts


def score_beats(scored: Scored) -> Figures:
    """QRS errors, and the F1 of V and S. Calling a fusion or unclassifiable beat V is not held against it."""
    counts: Counter[tuple[str, str]] = Counter()
    for record, result in scored:
        counts += confusion(record.labels(), result.beat_times_s, result.beat_labels, result.duration_s)
    errors = sum(count for pair, count in counts.items() if "-" in pair)
    figures = {"qrs_errors": errors, "qrs_f1": _f1(counts.total() - errors, errors)}
    for label, excused in (("V", "FQ"), ("S", "Q")):
        wrong = sum(
            n
            for (wanted, given), n in counts.items()
            if (wanted == label) != (given == label) and wanted not in excused
        )
        figures[f"{label.lower()}_f1"] = _f1(counts[label, label], wrong)
    return figures


def score_af_duration(scored: Scored) -> Figures:
    """The F1 of the time in atrial fibrillation. Flutter is left out."""
    right = wrong = 0
    for record, result in scored:
        grid_s = np.arange(0, result.duration_s, GRID_S)
        rhythm = record.labels().rhythm_at(grid_s)
        spans_s = [
            (one.start_s, one.end_s) for one in result.episodes if one.kind is Kind.ATRIAL_FIBRILLATION
        ]
        wanted, given = rhythm == "AFIB", _within(grid_s, spans_s) & (rhythm != "AFL")
        right, wrong = right + int((wanted & given).sum()), wrong + int((wanted != given).sum())
    return {"af_f1": _f1(right, wrong)}


def score_af_records(scored: Scored) -> Figures:
    """The F1 of calling a strip atrial fibrillation if it has any episode."""
    counts = Counter(
        (record.rhythm_class() == "A", any(one.kind is Kind.ATRIAL_FIBRILLATION for one in result.episodes))
        for record, result in scored
    )
    return {"af_f1": _f1(counts[True, True], counts[True, False] + counts[False, True])}


def score_lethal(scored: Scored) -> Figures:
    """How many VF and VT episodes alert and how soon, and how much other time is free of such alerts."""
    vf_delays_s, vt_delays_s, no_vf, no_alert = [], [], [], []
    for record, result in scored:
        grid_s = np.arange(0, result.duration_s, GRID_S)
        rhythm = record.labels().rhythm_at(grid_s)
        alerting = _alerting(grid_s, result, _VENTRICULAR)
        vf_spans_s, vt_spans_s = _spans(np.isin(rhythm, FIBRILLATION_RHYTHMS)), _spans(rhythm == "VT")
        vf_delays_s += _delays(vf_spans_s, grid_s[alerting])
        vt_delays_s += _delays(vt_spans_s, grid_s[alerting])
        lethal = _within(
            grid_s, [(start_s, end_s + AFTERMATH_S) for start_s, end_s in vf_spans_s + vt_spans_s]
        )
        other = ~lethal & (rhythm != "NOISE") & (rhythm != "ASYS")
        no_vf.append(~_alerting(grid_s, result, {Kind.VENTRICULAR_FIBRILLATION})[other])
        no_alert.append(~alerting[other])
    return {
        "caught": _percent(np.isfinite(vf_delays_s)),
        "within_10s": _percent(np.less_equal(vf_delays_s, PROMPT_S)),
        "specificity": _percent(np.concatenate(no_vf)),
        "quiet": _percent(np.concatenate(no_alert)),
        "vt_caught": _percent(np.isfinite(vt_delays_s)),
    }


def score_false_alerts(scored: Scored) -> Figures:
    """Asystole, VF and VT alerts that the beat labels do not support."""
    false = 0
    for record, result in scored:
        labels = record.labels()
        serious = [one for one in result.alerts if one.kind is Kind.ASYSTOLE or one.kind in _VENTRICULAR]
        false += sum(not _supported(one.kind, one.raised_s, labels) for one in serious)
    return {"false_per_day": false * 86_400 / sum(result.duration_s for _, result in scored)}


def score_icu_alarms(scored: Scored) -> Figures:
    """The 2015 challenge's score: an alarm is kept if a matching alert was open in the last ten seconds."""
    true, kept = np.zeros((2, len(scored)), bool)
    for index, (record, result) in enumerate(scored):
        kind, true[index] = record.alarm()
        ends_s = [one.ended_s or np.inf for one in result.alerts if one.kind in _ANSWERS[kind]]
        kept[index] = max(ends_s, default=-np.inf) >= result.duration_s - PROMPT_S
    right, missed = (true == kept).sum(), (true & ~kept).sum()
    return {
        "score": float(100 * right / (len(scored) + (MISS_COST - 1) * missed)),
        "true_kept": _percent(kept[true]),
        "false_dropped": _percent(~kept[~true]),
    }


def score_pr_intervals(scored: Scored) -> Figures:
    """The mean error of each record's median PR interval, over the records that have P waves."""
    errors_ms = []
    for record, result in scored:
        if (wanted_ms := reference_pr_ms(record)) is not None:
            errors_ms.append(
                NO_ANSWER_MS if result.pr_interval_ms is None else abs(result.pr_interval_ms - wanted_ms)
            )
    return {"pr_error_ms": float(np.mean(errors_ms)) if errors_ms else float("nan")}


def reference_pr_ms(record: Record) -> float | None:
    """The median time from the last P wave before each of LUDB's QRS complexes to that complex."""
    p_onsets_s, qrs_onsets_s = record.waves("p")[:, 0], record.waves("N")[:, 0]
    before = np.searchsorted(p_onsets_s, qrs_onsets_s)
    own = np.diff(before, prepend=0) > 0
    return 1000 * float(np.median(qrs_onsets_s[own] - p_onsets_s[before[own] - 1])) if own.any() else None


def _f1(right: int, wrong: int) -> float:
    return 200 * right / max(2 * right + wrong, 1)


def _percent(flags: NDArray[np.bool_]) -> float:
    return 100 * float(flags.mean()) if len(flags) else float("nan")


def _within(grid_s: Times, spans_s: Iterable[tuple[float, float]]) -> NDArray[np.bool_]:
    inside = np.zeros(len(grid_s), bool)
    for start_s, end_s in spans_s:
        inside[
            np.searchsorted(grid_s, start_s - GRID_S / 2) : np.searchsorted(grid_s, end_s + GRID_S / 2)
        ] = True
    return inside


def _alerting(grid_s: Times, result: EcgResult, kinds: Collection[Kind]) -> NDArray[np.bool_]:
    return _within(
        grid_s, [(one.raised_s, one.ended_s or np.inf) for one in result.alerts if one.kind in kinds]
    )


def _spans(flags: NDArray[np.bool_]) -> list[tuple[float, float]]:
    edges_s = (np.flatnonzero(np.diff(flags, prepend=False, append=False)) * GRID_S).tolist()
    return list(zip(edges_s[::2], edges_s[1::2], strict=True))


def _delays(spans_s: list[tuple[float, float]], alerting_s: Times) -> list[float]:
    return [
        float(alerting_s[(alerting_s >= start_s) & (alerting_s < end_s + LATE_S)].min(initial=np.inf))
        - start_s
        for start_s, end_s in spans_s
        if end_s - start_s >= LETHAL_S
    ]


def _supported(kind: Kind, raised_s: float, labels: Labels) -> bool:
    near = slice(*np.searchsorted(labels.beat_times_s, np.add(raised_s, SUPPORT_S)))
    rhythms = set(labels.rhythm_at(np.arange(raised_s + SUPPORT_S[0], raised_s, GRID_S)))
    if kind is Kind.ASYSTOLE:
        return "ASYS" in rhythms or bool((np.diff(labels.beat_times_s[near]) >= SUPPORTING_PAUSE_S).any())
    beats = "".join(labels.beat_classes[near]).replace("F", "V")
    return bool(rhythms & {"VT", *FIBRILLATION_RHYTHMS}) or "V" * SUPPORTING_RUN[kind] in beats

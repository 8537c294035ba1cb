"""The findings that wearables can give, and the delays that keep them steady."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct, structs

from heartward_analysis.ecg.results import EcgSummary
from heartward_analysis.verdict.evidence import Evidence, Reason, Weight

# A summary of less clean signal than this, or of mostly poor signal, is not judged.
MIN_CLEAN_S = 30
MIN_CLEAN_SHARE = 0.5
# A finding counts once it has held for a minute, and lapses after ten without it.
ONSET_S = 60
RECOVERY_S = 600
# Vital signs have their own alarms, so the verdict turns on them only when they last.
MARKED_ONSET_S = 300
# The limit of a normal QRS, and a growth well past the width's measurement error.
WIDE_QRS_MS = 120
QRS_GROWTH_MS = 20


@dataclass(frozen=True, slots=True)
class _Rule:
    """A finding while `measure` is past `limit`, on the side that `sign` gives."""

    code: str
    weight: Weight
    measure: str
    sign: int
    limit: float
    text: str
    onset_s: float = ONSET_S

    def holds(self, value: float) -> bool:
        return self.sign * (value - self.limit) > 0


_ABOVE, _BELOW = 1, -1
_RULES = (
    # The two-stage paper's rules. A tenth of intervals changing abruptly is more than breathing explains.
    _Rule("slow_rate", Weight.NOTED, "rate", _BELOW, 60, "heart rate {rate:.0f}/min, under 60"),
    _Rule("fast_rate", Weight.NOTED, "rate", _ABOVE, 100, "heart rate {rate:.0f}/min, over 100"),
    _Rule("uneven_rhythm", Weight.NOTED, "uneven", _ABOVE, 0.1, "uneven rhythm in {uneven:.0%} of beats"),
    _Rule("long_pr", Weight.NOTED, "pr", _ABOVE, 200, "PR interval {pr:.0f} ms, over 200"),
    _Rule("low_spo2", Weight.NOTED, "spo2", _BELOW, 95, "SpO2 {spo2:.0f}%, under 95"),
    _Rule("fever", Weight.NOTED, "temperature", _ABOVE, 38, "temperature {temperature:.1f} °C, over 38"),
    _Rule("high_pressure", Weight.NOTED, "category", _ABOVE, 0, "pressure {pressure}"),
    # Ectopy from a tenth of beats is linked to cardiomyopathy, and is a usual reason for an echo.
    _Rule("pvc_burden", Weight.BORDERLINE, "pvcs", _ABOVE, 0.1, "{pvcs:.0%} of beats are ventricular"),
    _Rule(
        "new_wide_qrs",
        Weight.BORDERLINE,
        "qrs_growth",
        _ABOVE,
        QRS_GROWTH_MS,
        "the QRS has widened by {qrs_growth:.0f} ms, to {qrs:.0f} ms",
    ),
    # Twice the 30 s by which atrial fibrillation is defined.
    _Rule(
        "rhythm_doubt",
        Weight.BORDERLINE,
        "doubt",
        _ABOVE,
        60,
        "the rhythm model has been in doubt for {doubt:.0f} s of clean signal",
    ),
    # A minute of the last five.
    _Rule(
        "atrial_fibrillation", Weight.ABNORMAL, "af", _ABOVE, 0.2, "atrial fibrillation {af:.0%} of the time"
    ),
    # At or past the high alarms' default limits, so the verdict never sounds for what an alarm lets pass.
    *(
        _Rule(code, Weight.ABNORMAL, measure, sign, limit, f"lasting {text}", onset_s=MARKED_ONSET_S)
        for code, measure, sign, limit, text in (
            ("very_slow_rate", "rate", _BELOW, 40, "heart rate of {rate:.0f}/min"),
            ("very_fast_rate", "rate", _ABOVE, 140, "heart rate of {rate:.0f}/min"),
            ("very_low_pressure", "systolic", _BELOW, 80, "systolic pressure of {systolic:.0f} mmHg"),
            ("very_high_pressure", "systolic", _ABOVE, 220, "systolic pressure of {systolic:.0f} mmHg"),
            ("very_low_spo2", "spo2", _BELOW, 85, "SpO2 of {spo2:.0f}%"),
        )
    ),
)
_WEIGHTS = {rule.code: rule.weight for rule in _RULES}
# The 2017 ACC/AHA categories, each from its systolic or diastolic pressure.
_PRESSURE_CATEGORIES = (
    ("elevated", 120, float("inf")),
    ("stage 1 hypertension", 130, 80),
    ("stage 2 hypertension", 140, 90),
    ("hypertensive crisis", 181, 121),
)


class Track(Struct, frozen=True):
    """A finding that has been seen since `since_s`. Good signal has lacked it since `absent_since_s`."""

    since_s: float
    text: str
    counts: bool = False
    absent_since_s: float | None = None


def clean_ecg(evidence: Evidence) -> EcgSummary | None:
    """The ECG's summary, if it rests on enough clean signal."""
    ecg = evidence.ecg
    if ecg is None or ecg.clean_share < MIN_CLEAN_SHARE or ecg.clean_share * ecg.duration_s < MIN_CLEAN_S:
        return None
    return ecg


def advance(tracks: Mapping[str, Track], evidence: Evidence, now_s: float) -> dict[str, Track]:
    """Follow each finding. One that counts is kept for as long as its measure is unknown."""
    measures, pressure = _measure(evidence)
    advanced = {}
    for rule in _RULES:
        track, value = tracks.get(rule.code), measures.get(rule.measure)
        if value is not None and rule.holds(value):
            since_s = now_s if track is None else track.since_s
            counts = now_s - since_s >= rule.onset_s or (track is not None and track.counts)
            advanced[rule.code] = Track(since_s, rule.text.format(**measures, pressure=pressure), counts)
        elif track is not None and track.counts:
            absent_s = now_s if track.absent_since_s is None else track.absent_since_s
            if value is None or now_s - absent_s < RECOVERY_S:
                advanced[rule.code] = structs.replace(
                    track, absent_since_s=None if value is None else absent_s
                )
    return advanced


def sensor_reasons(tracks: Mapping[str, Track]) -> list[Reason]:
    """Give the findings that count."""
    return [
        Reason(code, _WEIGHTS[code], track.text, track.since_s)
        for code, track in tracks.items()
        if track.counts
    ]


def decisive_finding_pending(tracks: Mapping[str, Track]) -> bool:
    """Whether a finding that would change the verdict is waiting out its delay."""
    return any(not track.counts and _WEIGHTS[code] is not Weight.NOTED for code, track in tracks.items())


def _measure(evidence: Evidence) -> tuple[dict[str, float | None], str]:
    """Give the measures by name, and the blood pressure in words."""
    vitals, pressure = evidence.vitals, ""
    measures = {
        "rate": vitals.heart_rate_bpm,
        "spo2": vitals.spo2_percent,
        "temperature": vitals.core_temperature_c,
        "systolic": vitals.systolic_mmhg,
    }
    if vitals.systolic_mmhg is not None and vitals.diastolic_mmhg is not None:
        reached = [
            name
            for name, systolic, diastolic in _PRESSURE_CATEGORIES
            if vitals.systolic_mmhg >= systolic or vitals.diastolic_mmhg >= diastolic
        ]
        measures["category"] = len(reached)
        pressure = f"{vitals.systolic_mmhg:.0f}/{vitals.diastolic_mmhg:.0f} mmHg: {''.join(reached[-1:])}"
    if ecg := clean_ecg(evidence):
        measures |= {
            "rate": ecg.heart_rate_bpm or vitals.heart_rate_bpm,
            "uneven": ecg.uneven_rhythm,
            "pr": ecg.pr_interval_ms,
            "pvcs": ecg.pvc_burden,
            "doubt": ecg.rhythm_doubt_s,
            "af": ecg.af_burden,
            "qrs": ecg.qrs_width_ms,
        }
        if ecg.qrs_width_ms is not None and ecg.qrs_width_ms < WIDE_QRS_MS:
            measures["qrs_growth"] = 0
        elif ecg.qrs_width_ms is not None and ecg.baseline_qrs_width_ms is not None:
            growth_ms = ecg.qrs_width_ms - ecg.baseline_qrs_width_ms
            # A restarted monitor takes the wide QRS for its baseline, which is no sign of recovery.
            measures["qrs_growth"] = growth_ms if growth_ms > QRS_GROWTH_MS else None
    return measures, pressure

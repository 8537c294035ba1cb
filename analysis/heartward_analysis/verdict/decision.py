"""Weigh the evidence into a verdict that does not flap."""

from typing import Any

import msgspec
from msgspec import Struct

from heartward_analysis.outcome import Outcome
from heartward_analysis.risk import ClinicalRecord, NotAssessed, Risk, RiskModel
from heartward_analysis.risk.model import MODEL_NAME as RISK_MODEL
from heartward_analysis.risk.record import ITEM_NAMES
from heartward_analysis.twelve_lead.classes import INFARCT, LIKELY, finding_name
from heartward_analysis.twelve_lead.classes import MODEL_NAME as TWELVE_LEAD_MODEL
from heartward_analysis.verdict.evidence import Evidence, Reason, TwelveLeadFindings, Weight
from heartward_analysis.verdict.sensor_rules import (
    RECOVERY_S,
    Track,
    advance,
    clean_ecg,
    decisive_finding_pending,
    sensor_reasons,
)

INFARCT_REASON = f"twelve_lead_{INFARCT}"
# A cuff's readings scatter by about this, so the risk model is given a new one only when it differs by
# more, and has done so for `RECOVERY_S`.
PRESSURE_DEADBAND_MMHG = 15
# Where heart disease is suspected, this many of the paper's sensor findings together forbid `normal`.
# Pressure is not among them, as the risk model has weighed it.
NOTED_FINDINGS_TO_DOUBT = 2
# A resting ECG says little of the heart a month later.
TWELVE_LEAD_VALID_S = 30 * 86_400

_PRESSURE_ITEM = "resting_systolic_mmhg"
_RISK_WEIGHTS = {
    Outcome.NORMAL: Weight.REASSURING,
    Outcome.UNCERTAIN: Weight.BORDERLINE,
    Outcome.ABNORMAL: Weight.ABNORMAL,
}
# Fibrillation and flutter are diagnoses in themselves. The borderline ones, among them left bundle branch
# block, hint at structural disease. All other findings are noted.
_TWELVE_LEAD_WEIGHTS = dict.fromkeys((INFARCT, "164889003", "164890007"), Weight.ABNORMAL) | dict.fromkeys(
    ("HYP", "STTC", "164909002"), Weight.BORDERLINE
)


class Memory(Struct, frozen=True):
    """What one decision hands to the next."""

    tracks: dict[str, Track] = {}
    pressure_mmhg: float | None = None
    pressure_differs_since_s: float | None = None
    risk_outcome: Outcome | None = None
    risk_since_s: float | None = None
    recorded_s: float | None = None


class Verdict(Struct, frozen=True):
    """Stage 1's answer, with its reasons from the weightiest down.

    `probability` is calibrated, and is of what `probability_of` says. It is None when only the sensors
    speak, since no data exists to calibrate their rules on.
    """

    outcome: Outcome
    probability: float | None
    probability_of: str | None
    reasons: list[Reason]
    risk: Risk | None
    inputs: dict[str, Any]
    model_versions: dict[str, str]


def decide(
    evidence: Evidence, memory: Memory, now_s: float, risk_model: RiskModel
) -> tuple[Verdict | None, Memory]:
    """Give the verdict and the next memory. There is none while too little is known to say `normal`."""
    tracks = advance(memory.tracks, evidence, now_s)
    pressure_mmhg, differs_since_s = _steady_pressure(evidence, memory, now_s, risk_model)
    record = evidence.record
    if record is not None and record.resting_systolic_mmhg is None:
        record = record.model_copy(update={_PRESSURE_ITEM: pressure_mmhg})
    assessed = risk_model.assess(record)
    risk = assessed if isinstance(assessed, Risk) else None
    risk_outcome = risk.outcome if risk else None
    risk_since_s = memory.risk_since_s
    if risk_outcome != memory.risk_outcome:
        risk_since_s = now_s if evidence.recorded_s == memory.recorded_s else evidence.recorded_s
    memory = Memory(tracks, pressure_mmhg, differs_since_s, risk_outcome, risk_since_s, evidence.recorded_s)

    twelve_lead = evidence.twelve_lead
    if twelve_lead is not None and now_s - twelve_lead.taken_s > TWELVE_LEAD_VALID_S:
        twelve_lead = None
    sensed = sensor_reasons(tracks)
    reasons = [
        _risk_reason(assessed, risk_since_s),
        *(twelve_lead_reasons(twelve_lead) if twelve_lead else ()),
        *sensed,
        *_doubt_from(sensed, record),
        *_ecg_reasons(evidence, sensed),
    ]
    outcome = outcome_of(reasons)
    heart_seen = clean_ecg(evidence) or risk or twelve_lead
    if outcome is Outcome.NORMAL and (not heart_seen or decisive_finding_pending(tracks)):
        return None, memory
    versions = dict(evidence.ecg.model_versions) if evidence.ecg else {}
    probability, probability_of = None, None
    if twelve_lead:
        versions[TWELVE_LEAD_MODEL] = twelve_lead.model_version
        probability, probability_of = 1 - twelve_lead.normal_probability, "an abnormal twelve-lead ECG"
    if risk:
        versions[RISK_MODEL] = risk_model.version
        probability, probability_of = risk.probability, "coronary disease"
    inputs = {
        "ecg": evidence.ecg,
        "vitals": evidence.vitals,
        "twelve_lead": twelve_lead,
        "clinical_record": record.model_dump(exclude_none=True) if record else None,
    }
    reasons.sort(key=lambda reason: list(Weight).index(reason.weight))
    verdict = Verdict(
        outcome, probability, probability_of, reasons, risk, msgspec.to_builtins(inputs), versions
    )
    return verdict, memory


def outcome_of(reasons: list[Reason]) -> Outcome:
    """Follow the weightiest reason."""
    weights = {reason.weight for reason in reasons}
    if Weight.ABNORMAL in weights:
        return Outcome.ABNORMAL
    return Outcome.UNCERTAIN if Weight.BORDERLINE in weights else Outcome.NORMAL


def twelve_lead_reasons(reading: TwelveLeadFindings) -> list[Reason]:
    """Weigh the findings of a twelve-lead ECG."""
    return [
        Reason(
            f"twelve_lead_{code}",
            _twelve_lead_weight(code, reading),
            f"twelve-lead ECG: {finding_name(code, probability)} ({probability:.0%})",
            reading.taken_s,
        )
        for code, probability in reading.findings.items()
    ] or [Reason("twelve_lead", Weight.REASSURING, "twelve-lead ECG: no finding")]


def _twelve_lead_weight(code: str, reading: TwelveLeadFindings) -> Weight:
    """A finding that is only possible is borderline at most, and is just noted in a probably normal ECG."""
    weight = _TWELVE_LEAD_WEIGHTS.get(code, Weight.NOTED)
    if reading.findings[code] >= LIKELY or weight is Weight.NOTED:
        return weight
    return Weight.NOTED if reading.normal_probability > 0.5 else Weight.BORDERLINE


def _steady_pressure(
    evidence: Evidence, memory: Memory, now_s: float, risk_model: RiskModel
) -> tuple[float | None, float | None]:
    """Give the resting pressure to fill the record with, and since when the cuff has disagreed with it."""
    reading, held = evidence.vitals.systolic_mmhg, memory.pressure_mmhg
    if reading is None or not risk_model.covers(_PRESSURE_ITEM, reading):
        return held, None
    if held is None:
        return reading, None
    if abs(reading - held) <= PRESSURE_DEADBAND_MMHG:
        return held, None
    since_s = now_s if memory.pressure_differs_since_s is None else memory.pressure_differs_since_s
    return (reading, None) if now_s - since_s >= RECOVERY_S else (held, since_s)


def _risk_reason(risk: Risk | NotAssessed, since_s: float | None) -> Reason:
    if isinstance(risk, NotAssessed):
        return Reason("risk", Weight.UNKNOWN, f"coronary risk not assessed: {risk.reason}")
    low, high = risk.uncertain_band
    text = f"coronary risk {risk.probability:.0%} (uncertain from {low:.0%} to {high:.0%})"
    for verb, sign in (("raised", 1), ("lowered", -1)):
        if items := [item for item, log_odds in risk.drivers.items() if sign * log_odds > 0]:
            text += f"; {verb} by {', '.join(ITEM_NAMES[item] for item in items)}"
    if risk.outcome is Outcome.UNCERTAIN and risk.most_helpful_item:
        text += f"; the missing item that would help most is {ITEM_NAMES[risk.most_helpful_item]}"
    return Reason("risk", _RISK_WEIGHTS[risk.outcome], text, since_s)


def _doubt_from(sensed: list[Reason], record: ClinicalRecord | None) -> list[Reason]:
    onsets_s = sorted(
        reason.since_s or 0
        for reason in sensed
        if reason.weight is Weight.NOTED and reason.code != "high_pressure"
    )
    if record is None or not record.heart_disease_suspected or len(onsets_s) < NOTED_FINDINGS_TO_DOUBT:
        return []
    text = "several sensor findings in a patient suspected of heart disease"
    return [Reason("several_findings", Weight.BORDERLINE, text, onsets_s[NOTED_FINDINGS_TO_DOUBT - 1])]


def _ecg_reasons(evidence: Evidence, sensed: list[Reason]) -> list[Reason]:
    if clean_ecg(evidence) is None:
        return [Reason("ecg", Weight.UNKNOWN, "ECG not assessed: too little clean signal")]
    return [] if sensed else [Reason("sensors", Weight.REASSURING, "no lasting finding from the sensors")]

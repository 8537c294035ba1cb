"""Put each stage's conclusion into words and into an assessment."""

from typing import Any

import msgspec

from heartward_analysis.echo import EchoVerdict
from heartward_analysis.outcome import Outcome
from heartward_analysis.twelve_lead.classes import INFARCT, LIKELY, NORMAL
from heartward_analysis.verdict import Reason, TwelveLeadFindings, Verdict, Weight
from heartward_analysis.verdict.decision import outcome_of, twelve_lead_reasons
from heartward_cloud.diagnosis.assessments import Assessment, AssessmentKind
from heartward_cloud.diagnosis.cases import Standing
from heartward_cloud.diagnosis.studies import Study
from heartward_shared.clock import DAY_US, US_PER_S, to_datetime

# An older echo is still measured, but answers no request.
ECHO_VALID_DAYS = 30
ECHO_VALID_US = ECHO_VALID_DAYS * DAY_US
TOO_OLD = f"it is over {ECHO_VALID_DAYS} days old"
NOT_ASSESSED = "not_assessed"

_CONCLUSIONS = {
    EchoVerdict.NORMAL: "ejection fraction preserved, coronary disease not excluded",
    EchoVerdict.REDUCED: "ejection fraction reduced",
    EchoVerdict.UNCERTAIN: "ejection fraction borderline, neither preserved nor reduced for certain",
}


def sentence(opening: str, reasons: list[Reason]) -> str:
    """List reasons after an opening."""
    return f"{opening}: {'; '.join(reason.text for reason in reasons)}."


def stage_one_result(patient_id: str, standing: Standing, verdict: Verdict | None) -> Assessment:
    """Record a verdict or, with none, that the one before has been withdrawn."""
    summary, details = "Stage 1 has no verdict: the evidence for the last one is lost or withdrawn.", {}
    if verdict is not None:
        summary = sentence(f"Stage 1 is {verdict.outcome}", verdict.reasons)
        details = msgspec.to_builtins(verdict)
        del details["outcome"], details["probability"]
    return Assessment(
        patient_id=patient_id,
        kind=AssessmentKind.VERDICT,
        time_us=standing.time_us,
        verdict=standing.verdict,
        probability=standing.probability,
        summary=summary,
        details=details,
    )


def twelve_lead_findings(study: Study) -> TwelveLeadFindings:
    """Take from a finished twelve-lead study what stage 1 weighs."""
    reading = _result_of(study)
    return TwelveLeadFindings(
        study.acquired_us / US_PER_S,
        {finding["code"]: finding["probability"] for finding in reading["findings"]},
        reading["superclasses"][NORMAL],
        reading["model_version"],
    )


def twelve_lead_result(study: Study, now_us: int) -> Assessment:
    """Record a twelve-lead reading. An infarct pattern waits for a doctor."""
    findings, reading = twelve_lead_findings(study), _result_of(study)
    reasons = twelve_lead_reasons(findings)
    listed = "; ".join(
        f"{each['name']} {each['probability']:.0%} ({each['driven_by']})".removesuffix(" ()")
        for each in reading["findings"]
    )
    flat = (
        f" Read without the flat leads {', '.join(reading['flat_leads'])}." if reading["flat_leads"] else ""
    )
    return Assessment(
        patient_id=study.patient_id,
        kind=AssessmentKind.TWELVE_LEAD,
        time_us=now_us,
        verdict=outcome_of(reasons).value,
        probability=1 - findings.normal_probability,
        summary=f"Twelve-lead ECG of {_day(study)}: {listed or 'no finding'}.{flat}",
        study_id=study.id,
        needs_review=findings.findings.get(INFARCT, 0) >= LIKELY,
        details={
            "probability_of": "an abnormal twelve-lead ECG",
            "reasons": msgspec.to_builtins(reasons),
            "model_versions": {"twelve_lead": findings.model_version},
            "twelve_lead": reading,
        },
    )


def joint_result(study: Study, standing: Standing | None, now_us: int) -> Assessment:
    """Join an echo with stage 1's verdict, whose findings it never erases."""
    echo = _result_of(study)
    conclusion = _CONCLUSIONS[EchoVerdict(echo["verdict"])]
    low, high = echo["interval"]
    summary = (
        f"{'Simulated echo' if study.simulated else 'Echo'} of {_day(study)}: {conclusion} "
        f"({echo['ejection_fraction']:.0f}%, interval {low:.0f} to {high:.0f})."
    )
    reasons = standing.reasons if standing else []
    decisive = [reason for reason in reasons if reason.weight in (Weight.ABNORMAL, Weight.BORDERLINE)]
    if now_us - study.acquired_us >= ECHO_VALID_US:
        summary += f" It may not show the heart as it is now: {TOO_OLD}."
    elif any(study.acquired_us < (reason.since_s or 0) * US_PER_S for reason in decisive):
        summary += " It was taken before stage 1's finding."
    if standing and standing.verdict in (Outcome.UNCERTAIN, Outcome.ABNORMAL):
        summary += " " + sentence(f"Stage 1 remains {standing.verdict}", decisive)
    return Assessment(
        patient_id=study.patient_id,
        kind=AssessmentKind.ECHO,
        time_us=now_us,
        verdict=echo["verdict"],
        summary=summary,
        study_id=study.id,
        needs_review=True,
        details={
            "conclusion": conclusion,
            "ejection_fraction": echo["ejection_fraction"],
            "interval": echo["interval"],
            "simulated": study.simulated,
            "stage_one_verdict": standing.verdict if standing else NOT_ASSESSED,
            "reasons": msgspec.to_builtins(reasons),
            "inputs": {"views": echo["views"], "method": echo["method"]},
            "model_versions": {"echo": echo["model_version"]},
        },
    )


def _result_of(study: Study) -> dict[str, Any]:
    assert study.result is not None
    return study.result


def _day(study: Study) -> str:
    return f"{to_datetime(study.acquired_us):%Y-%m-%d}"

"""How a case moves on: stage 1's verdict, the request for an echo, the joint result and their alerts."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import structs

from heartward_analysis.echo import EchoVerdict
from heartward_analysis.outcome import Outcome
from heartward_analysis.risk import RiskModel
from heartward_analysis.verdict import Evidence, Memory, Reason, Verdict, Weight, decide
from heartward_analysis.verdict.decision import INFARCT_REASON
from heartward_cloud.diagnosis import results
from heartward_cloud.diagnosis.assessments import Assessment, AssessmentKind, Decision
from heartward_cloud.diagnosis.cases import Case, Notice, Standing, State
from heartward_cloud.diagnosis.results import ECHO_VALID_US, NOT_ASSESSED
from heartward_cloud.diagnosis.studies import Status, Study
from heartward_cloud.diagnosis.upload import StudyKind
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S

# A change that neither adds nor ends a finding is recorded no more often than this.
MINOR_CHANGE_US = 120 * US_PER_S
# `normal` outlasts a shower or a change of electrodes, but unknown is not normal for longer.
NORMAL_LASTS_US = 600 * US_PER_S
# An unchanged verdict is recorded again once a shift, with that hour's inputs.
REFRESH_US = 8 * 3600 * US_PER_S


@dataclass(frozen=True, slots=True)
class File:
    """A patient's case, their studies in order of upload, and the results of those in order."""

    case: Case
    studies: Sequence[Study] = ()
    results: Sequence[Assessment] = ()

    def done(self, kind: StudyKind) -> list[Study]:
        """The studies of a kind that have a result which no doctor has overruled."""
        overruled = {
            each.study_id
            for each in self.results
            if each.review and each.review.decision is Decision.OVERRULED
        }
        return [
            each
            for each in self.studies
            if each.kind is kind and each.status is Status.DONE and each.id not in overruled
        ]

    def fresh(self, kind: StudyKind) -> list[Study]:
        """Those of them that have not been assessed yet."""
        assessed = {each.study_id for each in self.results}
        return [each for each in self.done(kind) if each.id not in assessed]


def advance(
    file: File, evidence: Evidence, now_us: int, risk_model: RiskModel
) -> tuple[State, list[Assessment]]:
    """Give a case's next state, and the assessments to record with it."""
    case, state = file.case, file.case.state or State()
    new = [results.twelve_lead_result(study, now_us) for study in file.fresh(StudyKind.TWELVE_LEAD)]
    if readings := file.done(StudyKind.TWELVE_LEAD):
        newest = max(reversed(readings), key=lambda study: study.acquired_us)
        evidence = structs.replace(evidence, twelve_lead=results.twelve_lead_findings(newest))
    verdict, memory = decide(evidence, state.memory, now_us / US_PER_S, risk_model)
    standing = state.standing
    unjudged_since_us = (state.unjudged_since_us or now_us) if verdict is None and standing else None
    if verdict is not None and _worth_recording(verdict, standing, now_us, prompted=case.due):
        standing = Standing(now_us, verdict.outcome.value, verdict.probability, verdict.reasons)
        new.append(results.stage_one_result(case.patient_id, standing, verdict))
    elif unjudged_since_us is not None and _lapsed(standing, now_us - unjudged_since_us):
        standing = Standing(now_us, NOT_ASSESSED, None, [])
        new.append(results.stage_one_result(case.patient_id, standing, verdict))

    answered_us = {
        code: taken_us for code, taken_us in state.answered_us.items() if now_us - taken_us < ECHO_VALID_US
    }
    for study in file.fresh(StudyKind.ECHO):
        new.append(results.joint_result(study, standing, now_us))
        if now_us - study.acquired_us < ECHO_VALID_US:
            answered_us |= {reason.code: study.acquired_us for reason in _unanswered(standing, answered_us)}
    unanswered = _unanswered(standing, answered_us)
    requested = AlertKind.ECHO_RECOMMENDED in state.notices
    if standing is None or not (standing.verdict == Outcome.UNCERTAIN or requested):
        unanswered = []
    if unanswered and (on_file := _echo_on_file(file, _onset_us(unanswered), now_us)):
        new.append(results.joint_result(on_file, standing, now_us))
        answered_us |= {reason.code: on_file.acquired_us for reason in unanswered}
        unanswered = []

    notices = _verdict_notices(file, standing, unanswered) | _review_notices([*file.results, *new])
    return State(_kept(memory, state), standing, unjudged_since_us, answered_us, notices), new


def _kept(memory: Memory, state: State) -> Memory:
    """Keep the old memory while only a finding's wording has moved, which saves a write each round."""

    def wordless(each: Memory) -> Memory:
        return structs.replace(
            each, tracks={code: structs.replace(t, text="") for code, t in each.tracks.items()}
        )

    return state.memory if wordless(memory) == wordless(state.memory) else memory


def _lapsed(standing: Standing | None, unjudged_us: int) -> bool:
    """Whether a verdict must go, now that there has been nothing to judge for some time."""
    if standing is None or standing.verdict == NOT_ASSESSED:
        return False
    # Findings outlast a lost signal, so any other verdict is gone only when its evidence is withdrawn.
    return standing.verdict != Outcome.NORMAL or unjudged_us >= NORMAL_LASTS_US


def _worth_recording(verdict: Verdict, standing: Standing | None, now_us: int, *, prompted: bool) -> bool:
    if standing is None or verdict.outcome != standing.verdict or now_us - standing.time_us >= REFRESH_US:
        return True
    changed = _gist(verdict.reasons) ^ _gist(standing.reasons)
    if any(weight not in (Weight.REASSURING, Weight.UNKNOWN) for _, weight, _ in changed):
        return True
    if prompted:
        return verdict.reasons != standing.reasons
    moved = bool(changed) or verdict.probability != standing.probability
    return moved and now_us - standing.time_us >= MINOR_CHANGE_US


def _gist(reasons: list[Reason]) -> set[tuple[str, Weight, float | None]]:
    return {(reason.code, reason.weight, reason.since_s) for reason in reasons}


def _weighing(standing: Standing | None, weight: Weight) -> list[Reason]:
    return [reason for reason in standing.reasons if reason.weight is weight] if standing else []


def _unanswered(standing: Standing | None, answered_us: dict[str, int]) -> list[Reason]:
    return [reason for reason in _weighing(standing, Weight.BORDERLINE) if reason.code not in answered_us]


def _onset_us(reasons: list[Reason]) -> int:
    """When the newest of some findings began."""
    return round(max(reason.since_s or 0 for reason in reasons) * US_PER_S)


def _echo_on_file(file: File, onset_us: int, now_us: int) -> Study | None:
    """The newest echo, if it is recent and was taken after a finding began."""
    newest = max(file.done(StudyKind.ECHO), key=lambda study: study.acquired_us, default=None)
    return (
        newest
        if newest and newest.acquired_us >= onset_us and now_us - newest.acquired_us < ECHO_VALID_US
        else None
    )


def _verdict_notices(
    file: File, standing: Standing | None, unanswered: list[Reason]
) -> dict[AlertKind, Notice]:
    notices = {}
    # An infarct pattern has its own alert, and one cause gets one alert.
    if abnormal := [
        reason for reason in _weighing(standing, Weight.ABNORMAL) if reason.code != INFARCT_REASON
    ]:
        notices[AlertKind.ABNORMAL_ASSESSMENT] = Notice(
            _onset_us(abnormal), results.sentence("Stage 1 is abnormal", abnormal)
        )
    if unanswered:
        onset_us = _onset_us(unanswered)
        reason = results.sentence("Stage 1 cannot decide, and asks for an echo", unanswered)
        tried = [
            each for each in file.studies if each.kind is StudyKind.ECHO and each.uploaded_us >= onset_us
        ]
        if tried and tried[-1].status is not Status.QUEUED:
            reason += f" The last upload did not answer this: {tried[-1].cause or results.TOO_OLD}."
        notices[AlertKind.ECHO_RECOMMENDED] = Notice(onset_us, reason)
    return notices


def _review_notices(assessments: list[Assessment]) -> dict[AlertKind, Notice]:
    """Keep an alert open for as long as any result of its kind waits for a doctor."""
    notices = {}
    for assessment in assessments:
        if assessment.needs_review:
            kind = AlertKind.REVIEW_NEEDED
            if assessment.kind is AssessmentKind.TWELVE_LEAD:
                kind = AlertKind.ABNORMAL_TWELVE_LEAD
            elif assessment.verdict == EchoVerdict.REDUCED:
                kind = AlertKind.REDUCED_EJECTION_FRACTION
            notices[kind] = Notice(assessment.time_us, f"{assessment.summary} It waits for a doctor.")
    return notices

from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartward_analysis.outcome import Outcome
from heartward_analysis.risk import ClinicalRecord, RiskModel
from heartward_analysis.verdict import Evidence, Memory, TwelveLeadFindings, Vitals, Weight, decide
from tests.support.stage_one import UNCERTAIN_RECORD, ecg_summary

MODEL = RiskModel()
QUIET = Evidence(ecg_summary(), Vitals(72, 98, 115, 70, 36.8))
STEP_S = 30


class Stay:
    """A patient whose verdict is decided every half minute."""

    def __init__(self):
        self.memory, self.now_s, self.verdicts = Memory(), 0, []

    def spend(self, minutes, evidence):
        for _ in range(round(minutes * 60 / STEP_S)):
            self.now_s += STEP_S
            verdict, self.memory = decide(evidence, self.memory, self.now_s, MODEL)
            self.verdicts.append(verdict)
        return self.verdicts[-1]


def codes(verdict, weight):
    return {reason.code for reason in verdict.reasons if reason.weight is weight}


def test_a_healthy_pain_free_ward_patient_is_neither_abnormal_nor_escalated():
    record = ClinicalRecord(heart_disease_suspected=False, age_years=70, sex="male", chest_pain="none")
    verdict = Stay().spend(20, Evidence(QUIET.ecg, QUIET.vitals, record=record))
    assert verdict.outcome is Outcome.NORMAL
    assert codes(verdict, Weight.UNKNOWN) == {"risk"}
    assert verdict.probability is None


@pytest.mark.parametrize(
    ("evidence", "code"),
    [
        (Evidence(ecg_summary(heart_rate_bpm=55)), "slow_rate"),
        (Evidence(ecg_summary(heart_rate_bpm=105)), "fast_rate"),
        (Evidence(ecg_summary(uneven_rhythm=0.3)), "uneven_rhythm"),
        (Evidence(ecg_summary(pr_interval_ms=220)), "long_pr"),
        (Evidence(QUIET.ecg, Vitals(spo2_percent=94)), "low_spo2"),
        (Evidence(QUIET.ecg, Vitals(core_temperature_c=38.2)), "fever"),
        (Evidence(QUIET.ecg, Vitals(systolic_mmhg=118, diastolic_mmhg=84)), "high_pressure"),
    ],
)
def test_a_sensor_rule_is_a_finding_and_no_alarm(evidence, code):
    verdict = Stay().spend(10, evidence)
    assert (verdict.outcome, codes(verdict, Weight.NOTED)) == (Outcome.NORMAL, {code})


@pytest.mark.parametrize("changes", [{"pvc_burden": 0.2}, {"qrs_width_ms": 135}, {"rhythm_doubt_s": 120}])
def test_borderline_findings_escalate_anyone_but_not_on_a_poor_signal(changes):
    assert Stay().spend(2, Evidence(ecg_summary(**changes))).outcome is Outcome.UNCERTAIN
    assert Stay().spend(20, Evidence(ecg_summary(**changes, clean_share=0.3))) is None


def test_a_qrs_that_was_always_wide_does_not_escalate():
    evidence = Evidence(ecg_summary(qrs_width_ms=140, baseline_qrs_width_ms=138))
    assert Stay().spend(5, evidence).outcome is Outcome.NORMAL


def test_a_patient_in_fibrillation_is_never_called_normal_first():
    stay = Stay()
    stay.spend(3, Evidence(ecg_summary(af_burden=1)))
    assert {verdict.outcome for verdict in stay.verdicts if verdict} == {Outcome.ABNORMAL}


def test_a_finding_outlasts_a_lost_signal_and_ends_on_good_signal():
    stay = Stay()
    stay.spend(3, Evidence(ecg_summary(af_burden=1)))
    assert stay.spend(60, Evidence()).outcome is Outcome.ABNORMAL
    assert stay.spend(9, QUIET).outcome is Outcome.ABNORMAL
    assert stay.spend(2, QUIET).outcome is Outcome.NORMAL


@given(st.lists(st.tuples(st.integers(1, 25), st.sampled_from([0.09, 0.11, None])), max_size=12))
def test_an_escalation_lasts_ten_minutes_however_its_measure_hovers(spells):
    stay = Stay()
    for steps, burden in spells:
        stay.spend(steps * STEP_S / 60, Evidence(ecg_summary(pvc_burden=burden)))
    runs = [(outcome, len(list(run))) for outcome, run in groupby(v.outcome for v in stay.verdicts if v)]
    assert all(steps * STEP_S >= 600 for outcome, steps in runs[:-1] if outcome is Outcome.UNCERTAIN)


def test_the_cuff_fills_resting_pressure_steadily_and_the_pulse_fills_nothing():
    stay, record = Stay(), ClinicalRecord(**UNCERTAIN_RECORD)
    for systolic in (130, 160, 110, 155, 135):
        verdict = stay.spend(
            5 if systolic == 130 else 2, Evidence(QUIET.ecg, Vitals(72, 98, systolic, 70), None, record)
        )
        assert verdict.inputs["clinical_record"] == UNCERTAIN_RECORD | {"resting_systolic_mmhg": 130}
    verdict = stay.spend(11, Evidence(QUIET.ecg, Vitals(72, 98, 170, 70), None, record))
    assert verdict.inputs["clinical_record"]["resting_systolic_mmhg"] == 170


def test_a_verdict_gives_its_reasons_inputs_and_versions():
    reading = TwelveLeadFindings(0, {"MI": 0.8, "39732003": 0.7}, 0.05, "abc")
    verdict = Stay().spend(1, Evidence(QUIET.ecg, QUIET.vitals, reading, ClinicalRecord(**UNCERTAIN_RECORD)))
    assert verdict.outcome is Outcome.ABNORMAL
    assert [reason.code for reason in verdict.reasons][:3] == [
        "twelve_lead_MI",
        "risk",
        "twelve_lead_39732003",
    ]
    assert verdict.model_versions == {"ecg": "test", "twelve_lead": "abc", "risk": MODEL.version}
    assert verdict.inputs["ecg"]["heart_rate_bpm"] == 72
    assert verdict.probability == verdict.risk.probability


def test_several_sensor_findings_forbid_normal_only_where_disease_is_suspected():
    ecg = ecg_summary(heart_rate_bpm=52, pr_interval_ms=230)
    low_risk = ClinicalRecord(heart_disease_suspected=True, age_years=35, sex="female", chest_pain="atypical")
    assert Stay().spend(2, Evidence(QUIET.ecg, record=low_risk)).outcome is Outcome.NORMAL
    assert Stay().spend(2, Evidence(ecg)).outcome is Outcome.NORMAL
    assert Stay().spend(2, Evidence(ecg, record=low_risk)).outcome is Outcome.UNCERTAIN

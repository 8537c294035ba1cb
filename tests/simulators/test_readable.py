"""Models trained on real ECG alone must read each synthetic rhythm as what it is."""

import numpy as np
import pytest

from heartward_analysis.ecg import EcgAnalyser, analyse_ecg
from heartward_simulators.heart import Origin
from heartward_simulators.scenario import Rhythm
from heartward_simulators.synthetic import SyntheticPatient
from heartward_simulators.ward import plan_ward
from tests.support.synthetic import synthetic

SEEDS = range(5)
ONSET_S, END_S = 30, 150


@pytest.fixture(scope="module")
def read():
    analyser = EcgAnalyser()

    def read(patient, duration_s=END_S, rate_hz=250):
        microvolts = patient.waveform.microvolts(0, round(duration_s * rate_hz), rate_hz)
        return analyse_ecg(microvolts, rate_hz, analyser=analyser)

    return read


@pytest.mark.parametrize(
    ("condition", "kind", "within_s", "may_add"),
    [
        ({"heart_rate_bpm": 44}, "bradycardia", 40, ()),
        ({"heart_rate_bpm": 32}, "extreme_bradycardia", 10, ()),
        ({"heart_rate_bpm": 130}, "tachycardia", 40, ()),
        ({"heart_rate_bpm": 170}, "extreme_tachycardia", 10, ()),
        ({"pvc_percent": 24}, "frequent_pvcs", 120, ("bigeminy",)),
        ({"pr_interval_ms": 260}, "first_degree_av_block", 90, ()),
        ({"lead_off": True}, "lead_off", 10, ()),
        ({"rhythm": Rhythm.BIGEMINY}, "bigeminy", 30, ("frequent_pvcs",)),
        ({"rhythm": Rhythm.ATRIAL_FIBRILLATION}, "atrial_fibrillation", 75, ()),
        ({"rhythm": Rhythm.COMPLETE_HEART_BLOCK}, "high_grade_av_block", 75, ("extreme_bradycardia",)),
        ({"rhythm": Rhythm.VENTRICULAR_TACHYCARDIA}, "ventricular_tachycardia", 10, ()),
        (
            {"rhythm": Rhythm.VENTRICULAR_FIBRILLATION},
            "ventricular_fibrillation",
            10,
            ("ventricular_tachycardia",),
        ),
        ({"rhythm": Rhythm.ASYSTOLE}, "asystole", 10, ("pause",)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_condition_raises_its_own_alert_once_and_it_lasts(read, condition, kind, within_s, may_add):
    for seed in SEEDS:
        alerts = read(synthetic({"start_s": ONSET_S, **condition}, seed=seed)).alerts
        alerts = [alert for alert in alerts if alert.kind not in may_add]
        assert [(alert.kind, alert.ended_s) for alert in alerts] == [(kind, None)], seed
        assert ONSET_S < alerts[0].raised_s <= ONSET_S + within_s, seed


@pytest.mark.parametrize("condition", [{}, {"pac_percent": 8}, {"pvc_percent": 2}, {"motion": True}], ids=str)
def test_a_harmless_condition_raises_no_physiological_alert(read, condition):
    for seed in SEEDS:
        alerts = read(synthetic({"start_s": ONSET_S, **condition}, seed=seed)).alerts
        assert {alert.kind for alert in alerts} <= ({"poor_signal"} if "motion" in condition else set()), seed


@pytest.mark.parametrize("rate_hz", [250, 132.6])
def test_beats_and_intervals_are_found_as_they_were_made(read, rate_hz):
    for seed in SEEDS:
        patient = synthetic(baseline={"pvc_percent": 6, "pac_percent": 6}, seed=seed)
        result, truth = read(patient, rate_hz=rate_hz), patient.heart.beats(10, END_S - 2)
        nearest = np.abs(truth.times_s[:, None] - result.beat_times_s).argmin(axis=1)
        assert np.all(np.diff(nearest) == 1)
        assert np.abs(result.beat_times_s[nearest] - truth.times_s).max() < 0.05
        labels = np.where(truth.origins == Origin.VENTRICULAR, "V", "N")
        labels[np.searchsorted(truth.times_s, truth.ectopic_p_times_s).clip(max=len(labels) - 1)] = "S"
        assert np.mean(np.array(list(result.beat_labels))[nearest] == labels) > 0.97
        assert result.pr_interval_ms == pytest.approx(160, abs=15)
        assert 75 < result.qrs_width_ms < 110


def test_the_demos_patients_show_what_they_are_there_for(read):
    alerts = [read(SyntheticPatient(patient.source), 590).alerts for patient in plan_ward(12)]
    kinds = [[alert.kind for alert in its_alerts] for its_alerts in alerts]
    assert kinds == [["ventricular_tachycardia"], [], [], [], [], ["atrial_fibrillation"], *[[]] * 6]
    assert alerts[0][0].raised_s <= 20
    assert alerts[5][0].raised_s <= 110

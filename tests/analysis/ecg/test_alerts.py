import numpy as np
import pytest

from heartward_analysis.ecg import EcgError, EcgLimits
from tests.support.drawn_ecg import RATE_HZ, beats, draw, kinds, only
from tests.support.synthetic import synthetic


def test_a_quiet_patient_is_measured_and_raises_nothing(analyse):
    normal = beats(0, 60, 72)
    result = analyse(draw(60, normal))
    assert result.alerts == []
    assert result.beat_labels == "N" * len(normal)
    assert result.beat_times_s == pytest.approx(normal, abs=0.02)
    assert result.mean_heart_rate_bpm == pytest.approx(72, abs=0.2)
    assert result.variability.rmssd_ms < 3
    assert 130 < result.pr_interval_ms < 190
    assert 60 < result.qrs_width_ms < 110
    assert (result.af_burden, result.pvc_burden, result.clean_share) == (0, 0, 1)


@pytest.mark.parametrize("what_is_left", ["baseline", "p_waves", "pacing_spikes"])
def test_no_qrs_is_asystole_until_beats_return(analyse, what_is_left):
    before, after = beats(0, 30, 70), beats(150, 170, 70)
    normal = np.r_[before, after]
    microvolts = draw(170, normal, p_waves=beats(0, 170, 70) - 0.15 if what_is_left == "p_waves" else None)
    if what_is_left == "pacing_spikes":
        microvolts[31 * RATE_HZ : 150 * RATE_HZ : RATE_HZ] += 3000
    result = analyse(microvolts)
    alert = only(result, "asystole")
    assert alert.onset_s == pytest.approx(before[-1], abs=0.05)
    assert 4 < alert.raised_s - alert.onset_s < 7
    assert alert.ended_s == pytest.approx(after[0], abs=1)
    assert len(result.beat_times_s) == len(normal)
    assert set(kinds(result)) <= {"pause", "asystole"}


def test_a_stream_that_starts_in_asystole_alerts(analyse):
    assert only(analyse(draw(20)), "asystole").raised_s <= 10


@pytest.mark.parametrize(("gap_s", "wanted"), [(2.7, []), (3.4, ["pause"])])
def test_a_pause_counts_from_three_seconds(analyse, gap_s, wanted):
    before = beats(0, 20, 75)
    assert kinds(analyse(draw(40, np.r_[before, before[-1] + gap_s - 0.4 + beats(0, 17, 75)]))) == wanted


@pytest.mark.parametrize("fill", [np.nan, np.inf, 0.0, 5000.0])
@pytest.mark.parametrize("start_s", [0, 20.3, 45])
def test_a_missing_constant_or_railed_lead_is_off_and_has_no_beats(analyse, fill, start_s):
    microvolts = draw(60, beats(0, 60, 70))
    microvolts[int(start_s * RATE_HZ) : int((start_s + 15) * RATE_HZ)] = fill
    result = analyse(microvolts)
    assert kinds(result) == ["lead_off"]
    assert result.alerts[0].raised_s - start_s < 6
    assert (result.alerts[0].ended_s is None) == (start_s == 45)
    assert not ((result.beat_times_s > start_s + 0.1) & (result.beat_times_s < start_s + 14.9)).any()


def test_a_lead_that_falls_off_leaves_asystole_open(analyse):
    microvolts = draw(60, beats(0, 20, 70))
    microvolts[35 * RATE_HZ :] = np.nan
    result = analyse(microvolts)
    assert only(result, "asystole").ended_s is None
    assert only(result, "lead_off").ended_s is None


def test_gaps_that_hide_beats_are_no_pause(analyse):
    microvolts = draw(90, beats(0, 90, 56))
    for start_s in range(10, 80, 13):
        microvolts[start_s * RATE_HZ : (start_s + 2) * RATE_HZ] = np.nan
    result = analyse(microvolts)
    assert kinds(result) == []
    assert result.mean_heart_rate_bpm == pytest.approx(56, abs=0.5)


def test_two_long_intervals_with_lost_beats_between_are_no_slow_run(analyse):
    microvolts = draw(60, [*beats(0.5, 20, 75), 22.5, 23.3, 24.1, *beats(26.9, 60, 75)])
    microvolts[23 * RATE_HZ : round(23.7 * RATE_HZ)] = np.nan
    assert kinds(analyse(microvolts)) == ["pause", "pause"]


def test_asystole_alerts_through_lost_packets(analyse):
    microvolts = draw(40, beats(0, 20, 70))
    microvolts.reshape(-1, RATE_HZ)[:, : RATE_HZ // 10] = np.nan
    assert only(analyse(microvolts), "asystole").raised_s < 30


@pytest.mark.parametrize(
    ("bpm", "kind", "within_s"),
    [
        (24, "extreme_bradycardia", 10),
        (30, "extreme_bradycardia", 10),
        (38, "extreme_bradycardia", 10),
        (45, "bradycardia", 30),
        (128, "tachycardia", 25),
        (150, "extreme_tachycardia", 10),
    ],
)
def test_a_rate_beyond_a_limit_raises_one_alert_that_ends_with_it(analyse, bpm, kind, within_s):
    before = beats(0, 30, 75)
    during = np.arange(before[-1] + 60 / bpm, 80, 60 / bpm)
    result = analyse(draw(120, np.r_[before, during, during[-1] + 0.4 + beats(0, 45, 75)], p_to_r_s=0.13))
    assert kinds(result) == [kind]
    assert result.alerts[0].raised_s - before[-1] <= within_s
    assert 77 < result.alerts[0].ended_s < 90
    assert result.alerts[0].beat_times_s


def test_a_patients_own_limits_apply(analyse):
    microvolts = draw(60, beats(0, 60, 45))
    assert kinds(analyse(microvolts, limits=EcgLimits(30, 40))) == []
    assert kinds(analyse(microvolts, limits=EcgLimits(48, 55))) == ["extreme_bradycardia"]


def test_limits_out_of_order_are_refused():
    with pytest.raises(EcgError, match="must rise"):
        EcgLimits(bradycardia_bpm=130)


@pytest.mark.parametrize("bpm", [130, 180])
def test_sustained_ventricular_tachycardia_is_never_learnt_as_usual(analyse, bpm):
    result = analyse(draw(430, np.r_[beats(0, 20, 70), beats(400, 430, 70)], beats(19.8, 400, bpm)))
    alert = only(result, "ventricular_tachycardia")
    assert alert.raised_s < 28
    assert 399 < alert.ended_s < 405
    assert not {"tachycardia", "extreme_tachycardia"} & set(kinds(result))


@pytest.mark.parametrize("start_s", [0, 30])
@pytest.mark.parametrize("seed", range(3))
def test_slow_ventricular_tachycardia_alerts_for_as_long_as_it_lasts(analyse, seed, start_s):
    slow = {"start_s": start_s, "rhythm": "ventricular_tachycardia", "heart_rate_bpm": 130}
    result = analyse(synthetic(slow, seed=seed).waveform.microvolts(0, 480 * RATE_HZ, RATE_HZ))
    assert [(alert.kind, alert.ended_s) for alert in result.alerts] == [("ventricular_tachycardia", None)]
    assert result.alerts[0].raised_s <= start_s + 10
    assert result.beat_labels.count("V") > 0.8 * len(result.beat_labels)


def test_ventricular_tachycardia_ends_when_its_beats_slow_down(analyse):
    result = analyse(draw(120, beats(0, 20, 70), np.r_[beats(19.8, 50, 150), beats(50, 120, 85)]))
    assert 49 < only(result, "ventricular_tachycardia").ended_s < 58


def test_ventricular_tachycardia_is_no_burden_of_pvcs_and_no_wide_qrs(analyse):
    result = analyse(draw(300, np.r_[beats(0, 40, 70), beats(240, 300, 70)], beats(39.8, 240, 150)))
    assert kinds(result) == ["ventricular_tachycardia"]
    assert result.pvc_burden < 0.01
    assert result.qrs_width_ms < 110


def test_ventricular_escape_beats_are_not_premature(analyse):
    result = analyse(draw(120, beats(0, 20, 70), beats(20.5, 120, 42)))
    assert kinds(result) == ["bradycardia"]
    assert result.pvc_burden == 0


@pytest.mark.parametrize(("seed", "rate_hz"), [(9, 130), (14, 250), (22, 250), (24, 250)])
def test_a_long_asystole_has_no_beats(analyse, seed, rate_hz):
    patient = synthetic({"start_s": 30, "rhythm": "asystole"}, seed=seed)
    result = analyse(patient.waveform.microvolts(0, 900 * rate_hz, rate_hz), rate_hz)
    assert result.beat_times_s.max() < 31
    assert only(result, "asystole").ended_s is None
    assert set(kinds(result)) <= {"pause", "asystole"}


def test_lone_beats_neither_end_asystole_nor_make_it_a_block(analyse):
    before = beats(0, 20, 70)
    result = analyse(draw(120, np.r_[before, 40, 55, 70, 85], p_waves=beats(0, 120, 70) - 0.15))
    assert only(result, "asystole").ended_s is None
    assert set(kinds(result)) <= {"pause", "asystole"}


def test_bigeminy_is_one_alert(analyse):
    coupled = beats(20, 100, 36)
    result = analyse(draw(100, np.r_[beats(0, 20, 72), coupled], coupled + 0.5))
    assert kinds(result) == ["bigeminy"]
    assert result.pvc_burden == pytest.approx(0.4, abs=0.03)


def test_over_ten_ventricular_beats_a_minute_are_frequent(analyse):
    slots = beats(0, 90, 75)
    early = np.arange(len(slots)) % 5 == 4
    assert kinds(analyse(draw(90, slots[~early], slots[early] - 0.3))) == ["frequent_pvcs"]


def test_a_long_pr_interval_is_first_degree_block(analyse):
    assert kinds(analyse(draw(60, beats(0, 60, 62), p_to_r_s=0.26))) == ["first_degree_av_block"]


@pytest.mark.parametrize("block", ["two_to_one", "three_to_two", "complete"])
def test_p_waves_without_beats_are_high_grade_block(analyse, block):
    atrial = beats(0, 80, 88)
    later = {
        "two_to_one": atrial[30::2],
        "three_to_two": np.delete(atrial[30:], slice(2, None, 3)),
        "complete": beats(20.5, 80, 42),
    }[block]
    result = analyse(draw(80, np.r_[atrial[:30], later], p_waves=atrial - 0.15))
    assert only(result, "high_grade_av_block").raised_s < 31


def test_noise_is_poor_signal_and_nothing_worse(analyse):
    microvolts = draw(80, beats(0, 80, 70))
    microvolts[20 * RATE_HZ : 50 * RATE_HZ] += np.random.default_rng(1).normal(0, 1500, 30 * RATE_HZ)
    result = analyse(microvolts)
    assert kinds(result) == ["poor_signal"]
    assert 49 < result.alerts[0].ended_s < 55

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from heartward_analysis.ecg import EcgAnalyser, EcgError, SignalQuality
from heartward_analysis.findings import AlertEnded
from heartward_shared.alerts import AlertKind
from tests.support.drawn_ecg import RATE_HZ, beats, draw


def eventful(rate_hz):
    microvolts = draw(50, np.r_[beats(0, 15, 70), beats(30, 50, 70)], beats(14.6, 22, 170), rate_hz=rate_hz)
    microvolts[int(40 * rate_hz) : int(41.5 * rate_hz)] = np.nan
    return microvolts


def run(analyser, microvolts, **options):
    analyser.open("bed", RATE_HZ, **options)
    analyser.feed("bed", microvolts)
    return analyser.step()["bed"]


@settings(max_examples=12)
@given(rate_hz=st.sampled_from([100, 130, 512.5]), cuts=st.lists(st.floats(0, 1), max_size=40))
def test_results_depend_neither_on_the_cuts_nor_on_the_other_patients(analyse, rate_hz, cuts):
    microvolts = eventful(rate_hz)
    alone = analyse(microvolts, rate_hz)
    analyser, updates = EcgAnalyser(), []
    for key, rate in (("before", 250), ("bed", rate_hz), ("after", rate_hz)):
        analyser.open(key, rate)
    for chunk in np.split(microvolts, sorted(int(cut * len(microvolts)) for cut in cuts)):
        analyser.feed("before", chunk[::-1])
        analyser.feed("bed", chunk)
        analyser.feed("after", -3 * chunk)
        updates += [update for key, update in analyser.step().items() if key == "bed"]
    updates.append(analyser.close("bed"))
    assert np.concatenate([update.beat_times_s for update in updates]).tolist() == alone.beat_times_s.tolist()
    assert "".join(update.beat_labels for update in updates) == alone.beat_labels
    raised = [one for update in updates for one in update.alerts if not isinstance(one, AlertEnded)]
    assert [(one.kind, one.raised_s) for one in raised] == [(one.kind, one.raised_s) for one in alone.alerts]
    assert {"ventricular_tachycardia", "asystole"} <= {one.kind for one in raised}


@given(arrays(float, st.integers(0, 3000)), st.floats(50, 400))
def test_any_numbers_give_ordered_results_within_the_recording(analyse, microvolts, rate_hz):
    result = analyse(microvolts, rate_hz)
    assert (np.diff(result.beat_times_s) > 0).all()
    assert ((result.beat_times_s >= 0) & (result.beat_times_s <= result.duration_s)).all()
    for alert in result.alerts:
        assert 0 <= alert.onset_s <= alert.raised_s <= (alert.ended_s or alert.raised_s) <= result.duration_s


def test_a_closed_streams_place_keeps_nothing_of_it(analyse):
    quiet = draw(20, beats(0, 20, 60))
    first = analyse(quiet)
    analyse(eventful(RATE_HZ))
    assert analyse(quiet).beat_times_s.tolist() == first.beat_times_s.tolist()


def test_an_update_gives_the_rate_and_quality():
    update = run(EcgAnalyser(), draw(15, beats(0, 15, 80)))
    assert (update.heart_rate_bpm, update.quality) == (pytest.approx(80, abs=0.5), SignalQuality.GOOD)
    update = run(EcgAnalyser(), np.zeros(15 * RATE_HZ))
    assert (update.heart_rate_bpm, update.quality) == (None, SignalQuality.LEAD_OFF)


PHYSIOLOGICAL = [
    AlertKind.ASYSTOLE,
    AlertKind.VENTRICULAR_FIBRILLATION,
    AlertKind.VENTRICULAR_TACHYCARDIA,
    AlertKind.EXTREME_BRADYCARDIA,
    AlertKind.TACHYCARDIA,
    AlertKind.HIGH_GRADE_AV_BLOCK,
    AlertKind.FIRST_DEGREE_AV_BLOCK,
    AlertKind.ATRIAL_FIBRILLATION,
    AlertKind.PAUSE,
    AlertKind.BIGEMINY,
    AlertKind.FREQUENT_PVCS,
]


@pytest.mark.parametrize("kind", PHYSIOLOGICAL)
def test_an_alert_from_before_a_restart_ends_only_on_good_signal(kind):
    analyser = EcgAnalyser()
    noise = np.random.default_rng(0).normal(0, 1500, 40 * RATE_HZ)
    bad = run(analyser, np.r_[np.full(20 * RATE_HZ, np.nan), noise], active=[kind])
    assert kind not in [change.kind for change in bad.alerts]
    analyser.feed("bed", draw(180, beats(0, 180, 70)))
    assert [type(change) for change in analyser.step()["bed"].alerts if change.kind == kind] == [AlertEnded]


def test_an_alert_from_before_a_restart_is_not_raised_again():
    assert run(EcgAnalyser(), draw(30), active=[AlertKind.ASYSTOLE]).alerts == []


def test_the_summary_covers_the_last_five_minutes():
    analyser = EcgAnalyser()
    run(analyser, draw(700, np.r_[beats(0, 350, 60), beats(350, 700, 90)]))
    summary = analyser.summary("bed")
    assert (summary.duration_s, summary.clean_share, summary.uneven_rhythm) == (300, 1, 0)
    assert summary.heart_rate_bpm == pytest.approx(90, abs=0.2)
    assert summary.baseline_qrs_width_ms == pytest.approx(summary.qrs_width_ms, abs=10)


def test_a_summary_of_nothing_is_unknown():
    analyser = EcgAnalyser()
    analyser.open("bed", RATE_HZ)
    summary = analyser.summary("bed")
    assert (summary.heart_rate_bpm, summary.af_burden, summary.pr_interval_ms) == (None, None, None)


@pytest.mark.parametrize("rate_hz", [0, 20, 1e6, np.nan])
def test_an_impossible_rate_is_refused(analyse, rate_hz):
    with pytest.raises(EcgError, match="sample rate"):
        analyse(np.zeros(100), rate_hz)


def test_several_leads_at_once_are_refused(analyse):
    with pytest.raises(EcgError, match="one dimension"):
        analyse(np.zeros((1000, 2)))


def test_a_stream_must_be_open_and_only_once():
    analyser = EcgAnalyser()
    with pytest.raises(EcgError, match="no stream"):
        analyser.feed("bed", np.zeros(5))
    analyser.open("bed", RATE_HZ)
    with pytest.raises(EcgError, match="already open"):
        analyser.open("bed", RATE_HZ)

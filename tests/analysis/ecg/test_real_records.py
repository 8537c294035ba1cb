"""Floors on real records. Those of MIT-BIH are from DS2; the model has trained on the others."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.signal import resample_poly

from heartward_training.ecg import scoring
from heartward_training.ecg.databases import records
from heartward_training.ecg.noise_stress import with_electrode_motion

MIT_RATE_HZ = 360
EXCERPT_S = 240


@pytest.fixture(scope="module")
def scored(analyse, record):
    def run(database, *names):
        chosen = [record(database, name) for name in names]
        return [(one, analyse(leads[0], rate_hz)) for one in chosen for leads, rate_hz in [one.leads()]]

    return run


def test_beats_and_their_classes(scored):
    results = scored("mitdb", 100, 200, 221, 233)
    figures = scoring.score_beats(results)
    assert figures["qrs_errors"] <= 15
    assert figures["v_f1"] >= 95
    assert scoring.score_false_alerts(results)["false_per_day"] == 0


def test_beats_in_unseen_electrode_motion(analyse, record, data_dir):
    chosen = record("mitdb", 103)
    assert (
        scoring.score_beats([(chosen, analyse(*with_electrode_motion(chosen, data_dir)))])["qrs_f1"] >= 96.5
    )


def test_atrial_fibrillation(scored):
    assert scoring.score_af_duration(scored("mitdb", 202, 210, 212, 233))["af_f1"] >= 92


def test_fibrillation_alerts_in_time(scored):
    figures = scoring.score_lethal(scored("cudb", "cu01", "cu05", "cu07", "cu11"))
    assert figures["within_10s"] == 100
    assert figures["specificity"] >= 98


def test_every_long_pause_is_asystole(scored):
    [(chosen, result)] = scored("mitdb", 232)
    times_s = chosen.labels().beat_times_s
    onsets_s = times_s[:-1][np.diff(times_s) > 4.05]
    alerts = [alert for alert in result.alerts if alert.kind == "asystole"]
    assert len(onsets_s) > 0
    for onset_s in onsets_s:
        assert any(one.raised_s < onset_s + 6.5 and one.ended_s > onset_s + 4 for one in alerts)


def test_pr_intervals(scored, data_dir):
    names = [one.name for one in records(data_dir, "ludb")[:30]]
    assert scoring.score_pr_intervals(scored("ludb", *names))["pr_error_ms"] <= 12


def bumps(microvolts, peaks, *, offset_s, width_s, height):
    marks = np.zeros(len(microvolts))
    marks[(peaks + round(offset_s * MIT_RATE_HZ)).clip(0, len(marks) - 1)] = height
    bell = np.exp(-0.5 * (np.arange(-90, 91) / MIT_RATE_HZ / width_s) ** 2)
    return microvolts + np.convolve(marks, bell, "same")


def hum(microvolts, hz):
    return microvolts + 1000 * np.sin(2 * np.pi * hz * np.arange(len(microvolts)) / MIT_RATE_HZ)


CHANGES = {
    "inverted": lambda x, _: -x,
    "a fifth": lambda x, _: x / 5,
    "five times": lambda x, _: 5 * x,
    "a fifth from the middle": lambda x, _: (
        (x - np.median(x)) * np.where(np.arange(len(x)) < len(x) // 2, 1, 0.2)
    ),
    "electrode offset": lambda x, _: x + 300_000,
    "50 Hz hum": lambda x, _: hum(x, 50),
    "60 Hz hum": lambda x, _: hum(x, 60),
    "clipped": lambda x, _: x.clip(*np.percentile(x, (2, 97))),
    "scattered missing samples": lambda x, _: np.where(
        np.random.default_rng(0).random(len(x)) < 0.05, np.nan, x
    ),
    "tall T waves": lambda x, peaks: bumps(x, peaks, offset_s=0.27, width_s=0.045, height=2000),
    "pacing spikes": lambda x, peaks: bumps(x, peaks, offset_s=-0.05, width_s=0.001, height=5000),
    "atrial pacing spikes": lambda x, peaks: bumps(x, peaks, offset_s=-0.22, width_s=0.001, height=5000),
}


@pytest.fixture(scope="module", params=[100, 212])
def excerpt(request, record):
    chosen = record("mitdb", request.param)
    times_s = chosen.labels().beat_times_s
    return chosen.leads()[0][0, : EXCERPT_S * MIT_RATE_HZ], times_s[times_s < EXCERPT_S]


def assert_read_rightly(result, times_s):
    matched = len(scoring.match_beats(times_s, result.beat_times_s))
    assert len(times_s) + len(result.beat_times_s) - 2 * matched <= 2
    assert result.beat_labels.count("V") <= 2
    assert [alert.kind for alert in result.alerts if alert.priority != "low"] == []


@pytest.mark.parametrize("change", CHANGES)
def test_stays_right_when_the_signal_is_changed(analyse, excerpt, change):
    microvolts, times_s = excerpt
    changed = CHANGES[change](microvolts, (times_s * MIT_RATE_HZ).astype(int))
    assert_read_rightly(analyse(changed, MIT_RATE_HZ), times_s)


@pytest.mark.parametrize("rate_hz", [100, 130, 512.5, 1000])
def test_stays_right_at_any_rate(analyse, excerpt, rate_hz):
    microvolts, times_s = excerpt
    ratio = Fraction(rate_hz) / MIT_RATE_HZ
    resampled = resample_poly(microvolts, ratio.numerator, ratio.denominator, padtype="line")
    assert_read_rightly(analyse(resampled, rate_hz), times_s)


SPOILERS = {
    "missing": lambda x: np.nan,
    "flat": lambda x: x[0],
    "railed": lambda x: 5000,
}


@pytest.mark.parametrize("length_s", [0.6, 2, 12])
@pytest.mark.parametrize("place", [0, 0.5, 1], ids=["start", "middle", "end"])
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_gap_has_no_beats_and_the_rest_stays_right(analyse, excerpt, spoiler, place, length_s):
    microvolts, times_s = excerpt[0][: 60 * MIT_RATE_HZ].copy(), excerpt[1][excerpt[1] < 60]
    start_s = place * (60 - length_s)
    gap = slice(round(start_s * MIT_RATE_HZ), round((start_s + length_s) * MIT_RATE_HZ))
    microvolts[gap] = SPOILERS[spoiler](microvolts[gap])
    result = analyse(microvolts, MIT_RATE_HZ)

    def depth_s(at_s):
        return length_s / 2 - np.abs(at_s - start_s - length_s / 2)

    given_s = result.beat_times_s
    real = [given for _, given in scoring.match_beats(times_s, given_s)]
    assert np.delete(given_s, real).tolist() == []
    assert not (depth_s(given_s) > 0.05).any()
    clear_s = times_s[(depth_s(times_s) < -0.3) & (times_s > 0.3) & (times_s < 59.7)]
    assert len(scoring.match_beats(clear_s, given_s)) == len(clear_s)
    assert [alert.kind for alert in result.alerts] == ["lead_off"] * (length_s > 3)


@pytest.mark.parametrize("place", range(3), ids=["start", "middle", "end"])
def test_stays_right_when_a_third_is_clipped(analyse, excerpt, place):
    microvolts, times_s = excerpt
    thirds = np.array_split(microvolts, 3)
    thirds[place] = CHANGES["clipped"](thirds[place], None)
    assert_read_rightly(analyse(np.concatenate(thirds), MIT_RATE_HZ), times_s)


def test_a_real_pacemakers_beats_are_found_and_raise_nothing(scored):
    results = scored("mitdb", 102, 107)
    assert scoring.score_beats(results)["qrs_errors"] <= 4
    assert [alert.kind for _, result in results for alert in result.alerts if alert.priority == "high"] == []


def test_p_waves_just_after_the_last_beat_are_asystole(scored):
    [(_, result)] = scored("cinc2015", "a776s")
    assert [alert.kind for alert in result.alerts if alert.priority == "high"] == ["asystole"]


def test_a_short_pause_in_a_slow_rhythm_alerts(scored):
    [(_, result)] = scored("cinc2015", "a654s")
    assert [round(alert.onset_s) for alert in result.alerts if alert.kind == "pause"] == [114]

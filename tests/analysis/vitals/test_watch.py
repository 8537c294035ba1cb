import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.vital_alerts import bidmc_patients, score_streams
from heartward_analysis.findings import AlertEnded, AlertRaised
from heartward_analysis.vitals import VitalLimits, VitalLimitsError, VitalsWatch
from heartward_shared.alerts import AlertKind as Kind
from heartward_shared.frames import HeartRateFrame, PressureFrame, Spo2Frame, TemperatureFrame


def at(time_s):
    return "sensor", 0, 0, round(time_s * 1e6)


def run(values, interval_s=1, frame=Spo2Frame, watch=None):
    watch = watch or VitalsWatch()
    frames = (frame(*at(index * interval_s), value) for index, value in enumerate(values))
    return [change for each in frames for change in watch.observe(each)]


def story(changes):
    return [("+" if isinstance(change, AlertRaised) else "-") + change.kind for change in changes]


def test_a_sustained_desaturation_is_one_alert_with_its_reason():
    assert run([97] * 10 + [88] * 100 + [96] * 40) == [
        AlertRaised(Kind.LOW_SPO2, 10, 25, "SpO2 88%, below 90% for 15 s"),
        AlertEnded(Kind.LOW_SPO2, 110),
    ]


def test_brief_dips_in_a_stream_do_not_alert():
    assert run(([97] * 30 + [70] * 8) * 10) == []


def test_a_value_that_flickers_across_the_limit_alerts_once():
    assert story(run([97] * 5 + [89, 90, 89, 93] * 200)) == ["+low_spo2"]


def test_a_value_just_inside_the_limit_is_not_recovery():
    assert story(run([88] * 30 + [91] * 600)) == ["+low_spo2"]


@pytest.mark.parametrize("interval_s", [0.25, 1, 3, 7, 9.9, 10, 10.1, 300])
def test_severe_desaturation_alerts_within_20_s_of_the_first_low_reading(interval_s):
    first = run([97] * 5 + [80] * 200, interval_s)[0]
    assert first.kind == Kind.SEVERE_DESATURATION
    assert first.raised_s - 5 * interval_s < 20


def test_severe_supersedes_mild_which_returns_if_it_still_holds():
    changes = run([97] * 5 + [88] * 30 + [80] * 30 + [88] * 60 + [97] * 60)
    assert story(changes) == [
        *("+low_spo2", "+severe_desaturation", "-low_spo2"),
        *("-severe_desaturation", "+low_spo2", "-low_spo2"),
    ]


def test_full_recovery_from_severe_raises_no_mild_alert():
    assert story(run([97] * 5 + [80] * 60 + [97] * 60)) == ["+severe_desaturation", "-severe_desaturation"]


@pytest.mark.parametrize(
    ("pressure", "kind", "reason"),
    [
        ((85, 50), Kind.HYPOTENSION, "Blood pressure 85/50 mmHg, systolic below 90 mmHg"),
        ((79, 40), Kind.SEVERE_HYPOTENSION, "Blood pressure 79/40 mmHg, systolic below 80 mmHg"),
        ((190, 90), Kind.HYPERTENSION, "Blood pressure 190/90 mmHg, systolic above 180 mmHg"),
        ((170, 125), Kind.HYPERTENSION, "Blood pressure 170/125 mmHg, diastolic above 120 mmHg"),
    ],
)
def test_a_cuff_reading_is_judged_at_once(pressure, kind, reason):
    watch = VitalsWatch()
    assert watch.observe(PressureFrame(*at(0), 120, 80)) == []
    assert watch.observe(PressureFrame(*at(900), *pressure)) == [AlertRaised(kind, 900, 900, reason)]
    assert watch.observe(PressureFrame(*at(1800), *pressure)) == []
    assert watch.observe(PressureFrame(*at(2700), 120, 80)) == [AlertEnded(kind, 2700)]


def test_a_repeated_spot_reading_is_not_taken_for_a_stream():
    assert story(run([97, 82], interval_s=4)) == ["+severe_desaturation"]


def test_skin_temperature_neither_raises_nor_ends_an_alert():
    watch = VitalsWatch()
    assert watch.observe(TemperatureFrame(*at(0), 31, "skin")) == []
    assert story(watch.observe(TemperatureFrame(*at(60), 39.2))) == ["+fever"]
    assert watch.observe(TemperatureFrame(*at(120), 36, "skin")) == []
    assert story(watch.observe(TemperatureFrame(*at(180), 34))) == ["-fever", "+hypothermia"]


@pytest.mark.parametrize(
    ("bpm", "kind"),
    [(35, "extreme_bradycardia"), (45, "bradycardia"), (130, "tachycardia"), (160, "extreme_tachycardia")],
)
def test_a_rate_sensor_alerts(bpm, kind):
    assert story(run([70] * 5 + [bpm] * 60, frame=HeartRateFrame)) == [f"+{kind}"]


def test_a_zero_is_no_reading():
    assert story(run([150] * 20 + [0] * 100, frame=HeartRateFrame)) == ["+extreme_tachycardia"]
    assert run([0] * 100) == []


def test_an_alert_open_before_a_restart_is_ended_but_not_raised_again():
    watch = VitalsWatch(active=[Kind.LOW_SPO2, Kind.ASYSTOLE])
    assert run([88] * 60 + [97] * 60, watch=watch) == [AlertEnded(Kind.LOW_SPO2, 60)]


def test_an_older_reading_does_not_end_an_alert():
    watch = VitalsWatch()
    assert story(watch.observe(Spo2Frame(*at(1000), 80))) == ["+severe_desaturation"]
    assert watch.observe(Spo2Frame(*at(400), 98)) == []


def test_new_limits_apply_to_the_next_reading():
    watch = VitalsWatch()
    watch.set_limits(VitalLimits(low_spo2_percent=86))
    assert story(run([88, 88, 85.5], interval_s=60, watch=watch)) == ["+low_spo2"]


@pytest.mark.parametrize(
    "limits", [{"severe_desaturation_percent": 0}, {"fever_c": float("nan")}, {"low_spo2_percent": 80}]
)
def test_limits_that_would_disable_an_alert_are_refused(limits):
    with pytest.raises(VitalLimitsError, match=next(iter(limits))):
        VitalLimits(**limits)


@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 5, 60]), st.integers(78, 98), st.integers(1, 40)), max_size=20)
)
def test_alerts_alternate_and_no_sustained_breach_is_silent(runs):
    watch, active, time_s = VitalsWatch(), set(), 0
    for interval_s, value, count in runs:
        for _ in range(count):
            time_s += interval_s
            for change in watch.observe(Spo2Frame(*at(time_s), value)):
                assert isinstance(change, AlertRaised) == (change.kind not in active)
                active ^= {change.kind}
            assert len(active) <= 1
        if interval_s * (count - 1) >= 20:
            assert value >= 90 or active
            assert value >= 85 or active == {Kind.SEVERE_DESATURATION}


def test_every_sustained_breach_in_bidmc_is_caught_with_few_alerts(data_dir):
    score = score_streams(bidmc_patients(data_dir))
    assert score.caught == score.sustained > 0
    assert score.alerts.total() / score.days < 25

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartward_shared.errors import HeartwardError
from heartward_simulators.scenario import MAX_SCENARIO_BYTES, ScenarioError, load_scenario
from heartward_simulators.ward import SHIPPED_SCENARIOS, plan_ward

PATIENT = "patient: {name: Ann, record_number: A1}\n"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenario") / "story.yaml"

    def load(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return load_scenario(path)

    return load


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Expected `object`"),
        ("seed: 1", "missing required field `patient`"),
        (
            PATIENT + "episodes:\n- {start_s: 1, rythm: asystole}",
            r"unknown field `rythm` - at `\$.episodes\[0\]",
        ),
        (PATIENT + "baseline: {rhythm: vt}", "'vt'.*the rhythms are sinus, bigeminy"),
        (PATIENT + "baseline: {spo2_percent: 101}", "<= 100.0 - at `.*spo2_percent"),
        (PATIENT + "baseline: {heart_rate_bpm: .nan}", "heart_rate_bpm"),
        (PATIENT + "baseline: {systolic_mmhg: 80, diastolic_mmhg: 90}", "must be above diastolic"),
        (PATIENT + "seed: 1\nseed: 2", "line 3: `seed` is given twice"),
        (PATIENT + "episodes:\n\t- {start_s: 1}", "line 3"),
        (PATIENT + "repeat_every_s: 20\nepisodes: [{start_s: 15, duration_s: 9}]", "runs to 24 s"),
        ("patient: {name: A, record_number: 1, birth_date: 1950-02-30}", "day is out of range"),
        ("patient: !!python/object:os.system {}", "could not determine a constructor"),
        ("[" * 5000, "nested too deeply"),
        ("#" * (MAX_SCENARIO_BYTES + 1), "262,144 bytes at most"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_scenario_is_refused_with_its_file_and_cause(load, text, cause):
    with pytest.raises(ScenarioError, match=f"story.yaml: .*{cause}"):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_stay_as_they_were_typed(load, encoding):
    text = "patient:\r\n  name: Zoë\r\n  record_number: 0123\r\n  ward: No\r\n  bed: 4.10\r\n"
    patient = load(text, encoding).patient
    assert (patient.name, patient.record_number, patient.ward, patient.bed) == ("Zoë", "0123", "No", "4.10")


def test_a_choice_may_be_written_as_words(load):
    assert load(PATIENT + "baseline: {rhythm: Atrial fibrillation}").baseline.rhythm == "atrial_fibrillation"


@given(
    st.lists(st.sampled_from([*"[]{}:,-? \n", "&a ", "*a", "<<: ", "name", "episodes: ", "1e999", "!!set "]))
)
def test_no_text_gets_past_as_another_error(load, pieces):
    try:
        assert load(PATIENT + "".join(pieces)).patient.name == "Ann"
    except ScenarioError as error:
        assert "story.yaml" in str(error)  # noqa: PT017


def test_a_ward_gives_each_patient_their_own_number_and_devices(tmp_path):
    replays = [tmp_path / folder / "Mr Ö's ECG.csv" for folder in "ab"]
    for path in replays:
        path.parent.mkdir()
        path.write_text("time (s),ECG (uV)\n" + "".join(f"{i / 100},{i}\n" for i in range(500)))
    ward = plan_ward(30, replays=replays, ble=True)
    assert len({patient.details.record_number for patient in ward}) == 33
    assert len({device for patient in ward for device in patient.devices.values()}) == 4 * 33
    assert ward[-1].details.name == "Mr Ö's ECG"
    assert plan_ward(0) == []


def test_a_ward_refuses_twins_and_missing_files(tmp_path):
    with pytest.raises(ScenarioError, match="two patients have the record number SIM-002"):
        plan_ward(scenarios=[SHIPPED_SCENARIOS / "2-quiet.yaml"])
    with pytest.raises(HeartwardError, match=r"absent\.hea"):
        plan_ward(replays=[tmp_path / "absent.hea"])


def test_a_battery_drains_as_the_scenario_says_and_is_changed_when_empty(tmp_path):
    path = tmp_path / "battery.yaml"
    path.write_text(
        "patient: {name: A, record_number: 1}\nbattery: {start_percent: 20, drain_percent_per_h: 60}"
    )
    battery = load_scenario(path).battery
    assert [battery.percent_at(60 * minute) for minute in (0, 5, 19.5, 20, 21)] == [20, 15, 1, 100, 99]

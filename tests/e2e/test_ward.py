"""One run of the real demo, read over REST. The tests are in the order in which their events fall."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from heartward_shared.formats import read_recording
from tests.support.api_reader import ApiReader, seconds
from tests.support.demo import HEARTWARD, running_demo, write_record
from tests.support.waiting import wait_for

RATE_HZ = 360
MICROVOLTS_PER_COUNT = 5
# Record 232 pauses for 5.9 s, 21 s into this cut.
CUT_S = (1030, 1080)
PAUSE_ONSET_S = 21
SCENES_WITHIN_S = 120


@pytest.fixture(scope="module")
def cut(data_dir, tmp_path_factory):
    counts = np.concatenate(list(read_recording(data_dir / "mitdb" / "232.hea").count_chunks()))
    counts = counts[CUT_S[0] * RATE_HZ : CUT_S[1] * RATE_HZ]
    header = tmp_path_factory.mktemp("cut") / "232.hea"
    return write_record(header, counts, RATE_HZ, 1000 // MICROVOLTS_PER_COUNT), counts


@pytest.fixture(scope="module")
def demo(request):
    replay = ["--replay", request.getfixturevalue("cut")[0]] if os.environ.get("HEARTWARD_DATA") else []
    with running_demo("--ble", *replay) as running:
        running.ready_s = time.time()
        yield running
        assert running.stop() == 0


def first_alert(demo, name, kind):
    query = {"patient_id": demo.api.patient_id(name), "kind": kind}
    found = wait_for(lambda: demo.api.items("alerts", **query), f"{kind} of {name}", SCENES_WITHIN_S, 0.25)
    assert seconds(found[-1]["raised_at"]) - demo.ready_s < SCENES_WITHIN_S
    assert not found[-1]["late"]
    return found[-1]


def echo_result(demo, name):
    route = f"patients/{demo.api.patient_id(name)}/assessments"
    return wait_for(lambda: demo.api.items(route, stage=2), f"stage 2 of {name}", SCENES_WITHIN_S, 0.5)[0]


def test_the_demo_names_its_processes(demo):
    assert {"redis", "mosquitto-cloud", "gateway-1", "gateway-2", "monitor", "simulator"} < demo.pids.keys()
    assert len(set(demo.pids.values())) == len(demo.pids)


def test_patients_are_closed_to_strangers_and_open_to_the_printed_sign_in(demo):
    with ApiReader(demo.url, "guess") as stranger:
        assert stranger.get("patients").status_code == 401
        sign_in = {"name": "doctor", "password": demo.passwords["doctor"]}
        token = stranger.post("sessions", json=sign_in).raise_for_status().json()["token"]
    with ApiReader(demo.url, token) as doctor:
        assert all(patient["simulated"] for patient in doctor.items("patients"))


def test_an_asystole_in_a_replay_is_readable_within_ten_seconds(demo, cut):
    alert = first_alert(demo, "232", "asystole")
    read_s = time.time()
    start_s = seconds(demo.api.ecg(alert["patient_id"])[0]["start_at"])
    assert seconds(alert["onset_at"]) - start_s == pytest.approx(PAUSE_ONSET_S, abs=1)
    assert read_s - seconds(alert["onset_at"]) < 10


def test_an_arrhythmia_alerts_with_its_bed_and_can_be_acknowledged(demo):
    alert = first_alert(demo, "Victor Tan", "ventricular_tachycardia")
    assert (alert["priority"], alert["patient"]["bed"]) == ("high", "1")
    assert demo.api.post(f"alerts/{alert['id']}/acknowledge").json()["acknowledged_at"]


def test_an_escalation_completes_on_a_phantom_marked_as_simulated(demo):
    first_alert(demo, "Emil Fraser", "echo_recommended")
    result = echo_result(demo, "Emil Fraser")
    assert (result["verdict"], result["simulated"]) == ("reduced", True)
    first_alert(demo, "Emil Fraser", "reduced_ejection_fraction")


def test_an_escalation_waits_for_an_echo(demo):
    alert = first_alert(demo, "Uma Castell", "echo_recommended")
    assert alert["ended_at"] is None
    assessments = demo.api.items(f"patients/{alert['patient_id']}/assessments")
    assert {(each["stage"], each["verdict"]) for each in assessments} == {(1, "uncertain")}


def test_a_real_echo_study_answers_the_escalation(demo, data_dir):
    # A validation patient whose ejection fraction is 71.5% by the experts' masks.
    files = [
        (field, (path.name, path.read_bytes()))
        for field, view in (("a4c", "4CH"), ("a2c", "2CH"))
        for path in sorted(Path(data_dir, "camus", "images").glob(f"patient0233_{view}_*"))
    ]
    demo.api.post(
        f"patients/{demo.api.patient_id('Uma Castell')}/echo-studies", files=files
    ).raise_for_status()
    result = echo_result(demo, "Uma Castell")
    assert result["ejection_fraction"] == pytest.approx(71.5, abs=12)
    assert not result["simulated"]


def test_a_bluetooth_patient_streams_ecg_and_vital_signs(demo):
    patient_id = demo.api.patient_id("Bea Lindqvist")
    beats = wait_for(lambda: demo.api.read(f"patients/{patient_id}/beats")["beats"][15:], "beats", 60, 1)
    assert beats[0]["label"] == "N"
    assert demo.api.items(f"patients/{patient_id}/vitals", kind="spo2")


def test_a_replay_returns_its_exact_samples(demo, cut):
    patient_id, expected = demo.api.patient_id("232"), (cut[1] * MICROVOLTS_PER_COUNT).tolist()

    def complete():
        segments = demo.api.ecg(patient_id)
        return sum(len(each["microvolts"]) for each in segments) >= len(expected) and segments

    (segment,) = wait_for(complete, "the whole replay", 90, 1)
    assert (segment["sample_rate_hz"], segment["microvolts"]) == (RATE_HZ, expected)


def test_the_live_path_finds_the_beats_and_alerts_that_analyze_does(demo, cut):
    offline = json.loads(subprocess.check_output([*HEARTWARD, "analyze", "--json", cut[0]]))
    patient_id = demo.api.patient_id("232")
    start_s = seconds(demo.api.ecg(patient_id)[0]["start_at"])

    def all_beats():
        beats = demo.api.read(f"patients/{patient_id}/beats")["beats"]
        return len(beats) >= len(offline["beats"]) and beats

    beats = wait_for(all_beats, "the last beats", 60, 1)
    assert [each["label"] for each in beats] == [each["label"] for each in offline["beats"]]
    times_s = [seconds(each["at"]) - start_s for each in beats]
    assert times_s == pytest.approx([each["time_s"] for each in offline["beats"]], abs=0.002)
    live = [each["kind"] for each in demo.api.items("alerts", patient_id=patient_id, priority="high")]
    assert sorted(live) == sorted(each["kind"] for each in offline["alerts"] if each["priority"] == "high")


def test_falling_oxygen_alerts(demo):
    assert first_alert(demo, "Olga Sandberg", "low_spo2")["priority"] == "medium"


def test_the_quiet_patient_is_monitored_and_has_raised_nothing(demo):
    patient_id = demo.api.patient_id("Nora Quist")
    assert len(demo.api.read(f"patients/{patient_id}/beats")["beats"]) > 20
    assert demo.api.items("alerts", patient_id=patient_id) == []


def test_no_log_names_a_patient_or_holds_a_traceback(demo):
    logs = "".join(path.read_text() for path in Path(demo.folder, "logs").iterdir())
    names = [each["name"] for each in demo.api.items("patients") if each["name"] != "232"]
    assert "joins" in logs
    assert [word for word in [*names, demo.token, "Traceback"] if word in logs] == []

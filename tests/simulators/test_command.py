import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from heartward_shared.formats import read_recording
from heartward_shared.frames import EcgFrame, PressureFrame, StatusFrame, TemperatureFrame
from heartward_simulators.scenario import load_scenario
from heartward_simulators.synthetic import SyntheticPatient
from heartward_simulators.ward import SHIPPED_SCENARIOS, plan_ward
from tests.support.waiting import wait_for
from tests.support.ward import Ward

SIMULATE = [sys.executable, "-m", "heartward", "simulate"]


@contextmanager
def running(*arguments):
    with subprocess.Popen([*SIMULATE, *arguments]) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_ward_streams_through_real_gateways_and_resumes_after_a_kill(tmp_path):
    story, replay = SHIPPED_SCENARIOS / "bluetooth.yaml", tmp_path / "holter.csv"
    subprocess.run([*SIMULATE, "record", story, replay, "--seconds", "120"], check=True)
    written = read_recording(replay).microvolts()
    assert np.array_equal(written[:9999], SyntheticPatient(load_scenario(story)).counts(0, 9999))
    assert np.isnan(written).sum() == 25 * 250

    patients = plan_ward(1, replays=[replay], ble=True)
    devices = [device for patient in patients for device in patient.devices.values()]
    command = ["ward", "--patients", "1", "--replay", replay, "--ble"]
    command += ["--credentials", tmp_path / "keys", "--state-dir", tmp_path / "state"]
    with Ward(tmp_path) as ward:
        ward.admit(*devices)
        ward.gateway()
        for device in devices:
            ward.credential(device).save(tmp_path / "keys" / f"{device}.json")

        def frames(kind, device):
            return sorted({f for f in ward.cloud.frames(kind) if f.device == device}, key=lambda f: f.time_us)

        def replayed():
            return frames(EcgFrame, "replay-holter-ecg")

        with running(*command):
            wait_for(lambda: len(replayed()) > 2, "the replay to start")
        with running(*command) as process:
            wait_for(
                lambda: (
                    set(devices) <= {f.device for f in ward.cloud.frames() if not isinstance(f, StatusFrame)}
                )
            )
            process.terminate()
            assert process.wait() == 0

        for device in ("sim-001-spo2", "replay-holter-ecg"):
            assert 90 in {frame.battery_percent for frame in frames(StatusFrame, device)}
        samples = np.concatenate([frame.microvolts() for frame in replayed()])
        assert len(samples) > 4 * 250
        np.testing.assert_array_equal(samples, written[: len(samples)])
        assert frames(PressureFrame, "sim-ble-pressure")[0].systolic_mmhg == pytest.approx(114, abs=8)
        assert frames(TemperatureFrame, "sim-ble-temperature")[0].temperature_c == pytest.approx(
            36.8, abs=0.2
        )


def test_a_refused_scenario_leaves_no_file_in_the_way_of_the_next_try(tmp_path):
    story, out = tmp_path / "story.yaml", tmp_path / "story.csv"
    command = [*SIMULATE, "record", story, out, "--seconds", "1"]
    assert subprocess.run(command, capture_output=True).returncode == 1
    assert not out.exists()

    story.write_text("patient: {name: Ann, record_number: T-1}")
    subprocess.run(command, check=True)
    out.write_text("kept")
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode
    assert "File exists" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert out.read_text() == "kept"

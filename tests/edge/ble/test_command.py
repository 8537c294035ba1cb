"""`heartward edge` on a machine whose Bluetooth service is down."""

import os
import subprocess
import sys

import pytest

from heartward_shared.frames import Fault, StatusFrame
from tests.support.waiting import wait_for
from tests.support.ward import Ward

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only BlueZ can be kept from a process")
EDGE = [sys.executable, "-m", "heartward", "edge"]


@pytest.fixture
def environment(tmp_path):
    return os.environ | {"DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={tmp_path}/bus"}


def test_a_scan_says_that_there_is_no_bluetooth(environment):
    result = subprocess.run([*EDGE, "scan"], env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("heartward: cannot scan for sensors: no Bluetooth service")


def test_a_node_keeps_trying_and_reports_its_sensor_as_disconnected(tmp_path, environment):
    command = [*EDGE, "run", f"A0:9E:1A:12:34:56={tmp_path}/strap.json", "--state-dir", tmp_path / "edge"]
    with Ward(tmp_path) as ward:
        ward.admit("strap")
        ward.gateway()
        ward.credential("strap").save(tmp_path / "strap.json")
        with subprocess.Popen(command, env=environment) as process:
            try:
                wait_for(lambda: any(Fault.DISCONNECTED in f.faults for f in ward.cloud.frames(StatusFrame)))
            finally:
                process.terminate()
    assert process.returncode == 0

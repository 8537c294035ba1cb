"""Starting, stopping, killing and resuming the demo."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest

from heartward_shared.ports import LOOPBACK
from tests.support.demo import HEARTWARD, is_alive, running_demo, write_record
from tests.support.waiting import wait_for

RATE_HZ = 250


def refusal(*options):
    run = subprocess.run([*HEARTWARD, "demo", *options], capture_output=True, text=True, check=False)
    assert (run.returncode, run.stdout) == (1, "")
    (line,) = run.stderr.splitlines()
    return line


def test_a_busy_port_is_named():
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on port {port}" in refusal(f"--port={port}")


def test_a_bad_recording_is_named_and_nothing_is_made(tmp_path):
    (tmp_path / "broken.hea").write_text("not a header")
    assert "broken.hea" in refusal("--replay", tmp_path / "broken.hea", "--data-dir", tmp_path / "data")
    assert not (tmp_path / "data").exists()


@pytest.fixture
def from_wheel(tmp_path):
    """An environment in which the built wheel hides the checkout."""
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    return {"PYTHONPATH": str(tmp_path / "site")}


def stored_counts(api):
    """The replay's samples so far, which must be one unbroken segment, or none while the API is down."""
    with suppress(httpx.HTTPError):
        segments = api.ecg(api.patient_id("saw"))
        return segments[0]["microvolts"] if len(segments) == 1 else []
    return []


def test_the_wheel_outlives_every_kill_and_resumes_without_a_gap(tmp_path, from_wheel):
    counts = np.arange(600 * RATE_HZ) % 1009
    replay = write_record(tmp_path / "saw.hea", counts, RATE_HZ, 1000)
    options = ["--patients=0", "--replay", replay, "--data-dir", tmp_path / "my data"]
    with running_demo(*options, environment=from_wheel, cwd=tmp_path) as demo:
        assert "another demo is running" in refusal("--port=0", *options)
        before = len(wait_for(lambda: stored_counts(demo.api), "samples", interval_s=0.5))
        for pid in demo.pids.values():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        more = before + 10 * RATE_HZ
        wait_for(lambda: len(stored_counts(demo.api)) > more, "samples after the kills", 120, 0.5)
        assert demo.stop(signal.SIGKILL) == -signal.SIGKILL

    with running_demo(*options, environment=from_wheel, cwd=tmp_path) as resumed:
        assert resumed.passwords == demo.passwords
        stored = wait_for(lambda: stored_counts(resumed.api)[more:], "resumed samples", 120, 0.5)
        assert stored == counts[more : more + len(stored)].tolist()
        assert resumed.stop(signal.SIGTERM) == 0


def test_the_printed_curl_line_works_and_ctrl_c_leaves_nothing(tmp_path):
    command = [*HEARTWARD, "demo", "--patients=0"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "HEARTWARD_API_HOST": "0.0.0.0"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            *_, header, url = shlex.split(next(line for line in process.stdout if "curl -H" in line))
            assert httpx.get(url, headers=[header.split(": ")]).json() == {"items": [], "next": None}
            family = psutil.Process(process.pid).children(recursive=True)
            sockets = [each for member in family for each in member.net_connections()]
            assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {LOOPBACK}
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert [member for member in family if is_alive(member)] == []
    assert list(tmp_path.glob("heartward*")) == []

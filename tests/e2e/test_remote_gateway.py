import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from heartward.launcher.programs import find_program
from tests.e2e.remote_site import ADDRESSES, WARD

UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]


def test_one_bundle_sets_up_a_gateway_in_another_network_under_a_host_name(tmp_path, monkeypatch):
    if not (shutil.which("ip") and shutil.which("unshare")):
        pytest.skip("needs iproute2 and util-linux")
    if subprocess.run([*UNSHARE, "true"], check=False).returncode:
        pytest.skip("needs user namespaces")
    # Nothing can be fetched from inside, where the user is also another, with another cache.
    for name in ("mosquitto", "redis-server"):
        monkeypatch.setenv("PATH", str(find_program(name).parent), prepend=":")
    command = [*UNSHARE, sys.executable, "-m", "tests.e2e.remote_site", tmp_path]
    seen = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    (gateway,) = seen["gateways"]
    assert (gateway["id"], gateway["online"]) == ("east", True)
    assert [node["device_id"] for node in gateway["nodes"]] == ["oximeter"]
    assert ADDRESSES[WARD] in seen["broker_peers"]

"""A cloud and a remote gateway, set up by their commands in two network namespaces joined by a cable.

Run it in new user, mount, network and process namespaces. It prints what REST then says, as JSON.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from heartward_edge.node import Node
from heartward_shared.clock import now_us
from heartward_shared.enrolment import DeviceCredential
from heartward_shared.frames import Spo2Frame
from tests.support.api_reader import ApiReader
from tests.support.demo import HEARTWARD
from tests.support.servers import redis_server
from tests.support.waiting import wait_for

CLOUD, WARD = "cloud.hospital.test", "east.hospital.test"
BROKER_PORT = 8883
ADDRESSES = {"localhost": "127.0.0.1", CLOUD: "192.0.2.1", WARD: "192.0.2.2"}


def lay_cable(folder):
    """Make the ward's namespace, and give the prefix that runs a command in it."""
    hosts = folder / "hosts"
    hosts.write_text("".join(f"{address} {name}\n" for name, address in ADDRESSES.items()))
    script = f"""
        mount --bind "$1" /etc/hosts
        mount -t tmpfs none /run
        ip netns add ward
        ip link add name near type veth peer name far netns ward
        ip address add {ADDRESSES[CLOUD]}/30 dev near
        ip -n ward address add {ADDRESSES[WARD]}/30 dev far
        for link in lo near; do ip link set $link up; done
        for link in lo far; do ip -n ward link set $link up; done
    """
    subprocess.run(["sh", "-ec", script, "sh", hosts], check=True)
    return ["nsenter", "--net=/run/netns/ward"]


def heartward(*arguments):
    return subprocess.check_output([*HEARTWARD, *arguments], text=True).strip()


def is_up(api):
    with suppress(httpx.HTTPError):
        return api.get("gateways").is_success
    return False


def main(folder, in_the_ward, redis_url):
    gateway_environment = dict(os.environ)
    os.environ.update(
        HEARTWARD_DATABASE_URL=f"sqlite:///{folder / 'cloud.sqlite'}",
        HEARTWARD_REDIS_URL=redis_url,
        HEARTWARD_TRUST_DIR=str(folder / "trust"),
        HEARTWARD_PUBLIC_BROKER_URL=f"mqtts://{CLOUD}:{BROKER_PORT}",
    )
    heartward("setup", "site", folder)
    # These end with the process namespace.
    for process in (
        ["broker", "--state-dir", folder / "broker", "--host=0.0.0.0"],
        ["ingest"],
        ["watch"],
        ["api"],
    ):
        subprocess.Popen([*HEARTWARD, "cloud", *process])
    bundle = folder / "east.json"
    heartward("admin", "gateway", "enrol", "east", "--ward-host", WARD, "--out", bundle)
    options = ["--bundle", bundle, "--state-dir", folder / "east", "--listen=0.0.0.0:8883"]
    subprocess.Popen([*in_the_ward, *HEARTWARD, "gateway", *options], env=gateway_environment)

    with ApiReader("http://127.0.0.1:8000", heartward("admin", "user", "token", "admin")) as api:
        wait_for(lambda: is_up(api), "the API", interval_s=0.3)
        device = {"id": "oximeter", "kind": "spo2", "gateways": [f"mqtts://{WARD}:8883"]}
        (folder / "oximeter.json").write_text(api.post("devices", json=device).raise_for_status().text)
        with Node(DeviceCredential.load(folder / "oximeter.json"), folder / "node") as node:
            wait_for(lambda: node.gateway, "the node to join")
            node.publish(Spo2Frame, now_us(), spo2_percent=96)
            wait_for(lambda: api.items("devices")[0]["last_seen_at"], "the reading", interval_s=0.3)
            wait_for(lambda: api.items("gateways")[0]["nodes"], "the report", interval_s=0.3)
            links = psutil.net_connections("tcp4")
            peers = {each.raddr.ip for each in links if each.raddr and each.laddr.port == BROKER_PORT}
            print(json.dumps({"gateways": api.items("gateways"), "broker_peers": sorted(peers)}))


if __name__ == "__main__":
    prefix = lay_cable(Path(sys.argv[1]))
    with redis_server() as redis:
        main(Path(sys.argv[1]), prefix, redis.url)

"""What a gateway costs, how fast it catches up, and how soon nodes leave a dead one.

    python benchmarks/gateway.py [carry | catch-up | roam]

Gateways are real `heartward gateway` processes, with TLS on both sides. Above them, a stand-in for the
cloud receipts live frames once a minute and a backlog every two seconds, as the real one does.
"""

import argparse
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
import psutil

from heartward.launcher.programs import find_program
from heartward_cloud.trust.keeper import Trust
from heartward_edge.node import Node
from heartward_gateway.gateway import MEMORY_BYTES
from heartward_gateway.settings import OUTBOX_CAP_BYTES
from heartward_shared import wire
from heartward_shared.broker import CLOUD_ACCESS, OWNER_USER, Broker, Listener, hash_password
from heartward_shared.clock import US_PER_S, now_us
from heartward_shared.endpoint import Endpoint
from heartward_shared.frames import EcgFrame, Spo2Frame
from heartward_shared.loop_thread import LoopThread, Ticker
from heartward_shared.messages import Lane, Receipt, Receipts, Roster, SiteDevice
from heartward_shared.mqtt import Connection
from heartward_shared.outbox import LIVE_RECEIPT_TIMEOUT_S, Outbox
from heartward_shared.ports import LOOPBACK, free_port
from heartward_shared.ranges import RangeSet
from heartward_shared.topics import ANY, Channel, channel_of, gateway_topic, owner_of

SAMPLE_RATE_HZ = 500.0
FRAMES_PER_S = 4
COUNTS = os.urandom(2 * int(SAMPLE_RATE_HZ) // FRAMES_PER_S)
SENSORS = ("ecg", "spo2", "pressure", "temperature")
RECEIPT_INTERVAL_S = {Lane.LIVE: 60.0, Lane.BACKLOG: 2.0}


class Site(ExitStack):
    """A cloud broker, its stand-in cloud, and the credentials of one site."""

    def __init__(self, patients: int, gateways: list[str]) -> None:
        super().__init__()
        self.patients = patients
        self.ports = {gateway: free_port() for gateway in gateways}
        self.arrived: defaultdict[tuple[str, int], RangeSet] = defaultdict(RangeSet)
        self.live_delays_s: list[float] = []
        self._unreceipted: defaultdict[tuple[str, str], list[Receipt]] = defaultdict(list)

    def __enter__(self) -> Self:
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        trust, port = Trust(self.folder / "trust"), free_port()
        users = {OWNER_USER: hash_password(trust.service_password())}
        for gateway in self.ports:
            issued = trust.enrol_gateway(gateway, f"mqtts://{LOOPBACK}:{port}")
            issued.bundle.save(self.folder / f"{gateway}.json")
            users[gateway] = issued.password_hash
        urls = [f"mqtts://{LOOPBACK}:{ward_port}" for ward_port in self.ports.values()]
        names = [f"bed-{bed}-{sensor}" for bed in range(self.patients) for sensor in SENSORS]
        self.devices = {name: trust.enrol_device(name, urls) for name in names}
        pem = trust.server_certificate("broker", [])
        listeners = [Listener(LOOPBACK, port, pem, pem)]
        broker = Broker(find_program("mosquitto"), self.folder / "broker", listeners, CLOUD_ACCESS)
        broker.set_users(users)
        broker.start()
        self.callback(broker.stop)
        self._thread = self.enter_context(closing(LoopThread()))
        endpoint = Endpoint(
            LOOPBACK, port, True, OWNER_USER, trust.service_password(), trust.cloud_authority()
        )
        self._lanes = {
            lane: self._thread.call(lambda lane=lane: self._serve(endpoint, lane)) for lane in Lane
        }
        return self

    def _serve(self, endpoint: Endpoint, lane: Lane) -> Connection:
        Ticker(self._thread.loop, RECEIPT_INTERVAL_S[lane], lambda: self._receipt(lane))
        connection = Connection(
            endpoint,
            subscriptions=[gateway_topic(ANY, lane)],
            on_message=self._received,
            on_connect=lambda: self._publish_roster(connection),
            thread=self._thread,
        )
        return self.enter_context(connection)

    def _publish_roster(self, connection: Connection) -> None:
        roster = Roster(
            "site", [SiteDevice(name, issued.password_hash) for name, issued in self.devices.items()]
        )
        for gateway in self.ports:
            connection.publish(gateway_topic(gateway, Channel.ROSTER), wire.encode(roster), retain=True)

    def _received(self, topic: str, payload: bytes) -> None:
        frames = [frame for frame, _ in wire.decode_batch(payload).frames]
        receipts = wire.receipts_for(frames)
        self._unreceipted[owner_of(topic), channel_of(topic)] += receipts
        for receipt in receipts:
            self.arrived[receipt.device, receipt.boot].add(receipt.first_seq, receipt.last_seq)
        if channel_of(topic) == Lane.LIVE:
            self.live_delays_s += [(now_us() - frame.time_us) / US_PER_S for frame in frames]

    def _receipt(self, lane: Lane) -> None:
        for gateway in self.ports:
            merged: defaultdict[tuple[str, int], RangeSet] = defaultdict(RangeSet)
            for receipt in self._unreceipted.pop((gateway, lane), []):
                merged[receipt.device, receipt.boot].add(receipt.first_seq, receipt.last_seq)
            receipts = [Receipt(*stream, *seqs) for stream, ranges in merged.items() for seqs in ranges]
            if receipts:
                topic = gateway_topic(gateway, Channel.RECEIPTS)
                self._lanes[lane].publish(topic, wire.encode(Receipts(receipts)))

    def old_frames_arrived(self) -> int:
        """How many frames of boot 0, which only `fill` uses, have come."""
        return self._thread.call(
            lambda: sum(seqs.size for (_, boot), seqs in self.arrived.items() if not boot)
        )

    def start_gateway(self, name: str) -> psutil.Popen:
        """Run the command."""
        command = [
            sys.executable,
            "-m",
            "heartward",
            "gateway",
            "--bundle",
            f"{self.folder / name}.json",
            "--tls",
        ]
        command += ["--state-dir", str(self.folder / name), "--listen", f"{LOOPBACK}:{self.ports[name]}"]
        process = self.enter_context(psutil.Popen(command, stderr=subprocess.DEVNULL))
        self.callback(lambda: process.poll() is None and process.terminate())
        return process

    def start_nodes(self) -> dict[str, Node]:
        """Run every device's node, and stream an ECG and an SpO2 for each patient."""
        thread = self.node_thread = self.enter_context(closing(LoopThread()))
        nodes = {
            name: self.enter_context(Node(issued.credential, self.folder / "nodes", thread=thread))
            for name, issued in self.devices.items()
        }

        def stream(bed: int) -> None:
            ecg, spo2 = nodes[f"bed-{bed}-ecg"], nodes[f"bed-{bed}-spo2"]
            for interval_s, read in (
                (1 / FRAMES_PER_S, lambda: ecg.publish(EcgFrame, now_us(), SAMPLE_RATE_HZ, 1.0, COUNTS)),
                (1.0, lambda: spo2.publish(Spo2Frame, now_us(), 97.0, 70.0)),
            ):
                ticker = Ticker(thread.loop, interval_s, read)
                self.callback(thread.call, ticker.cancel)

        for bed in range(self.patients):
            thread.call(lambda bed=bed: stream(bed))
            time.sleep(1 / self.patients)
        return nodes


def wait_s(condition: Callable[[], object], timeout_s: float = 120) -> float:
    """How long a condition takes to become true."""
    start_s = time.monotonic()
    while not condition():
        if time.monotonic() - start_s > timeout_s:
            sys.exit(f"gave up after {timeout_s:g} s")
        time.sleep(0.05)
    return time.monotonic() - start_s


def cpu_s(process: psutil.Process) -> float:
    """User and system time so far."""
    return sum(process.cpu_times()[:2])


def memory_mb(process: psutil.Process) -> float:
    """Resident memory."""
    return process.memory_info().rss / 1e6


def delays(site: Site) -> str:
    """Summarise the live lane's delay from node to cloud."""
    median_ms, worst_ms = 1000 * np.percentile(site.live_delays_s, [50, 99])
    return f"live delay {median_ms:.0f} ms median, {worst_ms:.0f} ms at the 99th percentile"


def fill(path: Path, devices: list[str]) -> int:
    """Put an hour of each device's ECG in an outbox, in the blocks that an outage leaves."""
    start_us, run = now_us() - 7200 * US_PER_S, int(LIVE_RECEIPT_TIMEOUT_S * FRAMES_PER_S)
    with closing(Outbox(path, OUTBOX_CAP_BYTES, MEMORY_BYTES)) as outbox:
        for first in range(0, 3600 * FRAMES_PER_S, run):
            for device, seq in product(devices, range(first, first + run)):
                time_us = start_us + seq * US_PER_S // FRAMES_PER_S
                frame = EcgFrame(device, 0, seq, time_us, SAMPLE_RATE_HZ, 1.0, COUNTS)
                outbox.add(frame, wire.encode(frame), Lane.BACKLOG)
            outbox.flush()
        return outbox.frame_count


def carry() -> None:
    """Measure one gateway with 64 patients, over two rounds of receipts."""
    with Site(64, ["east"]) as site:
        gateway = site.start_gateway("east")
        nodes = site.start_nodes()
        wait_s(lambda: all(node.gateway for node in nodes.values()))
        time.sleep(3)
        processes = {"gateway": gateway, "its broker": gateway.children()[0]}
        site.live_delays_s.clear()
        before_s = {name: cpu_s(process) for name, process in processes.items()}
        nodes_before_s = site.node_thread.call(time.thread_time)
        peaks_mb = dict.fromkeys(processes, 0.0)
        start_s = time.monotonic()
        while (elapsed_s := time.monotonic() - start_s) < 2 * RECEIPT_INTERVAL_S[Lane.LIVE]:
            time.sleep(1)
            peaks_mb = {name: max(peaks_mb[name], memory_mb(process)) for name, process in processes.items()}
        for name, process in processes.items():
            share = (cpu_s(process) - before_s[name]) / elapsed_s
            print(f"carry: {name} takes {share:.1%} of a core and {peaks_mb[name]:.0f} MB")
        share = (site.node_thread.call(time.thread_time) - nodes_before_s) / elapsed_s
        print(f"carry: all {len(nodes)} nodes take {share:.1%} of a core")
        print(f"carry: {len(site.live_delays_s) / elapsed_s:.0f} frames a second; {delays(site)}")


def catch_up() -> None:
    """Time 32 patient-hours out of a gateway's outbox, and then out of the nodes' own."""
    names = [f"bed-{bed}-ecg" for bed in range(32)]
    for holder in ("gateway", "nodes"):
        with Site(32, ["east"]) as site:
            if holder == "gateway":
                total = fill(site.folder / "east" / "outbox", names)
            else:
                total = sum(fill(site.folder / "nodes" / f"{name}.outbox", [name]) for name in names)
            site.start_nodes()
            gateway = site.start_gateway("east")
            wait_s(site.old_frames_arrived)
            own_start_s = time.process_time()
            took_s = wait_s(lambda site=site, total=total: site.old_frames_arrived() == total)
            used = f"{cpu_s(gateway):.1f} s of the gateway's CPU and {memory_mb(gateway):.0f} MB"
            print(f"catch-up from the {holder}: {total:,} frames in {took_s:.1f} s, with {used}")
            print(f"  (the nodes and the stand-in took {time.process_time() - own_start_s:.1f} s of CPU)")


def roam() -> None:
    """Time how long nodes take to leave a gateway that is killed, and one that freezes."""
    for fate, number in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
        with Site(16, ["east", "west"]) as site:
            east = site.start_gateway("east")
            site.start_gateway("west")
            time.sleep(3)
            nodes = list(site.start_nodes().values())
            wait_s(lambda nodes=nodes: all(node.gateway for node in nodes))
            movers = [node for node in nodes if node.gateway == "east"]
            doomed = [east, *east.children()]
            for process in doomed:
                process.send_signal(number)
            took_s = wait_s(lambda movers=movers: all(node.gateway == "west" for node in movers))
            for process in doomed if number == signal.SIGSTOP else ():
                process.kill()
            print(f"roam: the last of {len(movers)} nodes left a {fate} gateway after {took_s:.2f} s")


if __name__ == "__main__":
    parts = {"carry": carry, "catch-up": catch_up, "roam": roam}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    logging.disable(logging.WARNING)
    for part in [chosen] if chosen else parts:
        parts[part]()

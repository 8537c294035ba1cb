"""One whole system on PostgreSQL, with its nodes in this process and a link that can be cut."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
from sqlalchemy import func, select

from heartward.launcher import seeding
from heartward.launcher.children import Child, run_program, stop_all
from heartward.launcher.system import TEND_INTERVAL_S, LocalSystem
from heartward_cloud import enrolment
from heartward_cloud.store import assignments, blocks, patients, schema
from heartward_cloud.store.users import Role
from heartward_edge.node import Node
from heartward_shared.clock import US_PER_S, now_us
from heartward_shared.loop_thread import LoopThread
from heartward_shared.ports import free_port
from tests.chaos.feed import EARLIER_BOOT, LIVE_BOOT
from tests.support.api_reader import ApiReader
from tests.support.lossy_link import LossyLink
from tests.support.servers import postgres_server

# Room for an hour of 50 patients in the outboxes, the database and its log at once.
SMALL_DISK = "2g"
# Devices are worn from before the longest backlog.
WORN_FOR_US = 86_400 * US_PER_S


@contextmanager
def small_disk(folder):
    """Mount a file system that can be filled, which takes root. Gives whether that worked."""
    command = ["mount", "-t", "tmpfs", "-o", f"size={SMALL_DISK}", "heartward-chaos", folder]
    mounted = os.geteuid() == 0 and subprocess.run(command, check=False, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


class Site(ExitStack):
    """Children named in `held_down` stay dead; the others are restarted, as in the demo."""

    def __init__(self, name, keep_logs_in=None, *, fillable=False):
        super().__init__()
        self.name = name
        self.held_down = set()
        self.nodes = {}
        self.patient_ids = {}
        self._keep_logs_in = keep_logs_in
        self._wants_small_disk = fillable

    def start(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="heartward-chaos-")))
        self.folder.chmod(0o711)  # PostgreSQL may run as another user.
        self.fillable = self._wants_small_disk and self.enter_context(small_disk(self.folder))
        self.postgres = self.enter_context(postgres_server(self.folder))
        self.callback(self._keep_logs)
        self.system = self.enter_context(LocalSystem(self.folder / "system", free_port(), self.postgres.url))
        self.services = self.system.services
        self.link = self.enter_context(LossyLink(self.system.broker_port))
        self.system.start_cloud()
        self.system.start_gateways(self.link.port)
        seeding.ensure_user(self.services, Role.DOCTOR, self.folder / "password")
        token = seeding.write_token(self.services, Role.DOCTOR, self.folder / "token")
        self.api = self.enter_context(ApiReader(self.system.url, token))
        self.callback(self._keep_alerts)
        self._nodes_thread = self.enter_context(closing(LoopThread()))

    def admit(self, name, *, wearing=True):
        """Admit a patient, who by default wears a new device of the same name."""
        if wearing:
            credential = enrolment.enrol_device(
                self.services, name, "ecg", gateway_urls=self.system.gateway_urls
            )
            self.nodes[name] = self.enter_context(
                Node(credential, self.folder / "nodes", thread=self._nodes_thread)
            )
        with self.services.database.write() as connection:
            patient_id = self.patient_ids[name] = patients.admit(connection, now_us(), name).id
            if wearing:
                assignments.assign(connection, now_us(), name, patient_id, start_us=now_us() - WORN_FOR_US)

    def wait_until_ready(self):
        self.system.wait_until(self.system.workers_run, "the cloud")
        self.services.directory.publish()
        self.system.wait_until(lambda: all(node.gateway for node in self.nodes.values()), "the nodes")

    def watch(self):
        """Start the watch, and from now on restart what dies."""
        self.system.start_watch()
        self.system.wait_until(self.system.workers_run, "the watch")
        stop = threading.Event()
        thread = threading.Thread(target=self._tend, args=(stop,))
        thread.start()
        self.callback(thread.join)
        self.callback(stop.set)

    def send(self, frame):
        self.nodes[frame.device].send(frame)

    def run_as_monitor(self, module):
        """Run a module of these tests in the monitor's place."""
        stop_all([self.system.children["monitor"]])
        script = f'. "$1" && cd "$2" && exec "$3" -m {module}'
        command = [
            "sh",
            "-c",
            script,
            "sh",
            self.system.folder / "env",
            Path(__file__).parents[2],
            sys.executable,
        ]
        self.system.children["monitor"] = Child(
            "monitor", partial(run_program, command), self.system.folder / "logs"
        )

    def has_committed(self, feed):
        """Whether SQL's ledger has every frame that the feed sent."""
        counts = {LIVE_BOOT: 2 * feed.seconds_sent, EARLIER_BOOT: feed.backlog_s}
        boots = {(each.name, boot) for each in feed.wearables for boot in counts}
        with self.services.database.read() as connection:
            ledger = blocks.read_ledger(connection, boots)
        return all(seq in ledger.get(boot, ()) for boot in boots for seq in range(counts[boot[1]]))

    def unreviewed_gaps(self):
        with self.services.database.read() as connection:
            return connection.scalar(select(func.count()).select_from(schema.gaps))

    def _tend(self, stop):
        while not stop.wait(TEND_INTERVAL_S):
            self.system.tend(self.held_down)

    def _keep_alerts(self):
        with suppress(httpx.HTTPError):
            (self.system.folder / "logs" / "alerts.json").write_text(json.dumps(self.api.items("alerts")))

    def _keep_logs(self):
        if self._keep_logs_in is not None:
            shutil.copytree(
                self.folder / "system" / "logs", self._keep_logs_in / self.name, dirs_exist_ok=True
            )
            shutil.copy(self.postgres.log, self._keep_logs_in / self.name / "postgres.log")

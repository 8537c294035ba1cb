"""The cloud on loopback with PostgreSQL, as it is by default, and what its processes use."""

import os
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from sqlalchemy import insert

from benchmarks.load.feed import INTERVALS_S
from heartward.launcher.system import LocalSystem
from heartward_cloud import enrolment
from heartward_cloud.store import counters, patients, schema
from heartward_cloud.store.database import new_id
from heartward_shared.broker import hash_password
from heartward_shared.clock import US_PER_S, now_us
from heartward_shared.ports import free_port
from tests.support.servers import postgres_server

PATIENTS_PER_GATEWAY = 64
# Not Heartward's own, so left out of the cloud's memory.
OUTSIDE = ("postgres", "generator")


class _Deployed(LocalSystem):
    """Starts each process afresh, as a container does. The demo's forks would share memory."""

    def start_cloud_process(self, name, *options):
        os.environ.update(self.environment)
        del os.environ["HEARTWARD_UNWATCHED_AFTER_S"]  # The demo turns that alert off.
        self.start(name, "cloud", name, *options)


@contextmanager
def running_site():
    """Give the system, with only Redis started, and PostgreSQL."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="heartward-")))
        postgres = stack.enter_context(postgres_server(durable=True))
        yield stack.enter_context(_Deployed(folder, free_port(), postgres.url)), postgres


def enrol_ward(services, name, wearers, worn_for_s=0):
    """Admit patients with their devices at a site of their own, and give its gateway's bundle."""
    bundle = enrolment.enrol_gateway(services, name, site=name)
    since_us = now_us() - worn_for_s * US_PER_S
    # No device signs in here, so all share a hash, which takes time to make.
    common = {"site": name, "password_hash": hash_password(new_id()), "issued_us": since_us}
    with services.database.write() as connection:
        counters.begin_register_change(connection)
        for wearer in wearers:
            wearer.patient_id = patients.admit(connection, since_us, f"Bed {wearer.number}", ward=name).id
        worn = [(each.patient_id, kind, device) for each in wearers for kind, device in each.devices.items()]
        connection.execute(
            insert(schema.devices),
            [
                {"id": device, "kind": kind, "interval_s": INTERVALS_S[kind], **common}
                for _, kind, device in worn
            ],
        )
        connection.execute(
            insert(schema.assignments),
            [
                {"id": new_id(), "device_id": device, "patient_id": patient_id, "start_us": since_us}
                for patient_id, _, device in worn
            ],
        )
    return bundle


def enrol_wards(services, wearers):
    """Give each gateway's bundle and wearers."""
    groups = [
        wearers[first:][:PATIENTS_PER_GATEWAY] for first in range(0, len(wearers), PATIENTS_PER_GATEWAY)
    ]
    return [(enrol_ward(services, f"ward-{index}", group), group) for index, group in enumerate(groups)]


class Meter:
    """Processor time and memory by process. Children count with their parent."""

    def __init__(self, system, postgres):
        self._roots = {name: psutil.Process(child.pid) for name, child in system.children.items()}
        self._roots["postgres"] = psutil.Process(postgres.process.pid)

    def _sum(self, measure):
        totals = {"generator": measure(psutil.Process(os.getpid()))}
        for name, root in self._roots.items():
            totals[name] = 0
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    totals[name] += measure(process)
        return totals

    def cpu_s(self):
        totals = self._sum(lambda process: sum(process.cpu_times()[:2]))
        ended = self._roots["postgres"].cpu_times()
        totals["postgres"] += ended.children_user + ended.children_system
        return totals

    def memory_mb(self):
        """Proportional set size: a page that processes share is divided among them."""
        return self._sum(lambda process: process.memory_full_info().pss / 1e6)

"""A cloud on real Redis and SQL whose workers and clock a test drives by hand."""

import numpy as np
import pytest
from fastapi.testclient import TestClient

from heartward_cloud import enrolment
from heartward_cloud.api.app import PREFIX, create_app
from heartward_cloud.buffer.streams import SHARD_COUNT
from heartward_cloud.ingest.latest import Latest
from heartward_cloud.ingest.sorting import Sorter
from heartward_cloud.services import Services
from heartward_cloud.settings import Settings
from heartward_cloud.store import assignments, patients, users
from heartward_shared import wire
from heartward_shared.clock import US_PER_S, now_us
from heartward_shared.frames import EcgFrame
from heartward_shared.messages import Lane

GATEWAY = "north"


class ManualClock:
    def __init__(self):
        self.time_us = now_us() // US_PER_S * US_PER_S

    def __call__(self):
        return self.time_us

    def advance(self, seconds):
        self.time_us += round(seconds * US_PER_S)


class RunningClock:
    """Real time, which a test can also push ahead."""

    def __init__(self):
        self.ahead_us = 0

    def __call__(self):
        return now_us() + self.ahead_us

    def advance(self, seconds):
        self.ahead_us += round(seconds * US_PER_S)


def ecg_frames(device, counts, start_us, *, rate_hz=250.0, gain=5.0, boot=1, first_seq=0, frame_s=1):
    """Cut counts into frames, as a node would."""
    size = round(rate_hz * frame_s)
    counts = np.asarray(counts, "<i2")
    return [
        EcgFrame(
            device,
            boot,
            first_seq + index,
            start_us + round(first * US_PER_S / rate_hz),
            rate_hz,
            gain,
            counts[first : first + size].tobytes(),
        )
        for index, first in enumerate(range(0, len(counts), size))
    ]


def settle(cloud, *workers):
    """Let streams end, and their last blocks be committed and reviewed."""
    for _ in range(4):
        cloud.clock.advance(50)
        for worker in workers:
            while worker.step():
                pass


class Cloud:
    def __init__(self, database_url, redis_url, folder, clock=None, **settings):
        self.clock = clock or ManualClock()
        self.services = Services(
            Settings(database_url=database_url, redis_url=redis_url, trust_dir=folder / "trust", **settings),
            self.clock,
        )
        self.services.redis.flushall()
        self.services.database.migrate()
        self.app = create_app(self.services)
        self._latest = Latest(self.services.buffer)
        enrolment.enrol_gateway(self.services, GATEWAY)
        self.api = self.client("doctor")

    def client(self, role, name=None, **details):
        """An API client signed in as a new user."""
        user = users.User(name=name or role, role=users.Role(role), **details)
        with self.services.database.write() as connection:
            users.add(connection, user, None)
            token = users.issue_token(connection, self.clock(), user.name, None)
        return TestClient(self.app, f"http://localhost{PREFIX}", headers={"Authorization": f"Bearer {token}"})

    def admit(self, name="Ada", wearing=None, **details):
        """Admit a patient wearing new devices, given as {id: kind}, and return their id."""
        for device, kind in (wearing or {}).items():
            enrolment.enrol_device(self.services, device, kind)
        with self.services.database.write() as connection:
            patient = patients.admit(connection, self.clock(), name, **details)
            for device in wearing or ():
                assignments.assign(connection, self.clock(), device, patient.id)
        self.services.directory.publish()
        return patient.id

    def deliver(self, frames, lane=Lane.LIVE):
        """Put frames in Redis as ingest does."""
        directory = self.services.directory.get()
        sorter = Sorter(directory, lane, self.clock())
        for first in range(0, len(frames), 300):
            batch = wire.encode_batch(map(wire.encode, frames[first : first + 300]))
            sorter.add(directory.gateways[GATEWAY], batch)
        entries = sorter.take()
        getattr(self.services.buffer, lane).append(entries)
        if lane is Lane.LIVE:
            self._latest.note((each for deliveries in entries.values() for each in deliveries), self.clock())

    def receipts(self):
        """Every receipt issued so far, as (device, boot, seq)."""
        return {
            (receipt.device, receipt.boot, seq)
            for entry in self.services.buffer.receipts.tail(range(SHARD_COUNT))
            for receipts in entry.values()
            for receipt in receipts.receipts
            for seq in range(receipt.first_seq, receipt.last_seq + 1)
        }

    def alerts(self, **query):
        """The alerts that REST lists, oldest first."""
        return self.api.get("/alerts", params=query).raise_for_status().json()["items"][::-1]


@pytest.fixture
def cloud(tmp_path, redis_url):
    """A cloud on SQLite, with one gateway and a doctor's client as `api`."""
    made = Cloud(f"sqlite:///{tmp_path}/heartward.db", redis_url, tmp_path)
    yield made
    made.services.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def either_cloud(request, tmp_path, redis_url):
    """The same, on each database in turn."""
    url = (
        f"sqlite:///{tmp_path}/heartward.db"
        if request.param == "sqlite"
        else request.getfixturevalue("empty_postgres_url")
    )
    made = Cloud(url, redis_url, tmp_path)
    yield made
    made.services.close()

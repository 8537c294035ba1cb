"""Two of each process on a Redis Cluster and PostgreSQL give what one of each gives."""

from contextlib import ExitStack, closing, suppress
from itertools import count, cycle

import numpy as np
import pytest
from fastapi.testclient import TestClient

from heartward_cloud import enrolment
from heartward_cloud.api.app import create_app
from heartward_cloud.archive.archiver import Archiver
from heartward_cloud.buffer.streams import SHARD_COUNT, shard_of
from heartward_cloud.diagnosis.worker import Diagnoser
from heartward_cloud.ingest.ingester import Ingester
from heartward_cloud.monitor.live import LiveMonitor
from heartward_cloud.services import Services
from heartward_cloud.store import patients
from heartward_cloud.worker import OUTAGE, StalledError
from heartward_shared import topics, wire
from heartward_shared.clock import US_PER_S
from heartward_shared.endpoint import Endpoint
from heartward_shared.errors import HeartwardError
from heartward_shared.formats import read_recording
from heartward_shared.frames import Spo2Frame
from heartward_shared.messages import Lane
from heartward_shared.mqtt import Connection
from tests.support.api_reader import seconds
from tests.support.cloud import Cloud, ecg_frames
from tests.support.receivers import event_stream, serving
from tests.support.servers import redis_cluster
from tests.support.stage_one import UNCERTAIN_RECORD
from tests.support.waiting import wait_for

RATE_HZ, LENGTH_S, STEP_S = 360, 90, 3
# Each bed's arrest. Some are under way when the number of workers changes.
ARRESTS_S = (24, 24, 40, 40, 54, 54)
ARREST_LENGTH_S = 12
# One gateway for each of two ingest replicas.
GATEWAYS = [next(name for name in map("g{}".format, count()) if shard_of(name) % 2 == odd) for odd in (0, 1)]


@pytest.fixture(scope="module")
def cluster():
    with redis_cluster() as running:
        yield running


class Hospital:
    def __init__(self, stack, cloud, mqtt_url, record):
        self.cloud, self.start_us = cloud, cloud.clock()
        self.running = stack.enter_context(ExitStack())
        self.link = stack.enter_context(Connection(Endpoint.from_url(mqtt_url)))
        for gateway in GATEWAYS:
            enrolment.enrol_gateway(cloud.services, gateway)
        self.beds = [self._admit(bed, record) for bed in range(len(ARRESTS_S))]

    def _admit(self, bed, record):
        """Neighbours are given to different workers."""
        cloud = self.cloud
        while shard_of(patient := cloud.admit(str(bed))) % 2 != bed % 2:
            with cloud.services.database.write() as connection:
                patients.discharge(connection, cloud.clock(), patient)
        for device, kind in ((f"ecg{bed}", "ecg"), (f"ox{bed}", "spo2")):
            enrolment.enrol_device(cloud.services, device, kind)
            cloud.api.post(f"/patients/{patient}/assignments", json={"device_id": device}).raise_for_status()
        cloud.api.put(f"/patients/{patient}/clinical-record", json=UNCERTAIN_RECORD).raise_for_status()
        cloud.services.directory.publish()
        counts = record[: LENGTH_S * RATE_HZ].copy()
        arrest = counts[ARRESTS_S[bed] * RATE_HZ :][: ARREST_LENGTH_S * RATE_HZ]
        arrest[:] = np.median(counts) + np.random.default_rng(bed).normal(0, 2, len(arrest))
        oxygen = [
            Spo2Frame(f"ox{bed}", 1, seq, self.start_us + seq * US_PER_S, 70 if seq > 10 * bed + 10 else 97)
            for seq in range(LENGTH_S)
        ]
        return patient, counts, ecg_frames(f"ecg{bed}", counts, self.start_us, rate_hz=float(RATE_HZ)), oxygen

    def scale(self, worker_count):
        self.running.close()
        self.workers, self.apis = [], []
        for index in range(worker_count):
            share = {"worker_index": index, "worker_count": worker_count}
            services = Services(self.cloud.services.settings.model_copy(update=share), self.cloud.clock)
            self.running.callback(services.close)
            for kind in (Ingester, LiveMonitor, Archiver, Diagnoser):
                self.workers.append(self.running.enter_context(closing(kind(services))))
            self.apis.append(
                TestClient(create_app(services), self.cloud.api.base_url, headers=self.cloud.api.headers)
            )
        wait_for(lambda: self.step() and self.link.connected, "the broker")

    def step(self):
        stalled = False
        for worker in self.workers:
            try:
                worker.step()
            except StalledError:
                stalled = True
        return not stalled

    def play(self, first_s, last_s):
        seen = self.cloud.services.buffer.seen
        for second in range(first_s, last_s, STEP_S):
            self.cloud.clock.time_us = self.start_us + (second + STEP_S) * US_PER_S
            for bed, (_, _, *streams) in enumerate(self.beds):
                frames = [frame for stream in streams for frame in stream[second : second + STEP_S]]
                topic = topics.gateway_topic(GATEWAYS[bed // 3], Lane.LIVE)
                self.link.publish(topic, wire.encode_batch(map(wire.encode, frames)))
            last_us = self.cloud.clock() - US_PER_S
            wait_for(
                lambda last_us=last_us: (
                    self.step()
                    and [each.stamped_us for each in seen.all().values()] == [last_us] * 2 * len(self.beds)
                ),
                "ingest",
            )
            self.step()

    def outcome(self):
        """Each bed's alerts, as kind, onset and whether it is over. Its samples must be exact."""
        found = []
        for (patient, counts, *_), api in zip(self.beds, cycle(self.apis)):
            (segment,) = api.get(f"/patients/{patient}/ecg").json()["segments"]
            assert segment["microvolts"] == (counts * 5.0).tolist()
            alerts = api.get("/alerts", params={"patient_id": patient}).json()["items"]
            found.append(
                sorted(
                    (
                        each["kind"],
                        seconds(each["onset_at"]) - self.start_us / US_PER_S,
                        bool(each["ended_at"]),
                    )
                    for each in alerts
                    if each["priority"] == "high"
                )
            )
            found[-1].append(("echo", sum(each["kind"] == "echo_recommended" for each in alerts), False))
        return found


def stay(database_url, redis_url, mqtt_url, folder, record, worker_counts):
    broker_url = mqtt_url.replace("://", "://cloud:secret@")
    with ExitStack() as stack:
        cloud = Cloud(database_url, redis_url, folder, broker_url=broker_url)
        stack.callback(cloud.services.close)
        hospital, span_s = Hospital(stack, cloud, mqtt_url, record), LENGTH_S // len(worker_counts)
        for turn, worker_count in enumerate(worker_counts):
            hospital.scale(worker_count)
            hospital.play(turn * span_s, (turn + 1) * span_s)
        return hospital.outcome()


def test_replicas_give_one_workers_alerts_across_changes_in_their_number(
    tmp_path, redis_url, empty_postgres_url, cluster, mqtt_url, data_dir
):
    record = np.concatenate(list(read_recording(data_dir / "mitdb/100.hea").count_chunks()))
    alone = stay(f"sqlite:///{tmp_path}/db", redis_url, mqtt_url, tmp_path, record, [1])
    together = stay(empty_postgres_url, cluster[1], mqtt_url, tmp_path, record, [2, 3, 2])

    for alerts in alone:
        assert [kind for kind, *_ in alerts] == ["asystole", "severe_desaturation", "echo"]
        assert alerts[-1][1] == 1
    assert together == [
        [(kind, pytest.approx(at, abs=0.1), over) for kind, at, over in each] for each in alone
    ]


def test_a_cluster_serves_the_event_stream_and_outlasts_the_loss_of_a_node(tmp_path, cluster):
    nodes, url = cluster
    cloud = Cloud(f"sqlite:///{tmp_path}/db", url, tmp_path)
    with closing(cloud.services):
        cloud.admit(wearing={"ox": "spo2"})
        monitor, readings = LiveMonitor(cloud.services), count()

        def desaturate():
            cloud.clock.advance(1)
            cloud.deliver([Spo2Frame("ox", 1, next(readings), cloud.clock(), 70)])
            monitor.step()
            return cloud.alerts(kind="severe_desaturation")

        nodes[1].kill()
        with pytest.raises(OUTAGE):
            cloud.services.buffer.live.tail(range(SHARD_COUNT))
        nodes[1].start()

        def recovered():
            with suppress(*OUTAGE):
                return desaturate()

        wait_for(recovered, "an alert")
        with serving(cloud.app) as origin, event_stream(origin, cloud.api) as stream:
            (alert,) = stream.next()[1]["items"]
            cloud.api.post(f"/alerts/{alert['id']}/acknowledge").raise_for_status()
            assert stream.next()[1]["acknowledged_by"] == "doctor"


def test_a_cluster_that_cannot_be_reached_is_named(tmp_path, redis_url):
    with pytest.raises(HeartwardError, match="Redis Cluster cannot be reached"):
        Cloud(f"sqlite:///{tmp_path}/db", redis_url.replace("redis:", "redis+cluster:"), tmp_path)

"""The cloud's processes as an orchestrator sees them: probes, metrics, logs, stops and upgrades."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import text

from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.services import Services
from heartward_cloud.settings import Settings
from heartward_cloud.store import alerts, gaps, patients
from heartward_cloud.store.database import Database, upgrade
from heartward_cloud.telemetry.progress import Progress
from heartward_shared.alerts import AlertKind
from heartward_shared.errors import HeartwardError
from heartward_shared.frames import Spo2Frame
from heartward_shared.ports import free_port
from tests.support.alerts import raise_alert
from tests.support.cloud import Cloud, ManualClock
from tests.support.servers import redis_server
from tests.support.waiting import wait_for

HANGS = """
import itertools, threading
from heartward_cloud.services import open_services
from heartward_cloud.telemetry.server import observed
with open_services() as services, observed(services):
    services.progress.worked()
    threading.Event().wait(1.5)
    sum(itertools.count())  # Keeps the interpreter lock.
"""


class Process:
    def __init__(self, popen, port, log):
        self.popen, self._port, self._log = popen, port, log

    def get(self, path):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{self._port}{path}", trust_env=False, timeout=30)

    def status(self, path):
        return getattr(self.get(path), "status_code", None)

    def metrics(self):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return {
            (each.name, *each.labels.values()): each.value for family in families for each in family.samples
        }

    def records(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


@pytest.fixture
def started(environment_of, tmp_path):
    @contextmanager
    def start(cloud, name, **settings):
        port, log = free_port(), tmp_path / f"{name}.log"
        variables = environment_of(cloud.services.settings, metrics_port=port, log_format="json", **settings)
        command = [sys.executable, "-m", "heartward", "cloud", name]
        with log.open("w") as out, subprocess.Popen(command, env=os.environ | variables, stderr=out) as popen:
            try:
                process = Process(popen, port, log)
                wait_for(lambda: popen.poll() is not None or process.status("/ready") == 200, name)
                assert popen.poll() is None, log.read_text()
                yield process
            finally:
                popen.kill()

    return start


def test_an_outage_takes_readiness_and_a_hang_takes_liveness():
    clock = ManualClock()
    progress, states = Progress(clock, hung_after_s=60), []
    for event, seconds in (
        (None, 0),
        (progress.worked, 9),
        (progress.waited, 2),
        (None, 60),
        (progress.worked, 0),
    ):
        if event:
            event()
        clock.advance(seconds)
        states.append((progress.is_live(), progress.is_ready()))

    assert states == [(False, False), (True, True), (True, False), (False, False), (True, True)]


def test_a_hung_process_says_where_and_exits(cloud, environment_of):
    variables = os.environ | environment_of(cloud.services.settings, hung_after_s=1)

    ended = subprocess.run(
        [sys.executable, "-c", HANGS], env=variables, capture_output=True, text=True, timeout=60
    )

    assert (ended.returncode, "most recent call first" in ended.stderr) == (1, True)


def test_the_archiver_commits_what_it_holds_when_told_to_stop(cloud, started):
    cloud.admit(wearing={"ox": "spo2"})
    with started(cloud, "archive") as archive:
        cloud.deliver([Spo2Frame("ox", 1, seq, cloud.clock() + seq, 97) for seq in range(3)])
        assert (archive.status("/live"), archive.status("/other"), cloud.receipts()) == (200, 404, set())

        archive.popen.terminate()

        assert archive.popen.wait(60) == 0
    assert cloud.receipts() == {("ox", 1, seq) for seq in range(3)}
    assert cloud.services.buffer.heartbeats.get("archive:0").stopped
    last = archive.records()[-1]
    assert (last["service"], last["level"], last["message"]) == (
        "cloud archive",
        "INFO",
        "archive has stopped",
    )
    assert last["time"].endswith("+00:00")


def test_metrics_name_no_patient_and_only_the_api_stays_ready_without_redis(tmp_path, started):
    with ExitStack() as stack:
        redis = stack.enter_context(redis_server())
        cloud, port = Cloud(f"sqlite:///{tmp_path}/db", redis.url, tmp_path), free_port()
        stack.callback(cloud.services.close)
        patient = cloud.admit("Okafor")
        raise_alert(cloud, patient)
        watch = stack.enter_context(started(cloud, "watch"))
        api = stack.enter_context(started(cloud, "api", api_port=port))
        for path in (f"patients/{patient}", "Okafor"):
            httpx.get(f"http://127.0.0.1:{port}/api/v1/{path}", headers=cloud.api.headers, trust_env=False)

        found = watch.metrics() | api.metrics()
        assert found["heartward_active_alerts", "asystole", "high"] == 1
        assert found["heartward_patients_admitted",] == found["heartward_store_up", "redis"] == 1
        assert found["heartward_request_seconds_count", "read_patient", "2xx"] == 1
        assert found["heartward_database_room_bytes",] > 0
        assert [each for each in (patient, "Okafor") if each in repr(found)] == []

        redis.kill()
        wait_for(lambda: watch.status("/ready") == 503)
        assert (watch.status("/live"), api.status("/ready")) == (200, 200)
        found = watch.metrics()
        assert (found["heartward_store_up", "redis"], found["heartward_store_up", "database"]) == (0, 1)
        assert (found["heartward_ready",], found["heartward_failed_steps_total",] > 0) == (0, True)
        assert "WARNING" in {record["level"] for record in watch.records()}
        redis.start()
        wait_for(lambda: watch.status("/ready") == 200)
        api.popen.terminate()
        assert api.popen.wait(60) == 0


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_url(request, tmp_path: Path):
    return (
        f"sqlite:///{tmp_path}/db"
        if request.param == "sqlite"
        else request.getfixturevalue("empty_postgres_url")
    )


def test_several_migrate_at_once_and_an_open_alert_outlasts_it(
    empty_url, redis_url, tmp_path, environment_of
):
    settings = Settings(database_url=empty_url, redis_url=redis_url, trust_dir=tmp_path)
    with closing(Services(settings)) as old:
        old.redis.flushall()
        with old.database.write() as connection:
            upgrade(connection, "0001")
            patient = patients.admit(connection, old.clock(), "Ada")
            connection.execute(text("INSERT INTO gaps VALUES (1, 'ecg', 2, 3, 0)"))
        finding = Finding.at(old.clock(), AlertKind.ASYSTOLE, alerts.Source.MONITOR, "No beat.")
        (alert,) = old.board.open(patient.id, finding)
        old.board.record()
        old.redis.flushall()

    def migrate(_):
        command = [sys.executable, "-m", "heartward", "cloud", "migrate"]
        return subprocess.run(command, env=os.environ | environment_of(settings), check=False).returncode

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(migrate, range(2))) == [0, 0]

    with closing(Services(settings)) as new:
        new.board.open(patient.id, finding)
        assert [each.id for each in new.board.open_alerts()[patient.id]] == [alert.id]
        with new.database.read() as connection:
            assert connection.scalar(text("SELECT count(*) FROM audit")) == 0
            assert gaps.claim(connection, new.clock()) == [gaps.Gap("ecg", 2, 3, has_ecg=True, id=1)]


def test_an_older_release_refuses_a_newer_database(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/db")) as database:
        database.migrate()
        with database.write() as connection:
            connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))

        with pytest.raises(HeartwardError, match="from a newer Heartward"):
            database.migrate()

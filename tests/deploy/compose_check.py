"""`make compose-check`: stream through docker-compose.yml, break it in each way, and find nothing lost.

It uses a project, an image and loopback ports of its own, so it leaves a site on the same host alone.
"""

import json
import os
import shlex
import ssl
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import httpx
import numpy as np
import typer

from heartward_shared.frames import EcgFrame, kind_of
from heartward_shared.ports import LOOPBACK, free_port
from heartward_simulators.source import tick_frames
from heartward_simulators.synthetic import SyntheticPatient
from heartward_simulators.ward import plan_ward
from tests.support.api_reader import ApiReader, seconds
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
PROJECT = "heartward-check"
PATIENTS = 6
PATIENCE_S = 900
OUTAGE_S = 3
STORES = ("postgres", "redis")
# Reads a path of Prometheus's API from inside the network, where alone it can be reached.
FETCH = (
    "import sys, httpx; [print(httpx.get('http://prometheus:9090/api/v1/' + p).text) for p in sys.argv[1:]]"
)


class Site:
    def __init__(self, compose, profiles):
        self.port = free_port()
        self._command = [*shlex.split(compose), "--project-name", PROJECT, "--file", "docker-compose.yml"]
        self._environment = os.environ | {
            "COMPOSE_PROFILES": ",".join(profiles),
            "HEARTWARD_IMAGE": PROJECT,
            "HEARTWARD_HOST": "localhost",
            "HEARTWARD_API_ADDRESS": LOOPBACK,
            "HEARTWARD_BROKER_ADDRESS": LOOPBACK,
            "HEARTWARD_HTTPS_PORT": str(self.port),
            "HEARTWARD_BROKER_PORT": str(free_port()),
            "HEARTWARD_SIMULATED_PATIENTS": str(PATIENTS),
        }
        self.alerts_seen = set()

    def compose(self, *arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE):
        ended = subprocess.run(
            [*self._command, *arguments],
            cwd=ROOT,
            env=self._environment,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
        assert ended.returncode == 0, f"{arguments}: {(ended.stdout or '')[-2000:]}{ended.stderr[-2000:]}"
        return ended.stdout

    def admin(self, *arguments, **streams):
        return self.compose("run", "--rm", "-T", "admin", *arguments, **streams)

    def containers(self):
        return {
            each["Service"]: each
            for each in map(json.loads, self.compose("ps", "-a", "--format=json").splitlines())
        }

    def up(self, *arguments):
        """Compose gives up on a container that is unhealthy for a moment, as happens on a busy host."""
        deadline_s = time.monotonic() + PATIENCE_S
        while True:
            try:
                return self.compose("up", "--detach", "--wait", f"--wait-timeout={PATIENCE_S}", *arguments)
            except AssertionError as error:
                if "is unhealthy" not in str(error) or time.monotonic() > deadline_s:
                    raise
                time.sleep(10)

    def sign_in(self):
        url, trusted = (
            f"https://localhost:{self.port}",
            ssl.create_default_context(cadata=self.admin("authority")),
        )
        password = self.compose("run", "--rm", "-T", "--entrypoint=cat", "admin", "/secrets/admin/password")
        credentials = {"name": "admin", "password": password.strip()}
        with httpx.Client(verify=trusted, timeout=60, trust_env=False) as client:
            session = client.post(f"{url}/api/v1/sessions", json=credentials).raise_for_status().json()
        self.api = ApiReader(url, session["token"], verify=trusted)

    def until(self, condition, what):
        def attempt():
            with suppress(httpx.HTTPError):
                return condition()

        return wait_for(attempt, what, PATIENCE_S, 2)

    def settle(self):
        """Wait until every patient's newest samples can be read again."""
        since = f"{np.datetime64('now')}Z"

        def streaming():
            self.api.read("health")
            patients = [each for each in self.api.items("patients") if each["simulated"]]
            return len(patients) == PATIENTS and all(
                self.api.ecg(each["id"], start=since) for each in patients
            )

        self.until(streaming, "every patient to stream")
        # One that was raised this instant may be in Redis alone.
        alerts = self.until(lambda: [self.api.items("alerts")], "alerts")[0]
        self.alerts_seen |= {each["id"] for each in alerts if seconds(each["raised_at"]) < time.time() - 5}

    def sent(self):
        """Each patient's ECG and readings that the simulators have put in their outboxes so far."""
        places = json.loads(self.compose("exec", "-T", "simulators", "cat", "/state/progress.json"))
        for patient in plan_ward(PATIENTS):
            source, ticks = SyntheticPatient(patient.source), range(places[patient.key]["tick"])
            frames = [frame for tick in ticks for frame in tick_frames(source, patient.devices, 0, tick)]
            ecg = np.concatenate([each.microvolts() for each in frames if isinstance(each, EcgFrame)])
            readings = [each for each in frames if not isinstance(each, EcgFrame)]
            yield patient.details.name, ecg[~np.isnan(ecg)], readings

    def has_stored(self, sent):
        """Whether the API gives back exactly what was sent, in order, whatever has followed it."""
        for name, ecg, readings in sent:
            patient = self.api.patient_id(name)
            stored = [value for segment in self.api.ecg(patient) for value in segment["microvolts"]]
            if not np.array_equal(stored[: len(ecg)], ecg):
                return False
            vitals = self.api.items(f"patients/{patient}/vitals")[::-1]
            for kind, field in (
                ("spo2", "pulse_bpm"),
                ("pressure", "systolic_mmhg"),
                ("temperature", "temperature_c"),
            ):
                due = [getattr(each, field) for each in readings if kind_of(each) == kind]
                if [each[field] for each in vitals if each["kind"] == kind][: len(due)] != due:
                    return False
        return True


@contextmanager
def step(name):
    began_s = time.monotonic()
    yield
    print(f"{name:50}{time.monotonic() - began_s:5.0f} s", flush=True)


def check_confinement(site):
    published = {
        name
        for name, each in site.containers().items()
        if any(p["PublishedPort"] for p in each["Publishers"] or ())
    }
    assert published == {"api", "broker"}, published
    torch = "import importlib.util, os; print(os.getuid(), importlib.util.find_spec('torch'))"
    assert site.compose("exec", "-T", "monitor", "python", "-c", torch).split() == ["10001", "None"]
    assert site.api.get("patients", headers={"Authorization": ""}).status_code == 401
    for line in site.compose("logs", "--no-log-prefix", "ingest", "monitor", "api").splitlines():
        assert json.loads(line)["service"].startswith("cloud "), line


def check_monitoring(site):
    site.compose("up", "--detach", "--no-deps", "prometheus")
    site.compose("exec", "-T", "prometheus", "promtool", "test", "rules", "/etc/prometheus/rules_test.yml")
    dashboard = json.loads((ROOT / "deploy/grafana/dashboards/heartward.json").read_text())
    # These two have data only once a rule has fired or a backup has been made.
    queries = [each["expr"] for panel in dashboard["panels"] for each in panel["targets"]]
    queries = [each for each in queries if "ALERTS" not in each and "backup" not in each]
    paths = [f"query?{httpx.QueryParams(query=each)}" for each in ['min(up{job="heartward"}) == 1', *queries]]

    def answered():
        lines = site.compose("exec", "-T", "watch", "python", "-c", FETCH, *paths).splitlines()
        time.sleep(5)
        return all(json.loads(line)["data"]["result"] for line in filter(None, lines))

    site.until(answered, "Prometheus to have every process, and data for every panel")
    site.compose("rm", "--stop", "--force", "prometheus")


def break_everything(site):
    running = {name: each["ID"] for name, each in site.containers().items() if each["State"] == "running"}
    for name, container in sorted(running.items()):
        with step(f"kill {name}"):
            site.compose("kill", name)
            time.sleep(OUTAGE_S)
            # Compose would start all that it depends on as well.
            subprocess.run(["docker", "start", container], stdout=subprocess.DEVNULL, check=True)
            site.until(
                lambda name=name: site.containers()[name]["Health"] == "healthy", f"{name} to be healthy"
            )
            site.settle()
    with step("replace Heartward's containers, as an upgrade does"):
        site.compose("run", "--rm", "site")
        replaced = running.keys() - {*STORES, "simulators"}
        site.compose("up", "--detach", "--force-recreate", "--no-deps", *replaced)
        site.up("--no-deps", *replaced)
        site.settle()
    with step("stop, down and up"):
        site.compose("stop")
        unclean = {name: each["ExitCode"] for name, each in site.containers().items() if each["ExitCode"]}
        assert not unclean, f"these did not stop cleanly: {unclean}"
        site.compose("down")
        site.up()
        site.settle()


def check_nothing_lost(site, sent, lasting):
    site.until(lambda: site.has_stored(sent), "every sample and reading")
    missing = site.alerts_seen - {each["id"] for each in site.api.items("alerts")}
    assert not missing, f"alerts were lost: {missing}"
    alerts = site.api.items("alerts", patient_id=lasting["patient_id"], kind=lasting["kind"])
    assert [(each["id"], each["ended_at"]) for each in alerts] == [(lasting["id"], None)], alerts


def run(site, monitoring):
    with step("build"):
        site.compose("build")
    with step("up, sign in over HTTPS, and stream"):
        site.up()
        site.sign_in()
        bare = site.api.post("patients", json={"name": "Wears nothing"}).raise_for_status().json()["id"]
        site.settle()
        check_confinement(site)
    if monitoring:
        with step("Prometheus: targets, rules and the panels' queries"):
            check_monitoring(site)
    lasting = site.until(lambda: site.api.items("alerts", patient_id=bare, kind="not_monitored"), "an alert")[
        0
    ]
    break_everything(site)
    with step("compare with what was sent"):
        sent = list(site.sent())
        check_nothing_lost(site, sent, lasting)
    with step("back up, delete every volume, restore and compare"), tempfile.TemporaryFile() as backup:
        # Commits the newest minute, so that the backup alone must hold all that was sent.
        site.compose("restart", "--no-deps", "archive")
        site.admin("backup", "-", stdout=backup)
        site.compose("down", "--volumes")
        backup.seek(0)
        site.admin("restore", "-", stdin=backup)
        site.up("api", "broker", "ingest", "watch", "gateway-1", "gateway-2")
        check_nothing_lost(site, sent, lasting)
        site.until(
            lambda: [each["online"] for each in site.api.items("gateways")] == [True, True], "gateways"
        )
    samples, readings = (sum(len(each[part]) for each in sent) for part in (1, 2))
    print(f"Nothing lost: {samples:,} samples, {readings:,} readings and {len(site.alerts_seen)} alerts.")


def main(
    compose: Annotated[str, typer.Option(help="How Compose is called.")] = "docker compose",
    monitoring: Annotated[bool, typer.Option(help="Check Prometheus too.")] = True,
    keep: Annotated[bool, typer.Option(help="After a failure, leave the containers to look at.")] = False,
):
    site = Site(compose, ["simulators"])
    remove = ("--profile=*", "down", "--volumes")
    site.compose(*remove)
    try:
        run(site, monitoring)
        keep = False
    finally:
        if not keep:
            site.compose(*remove)


if __name__ == "__main__":
    typer.run(main)

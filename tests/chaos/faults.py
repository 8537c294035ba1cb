"""Every fault: how it is made and undone, and what the system owes while it lasts."""

import errno
import os
import shutil
import signal
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import count

import numpy as np

from heartward.launcher.system import GATEWAYS
from heartward_cloud.watch.workers import ROLES
from heartward_shared.clock import US_PER_S, now_us
from heartward_shared.frames import EcgFrame
from tests.chaos.touchy_monitor import POISON_RATE_HZ

HOUR_S = 3600
POISONED = "poisoned"
STALLED, STORAGE, OFFLINE = "analysis_stalled", "storage_stalled", "gateway_offline"


@dataclass(frozen=True)
class Fault:
    """`apply(run)` is a context manager. An alert of one of the kinds `alerted_as` must tell of the outage.

    If `stays_live`, an asystole during it must alert in time and be acknowledgeable.
    """

    name: str
    apply: Callable
    alerted_as: tuple[str, ...] = ()
    stays_live: bool = False
    once: bool = False


@contextmanager
def _repeating(action, interval_s):
    stop = threading.Event()

    def repeat():
        action()
        while not stop.wait(interval_s()):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def killed(names, run):
    site = run.faulty
    pids = site.system.pids()
    site.held_down = set(names)
    for name in names:
        with suppress(ProcessLookupError):
            os.kill(pids[name], signal.SIGKILL)
    yield
    site.held_down = set()


@contextmanager
def postgres_killed(run):
    run.faulty.postgres.kill()
    yield
    run.faulty.postgres.start()


@contextmanager
def all_killed(run):
    with killed(list(run.faulty.system.pids()), run), postgres_killed(run):
        yield


@contextmanager
def silent_link(run):
    run.faulty.link.silent = True
    yield
    run.faulty.link.silent = False


@contextmanager
def flapping_link(run):
    link = run.faulty.link
    with _repeating(lambda: setattr(link, "silent", not link.silent), lambda: run.rng.uniform(0.3, 3)):
        yield
    link.silent = False


@contextmanager
def hour_of_backlog(run):
    with silent_link(run):
        run.feed.send_backlog(HOUR_S)
        yield


@contextmanager
def redis_at_its_limit(run):
    """With PostgreSQL stopped, the limit is lowered so that the next second's frames reach it."""
    redis = run.faulty.services.redis
    limit = redis.config_get("maxmemory")["maxmemory"]
    run.faulty.postgres.stop()
    redis.config_set("maxmemory", redis.info("memory")["used_memory"] + 1000 * len(run.feed.wearables))
    yield
    run.faulty.postgres.start()
    redis.config_set("maxmemory", limit)


@contextmanager
def redis_wiped(run):
    yield
    run.faulty.services.redis.flushall()


@contextmanager
def full_disk(run):
    site = run.faulty
    path = site.folder / "filler"

    def fill():
        try:
            if free := shutil.disk_usage(site.folder).free:
                os.posix_fallocate(filler.fileno(), path.stat().st_size, free)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    with path.open("wb") as filler, _repeating(fill, lambda: 0.05):
        yield
    path.unlink()
    if site.postgres.process.poll() is not None:
        site.postgres.start()


@contextmanager
def disordered_frames(run):
    run.feed.disordered = True
    yield
    run.feed.disordered = False


@contextmanager
def device_moved(run):
    """While the link is cut, a nurse moves the last patient's device to a new patient."""
    device = run.feed.wearables[-1].name
    with silent_link(run):
        yield
        run.moved_at_s = run.feed.seconds_sent - 5
        moment = datetime.fromtimestamp(run.feed.time_us(run.moved_at_s) // US_PER_S, UTC).isoformat()
        for site in run.sites:
            site.admit(f"{device}-next", wearing=False)
            worn = f"patients/{site.patient_ids[device]}/assignments"
            site.api.post(
                f"{worn}/{site.api.items(worn)[0]['id']}/end", json={"end_at": moment}
            ).raise_for_status()
            body = {"device_id": device, "start_at": moment}
            site.api.post(
                f"patients/{site.patient_ids[f'{device}-next']}/assignments", json=body
            ).raise_for_status()


@contextmanager
def poison(run):
    """A new patient's frames make the analysis throw, and hold the wildest values that the wire allows."""
    site, numbers = run.faulty, count()
    site.admit(POISONED)
    counts = np.resize(np.array([2**31 - 1, 1 - 2**31], "<i4"), POISON_RATE_HZ).tobytes()

    def send():
        site.send(
            EcgFrame(POISONED, 1, next(numbers), now_us() - US_PER_S, float(POISON_RATE_HZ), 1e6, counts, 4)
        )

    with _repeating(send, lambda: 1):
        yield
    site.api.post(f"patients/{site.patient_ids[POISONED]}/discharge").raise_for_status()


_ON_THE_LIVE_PATH = ("ingest", "monitor", "api")
FAULTS = [
    Fault("disordered-frames", disordered_frames, stays_live=True),
    Fault("kill-cloud-mosquitto", partial(killed, ["mosquitto-cloud"])),
    Fault("kill-cloud-broker", partial(killed, ["mosquitto-cloud", "broker"]), (STALLED, OFFLINE)),
    Fault("kill-ward-mosquittos", partial(killed, ["mosquitto-ward-1", "mosquitto-ward-2"])),
    Fault("kill-one-gateway", partial(killed, GATEWAYS[:1]), (OFFLINE,), stays_live=True),
    Fault("kill-both-gateways", partial(killed, GATEWAYS), (OFFLINE,)),
    Fault("kill-redis", partial(killed, ["redis"]), (STALLED,)),
    *(
        Fault(
            f"kill-{role}",
            partial(killed, [role]),
            (STALLED, STORAGE),
            stays_live=role not in _ON_THE_LIVE_PATH,
        )
        for role in (*ROLES, "watch")
    ),
    Fault("kill-postgres", postgres_killed, (STORAGE,), stays_live=True),
    Fault("kill-all", all_killed, (STALLED,)),
    Fault("silent-link", silent_link, (OFFLINE,)),
    Fault("flapping-link", flapping_link),
    Fault("redis-at-its-limit", redis_at_its_limit, (STORAGE,), stays_live=True),
    Fault("redis-wiped", redis_wiped, (STALLED,)),
    Fault("full-disk", full_disk, (STORAGE, "outbox_filling"), stays_live=True),
    Fault("device-moved", device_moved, (OFFLINE,), once=True),
    Fault("analysis-throws", poison, (STALLED,), stays_live=True, once=True),
    Fault("hour-of-backlog", hour_of_backlog, (OFFLINE,), once=True),
]

"""How many patients this machine's cloud carries, with every model on and every sample in PostgreSQL.

    python benchmarks/capacity.py --patients 2000 --seconds 600 --json
    python benchmarks/capacity.py --patients 500 --backlog     # and an hour of 32 more patients, late
    python benchmarks/capacity.py                              # search for the limit, and for the peer's

It needs MIT-BIH and cudb (see `heartward data`), and the search needs the `bench` extra.
"""

import argparse
import gc
import json
import logging
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[0] = str(ROOT)

from benchmarks.load import outcome  # noqa: E402
from benchmarks.load.baseline import run_baseline  # noqa: E402
from benchmarks.load.feed import Feed, Wearer  # noqa: E402
from benchmarks.load.signals import RATE_HZ, signals  # noqa: E402
from benchmarks.load.site import OUTSIDE, Meter, enrol_ward, enrol_wards, running_site  # noqa: E402
from heartward_cloud.archive.archiver import GATHER_US  # noqa: E402
from heartward_cloud.store import alerts  # noqa: E402
from heartward_cloud.store.alerts import AlertFilter  # noqa: E402
from heartward_shared.alerts import AlertKind  # noqa: E402
from heartward_shared.clock import US_PER_S, now_us  # noqa: E402

MAX_LAG_S = 1.0
MAX_PATIENTS, MAX_SECONDS = 20_000, 7200
BACKLOG_PATIENTS, BACKLOG_S, BACKLOG_AFTER_S = 32, 3600, 10
MEMORY_INTERVAL_S = 10
# The search ends when the most that was held is this near the least that was not.
SEARCH_PRECISION = 0.1


def catch_up(services, gateway):
    """Send a backlog, and give the seconds until it is stored, and until it is analysed too."""
    time.sleep(BACKLOG_AFTER_S)
    for wearer in gateway.wearers:
        wearer.origin_us = now_us() - BACKLOG_S * US_PER_S
    started_s = time.monotonic()
    gateway.send_backlog(BACKLOG_S)
    figures = {}
    for name, waiting in (
        ("backlog_stored_s", lambda: gateway.receipted < gateway.sent),
        ("backlog_analysed_s", lambda: outcome.unreviewed(services.database)),
    ):
        while waiting() and time.monotonic() - started_s < BACKLOG_S / 10:
            time.sleep(0.1)
        figures[name] = None if waiting() else round(time.monotonic() - started_s, 1)
    return figures


def watch(system, meter, lags, seconds):
    """Follow the load, and give each process's processor time and the samples of its memory."""
    before_s, started_s, memory = meter.cpu_s(), time.monotonic(), []
    while (elapsed_s := time.monotonic() - started_s) < seconds + 1:
        time.sleep(min(1.0, seconds + 1 - elapsed_s))
        lags.collect()
        system.tend()
        if elapsed_s >= len(memory) * MEMORY_INTERVAL_S:
            memory.append(meter.memory_mb())
    return {name: spent_s - before_s[name] for name, spent_s in meter.cpu_s().items()}, memory


def drain(system, feed, lags):
    """Wait for the receipts, for as long as they keep coming."""
    receipted, deadline_s = -1, 0.0
    while (now := sum(each.receipted for each in feed.gateways)) < sum(each.sent for each in feed.gateways):
        if now > receipted:
            receipted, deadline_s = now, time.monotonic() + GATHER_US / US_PER_S + 30
        if time.monotonic() > deadline_s:
            return
        time.sleep(1)
        lags.collect()
        system.tend()


def run(data_dir, patients, seconds, backlog=False):
    wearers = [Wearer(*each) for each in enumerate(signals(data_dir, patients, seconds))]
    late = signals(data_dir, BACKLOG_PATIENTS, BACKLOG_S) if backlog else []
    late = [Wearer(*each) for each in enumerate(late, patients)]
    with running_site() as (system, postgres), ThreadPoolExecutor() as pool:
        services = system.services
        wards = enrol_wards(services, wearers)
        late_ward = [(enrol_ward(services, "late", late, BACKLOG_S), late)] if backlog else []
        services.directory.publish()
        system.start_cloud()
        with closing(Feed(wards + late_ward)) as feed:
            system.wait_until(lambda: system.workers_run() and feed.connected, "the cloud")
            system.start_watch()
            system.wait_until(system.workers_run, "the watch")
            meter, lags, started_us = Meter(system, postgres), outcome.Lags(services.redis, wearers), now_us()
            feed.stream(feed.gateways[: len(wards)], seconds)
            catching_up = pool.submit(catch_up, services, feed.gateways[-1]) if backlog else None
            cpu_s, memory = watch(system, meter, lags, seconds)
            ended_us = now_us()
            drain(system, feed, lags)
            caught_up = catching_up.result() if catching_up else {}
        missed = outcome.missed_alerts(services, wearers) + outcome.missed_alerts(services, late, live=False)
        lost = outcome.lost_samples(services.database, wearers, seconds)
        lost += outcome.lost_samples(services.database, late, BACKLOG_S)
        total_bytes, ecg_bytes = outcome.stored_bytes(services.database)
        with services.database.read() as connection:
            stalls = AlertFilter(kind=AlertKind.ANALYSIS_STALLED, since_us=started_us, before=(ended_us, ""))
            stall_count = len(alerts.search(connection, stalls))
    patient_s = patients * seconds + len(late) * BACKLOG_S
    cloud_mb = [sum(mb for name, mb in sample.items() if name not in OUTSIDE) for sample in memory]
    sixth = max(1, len(cloud_mb) // 6)
    return {
        "patients": patients,
        "seconds": seconds,
        "lost_samples": lost,
        "planted_alerts": sum(each.signal.plant is not None for each in wearers + late),
        "missed_alerts": len(missed),
        "missed": missed[:10],
        **{
            f"p{share}_lag_s": outcome.percentile_s(lags.lags_s, patients * seconds, share)
            for share in (50, 99)
        },
        "analysis_stalled_alerts": stall_count,
        "cores_used": round(sum(cpu_s.values()) / seconds, 2),
        "cpu_percent": {name: round(100 * spent_s / seconds, 1) for name, spent_s in cpu_s.items()},
        "us_per_patient_s": {name: round(1e6 * spent_s / patient_s, 1) for name, spent_s in cpu_s.items()},
        "memory_mb": {name: round(max(sample[name] for sample in memory)) for name in memory[0]},
        "cloud_memory_mb": round(max(cloud_mb)),
        "cloud_memory_mb_by_sixth": [
            round(max(cloud_mb[at:][:sixth])) for at in range(0, len(cloud_mb), sixth)
        ][:6],
        "ecg_bytes_per_sample": round(ecg_bytes / patient_s / RATE_HZ, 3),
        "all_bytes_per_sample": round(total_bytes / patient_s / RATE_HZ, 3),
        **caught_up,
    }


def is_held(figures):
    lag_s = figures["p99_lag_s"]
    faults = figures.get("lost_samples") or figures.get("missed_alerts")
    return lag_s is not None and lag_s < MAX_LAG_S and not faults


def search(trial, patients):
    """Double, then bisect. Gives the figures of the most patients that were held."""
    best, failed = {"patients": 0}, None
    while 0 < patients <= MAX_PATIENTS:
        figures = trial(patients)
        print(f"{patients} patients: p99 lag {figures['p99_lag_s']} s", file=sys.stderr)
        best, failed = (figures, failed) if is_held(figures) else (best, patients)
        if failed and failed - best["patients"] <= max(1, SEARCH_PRECISION * failed):
            break
        patients = (best["patients"] + failed) // 2 if failed else 2 * patients
    return best


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--patients", type=int)
    parser.add_argument("--seconds", type=int, default=90)
    parser.add_argument("--backlog", action="store_true")
    parser.add_argument("--baseline", action="store_true", help="run only the peer")
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("HEARTWARD_DATA", ROOT.parent / "shared/data")
    )
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # Each gateway would say that the broker is still starting.
    gc.set_threshold(100_000)
    if not 0 < (options.patients or 1) <= MAX_PATIENTS or not 10 <= options.seconds <= MAX_SECONDS:
        parser.error(f"give 1 to {MAX_PATIENTS} patients and 10 to {MAX_SECONDS} seconds")
    if not (options.data / "mitdb").is_dir():
        parser.error(f"{options.data} has no mitdb: set HEARTWARD_DATA")

    def ours(patients):
        return run(options.data, patients, options.seconds, options.backlog)

    def peer(patients):
        return run_baseline(options.data, patients, options.seconds)

    if options.patients:
        figures = (peer if options.baseline else ours)(options.patients)
    elif options.baseline:
        figures = search(peer, 200)
    else:
        figures = search(ours, 4000) | {"baseline": search(peer, 200)}
    lines = [f"{name:28} {value}" for name, value in figures.items()]
    print(json.dumps(figures) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()

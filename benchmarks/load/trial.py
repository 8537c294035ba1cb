"""One run of the load against the cloud."""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.load import outcome
from benchmarks.load.feed import Feed, Wearer
from benchmarks.load.overload import overload, recovery
from benchmarks.load.signals import RATE_HZ, signals
from benchmarks.load.site import OUTSIDE, Meter, enrol_ward, enrol_wards, running_site
from heartward_cloud.archive.archiver import GATHER_US
from heartward_cloud.store import alerts
from heartward_cloud.store.alerts import AlertFilter
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S, now_us

BACKLOG_PATIENTS, BACKLOG_S, BACKLOG_AFTER_S = 32, 3600, 10
MEMORY_INTERVAL_S = 10
REVIEW_TIMEOUT_S = 600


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


def cloud_mb(memory):
    return sum(mb for name, mb in memory.items() if name not in OUTSIDE)


def watch(system, meter, lags, seconds):
    """Follow the load, and give each process's processor time and the samples of its memory."""
    before_s, started_s, memory, reported = meter.cpu_s(), time.monotonic(), [], 0
    while (elapsed_s := time.monotonic() - started_s) < seconds + 1:
        time.sleep(min(1.0, seconds + 1 - elapsed_s))
        lags.collect()
        system.tend()
        if elapsed_s >= len(memory) * MEMORY_INTERVAL_S:
            memory.append(meter.memory_mb())
            if len(memory) % 6 == 0:
                lately_s = lags.lags_s[reported:]
                reported, lag_s = len(lags.lags_s), outcome.percentile_s(lately_s, len(lately_s) or 1, 99)
                print(f"{elapsed_s:.0f} s: p99 lag {lag_s} s, {cloud_mb(memory[-1]):.0f} MB", file=sys.stderr)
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


def await_review(system, wearers):
    """Wait for review to raise what the monitor has not."""
    services, deadline_s = system.services, time.monotonic() + REVIEW_TIMEOUT_S
    while outcome.unreviewed(services.database) and outcome.missed_alerts(services, wearers, live=False):
        if time.monotonic() > deadline_s:
            return
        time.sleep(5)
        system.tend()


def run(data_dir, patients, seconds, backlog=False, overloaded=False):
    wearers = [Wearer(*each) for each in enumerate(signals(data_dir, patients, seconds))]
    late = signals(data_dir, BACKLOG_PATIENTS, BACKLOG_S) if backlog else []
    late = [Wearer(*each) for each in enumerate(late, patients)]
    with running_site() as (system, postgres), ThreadPoolExecutor() as pool:
        services = system.services
        wards = enrol_wards(services, wearers)
        late_ward = [(enrol_ward(services, "late", late, BACKLOG_S), late)] if backlog else []
        services.directory.publish()
        system.start_cloud()
        system.start_cloud_process("retention")
        with closing(Feed(wards + late_ward)) as feed:
            system.wait_until(lambda: system.workers_run() and feed.connected, "the cloud")
            system.start_watch()
            system.wait_until(system.workers_run, "the watch")
            meter, lags, started_us = (
                Meter(system, postgres),
                outcome.Lags(services.redis, wearers),
                now_us(),
            )
            feed.stream(feed.gateways[: len(wards)], seconds)
            catching_up = pool.submit(catch_up, services, feed.gateways[-1]) if backlog else None
            overloading = pool.submit(overload) if overloaded else None
            cpu_s, memory = watch(system, meter, lags, seconds)
            ended_us = now_us()
            drain(system, feed, lags)
            caught_up = catching_up.result() if catching_up else {}
            await_review(system, wearers)
        missed = outcome.missed_alerts(services, wearers) + outcome.missed_alerts(services, late, live=False)
        never = outcome.missed_alerts(services, wearers + late, live=False)
        lost = outcome.lost_samples(services.database, wearers, seconds)
        lost += outcome.lost_samples(services.database, late, BACKLOG_S)
        total_bytes, ecg_bytes = outcome.stored_bytes(services.database)
        with services.database.read() as connection:
            during = AlertFilter(kind=AlertKind.ANALYSIS_STALLED, since_us=started_us, before=(ended_us, ""))
            stalls = alerts.search(connection, during)
    patient_s = patients * seconds + len(late) * BACKLOG_S
    totals_mb = list(map(cloud_mb, memory))
    sixth = max(1, len(totals_mb) // 6)
    return {
        "patients": patients,
        "seconds": seconds,
        "lost_samples": lost,
        "planted_alerts": sum(each.signal.plant is not None for each in wearers + late),
        "missed_alerts": len(missed),
        "missed": missed[:10],
        "never_alerted": len(never),
        **{
            f"p{share}_lag_s": outcome.percentile_s(lags.lags_s, patients * seconds, share)
            for share in (50, 99)
        },
        "analysis_stalled_alerts": len(stalls),
        "stall_reasons": dict(Counter(each.reason for each in stalls)),
        "cores_used": round(sum(cpu_s.values()) / seconds, 2),
        "cpu_percent": {name: round(100 * spent_s / seconds, 1) for name, spent_s in cpu_s.items()},
        "us_per_patient_s": {name: round(1e6 * spent_s / patient_s, 1) for name, spent_s in cpu_s.items()},
        "memory_mb": {name: round(max(sample[name] for sample in memory)) for name in memory[0]},
        "cloud_memory_mb": round(max(totals_mb)),
        "cloud_memory_mb_by_sixth": [
            round(max(totals_mb[at:][:sixth])) for at in range(0, len(totals_mb), sixth)
        ][:6],
        "ecg_bytes_per_sample": round(ecg_bytes / patient_s / RATE_HZ, 3),
        "all_bytes_per_sample": round(total_bytes / patient_s / RATE_HZ, 3),
        **caught_up,
        **(recovery(*overloading.result(), lags, stalls) if overloading else {}),
    }

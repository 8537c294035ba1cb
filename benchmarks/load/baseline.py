"""The peer: on each core, a paho subscriber that gives every patient's 10 s windows to NeuroKit2.

It stores nothing and raises no alerts. Its lag is timed only from the last frame of each window.
"""

import multiprocessing
import os
import time
import warnings
from collections import defaultdict
from contextlib import closing, suppress
from queue import Empty, SimpleQueue

import numpy as np

from benchmarks.load.feed import Feed, Wearer
from benchmarks.load.outcome import percentile_s
from benchmarks.load.signals import RATE_HZ, signals
from benchmarks.load.site import enrol_wards, running_site
from heartward_cloud.trust import SERVICE_USER
from heartward_shared import topics, wire
from heartward_shared.endpoint import Endpoint
from heartward_shared.frames import EcgFrame
from heartward_shared.messages import Lane
from heartward_shared.mqtt import Connection

WINDOW_S = 10


def _ends_window(number, second):
    """Patients' windows end in turn, so that the work is even."""
    return second >= WINDOW_S - 1 and (second + number // 2) % WINDOW_S == 0


def _subscribe(endpoint, index, count, done):
    import neurokit2

    warnings.simplefilter("ignore")
    inbox, windows = SimpleQueue(), defaultdict(list)
    neurokit2.ecg_process(neurokit2.ecg_simulate(WINDOW_S, sampling_rate=RATE_HZ), RATE_HZ)
    Connection(
        endpoint,
        subscriptions=[topics.gateway_topic(topics.ANY, Lane.LIVE)],
        on_message=lambda _, payload: inbox.put(payload),
        on_connect=lambda: done.put(None),
    ).start()
    while True:
        for frame, _ in wire.decode_batch(inbox.get()).frames:
            if isinstance(frame, EcgFrame) and (number := int(frame.device[-6:])) % count == index:
                windows[number] = [*windows[number][1 - WINDOW_S :], frame.microvolts() / 1000]
                if _ends_window(number, frame.seq):
                    with suppress(Exception):  # It raises on a window with too few beats.
                        neurokit2.ecg_process(np.concatenate(windows[number]), RATE_HZ)
                    done.put((number, frame.seq, time.time()))


def run_baseline(data_dir, patients, seconds):
    wearers = [Wearer(*each) for each in enumerate(signals(data_dir, patients, seconds))]
    with running_site() as (system, _):
        wards, trust = enrol_wards(system.services, wearers), system.services.trust
        system.start_broker()
        endpoint = Endpoint.from_url(
            system.services.settings.broker_url,
            username=SERVICE_USER,
            password=trust.service_password(),
            authority=trust.cloud_authority(),
        )
        context, cores = multiprocessing.get_context("spawn"), len(os.sched_getaffinity(0))
        done = context.Queue()
        workers = [
            context.Process(target=_subscribe, args=(endpoint, index, cores, done), daemon=True)
            for index in range(cores)
        ]
        for worker in workers:
            worker.start()
        lags_s = []
        with closing(Feed(wards)) as feed:
            for _ in workers:
                done.get(timeout=120)
            system.wait_until(lambda: feed.connected, "the gateways")
            feed.stream(feed.gateways, seconds)
            time.sleep(seconds + 3)
            with suppress(Empty):
                while True:
                    number, second, at_s = done.get_nowait()
                    lags_s.append(at_s - wearers[number].published_s[second])
        for worker in workers:
            worker.kill()
    expected = sum(_ends_window(number, second) for number in range(patients) for second in range(seconds))
    return {"patients": patients, "p99_lag_s": percentile_s(lags_s, expected, 99)}

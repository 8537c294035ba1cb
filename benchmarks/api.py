"""REST with 1,000 patients and a million alerts in PostgreSQL, and a day of one patient's signal.

python -m benchmarks.api
"""

import json
import os
import time
from pathlib import Path

import numpy as np
from sqlalchemy import text

from benchmarks.load.feed import Wearer
from benchmarks.load.signals import signals
from benchmarks.load.site import enrol_ward, running_site
from heartward_cloud.store import blocks, codec, users
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S, now_us, to_datetime
from tests.support.api_reader import ApiReader

PATIENTS, WARD_SIZE, ALERTS, DAY_S, REQUESTS = 1000, 25, 1_000_000, 86_400, 40
# One alert every 2 s, of each kind and patient in turn. The newest 300 are active and unanswered.
_ALERTS = """
INSERT INTO alerts (id, version, subject, source, kind, priority, onset_us, raised_us, ended_us,
                    acknowledged_us, late, reason, beat_times_us, change, recurrences, comments,
                    escalation_step, escalated_to)
SELECT left(md5(n::text), 16), 1, (CAST(:ids AS text[]))[n % :patients + 1], 'monitor',
       (CAST(:kinds AS text[]))[n % 13 + 1], (CAST(:priorities AS text[]))[n % 13 + 1], at, at,
       CASE WHEN n > 300 THEN at + 9 END, CASE WHEN n > 300 THEN at + 9 END,
       false, 'Five ventricular beats in a row at 168/min, on a clean signal.',
       to_json(ARRAY[at, at, at, at, at]), 'raised', 0, '[]', 0, '[]'
FROM generate_series(:alerts, 1, -1) n, LATERAL (SELECT :now_us - n * 2000000::bigint AS at) times
"""


def store_a_day(connection, wearer):
    wearer.origin_us = now_us() - DAY_S * US_PER_S
    blocks.prepare_partitions(connection, now_us())
    for minute_s in range(0, DAY_S, 60):
        frames = [frame for second in range(minute_s, minute_s + 60) for frame in wearer.frames(second)]
        for device in wearer.devices.values():
            blocks.add(connection, codec.pack_frames(each for each in frames if each.device == device))
        times_us = list(range(frames[0].time_us, frames[0].time_us + 60 * US_PER_S, 800_000))
        beats = codec.Beats(wearer.devices["ecg"], times_us, "N" * len(times_us), 75.0)
        blocks.add(connection, codec.pack_beats([beats]))


def fill(services):
    """Give the patient who has a day of signal, and a token for all wards and for one."""
    (signal,) = signals(Path(os.environ["HEARTWARD_DATA"]), 1, 0)
    wearers = [Wearer(number, signal) for number in range(PATIENTS)]
    for first in range(0, PATIENTS, WARD_SIZE):
        enrol_ward(services, f"ward-{first}", wearers[first : first + WARD_SIZE], DAY_S + 60)
    kinds = list(AlertKind)[:13]
    with services.database.write() as connection:
        values = {"ids": [each.patient_id for each in wearers], "patients": PATIENTS, "alerts": ALERTS}
        values |= {"kinds": list(map(str, kinds)), "priorities": [str(kind.priority) for kind in kinds]}
        connection.execute(text(_ALERTS), values | {"now_us": now_us()})
        store_a_day(connection, wearers[0])
        connection.execute(text("ANALYZE"))
        tokens = {}
        for name, wards in (("all", None), ("ward", ("ward-0",))):
            users.add(connection, users.User(name=name, role=users.Role.NURSE, wards=wards), None)
            tokens[name] = users.issue_token(connection, now_us(), name, None)
    services.directory.publish()
    return wearers[0], tokens


def p95_ms(api, routes):
    took_s = []
    for route in routes:
        started_s = time.perf_counter()
        api.get(route).raise_for_status()
        took_s.append(time.perf_counter() - started_s)
    return round(float(np.percentile(took_s, 95)) * 1000, 1)


def main():
    with running_site() as (system, _):
        wearer, tokens = fill(system.services)
        system.start_cloud()
        system.wait_until(system.workers_run, "the cloud")
        patient = f"patients/{wearer.patient_id}"

        def moment(second):
            return f"{to_datetime(wearer.origin_us + int(second) * US_PER_S):%Y-%m-%dT%H:%M:%SZ}"

        starts_s = np.random.default_rng(0).integers(DAY_S - 10, size=REQUESTS)
        strips = [f"{patient}/ecg?start={moment(each)}&end={moment(each + 10)}" for each in starts_s]
        lists = [
            "alerts",
            "alerts?active=true",
            "alerts?acknowledged=false&priority=high",
            "alerts?kind=pause",
        ]
        lists += ["alerts?marked_false=true", f"alerts?patient_id={wearer.patient_id}"]
        lists += ["patients", "patients?search=Bed+1", f"{patient}/trends"]
        for scope, token in tokens.items():
            with ApiReader(system.url, token) as api:
                figures = {
                    route.replace(wearer.patient_id, "ID"): p95_ms(api, [route] * REQUESTS) for route in lists
                }
                print(
                    json.dumps({"sees": scope, "p95_ms": figures | {"10 s strip": p95_ms(api, strips)}}),
                    flush=True,
                )


if __name__ == "__main__":
    main()

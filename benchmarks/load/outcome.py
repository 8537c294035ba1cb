"""What the cloud made of the load: how late, what it lost, and what it missed."""

from array import array
from collections import defaultdict

import numpy as np
from msgspec import Struct
from sqlalchemy import func, select, text

from benchmarks.load.feed import BOOT
from benchmarks.load.signals import PLANTS, RATE_HZ
from heartward_cloud.buffer.streams import SHARD_COUNT, START, Streams, added_us
from heartward_cloud.store import alerts, blocks, codec, schema
from heartward_cloud.store.assignments import FOREVER_US
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import EcgFrame, kind_of

# An alert's onset may be this far from the planted rhythm's, and it must be raised this soon after that.
ONSET_TOLERANCE_S, DEADLINE_S = 5, 10
MAX_LAG_S = 1.0


class _Analysed(Struct, array_like=True):
    """The first field of an `Analysis`. The beats are left undecoded."""

    frames: list[tuple[str, int, int]]


class Lags:
    """From each ECG frame's publication until Redis held its analysis, which is when consoles can see it."""

    def __init__(self, redis, wearers):
        self._analyses = Streams(redis, "analyses", _Analysed)
        self._published_s = {each.devices["ecg"]: each.published_s for each in wearers}
        self._cursors = dict.fromkeys(range(SHARD_COUNT), START)
        self.lags_s = array("f")
        self.last_late_s = 0.0

    def collect(self):
        for _, entry_id, analysis in self._analyses.read_with_ids(self._cursors, None):
            visible_s = added_us(entry_id) / US_PER_S
            lags_s = [
                visible_s - published_s[seq]
                for device, _, seq in analysis.frames
                if (published_s := self._published_s.get(device))
            ]
            self.lags_s.extend(lags_s)
            if max(lags_s, default=0) >= MAX_LAG_S:
                self.last_late_s = max(self.last_late_s, visible_s)


def percentile_s(lags_s, expected, percent):
    """A frame that was never analysed live counts as endlessly late."""
    rank = int(np.ceil(expected * percent / 100)) - 1
    return round(float(np.partition(lags_s, rank)[rank]), 3) if rank < len(lags_s) else None


def lost_samples(database, wearers, seconds):
    """Count the ECG samples and readings that PostgreSQL does not hold exactly as they were sent."""
    lost = 0
    with database.read() as connection:
        for wearer in wearers:
            sent = defaultdict(list)
            for second in range(seconds):
                for frame in wearer.frames(second):
                    sent[frame.device].append(frame)
            for device, frames in sent.items():
                stored = blocks.read(connection, device, [kind_of(frames[0])], 0, FOREVER_US // 2)
                kept = [frame for block in stored for frame in codec.unpack_frames(block)]
                lost += (
                    _ecg_lost(frames, kept) if isinstance(frames[0], EcgFrame) else len({*frames} - {*kept})
                )
    return lost


def _ecg_lost(sent, kept):
    wanted = np.concatenate([frame.count_array() for frame in sent])
    found = np.full(len(wanted), np.nan)
    for frame in kept:
        assert frame.boot == BOOT
        first = round((frame.time_us - sent[0].time_us) * RATE_HZ / US_PER_S)
        found[first : first + len(frame.count_array())] = frame.count_array()
    return int(np.sum(found != wanted))


def missed_alerts(services, wearers, *, live=True):
    """List the planted rhythms that raised no alert, or none in time."""
    services.board.record()
    missed = []
    with services.database.read() as connection:
        for wearer in wearers:
            if (plant := wearer.signal.plant) is None:
                continue
            onset_us = wearer.origin_us + plant.start_s * US_PER_S
            if not any(
                alert.kind in PLANTS[plant.kind][1]
                and abs(alert.onset_us - onset_us) <= ONSET_TOLERANCE_S * US_PER_S
                and (not live or alert.raised_us - onset_us <= DEADLINE_S * US_PER_S)
                for alert in alerts.during(connection, 0, FOREVER_US, wearer.patient_id)
            ):
                missed.append(f"{plant.kind} of bed {wearer.number} at {plant.start_s} s")
    return missed


def unreviewed(database):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(schema.gaps))


def stored_bytes(database):
    """The size of all blocks' partitions with their indexes, and ECG's share of that, by its rows."""
    with database.read() as connection:
        total = connection.scalar(
            text("SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('blocks')")
        )
        indexes = connection.scalar(
            text("SELECT sum(pg_indexes_size(relid)) FROM pg_partition_tree('blocks')")
        )
        by_size, by_count = connection.execute(
            text(
                "SELECT sum(pg_column_size(blocks.*)) FILTER (WHERE kind = 'ecg')::float"
                " / sum(pg_column_size(blocks.*)), avg((kind = 'ecg')::int)::float FROM blocks"
            )
        ).one()
    return float(total), float(total - indexes) * by_size + float(indexes) * by_count

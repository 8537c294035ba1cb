"""Reads the live monitor's shards: the live lane, and the backlog lane while ECG waits for a hole to fill."""

from collections.abc import Collection, Iterable
from operator import attrgetter
from typing import NamedTuple

from heartward_cloud.buffer.contents import Delivery
from heartward_cloud.buffer.directory import Directory
from heartward_cloud.buffer.streams import (
    BACKLOG_KEPT_S,
    READ_COUNT,
    RETENTION_S,
    added_us,
    id_before,
    is_behind,
    redis_now_us,
    shard_of,
)
from heartward_cloud.monitor.ordering import Arrival, Ordering
from heartward_cloud.services import Services
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import UNMEASURED, Frame
from heartward_shared.sender import LIVE_WINDOW_S

# About 4 s of work, so that a monitor is live again within 10 s however many patients it has.
CATCH_UP_PATIENT_S = 40_000
# Enough to find the beats and a lethal rhythm. What came before, and was never analysed, goes to review.
MIN_CATCH_UP_S = 10.0


class Batch(NamedTuple):
    """Frames to analyse, in order; frames that hold nothing to analyse; and whether more are waiting.

    `waited_us` is how long the oldest of them had been in Redis.
    """

    measured: list[Arrival]
    others: list[Arrival]
    behind: bool
    waited_us: int


class Intake:
    """Starts each shard as far back as there is time to catch up from."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._cursors: dict[int, str] = {}
        self._backlog_cursors: dict[int, str] = {}
        self._ordering = Ordering()
        self._were_waiting: dict[str, int] = {}
        self._passed_seqs: dict[tuple[str, int], int] = {}

    @property
    def shards(self) -> set[int]:
        """The shards that are being read."""
        return set(self._cursors)

    def use(self, directory: Directory, shards: Collection[int]) -> None:
        """Read these shards from now on."""
        start = id_before(self._services.redis, self._catch_up_s(directory))
        gained = dict.fromkeys(set(shards) - self.shards, start)
        for _, analysis in self._services.buffer.analyses.read(gained, None):
            for device, boot, seq in analysis.frames:
                self._passed_seqs[device, boot] = max(seq, self._passed_seqs.get((device, boot), 0))
        lost = self.shards.difference(shards)
        for patient_id in (each for each in directory.patients if shard_of(each) in lost):
            for assignment in directory.worn_by(patient_id):
                self._ordering.forget(assignment.device_id)
        self._cursors = {shard: self._cursors.get(shard, start) for shard in shards}

    def read(self, directory: Directory) -> Batch:
        """Give what has come, and need not wait."""
        backlog = _arrivals(directory, self._read_backlog())
        read = self._services.buffer.live.read_with_ids(self._cursors, READ_COUNT)
        entries = [(shard, deliveries) for shard, _, deliveries in read]
        oldest_us = min((added_us(entry_id) for _, entry_id, _ in read), default=None)
        waited_us = 0 if oldest_us is None else redis_now_us(self._services.redis) - oldest_us
        measured: list[Arrival] = []
        others: list[Arrival] = []
        for arrival in _arrivals(directory, entries):
            # These may bear the node's boot and time instead of the stream's.
            (others if isinstance(arrival.frame, UNMEASURED) else measured).append(arrival)
        measured.sort(key=attrgetter("frame.time_us"))
        now_us = self._services.clock()
        longest_hole_s = min(RETENTION_S, self._catch_up_s(directory) - LIVE_WINDOW_S)
        ready = self._ordering.take(measured, now_us, round(longest_hole_s * US_PER_S))
        ready += self._ordering.fill(backlog, now_us)
        if self._were_waiting:
            ready = self.still_wanted(directory, ready)
        return Batch(ready, others, is_behind(entries), waited_us)

    def still_wanted(self, directory: Directory, waited: Iterable[Arrival]) -> list[Arrival]:
        """Leave out frames whose patient was discharged, or whose shard was lost, while they waited."""
        return [
            each for each in waited if each.shard in self._cursors and each.patient_id in directory.patients
        ]

    def was_passed(self, frame: Frame) -> bool:
        """Whether the monitor before this one got past a frame, and so analysed it or left it to review."""
        return frame.seq <= self._passed_seqs.get((frame.device, frame.boot), -1)

    def _catch_up_s(self, directory: Directory) -> float:
        patient_count = max(1, len(directory.patients) / self._services.settings.worker_count)
        return max(MIN_CATCH_UP_S, CATCH_UP_PATIENT_S / patient_count)

    def _read_backlog(self) -> list[tuple[int, list[Delivery]]]:
        """Read the shards in which ECG is waiting, from shortly before the newest wait began."""
        waiting = self._ordering.waiting()
        fresh = {shard for device, shard in waiting.items() if self._were_waiting.get(device) != shard}
        start = id_before(self._services.redis, BACKLOG_KEPT_S) if fresh else ""
        self._backlog_cursors = {
            shard: start if shard in fresh else self._backlog_cursors[shard] for shard in waiting.values()
        }
        self._were_waiting = waiting
        return self._services.buffer.backlog.read(self._backlog_cursors) if waiting else []


def _arrivals(directory: Directory, entries: list[tuple[int, list[Delivery]]]) -> list[Arrival]:
    return [
        Arrival(shard, patient_id, frame)
        for shard, deliveries in entries
        for delivery in deliveries
        for frame in delivery.frames
        if (patient_id := directory.wearer(frame.device, frame.time_us)) and shard_of(patient_id) == shard
    ]

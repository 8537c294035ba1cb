"""The cloud's analysis through random faults, on a clock that runs as fast as the work allows.

The monitor, the archiver and review are the real ones, on Redis and SQLite. The senders are a model, so
this judges alerts alone: the whole system's run judges samples and times.

    python -m tests.chaos.drill --faults 1000
"""

import random
import tempfile
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from heartward_cloud.archive.archiver import Archiver
from heartward_cloud.buffer.streams import RETENTION_S, SHARD_COUNT, START, id_before
from heartward_cloud.monitor.live import LiveMonitor
from heartward_cloud.monitor.review import Reviewer
from heartward_shared.clock import US_PER_S
from heartward_shared.messages import Lane
from heartward_shared.sender import LIVE_WINDOW_S
from tests.chaos.comparison import compare_alerts, named_alerts
from tests.chaos.feed import LATENESS_S, LIVE_BOOT, Wearable
from tests.support.cloud import Cloud, ManualClock
from tests.support.servers import redis_server

# What is out of action during each fault.
FAULTS = {
    "link": {"link"},
    "monitor": {"monitor"},
    "archive": {"archive"},
    "review": {"review"},
    "redis": {"redis"},
    "everything": {"redis", "monitor", "archive", "review"},
    "disorder": {"order"},
}
# The records of MIT-BIH that raise high-priority alerts.
RECORDS = ("116", "201", "203", "205", "207", "209", "210", "219", "223", "231", "232")
LONGEST_FAULT_S, LONGEST_CALM_S = 30, 30
# The latest frame, its block's minute, and its review.
SETTLE_S = max(LATENESS_S) + 90
# Without faults, the results do not depend on how often the workers step.
CALM_STEP_S = 8
WORKERS = {"monitor": LiveMonitor, "archive": Archiver, "review": Reviewer}


class Ward:
    """One cloud, and senders that keep each frame until its receipt."""

    def __init__(self, folder, redis_url, wearables, start_us, rng):
        clock = ManualClock()
        clock.time_us = self._start_us = start_us
        folder.mkdir()
        self.cloud = Cloud(f"sqlite:///{folder}/heartward.db", redis_url, folder, clock)
        self.services, self._wearables, self._rng = self.cloud.services, wearables, rng
        for each in wearables:
            self.cloud.admit(each.name, {each.name: "ecg"})
        self._workers, self._out, self._second = {}, set(), 0
        self._unreceipted, self._delayed = {}, []
        self._cursors = dict.fromkeys(range(SHARD_COUNT), START)
        self._stream_ids = deque()

    def play(self, seconds, out=frozenset(), *, streaming=True, every_s=1):
        """Let time pass with some parts out of action."""
        if "redis" in out:
            self.services.redis.flushall()
        for name in out & self._workers.keys():
            if name == "monitor":
                # Stands for the seconds in which a dead monitor's locks run out.
                self._workers[name].close()
            del self._workers[name]
        if "redis" in self._out:
            self.services.directory.publish()
        if self._out & {"link", "redis"}:
            self._resend()
        self._out = out
        for _ in range(seconds):
            self.cloud.clock.advance(1)
            self._send(self._wearables if streaming else ())
            if "redis" not in out and self._second % every_s == 0:
                self._work()
            self._second += 1

    def close(self):
        self.services.close()

    def _send(self, wearables):
        time_us = self._start_us + self._second * US_PER_S
        for wearable in wearables:
            late_s = (
                self._rng.choice(LATENESS_S) if "order" in self._out and self._rng.random() < 1 / 3 else 0
            )
            frame = wearable.ecg_frame(LIVE_BOOT, self._second, time_us, self._second)
            self._delayed.append((self._second + late_s, frame))
        due = [frame for second, frame in self._delayed if second <= self._second]
        self._delayed = [each for each in self._delayed if each[0] > self._second]
        self._unreceipted |= {(frame.device, frame.seq): frame for frame in due}
        if not self._out & {"link", "redis"}:
            self.cloud.deliver(due)

    def _resend(self):
        kept = list(self._unreceipted.values())
        self.cloud.deliver([frame for frame in kept if frame.seq >= self._second - LIVE_WINDOW_S])
        self.cloud.deliver(kept, Lane.BACKLOG)

    def _work(self):
        for name, kind in WORKERS.items():
            if name not in self._out:
                worker = self._workers[name] = self._workers.get(name) or kind(self.services)
                while worker.step():
                    pass
        self.services.board.record()
        buffer = self.services.buffer
        for _, entry in buffer.receipts.read(self._cursors, None):
            for receipt in (each for receipts in entry.values() for each in receipts.receipts):
                for seq in range(receipt.first_seq, receipt.last_seq + 1):
                    self._unreceipted.pop((receipt.device, seq), None)
        # Redis's ids follow real time, so each second's is noted for the trim that ingest would make.
        self._stream_ids.append((self._second, id_before(self.services.redis, 0)))
        if self._stream_ids[0][0] < self._second - RETENTION_S - CALM_STEP_S:
            while self._stream_ids[0][0] < self._second - RETENTION_S:
                oldest_kept = dict.fromkeys(self._cursors, self._stream_ids.popleft()[1])
            for streams in (buffer.live, buffer.analyses, buffer.receipts):
                streams.trim(oldest_kept)


def drill(data_dir, fault_count, seed, records=RECORDS):
    """Give the plan, the number of high-priority alerts that paired, and what is wrong with the rest."""
    rng, start_us = random.Random(seed), ManualClock()()
    wearables = [
        Wearable(f"p{name}", data_dir / f"mitdb/{name}.hea", rng.randrange(1800)) for name in records
    ]
    plan = [
        step
        for _ in range(fault_count)
        for step in (
            (rng.randint(10, LONGEST_CALM_S), None),
            (rng.randint(1, LONGEST_FAULT_S), rng.choice(tuple(FAULTS))),
        )
    ]
    found = []
    with tempfile.TemporaryDirectory() as folder, redis_server() as redis:
        for name in ("reference", "faulty"):
            with closing(Ward(Path(folder, name), redis.url, wearables, start_us, rng)) as ward:
                for seconds, fault in [*plan, (LONGEST_CALM_S, None)]:
                    if name == "faulty":
                        ward.play(seconds, FAULTS.get(fault, frozenset()))
                    else:
                        ward.play(seconds, every_s=CALM_STEP_S)
                ward.play(SETTLE_S, streaming=False, every_s=CALM_STEP_S)
                found.append(named_alerts(ward))
    return plan, *compare_alerts(*found, start_us)


def main(
    data: Annotated[Path, typer.Option(envvar="HEARTWARD_DATA", exists=True, help="Holds mitdb.")],
    faults: Annotated[int, typer.Option(min=1)] = 100,
    seed: int = 1,
):
    """Compare every high-priority alert with a cloud that had no faults."""
    plan, pairs, problems = drill(data, faults, seed)
    print(f"{len(RECORDS)} patients for {sum(seconds for seconds, _ in plan)} s, through {faults} faults")
    print(f"high-priority alerts: {pairs} pairs, {len(problems)} unpaired", *problems, sep="\n")
    raise typer.Exit(bool(problems))


if __name__ == "__main__":
    typer.run(main)

"""Gathers frames into blocks, commits them, and only then issues receipts."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection

from heartward_cloud.archive.referrals import Referrals
from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.buffer.contents import Delivery
from heartward_cloud.buffer.streams import (
    BACKLOG_KEPT_S,
    SHARD_COUNT,
    START,
    earlier_id,
    id_before,
    is_behind,
    shard_of,
)
from heartward_cloud.services import Services
from heartward_cloud.store import blocks, codec, set_aside
from heartward_cloud.store.blocks import Boot
from heartward_cloud.store.database import SQL_OUTAGE
from heartward_cloud.store.set_aside import SetAside
from heartward_cloud.telemetry.metrics import FRAMES_COMMITTED
from heartward_cloud.worker import CAN_WAIT_NICENESS, Every, Worker
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import Frame
from heartward_shared.messages import Receipt, Receipts
from heartward_shared.ranges import RangeSet

# About a minute to a block, with the receipt back before a sender's 65 s are up.
GATHER_US = 58 * US_PER_S
# For a frame that just missed its turn because its analysis had not come.
LONGEST_WAIT_US = 60 * US_PER_S
# A live frame waits this long for the monitor's word that it was analysed; after that it is reviewed.
ANALYSIS_WAIT_US = 10 * US_PER_S
# Keeps a transaction to a fraction of a second, so that other writers never wait long.
MAX_BOOTS_PER_COMMIT = 400
PARTITION_INTERVAL_S = 3600
TRIM_INTERVAL_S = 1.0


@dataclass(slots=True)
class _Pile:
    """One boot's frames that await their commit, with when each arrived."""

    due_us: int
    frames: dict[int, tuple[Frame, int]] = field(default_factory=dict)
    gateways: set[str] = field(default_factory=set)


class Archiver(Worker):
    """Keeps no state worth saving: a new one reads all that Redis holds, and the ledger drops repeats."""

    role = "archive"
    niceness = CAN_WAIT_NICENESS
    interval_s = 0.25

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._live_cursors = dict.fromkeys(services.shards, START)
        self._backlog_cursors = dict.fromkeys(services.shards, START)
        self._analysis_cursors = dict.fromkeys(services.shards, START)
        self._untrimmed: set[int] = set()
        self._live: dict[Boot, _Pile] = {}
        self._backlog: dict[Boot, _Pile] = {}
        self._analysed: defaultdict[Boot, set[int]] = defaultdict(set)
        self._beats: defaultdict[str, list[codec.Beats]] = defaultdict(list)
        self._set_aside: list[SetAside] = []
        self._refused: defaultdict[str, list[Receipt]] = defaultdict(list)
        self._referrals = Referrals(services)
        self._sql_failed = False
        self._partition = Every(services.clock, PARTITION_INTERVAL_S)
        self._trim = Every(services.clock, TRIM_INTERVAL_S)
        self._sweep = Every(services.clock, GATHER_US / US_PER_S)

    def step(self) -> bool:
        """Read what has come, and commit what is due."""
        now_us = self.services.clock()
        try:
            if self._sql_failed or self._partition.due():
                # While this fails nothing more is read, so memory stays bounded; senders still have it all.
                with self.services.database.write() as connection:
                    blocks.prepare_partitions(connection, now_us)
            behind = self._sql_failed or self._read(now_us)
            self._commit_due(now_us)
        except SQL_OUTAGE:
            self._sql_failed = True
            raise
        except REDIS_OUTAGE:
            # Redis may have died with alerts that SQL never got: have their frames reviewed.
            self._analysed.clear()
            raise
        if self._sql_failed:
            self._send(
                {gateway: Receipts([], resend=True) for gateway in self.services.directory.get().gateways}
            )
            self._sql_failed = False
        return behind

    def close(self) -> None:
        """Commit everything, however little has gathered."""
        while self._read(self.services.clock()):
            pass
        self._commit_due(self.services.clock() + LONGEST_WAIT_US)

    def _read(self, now_us: int) -> bool:
        buffer = self.services.buffer
        live = buffer.live.read(self._live_cursors)
        self._pile_up(self._live, live, now_us, partial(_next_turn_us, now_us))
        analyses = buffer.analyses.read(self._analysis_cursors)
        for _, analysis in analyses:
            for device, boot, seq in analysis.frames:
                self._analysed[device, boot].add(seq)
            for beats in analysis.beats:
                self._beats[beats.device].append(beats)
        backlog = buffer.backlog.read(self._backlog_cursors)
        self._untrimmed.update(shard for shard, _ in backlog)
        self._pile_up(self._backlog, backlog, now_us - ANALYSIS_WAIT_US, lambda _: now_us)
        return is_behind(live) or is_behind(analyses) or is_behind(backlog)

    def _pile_up(
        self,
        piles: dict[Boot, _Pile],
        entries: list[tuple[int, list[Delivery]]],
        arrived_us: int,
        due_us: Callable[[str], int],
    ) -> None:
        for _, deliveries in entries:
            for delivery in deliveries:
                for frame in delivery.frames:
                    boot = (frame.device, frame.boot)
                    pile = piles.get(boot) or piles.setdefault(boot, _Pile(due_us(delivery.gateway_id)))
                    pile.frames.setdefault(frame.seq, (frame, arrived_us))
                    pile.gateways.add(delivery.gateway_id)
                self._set_aside += delivery.set_aside
                if delivery.refused:
                    self._refused[delivery.gateway_id] += delivery.refused

    def _commit_due(self, now_us: int) -> None:
        self._referrals.withdraw(self._analysed)
        for piles in (self._live, self._backlog):
            due = [boot for boot, pile in piles.items() if pile.due_us <= now_us]
            for first in range(0, len(due), MAX_BOOTS_PER_COMMIT):
                self._commit(piles, due[first : first + MAX_BOOTS_PER_COMMIT], now_us)
        if self._set_aside or self._refused:
            with self.services.database.write() as connection:
                set_aside.add(connection, self._set_aside)
            refused, self._refused, self._set_aside = self._refused, defaultdict(list), []
            self._send({gateway: Receipts(receipts) for gateway, receipts in refused.items()})
        if self._sweep.due():
            self._commit_leftovers()
        if self._untrimmed and self._trim.due():
            self._trim_backlog()

    def _trim_backlog(self) -> None:
        recent, cursors = id_before(self.services.redis, BACKLOG_KEPT_S), self._backlog_cursors
        oldest_kept = {shard: earlier_id(cursors[shard], recent) for shard in self._untrimmed}
        self.services.buffer.backlog.trim(oldest_kept)
        self._untrimmed = {shard for shard, entry_id in oldest_kept.items() if entry_id != cursors[shard]}

    def _commit(self, piles: dict[Boot, _Pile], boots: list[Boot], now_us: int) -> None:
        ready = {boot: self._ready(piles[boot], boot, now_us) for boot in boots}
        devices = {device for device, _ in boots} if piles is self._live else set()
        with self.services.database.write() as connection:
            self._store(connection, piles, ready)
            self._store_beats(connection, devices)
        FRAMES_COMMITTED.inc(sum(map(len, ready.values())))
        receipts: defaultdict[str, list[Receipt]] = defaultdict(list)
        for boot, seqs in ready.items():
            pile = piles.pop(boot)
            self._analysed[boot].difference_update(seqs)
            for gateway in pile.gateways:
                receipts[gateway] += [Receipt(*boot, first, last) for first, last in RangeSet.of(seqs)]
            if left := {seq: pile.frames[seq] for seq in pile.frames.keys() - seqs}:
                oldest_us = min(arrived_us for _, arrived_us in left.values())
                due_us = min(pile.due_us + GATHER_US, oldest_us + LONGEST_WAIT_US)
                piles[boot] = _Pile(due_us, left, pile.gateways)
        for device in devices:
            self._beats.pop(device, None)
        self._send({gateway: Receipts(owed) for gateway, owed in receipts.items()})

    def _ready(self, pile: _Pile, boot: Boot, now_us: int) -> list[int]:
        analysed, frames = self._analysed[boot], pile.frames
        return [
            seq for seq in sorted(frames) if seq in analysed or now_us - frames[seq][1] >= ANALYSIS_WAIT_US
        ]

    def _store(self, connection: Connection, piles: dict[Boot, _Pile], ready: dict[Boot, list[int]]) -> None:
        ledger = blocks.lock_ledger(connection, ready.keys())
        packed: list[codec.Block] = []
        unseen: list[Frame] = []
        for boot, seqs in ready.items():
            stored, frames, analysed = ledger[boot], piles[boot].frames, self._analysed[boot]
            has_repeats = seqs and stored.within(seqs[0], seqs[-1])
            new = [seq for seq in seqs if seq not in stored] if has_repeats else seqs
            for first, last in RangeSet.of(new):
                stored.add(first, last)
            packed += codec.pack_frames([frames[seq][0] for seq in new])
            unseen += [frames[seq][0] for seq in new if seq not in analysed]
        blocks.add(connection, packed)
        blocks.save_ledger(connection, ledger)
        self._referrals.refer(connection, unseen)

    def _store_beats(self, connection: Connection, devices: Iterable[str]) -> None:
        blocks.add(
            connection, (block for each in devices for block in codec.pack_beats(self._beats.get(each, ())))
        )

    def _commit_leftovers(self) -> None:
        """A stream's last beats, and the monitor's word on its last frames, come after their commit."""
        gathering = {device for device, _ in self._live}
        if idle := self._beats.keys() - gathering:
            with self.services.database.write() as connection:
                self._store_beats(connection, idle)
            for device in idle:
                del self._beats[device]
        for boot, seqs in list(self._analysed.items()):
            if boot in self._live:
                oldest = min(self._live[boot].frames)
                self._analysed[boot] = {seq for seq in seqs if seq >= oldest}
            else:
                del self._analysed[boot]

    def _send(self, receipts: dict[str, Receipts]) -> None:
        by_shard: defaultdict[int, dict[str, Receipts]] = defaultdict(dict)
        for gateway, owed in receipts.items():
            by_shard[shard_of(gateway)][gateway] = owed
        self.services.buffer.receipts.append(by_shard)


def _next_turn_us(now_us: int, gateway_id: str) -> int:
    """Gateways take turns through the minute, which evens out the work and halves what waits in memory."""
    return now_us + GATHER_US - (now_us + shard_of(gateway_id) * GATHER_US // SHARD_COUNT) % GATHER_US

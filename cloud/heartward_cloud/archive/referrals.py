"""Refers frames that the live monitor has not analysed to review, and withdraws them if it then does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from sqlalchemy import Connection

from heartward_cloud.buffer.streams import RETENTION_S
from heartward_cloud.services import Services
from heartward_cloud.store import gaps
from heartward_cloud.store.blocks import Boot
from heartward_cloud.store.gaps import SETTLE_US, Gap
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import UNMEASURED, EcgFrame, Frame

# Frames this near share a gap: reviewing what lies between costs less than warming up again.
JOINED_US = 10 * US_PER_S
# The monitor goes back no further than this.
REACH_US = round(RETENTION_S * US_PER_S)


class _Referral(NamedTuple):
    gap: Gap
    boot: Boot
    seqs: set[int]
    made_us: int


class Referrals:
    """Review starts cold, so where the monitor has had every sample, its word alone should stand."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._recent: list[_Referral] = []

    def refer(self, connection: Connection, unseen: Iterable[Frame]) -> None:
        """Queue frames, given in order within each boot."""
        now_us = self._services.clock()
        streams: defaultdict[tuple[Boot, bool], list[Frame]] = defaultdict(list)
        for frame in unseen:
            if not isinstance(frame, UNMEASURED):
                streams[(frame.device, frame.boot), isinstance(frame, EcgFrame)].append(frame)
        made = [
            _Referral(gap, boot, seqs, now_us)
            for (boot, _), frames in streams.items()
            for gap, seqs in _spans(frames)
        ]
        gaps.add(connection, now_us, [each.gap for each in made])
        self._recent += [each for each in made if now_us - each.gap.end_us < REACH_US]

    def withdraw(self, analysed: Mapping[Boot, AbstractSet[int]]) -> None:
        """Take back each gap that review has not begun, if the monitor has now analysed all of it."""
        now_us, needless, kept = self._services.clock(), [], []
        for each in self._recent:
            if each.seqs <= analysed.get(each.boot, frozenset()):
                needless.append(each.gap)
            elif now_us - each.made_us < SETTLE_US:
                kept.append(each)
        if needless:
            with self._services.database.write() as connection:
                gaps.withdraw(connection, needless)
        self._recent = kept


def _spans(frames: Sequence[Frame]) -> Iterator[tuple[Gap, set[int]]]:
    """Cover frames with as few gaps as leave no long stretch inside that is not theirs."""
    device, has_ecg = frames[0].device, isinstance(frames[0], EcgFrame)
    start_us = end_us = frames[0].time_us
    seqs: set[int] = set()
    for frame in frames:
        if not start_us <= frame.time_us <= end_us + JOINED_US:
            yield Gap(device, start_us, end_us, has_ecg), seqs
            start_us, end_us, seqs = frame.time_us, frame.time_us, set()
        end_us = max(end_us, frame.end_us if isinstance(frame, EcgFrame) else frame.time_us + 1)
        seqs.add(frame.seq)
    yield Gap(device, start_us, end_us, has_ecg), seqs

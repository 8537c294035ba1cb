"""Reading what a device or patient has recorded: blocks from SQL, and the newest minute from Redis."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import ceil

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.buffer.streams import shard_of
from heartward_cloud.services import Services
from heartward_cloud.store import assignments, blocks, codec
from heartward_cloud.store.assignments import Assignment
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import EcgFrame, Frame, kind_of

VITAL_KINDS = ("spo2", "pressure", "temperature", "heart_rate")
# Closer than any two real beats: such a pair is one beat, analysed twice.
SAME_BEAT_US = 150_000


class History:
    """Serves one request. Redis is read before SQL, so a frame being archived is seen in at least one."""

    def __init__(self, services: Services, patient_id: str) -> None:
        self._services = services
        self._patient_id = patient_id
        self._tails: dict[int, list[Frame]] = {}

    def worn(self, start_us: int, end_us: int) -> list[Assignment]:
        """The patient's assignments that overlap a span."""
        with self._services.database.read() as connection:
            return assignments.search(
                connection, patient_id=self._patient_id, start_us=start_us, end_us=end_us
            )

    def frames(
        self, kinds: Sequence[str], start_us: int, end_us: int, worn: Sequence[Assignment] | None = None
    ) -> list[Frame]:
        """Give the frames of a span in time order, each sample once, with ECG cut to the span."""
        worn = self.worn(start_us, end_us) if worn is None else worn
        fresh = self._fresh_frames(kinds, worn)
        found: list[Frame] = []
        for assignment in worn:
            span = assignment.clip(start_us, end_us)
            own = {(frame.boot, frame.seq): frame for frame in fresh if frame.device == assignment.device_id}
            with self._services.database.snapshot() as connection:
                stored = blocks.read(connection, assignment.device_id, kinds, *span)
                archived = blocks.read_ledger(connection, {(assignment.device_id, boot) for boot, _ in own})
            frames = [frame for block in stored for frame in codec.unpack_frames(block)]
            frames += [
                frame
                for (boot, seq), frame in own.items()
                if seq not in archived.get((frame.device, boot), ())
            ]
            found += _within(frames, *span)
        return sorted(found, key=lambda frame: frame.time_us)

    def extent(self, kinds: Sequence[str], start_us: int, end_us: int) -> tuple[int, int] | None:
        """Give times at or shortly before the first and the last frame of a span, if it has any."""
        worn = self.worn(start_us, end_us)
        fresh = self._fresh_frames(kinds, worn)
        times_us: list[int] = []
        with self._services.database.read() as connection:
            for assignment in worn:
                span = assignment.clip(start_us, end_us)
                own = [frame for frame in fresh if frame.device == assignment.device_id]
                times_us += [frame.time_us for frame in _within(own, *span)]
                for kind in kinds:
                    stored = blocks.extent(connection, assignment.device_id, kind, *span)
                    times_us += [max(span[0], time_us) for time_us in stored or ()]
        return (min(times_us), max(times_us)) if times_us else None

    def summaries(self, start_us: int, end_us: int) -> list[tuple[int, dict[str, codec.Spread]]]:
        """Give each stored minute's spread of heart rate and vital signs."""
        with self._services.database.read() as connection:
            return [
                summary
                for each in assignments.search(
                    connection, patient_id=self._patient_id, start_us=start_us, end_us=end_us
                )
                for summary in blocks.read_summaries(
                    connection, each.device_id, [*VITAL_KINDS, codec.BEATS], *each.clip(start_us, end_us)
                )
            ]

    def ecg(self, start_us: int, end_us: int) -> list[EcgFrame]:
        """Give a span's ECG as unbroken runs."""
        frames = self.frames(["ecg"], start_us, end_us)
        return list(codec.ecg_runs(frame for frame in frames if isinstance(frame, EcgFrame)))

    def beats(self, start_us: int, end_us: int) -> list[tuple[int, str]]:
        """Give the time and label of each beat in a span."""
        worn = self.worn(start_us, end_us)
        fresh: list[codec.Beats] = []
        with suppress(*REDIS_OUTAGE):
            analyses = self._services.buffer.analyses.tail([shard_of(self._patient_id)])
            fresh = [beats for analysis in analyses for beats in analysis.beats]
        found: list[tuple[int, str]] = []
        for assignment in worn:
            first_us, last_us = assignment.clip(start_us, end_us)
            with self._services.database.read() as connection:
                stored = blocks.read(connection, assignment.device_id, [codec.BEATS], first_us, last_us)
            for beats in [*map(codec.unpack_beats, stored), *fresh]:
                if beats.device == assignment.device_id:
                    pairs = zip(beats.times_us, beats.labels, strict=True)
                    found += [pair for pair in pairs if first_us <= pair[0] < last_us]
        distinct: list[tuple[int, str]] = []
        for beat in sorted(found, key=lambda pair: pair[0]):
            if not distinct or beat[0] - distinct[-1][0] >= SAME_BEAT_US:
                distinct.append(beat)
        return distinct

    def _fresh_frames(self, kinds: Sequence[str], worn: Sequence[Assignment]) -> list[Frame]:
        devices = {assignment.device_id for assignment in worn}
        # A frame that came before its assignment went to its device's shard.
        shards = {shard_of(name) for name in (self._patient_id, *devices)}
        with suppress(*REDIS_OUTAGE):
            for shard in shards - self._tails.keys():
                entries = self._services.buffer.live.tail([shard])
                self._tails[shard] = [
                    frame for entry in entries for delivery in entry for frame in delivery.frames
                ]
        return [
            frame
            for shard in shards
            for frame in self._tails.get(shard, ())
            if frame.device in devices and kind_of(frame) in kinds
        ]


def _within(frames: Sequence[Frame], start_us: int, end_us: int) -> Iterator[Frame]:
    for frame in frames:
        if isinstance(frame, EcgFrame):
            if (part := cut(frame, start_us, end_us)) is not None:
                yield part
        elif start_us <= frame.time_us < end_us:
            yield frame


def cut(frame: EcgFrame, start_us: int, end_us: int) -> EcgFrame | None:
    """Keep the samples taken from `start_us` up to `end_us`, if there are any."""
    width = frame.bytes_per_count

    def first_at(time_us: int) -> int:
        # Sample times are rounded to microseconds, so one that rounds to the edge counts as on it.
        index = ceil((time_us - frame.time_us - 1) * frame.sample_rate_hz / US_PER_S)
        return min(max(index, 0), len(frame.counts) // width)

    first, last = first_at(start_us), first_at(end_us)
    if first >= last:
        return None
    time_us = frame.time_us + round(first * US_PER_S / frame.sample_rate_hz)
    return structs.replace(frame, time_us=time_us, counts=frame.counts[first * width : last * width])


def unbroken(frame: EcgFrame) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """Give the start and the microvolts of each stretch between missing samples."""
    microvolts = frame.microvolts()
    edges = np.flatnonzero(np.diff(~np.isnan(microvolts), prepend=False, append=False))
    for first, last in edges.reshape(-1, 2).tolist():
        yield frame.time_us + round(first * US_PER_S / frame.sample_rate_hz), microvolts[first:last]

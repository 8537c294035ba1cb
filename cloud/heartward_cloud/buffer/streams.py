"""Typed Redis streams, and the 64 shards that patients are spread over."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, Generic, TypeVar, cast

import msgspec
from redis import Redis

from heartward_cloud.buffer.client import is_cluster
from heartward_shared.clock import US_PER_S

SHARD_COUNT = 64
# A block's minute, and as much again for its commit or a restart. What is dropped unreceipted is resent.
RETENTION_S = 120.0
# A committed backlog stays this long, for a monitor that is waiting for some of it.
BACKLOG_KEPT_S = 3.0
# A shard gets about ten entries a second, so a reader that is behind catches up in steps of two seconds.
READ_COUNT = 20
START = "0-0"
FIELD = b"m"

Entry = TypeVar("Entry")
RawEntries = list[tuple[bytes, dict[bytes, bytes]]]


def shard_of(name: str) -> int:
    """The shard of a patient, or of a device that no patient wears."""
    return zlib.crc32(name.encode()) % SHARD_COUNT


def share_of(worker_index: int, worker_count: int) -> range:
    """The shards that a worker's ordinal gives it."""
    return range(worker_index, SHARD_COUNT, worker_count)


def shard_key(shard: int, name: str) -> str:
    """A shard's keys share a hash tag, which keeps them on one node of a cluster."""
    return f"heartward:{{{shard}}}:{name}"


def redis_now_us(redis: Redis) -> int:
    """The time by Redis's own clock."""
    seconds, microseconds = redis.time()
    return seconds * US_PER_S + microseconds


def id_before(redis: Redis, age_s: float) -> str:
    """The stream id of `age_s` ago, by Redis's own clock."""
    return f"{max(0, redis_now_us(redis) // 1000 - round(age_s * 1000))}-0"


def added_us(entry_id: str) -> int:
    """When an entry was added, by Redis's own clock."""
    return 1000 * int(entry_id.partition("-")[0])


def earlier_id(one: str, other: str) -> str:
    """The earlier of two stream ids, to the millisecond."""
    return min(one, other, key=added_us)


def is_behind(entries: Iterable[tuple[int, object]]) -> bool:
    """Whether a read was cut short in some shard."""
    return READ_COUNT in Counter(shard for shard, _ in entries).values()


class Streams(Generic[Entry]):
    """One stream for each shard, whose entries are MessagePack of one type."""

    def __init__(self, redis: Redis, name: str, kind: Any) -> None:
        self._redis = redis
        self._name = name
        self._decode = msgspec.msgpack.Decoder(kind).decode

    def append(self, entries: Mapping[int, Entry]) -> None:
        """Add an entry to each of some shards."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for shard, entry in entries.items():
                pipeline.xadd(shard_key(shard, self._name), {FIELD: msgspec.msgpack.encode(entry)})
            pipeline.execute()

    def read(self, cursors: dict[int, str], count: int | None = READ_COUNT) -> list[tuple[int, Entry]]:
        """Give what follows each shard's cursor, and move the cursors on."""
        return [(shard, entry) for shard, _, entry in self.read_with_ids(cursors, count)]

    def read_with_ids(self, cursors: dict[int, str], count: int | None) -> list[tuple[int, str, Entry]]:
        """The same, with each entry's id."""
        shards = {shard_key(shard, self._name).encode(): shard for shard in cursors}
        groups = [[key] for key in shards] if is_cluster(self._redis) else [list(shards)]
        with self._redis.pipeline(transaction=False) as pipeline:
            for keys in filter(None, groups):
                pipeline.xread({key: cursors[shards[key]] for key in keys}, count=count)
            replies = cast("list[list[tuple[bytes, RawEntries]]]", pipeline.execute())
        found: list[tuple[int, str, Entry]] = []
        for key, entries in chain.from_iterable(replies):
            shard = shards[key]
            cursors[shard] = entries[-1][0].decode()
            found += [(shard, entry_id.decode(), self._decode(fields[FIELD])) for entry_id, fields in entries]
        return found

    def tail(self, shards: Iterable[int]) -> list[Entry]:
        """Give all that these shards hold."""
        return [entry for _, entry in self.read(dict.fromkeys(shards, START), None)]

    def trim(self, oldest_kept: Mapping[int, str]) -> None:
        """Drop what comes before an id in each of some shards."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for shard, entry_id in oldest_kept.items():
                pipeline.xtrim(shard_key(shard, self._name), minid=entry_id, approximate=False)
            pipeline.execute()

"""Locks that keep an old and a new monitor off the same shard."""

import secrets
from collections.abc import Iterable

from redis import Redis

from heartward_cloud.buffer.streams import shard_key

# Several renewals long, and about what a new worker takes to start, so a kill costs no extra wait.
LEASE_MS = 3000
_HOLD = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return 1
"""


class ShardLocks:
    """One worker's claim on its shards."""

    def __init__(self, redis: Redis, shards: Iterable[int]) -> None:
        self._redis = redis
        self._shards = list(shards)
        self._holder = secrets.token_hex()

    def hold(self, lease_ms: int = LEASE_MS) -> set[int]:
        """Take or renew every lock that nobody else has, and say which those are."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for shard in self._shards:
                # A cluster's pipeline has no `eval`, but routes the command.
                command = ("EVAL", _HOLD, 1, shard_key(shard, "lock"), self._holder, lease_ms)
                pipeline.execute_command(*command)  # type: ignore[no-untyped-call]
            return {shard for shard, held in zip(self._shards, pipeline.execute(), strict=True) if held}

    def release(self) -> None:
        """Give the locks up: Redis deletes a key whose lease is zero."""
        self.hold(lease_ms=0)

"""The connection to Redis, or to a Redis Cluster."""

from typing import Any, cast

import hiredis
from redis import Redis, RedisCluster, exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from heartward_shared.errors import HeartwardError

# What an unreachable or full Redis raises, as against a wrong command.
REDIS_OUTAGE = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.OutOfMemoryError,
    exceptions.ClusterError,
    exceptions.RedisClusterException,
    exceptions.TryAgainError,
)
# Far above any command we send, and short enough that a worker soon notices a dead link.
TIMEOUT_S = 5.0
_CLUSTER = "+cluster"


class _Packer:
    """Hands a command straight to hiredis. redis-py's own packer first goes over each argument in Python."""

    def pack(self, name: str | bytes, *arguments: Any) -> list[bytes]:
        return [hiredis.pack_command((*name.split(), *arguments))]


def is_cluster(redis: object) -> bool:
    """A cluster takes no command whose keys have different hash tags."""
    return isinstance(redis, RedisCluster)


def memory_share(redis: Redis) -> float:
    """How much of its `maxmemory` the fullest node uses, or 0 if it has none."""
    nodes = [redis]
    if is_cluster(redis):
        cluster: Any = redis
        nodes = [cluster.get_redis_connection(node) for node in cluster.get_primaries()]
    memories = (cast("dict[str, int]", node.info("memory")) for node in nodes)
    return max((each["used_memory"] / each["maxmemory"] for each in memories if each["maxmemory"]), default=0)


def connect(url: str, password: str | None = None) -> Redis:
    """Make a client that fails fast: each worker has its own way of trying again.

    A scheme such as `redis+cluster` names any node of a cluster, which is asked for the others at once.
    """
    scheme, separator, rest = url.partition("://")
    kind: Any = RedisCluster if scheme.endswith(_CLUSTER) else Redis
    try:
        client: Redis = kind.from_url(
            scheme.removesuffix(_CLUSTER) + separator + rest,
            password=password,
            socket_timeout=TIMEOUT_S,
            socket_connect_timeout=TIMEOUT_S,
            retry=Retry(NoBackoff(), 0),
            command_packer=_Packer(),
        )
    except ValueError as error:
        raise HeartwardError(f"the Redis URL is not usable: {error}") from None
    except REDIS_OUTAGE as error:
        raise HeartwardError(f"the Redis Cluster cannot be reached: {error}") from None
    return client

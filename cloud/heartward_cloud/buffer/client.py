"""The connection to Redis."""

from typing import cast

from redis import Redis
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import OutOfMemoryError
from redis.exceptions import TimeoutError as RedisTimeoutError
from redis.retry import Retry

from heartward_shared.errors import HeartwardError

# What an unreachable or full Redis raises, as against a wrong command.
REDIS_OUTAGE = (RedisConnectionError, RedisTimeoutError, OutOfMemoryError)
# Far above any command we send, and short enough that a worker soon notices a dead link.
TIMEOUT_S = 5.0


def memory_share(redis: Redis) -> float:
    """How much of its `maxmemory` Redis uses, or 0 if it has none."""
    memory = cast("dict[str, int]", redis.info("memory"))
    return memory["used_memory"] / memory["maxmemory"] if memory["maxmemory"] else 0


def connect(url: str, password: str | None = None) -> Redis:
    """Make a client that fails fast: each worker has its own way of trying again."""
    try:
        return Redis.from_url(
            url,
            password=password,
            socket_timeout=TIMEOUT_S,
            socket_connect_timeout=TIMEOUT_S,
            retry=Retry(NoBackoff(), 0),
        )
    except ValueError as error:
        raise HeartwardError(f"the Redis URL is not usable: {error}") from None

"""Typed Redis hashes."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar, cast

import msgspec
from redis import Redis

Value = TypeVar("Value")


class Table(Generic[Value]):
    """A hash whose values are MessagePack of one type."""

    def __init__(self, redis: Redis, name: str, kind: Any) -> None:
        self.key = f"heartward:{name}"
        self._redis = redis
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._last_read: dict[bytes, tuple[bytes, str, Value]] = {}

    def put(self, values: Mapping[str, Value]) -> None:
        """Set some fields."""
        if values:
            self._redis.hset(
                self.key, mapping={name: msgspec.msgpack.encode(each) for name, each in values.items()}
            )

    def get(self, name: str) -> Value | None:
        """Read one field."""
        return self.some([name]).get(name)

    def some(self, names: Sequence[str]) -> dict[str, Value]:
        """Read those of these fields that exist."""
        values = cast("list[bytes | None]", self._redis.hmget(self.key, names)) if names else []
        return {
            name: self._decode(each) for name, each in zip(names, values, strict=True) if each is not None
        }

    def all(self) -> dict[str, Value]:
        """Read every field. Leave the values as they are: the next call gives those again that still hold."""
        before, now = self._last_read, {}
        for name, raw in cast("dict[bytes, bytes]", self._redis.hgetall(self.key)).items():
            known = before.get(name)
            now[name] = known if known and known[0] == raw else (raw, name.decode(), self._decode(raw))
        self._last_read = now
        return {name: value for _, name, value in now.values()}

    def remove(self, names: Sequence[str]) -> None:
        """Drop some fields."""
        if names:
            self._redis.hdel(self.key, *names)

"""The backup's format: named, compressed parts, written and read in one pass so that it can be piped."""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from typing import IO

import zstandard

from heartward_shared.errors import HeartwardError

_MAGIC = b"Heartward backup 1\n"
# The lengths of a part's name and content. A part with no name ends the file.
_HEADER = struct.Struct("<HI")
_CHECK_BYTES = 16

Part = tuple[str, bytes]


def write_parts(parts: Iterable[Part], out: IO[bytes]) -> None:
    """Write the parts, each followed by a digest of the whole file up to there."""
    digest = hashlib.blake2b(digest_size=_CHECK_BYTES)

    def write(name: bytes, content: bytes) -> None:
        record = _HEADER.pack(len(name), len(content)) + name + content
        digest.update(record)
        out.write(record + digest.digest())

    out.write(_MAGIC)
    for name, content in parts:
        write(name.encode(), zstandard.compress(content, 1))
    write(b"", b"")
    out.flush()


def read_parts(source: IO[bytes]) -> Iterator[Part]:
    """Give each part once it is known to be intact, and fail unless the end is reached."""
    digest = hashlib.blake2b(digest_size=_CHECK_BYTES)

    def read(size: int) -> bytes:
        if len(content := source.read(size)) < size:
            raise HeartwardError("the backup is cut short or damaged")
        return content

    if source.read(len(_MAGIC)) != _MAGIC:
        raise HeartwardError("this is not a backup that `heartward admin backup` made")
    while True:
        header = read(_HEADER.size)
        name, content = map(read, _HEADER.unpack(header))
        digest.update(header + name + content)
        if read(_CHECK_BYTES) != digest.digest():
            raise HeartwardError("the backup is damaged")
        if not name:
            return
        yield name.decode(), zstandard.decompress(content)

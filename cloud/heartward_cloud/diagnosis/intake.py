"""Decode an upload in a process of its own, so that neither its cost nor a crash reaches the API."""

import asyncio
import sys

import msgspec

from heartward_cloud.diagnosis.upload import Decoded, Upload
from heartward_cloud.errors import InvalidError

# The largest study takes about ten core-seconds, and runs at low priority on a machine that may be busy.
DECODE_TIMEOUT_S = 300
_DECODER = f"{__package__}.decoder"


async def decode(upload: Upload) -> Decoded:
    """Turn an upload into what is stored, or raise `InvalidError` with the cause."""
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-Pm",
        _DECODER,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        pass_fds=[file.descriptor for file in upload.files],
    )
    try:
        async with asyncio.timeout(DECODE_TIMEOUT_S):
            output, _ = await process.communicate(msgspec.msgpack.encode(upload))
    except TimeoutError:
        raise InvalidError(f"the files were not decoded within {DECODE_TIMEOUT_S} s") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise InvalidError(
            "the decoder stopped on these files: they are damaged, or too large for its memory"
        )
    answer: Decoded | str = msgspec.msgpack.decode(output, type=Decoded | str)
    if isinstance(answer, str):
        raise InvalidError(answer)
    return answer

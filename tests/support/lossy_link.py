"""A TCP link on loopback that can go silent."""

import asyncio
from contextlib import suppress

from heartward_shared.loop_thread import LoopThread
from heartward_shared.ports import LOOPBACK


class LossyLink:
    """Forwards `port` to the target. While `silent`, bytes vanish and no connection is closed.

    A connection that lost bytes never carries any again, as TCP would not deliver around a hole.
    """

    def __init__(self, target_port):
        self.silent = False
        self._target_port = target_port
        self._connections = set()

    def __enter__(self):
        self._thread = LoopThread("lossy link")
        self._server = self._run(asyncio.start_server(self._serve, LOOPBACK, 0))
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    def __exit__(self, *exception):
        self._run(self._stop())
        self._thread.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._thread.loop).result()

    async def _stop(self):
        self._server.close()
        await asyncio.sleep(0.05)
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections)

    async def _serve(self, near_reader, near_writer):
        self._connections.add(asyncio.current_task())
        writers = [near_writer]
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection(LOOPBACK, self._target_port)
            writers.append(far_writer)
            await asyncio.gather(self._pump(near_reader, far_writer), self._pump(far_reader, near_writer))
        for writer in writers:
            writer.transport.abort()

    async def _pump(self, reader, writer):
        holed = False
        with suppress(OSError):
            while chunk := await reader.read(65536):
                holed |= self.silent
                if not holed:
                    writer.write(chunk)
                    await writer.drain()
        if not (holed or self.silent):
            writer.close()

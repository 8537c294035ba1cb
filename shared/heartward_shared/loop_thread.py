"""An event loop on a thread of its own, which many connections can share."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


class LoopThread:
    """Runs from when it is made until `close`."""

    def __init__(self, name: str = "transport") -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name=name, daemon=True)
        self._thread.start()

    @property
    def is_current(self) -> bool:
        """Whether the caller is on this thread."""
        return threading.get_ident() == self._thread.ident

    def submit(self, function: Callable[..., object], *args: object) -> None:
        """Run a function on the thread without waiting for it."""
        if self.is_current:
            function(*args)
        else:
            self.loop.call_soon_threadsafe(function, *args)

    def call(self, function: Callable[[], T]) -> T:
        """Run a function on the thread, and give its result or raise its error."""
        if self.is_current:
            return function()
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(function())
            except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
                result.set_exception(error)

        self.loop.call_soon_threadsafe(run)
        return result.result()

    def close(self) -> None:
        """Stop the thread."""
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


class Ticker:
    """Calls a function at an interval, even after it has raised. Use it on the loop's own thread."""

    def __init__(self, loop: asyncio.AbstractEventLoop, interval_s: float, tick: Callable[[], None]) -> None:
        self._loop = loop
        self._interval_s = interval_s
        self._tick = tick
        self._timer = loop.call_later(interval_s, self._run)

    def _run(self) -> None:
        self._timer = self._loop.call_later(self._interval_s, self._run)
        self._tick()

    def cancel(self) -> None:
        """Stop ticking."""
        self._timer.cancel()

"""Runs a command until it is told to stop."""

import asyncio
import signal
from collections.abc import Coroutine
from contextlib import suppress
from threading import Event
from typing import Any

from heartward.logs import log_to_stderr
from heartward_shared.errors import HeartwardError


def stop_event() -> Event:
    """Log to standard error, and give an event that SIGINT or SIGTERM sets."""
    log_to_stderr()
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """Log to standard error, and cancel the work on SIGINT or SIGTERM so that it can tidy up."""
    log_to_stderr()

    async def supervise() -> None:
        task = asyncio.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    try:
        asyncio.run(supervise())
    except* HeartwardError as errors:
        raise errors.exceptions[0] from None

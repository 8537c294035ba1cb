"""A progress bar on the terminal, for files long enough to wait for."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from heartward.holter.text import printable
from heartward_shared.formats import Recording

if TYPE_CHECKING:
    from rich.progress import Progress

# Anything smaller or shorter is done before a bar could be read.
_LARGE_BYTES = 10_000_000
_LONG_S = 1200


class FileProgress:
    """Pulses while a large file is opened, fills as its signal is analysed, and leaves no trace."""

    def __init__(self, file: str) -> None:
        self._path = Path(file)
        self._bar: Progress | None = None

    def __enter__(self) -> Self:
        try:
            if self._path.stat().st_size > _LARGE_BYTES:
                self._show()
        except OSError:
            pass  # The reader names the fault.
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def follow(self, recording: Recording) -> Iterator[NDArray[np.float64]]:
        """Give the recording's chunks, moving the bar after each."""
        if recording.duration_s > _LONG_S:
            self._show()
        for chunk in recording.microvolt_chunks():
            yield chunk
            if self._bar:
                self._bar.update(self._bar.task_ids[0], total=recording.sample_count, advance=len(chunk))

    def _show(self) -> None:
        if self._bar or not sys.stderr.isatty():
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._bar.add_task(escape(printable(self._path.name)), total=None)
        self._bar.start()

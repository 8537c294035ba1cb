"""Cloud processes forked from one that has imported what they share, which halves the demo's start."""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path

import psutil
from setproctitle import setproctitle

from heartward.main import main

SHARED_MODULES = [__name__, "heartward_cloud.services", "heartward_cloud.monitor.live"]


def prepare_forks() -> None:
    """Begin the shared imports in the background."""
    # A dozen processes share the cores, so more threads in each would only contend.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    forkserver.set_forkserver_preload(SHARED_MODULES)
    forkserver.ensure_running()


def end_forks() -> None:
    """Kill all children that are left. The fork server would outlast this process by a moment."""
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            child.kill()


class ForkedCommand:
    """A `heartward` subcommand in a process of its own, handled as `subprocess.Popen` is."""

    def __init__(
        self, arguments: Sequence[str], environment: Mapping[str, str], log: Path, group: int
    ) -> None:
        self._process = multiprocessing.get_context("forkserver").Process(
            target=_run, args=(arguments, environment, log, group)
        )
        self._process.start()
        self.pid = self._process.pid or 0

    def poll(self) -> int | None:
        """The exit status, or None while it runs."""
        return self._process.exitcode

    def wait(self, timeout: float | None = None) -> int:
        """Wait for the exit status."""
        self._process.join(timeout)
        if (status := self._process.exitcode) is None:
            raise subprocess.TimeoutExpired("heartward", timeout or 0)
        return status

    def terminate(self) -> None:
        """Send SIGTERM."""
        self._process.terminate()

    def kill(self) -> None:
        """Send SIGKILL."""
        self._process.kill()


def _run(arguments: Sequence[str], environment: Mapping[str, str], log: Path, group: int) -> None:
    os.setpgid(0, group)
    with log.open("ab") as output:
        os.dup2(output.fileno(), sys.stdout.fileno())
        os.dup2(output.fileno(), sys.stderr.fileno())
    os.environ.update(environment)
    sys.argv = ["heartward", *arguments]
    setproctitle(" ".join(sys.argv))
    main()

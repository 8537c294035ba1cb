"""Child processes that are started again when they die, and never outlive the launcher."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from heartward.launcher.forking import ForkedCommand

# The first restart is immediate. A child that keeps dying waits longer each time, up to the cap.
RESTART_DELAYS_S = (0.0, 0.5, 1.0, 2.0, 5.0)
# A child that lasted this long was not failing at its start.
STEADY_S = 5.0
# Time to finish a write before being killed. Being killed loses nothing either.
STOP_GRACE_S = 3.0
# Past this, the log is set aside and begun again, so that two files bound its size.
MAX_LOG_BYTES = 20_000_000

# The guard leads the child's process group and waits on a pipe from the launcher. The kernel closes
# that pipe however the launcher ends, and the guard then kills the child and all that it started.
_GUARD = ("/bin/sh", "-c", "read _; kill -s KILL 0")


# Starts a process, given its log and the process group to join.
Spawn = Callable[[Path, int], "subprocess.Popen[bytes] | ForkedCommand"]


def run_program(command: Sequence[str | Path], log: Path, group: int) -> "subprocess.Popen[bytes]":
    """With its command bound, a `Spawn` for any program."""
    with log.open("ab") as output:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=group
        )


class Child:
    """One named process, with its output in a log file."""

    def __init__(self, name: str, spawn: Spawn, logs: Path) -> None:
        self.name = name
        self.log = logs / f"{name}.log"
        self.deaths = 0
        self._quick_deaths = 0
        self._restart_at_s: float | None = None
        self._spawn = spawn
        self._start()

    @property
    def pid(self) -> int:
        """The process's id, which changes with each restart."""
        return self._process.pid

    def tend(self) -> int | None:
        """Start the child again if that is due. Returns its exit status once for each death."""
        self._bound_log()
        now_s = time.monotonic()
        if self._restart_at_s is not None:
            if now_s >= self._restart_at_s:
                self._start()
            return None
        status = self._process.poll()
        if status is not None:
            self._kill_group()
            self.deaths += 1
            self._quick_deaths = self._quick_deaths + 1 if now_s - self._started_s < STEADY_S else 0
            self._restart_at_s = now_s + RESTART_DELAYS_S[min(self._quick_deaths, len(RESTART_DELAYS_S) - 1)]
        return status

    def last_words(self) -> str:
        """The last line of the log."""
        return self.log.read_text(errors="replace").strip().rpartition("\n")[2]

    def ask_to_stop(self) -> None:
        """Send SIGTERM without waiting."""
        self._process.terminate()

    def end(self, deadline_s: float) -> None:
        """Wait for the child until the monotonic clock reads `deadline_s`, then kill what is left."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0.0, deadline_s - time.monotonic()))
        if self._restart_at_s is None:
            self._kill_group()

    def _start(self) -> None:
        self._guard = subprocess.Popen(
            _GUARD,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._process = self._spawn(self.log, self._guard.pid)
        self._started_s = time.monotonic()
        self._restart_at_s = None

    def _kill_group(self) -> None:
        # The guard is not yet waited for, so its id cannot have passed to another group.
        with suppress(ProcessLookupError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._process.kill()  # A fork may not have joined the group yet.
        self._guard.communicate()
        self._process.wait()

    def _bound_log(self) -> None:
        with suppress(OSError):  # A full disk or a deleted log must not stop the restarts.
            if self.log.stat().st_size > MAX_LOG_BYTES:
                self.log.with_suffix(".old.log").write_bytes(self.log.read_bytes())
                os.truncate(self.log, 0)


def stop_all(children: Sequence[Child]) -> None:
    """Stop the children together."""
    for child in children:
        child.ask_to_stop()
    deadline_s = time.monotonic() + STOP_GRACE_S
    for child in children:
        child.end(deadline_s)

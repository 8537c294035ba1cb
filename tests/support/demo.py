"""`heartward demo` as its user runs it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import numpy as np
import psutil

from tests.support.api_reader import ApiReader
from tests.support.waiting import wait_for

HEARTWARD = [sys.executable, "-P", "-m", "heartward"]


class Demo:
    def __init__(self, process, ready):
        self.process = process
        self.url, self.token, self.pids = ready["url"], ready["token"], ready["pids"]
        self.passwords, self.folder = ready["passwords"], ready["data_dir"]
        self.api = ApiReader(self.url, self.token)

    def stop(self, signal_number=signal.SIGINT):
        """Signal the launcher, see that all it started ends too, and give its exit status."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        self.process.send_signal(signal_number)
        status = self.process.wait(60)
        wait_for(lambda: not any(map(is_alive, family)), "every process to end", timeout_s=10)
        return status


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def running_demo(*options, environment=None, cwd=None):
    command = [*HEARTWARD, "demo", "--json", "--port=0", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | (environment or {}), cwd=cwd
    ) as process:
        try:
            line = process.stdout.readline()
            assert line, "the demo did not start"
            demo = Demo(process, json.loads(line))
            with demo.api:
                yield demo
        finally:
            process.terminate()


def write_record(header, counts, sample_rate_hz, counts_per_mv):
    """Save one lead as a WFDB record."""
    samples = header.with_suffix(".dat")
    np.asarray(counts, "<i2").tofile(samples)
    checksum = np.sum(counts).astype(np.int16)
    header.write_text(
        f"{header.stem} 1 {sample_rate_hz} {len(counts)}\n"
        f"{samples.name} 16 {counts_per_mv}(0)/mV 16 0 {counts[0]} {checksum} 0 II\n"
    )
    return header

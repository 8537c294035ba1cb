"""Takes the cores away from the cloud for a while, which puts it past its capacity."""

import os
import subprocess
import sys
import time

from heartward_shared.clock import US_PER_S

AFTER_S, FOR_S = 20, 60
# Leaves each of the cloud's processes under a tenth of a core, when all are busy.
HOGS_PER_CORE = 10
# Each ends by itself, whatever becomes of the benchmark.
_HOG = f"import time\nend_s = time.monotonic() + {FOR_S}\nwhile time.monotonic() < end_s: pass"


def overload():
    """Give the times at which the overload began and ended."""
    time.sleep(AFTER_S)
    began_s = time.time()
    count = HOGS_PER_CORE * len(os.sched_getaffinity(0))
    for hog in [subprocess.Popen([sys.executable, "-IS", "-c", _HOG]) for _ in range(count)]:
        hog.wait()
    return began_s, time.time()


def recovery(began_s, ended_s, lags, stalls):
    """How soon the cloud said that it was behind, and how soon afterwards it no longer was."""
    raised_s = [each.raised_us / US_PER_S - began_s for each in stalls]
    cleared_s = [each.ended_us and each.ended_us / US_PER_S - ended_s for each in stalls]
    return {
        "overload_s": round(ended_s - began_s),
        "worst_lag_s": round(max(lags.lags_s), 1),
        "stalled_alert_after_s": round(min(raised_s), 1) if stalls else None,
        "caught_up_after_s": round(max(0, lags.last_late_s - ended_s), 1),
        "stalled_alerts_ended_after_s": round(max(cleared_s), 1)
        if stalls and None not in cleared_s
        else None,
    }

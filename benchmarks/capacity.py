"""How many patients this machine's cloud carries, with every model on and every sample in PostgreSQL.

    python benchmarks/capacity.py --patients 2000 --seconds 600 --json
    python benchmarks/capacity.py --patients 500 --backlog     # and an hour of 32 more patients, late
    python benchmarks/capacity.py --patients 2000 --seconds 180 --overload  # the cores taken for a minute
    python benchmarks/capacity.py                              # search for the limit, and for the peer's

It needs MIT-BIH and cudb (see `heartward data`), and the search needs the `bench` extra.
"""

import argparse
import gc
import json
import logging
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAX_PATIENTS, MAX_SECONDS = 20_000, 7200
# The search ends when the most that was held is this near the least that was not.
SEARCH_PRECISION = 0.1
TRIAL_FIELDS = (
    "patients",
    "p99_lag_s",
    "lost_samples",
    "missed_alerts",
    "never_alerted",
    "analysis_stalled_alerts",
    "cores_used",
    "cloud_memory_mb",
)


def is_held(figures):
    from benchmarks.load.outcome import MAX_LAG_S

    lag_s = figures["p99_lag_s"]
    faults = figures.get("lost_samples") or figures.get("missed_alerts")
    return lag_s is not None and lag_s < MAX_LAG_S and not faults


def search(trial, patients):
    """Double, then bisect. Gives the figures of the most patients that were held."""
    best, failed = {"patients": 0}, None
    while 0 < patients <= MAX_PATIENTS:
        figures = trial(patients)
        print(
            ", ".join(f"{name} {figures[name]}" for name in TRIAL_FIELDS if name in figures), file=sys.stderr
        )
        best, failed = (figures, failed) if is_held(figures) else (best, patients)
        if failed and failed - best["patients"] <= max(1, SEARCH_PRECISION * failed):
            break
        patients = (best["patients"] + failed) // 2 if failed else 2 * patients
    return best


def main():
    # Run as a script, this has only its own folder on the path.
    sys.path[0] = str(ROOT)
    from benchmarks.load import overload
    from benchmarks.load.baseline import run_baseline
    from benchmarks.load.trial import run

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--patients", type=int)
    parser.add_argument("--seconds", type=int, default=90)
    parser.add_argument("--backlog", action="store_true")
    parser.add_argument("--overload", action="store_true")
    parser.add_argument("--baseline", action="store_true", help="run only the peer")
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("HEARTWARD_DATA", ROOT.parent / "shared/data")
    )
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # Each gateway would say that the broker is still starting.
    gc.set_threshold(100_000)
    if not 0 < (options.patients or 1) <= MAX_PATIENTS or not 10 <= options.seconds <= MAX_SECONDS:
        parser.error(f"give 1 to {MAX_PATIENTS} patients and 10 to {MAX_SECONDS} seconds")
    if options.overload and options.seconds < (least_s := 2 * (overload.AFTER_S + overload.FOR_S)):
        parser.error(f"--overload needs {least_s} seconds or more, to show the catching up")
    if not (options.data / "mitdb").is_dir():
        parser.error(f"{options.data} has no mitdb: set HEARTWARD_DATA")

    def ours(patients):
        return run(options.data, patients, options.seconds, options.backlog, options.overload)

    def peer(patients):
        return run_baseline(options.data, patients, options.seconds)

    if options.patients:
        figures = (peer if options.baseline else ours)(options.patients)
    elif options.baseline:
        figures = search(peer, 200)
    else:
        figures = search(ours, 4000) | {"baseline": search(peer, 200)}
    lines = [f"{name:28} {value}" for name, value in figures.items()]
    print(json.dumps(figures) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()

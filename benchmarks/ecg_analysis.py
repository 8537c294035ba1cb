"""The ECG analysis beside its peers: speed on one core, and missed and false beats with and without noise.

pip install -e '.[bench]'
HEARTWARD_DATA=DIR python benchmarks/ecg_analysis.py speed
HEARTWARD_DATA=DIR python benchmarks/ecg_analysis.py beats [DETECTOR]...
"""

import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path

import neurokit2
import numpy as np
import openecg
import sleepecg
from wfdb.processing import xqrs_detect

from heartward_analysis.ecg import EcgAnalyser, analyse_ecg
from heartward_analysis.ecg.layout import Times
from heartward_training.ecg.databases import DS2, records
from heartward_training.ecg.noise_stress import with_electrode_motion
from heartward_training.ecg.scoring import confusion

DATA_DIR = Path(os.environ["HEARTWARD_DATA"])
RATE_HZ = 360
PATIENTS, STEPS = 1000, 20
WINDOW_S = 10
# Each speed is the best of this many runs, since others' load on a machine only ever slows it.
RUNS = 3


def neurokit_beats(millivolts: Times) -> Times:
    cleaned = neurokit2.ecg_clean(millivolts, sampling_rate=RATE_HZ)
    return neurokit2.ecg_peaks(cleaned, sampling_rate=RATE_HZ)[1]["ECG_R_Peaks"]


DETECTORS: dict[str, Callable[[Times], Times]] = {
    "Heartward": lambda millivolts: analyse_ecg(1000 * millivolts, RATE_HZ).beat_times_s * RATE_HZ,
    "wfdb XQRS": lambda millivolts: xqrs_detect(millivolts, RATE_HZ, verbose=False),
    "openecg": lambda millivolts: openecg.detect_qrs(millivolts, RATE_HZ),
    "sleepecg": lambda millivolts: sleepecg.detect_heartbeats(millivolts, RATE_HZ),
    "NeuroKit2": neurokit_beats,
}


def report(name: str, signal_s: float, work: Callable[[], object]) -> None:
    spent_s = []
    for _ in range(RUNS):
        started_s = time.process_time()
        work()
        spent_s.append(time.process_time() - started_s)
    print(f"{name}: {signal_s / min(spent_s):,.0f} s of ECG per core-second", flush=True)


def speed() -> None:
    leads = [record.leads()[0][0] for record in records(DATA_DIR, "mitdb")]
    windows = [lead[: WINDOW_S * RATE_HZ] / 1000 for lead in leads[:8]]
    signal_s = WINDOW_S * len(windows)
    report(
        "NeuroKit2 ecg_process", signal_s, lambda: [neurokit2.ecg_process(one, RATE_HZ) for one in windows]
    )
    report("NeuroKit2 beats alone", 10 * signal_s, lambda: [neurokit_beats(one) for one in 10 * windows])
    live(leads)
    subprocess.run([sys.executable, Path(__file__).with_name("long_recordings.py"), "24", "wfdb"], check=True)


def live(leads: list[Times]) -> None:
    analyser = EcgAnalyser()
    streams = {}
    for patient in range(PATIENTS):
        analyser.open(str(patient), RATE_HZ)
        lead = leads[patient % len(leads)][patient * RATE_HZ :]
        streams[str(patient)] = iter(lead[: RUNS * STEPS * RATE_HZ].reshape(-1, RATE_HZ))

    def steps() -> None:
        for _ in range(STEPS):
            for key, stream in streams.items():
                analyser.feed(key, next(stream))
            analyser.step()

    report(f"Heartward, {PATIENTS} live patients in 1 s steps", PATIENTS * STEPS, steps)


def beats(*names: str) -> None:
    test = [record for record in records(DATA_DIR, "mitdb") if record.name in DS2]
    sets = {
        "DS2": [(record.labels(), record.leads()[0][0] / 1000) for record in test],
        "DS2 in noise": [(one.labels(), with_electrode_motion(one, DATA_DIR)[0] / 1000) for one in test],
    }
    for name, (title, leads) in product(names or DETECTORS, sets.items()):
        errors = 0
        for labels, millivolts in leads:
            times_s = np.asarray(DETECTORS[name](millivolts)) / RATE_HZ
            counts = confusion(labels, times_s, "N" * len(times_s), len(millivolts) / RATE_HZ)
            errors += sum(count for pair, count in counts.items() if "-" in pair)
        print(f"{name}, {title}: {errors:,} missed and false beats", flush=True)


if __name__ == "__main__":
    # The peers warn on every short window.
    warnings.simplefilter("ignore")
    {"speed": speed, "beats": beats}[sys.argv[1]](*sys.argv[2:])

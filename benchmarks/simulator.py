"""What simulated patients cost: making their frames, and the whole `heartward simulate ward` process.

python benchmarks/simulator.py [PATIENTS]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from heartward_simulators.scenario import Scenario
from heartward_simulators.source import TICKS_PER_S, tick_frames
from heartward_simulators.synthetic import SyntheticPatient
from heartward_simulators.ward import plan_ward

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.waiting import wait_for
from tests.support.ward import Ward

SIGNAL_S = 900
MEASURE_S = 30


def frames_us_per_patient_second() -> float:
    """Over the demo's patients, arrhythmias included."""
    ward = plan_ward()
    start_s = time.process_time()
    for patient in ward:
        assert isinstance(patient.source, Scenario)
        source, devices = SyntheticPatient(patient.source), patient.devices
        for tick in range(SIGNAL_S * TICKS_PER_S):
            list(tick_frames(source, devices, 0, tick))
    return 1e6 * (time.process_time() - start_s) / SIGNAL_S / len(ward)


def process_cost(patients: int) -> tuple[float, float]:
    """Cores and megabytes, while streaming to a real gateway that receipts at once."""
    devices = [device for patient in plan_ward(patients) for device in patient.devices.values()]
    with tempfile.TemporaryDirectory() as folder, Ward(Path(folder)) as ward:
        ward.admit(*devices)
        ward.gateway()
        for device in devices:
            ward.credential(device).save(Path(folder, f"{device}.json"))
        command = [sys.executable, "-m", "heartward", "simulate", "ward", f"--patients={patients}"]
        command += [f"--credentials={folder}", f"--state-dir={folder}/simulator"]
        with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                wait_for(lambda: len({f.device for f in ward.cloud.frames()}) == len(devices), interval_s=1)
                before_s = sum(process.cpu_times()[:2])
                time.sleep(MEASURE_S)
                return (sum(process.cpu_times()[:2]) - before_s) / MEASURE_S, process.memory_info().rss / 1e6
            finally:
                process.terminate()


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    print(f"frames: {frames_us_per_patient_second():.0f} µs of CPU per patient-second")
    print("process, {} patients: {:.2f} cores, {:.0f} MB".format(count, *process_cost(count)))

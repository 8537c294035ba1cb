"""Replay real vital signs through the default limits: breaches caught, alerts per patient-day, and speed.

Run as `python benchmarks/vital_alerts.py`, with HEARTWARD_DATA set.
"""

import csv
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from heartward_analysis.findings import AlertRaised
from heartward_analysis.vitals import VitalsWatch
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import HeartRateFrame, PressureFrame, Spo2Frame, TemperatureFrame, VitalFrame

SUSTAINED_S = 20
# Written out apart from the code under test: a column, its breach, and the alerts that count as catching it.
BREACHES: tuple[tuple[str, Callable[[float], bool], set[AlertKind]], ...] = (
    ("SpO2", lambda value: value < 90, {AlertKind.LOW_SPO2, AlertKind.SEVERE_DESATURATION}),
    ("SpO2", lambda value: value < 85, {AlertKind.SEVERE_DESATURATION}),
    ("HR", lambda value: value < 50, {AlertKind.BRADYCARDIA, AlertKind.EXTREME_BRADYCARDIA}),
    ("HR", lambda value: value < 40, {AlertKind.EXTREME_BRADYCARDIA}),
    ("HR", lambda value: value > 120, {AlertKind.TACHYCARDIA, AlertKind.EXTREME_TACHYCARDIA}),
    ("HR", lambda value: value > 140, {AlertKind.EXTREME_TACHYCARDIA}),
)

Row = dict[str, float]


@dataclass
class Score:
    """Totals over a database."""

    days: float = 0.0
    crossings: int = 0
    sustained: int = 0
    caught: int = 0
    alerts: Counter[AlertKind] = field(default_factory=Counter)


def read_rows(path: Path, delimiter: str) -> list[Row]:
    """Read a table of readings, leaving out those that are missing."""
    with path.open(newline="") as file:
        rows = csv.DictReader(file, delimiter=delimiter, skipinitialspace=True)
        return [{name: float(text) for name, text in row.items() if text != "NaN"} for row in rows]


def frames_of(row: Row, time_s: int) -> Iterator[VitalFrame]:
    """The frames that sensors would have sent."""
    origin = ("replay", 0, 0, time_s * US_PER_S)
    if "HR" in row:
        yield HeartRateFrame(*origin, row["HR"])
    for name in {"SpO2", "O2Sat"} & row.keys():
        yield Spo2Frame(*origin, row[name])
    if "SBP" in row:
        yield PressureFrame(*origin, row["SBP"], row.get("DBP", math.nan))
    if "Temp" in row:
        yield TemperatureFrame(*origin, row["Temp"])


def replay(rows: list[Row], interval_s: int, score: Score) -> list[set[AlertKind]]:
    """Count one patient's alerts, and give those that are open after each row."""
    watch, active, history = VitalsWatch(), set[AlertKind](), []
    for index, row in enumerate(rows):
        for frame in frames_of(row, index * interval_s):
            for change in watch.observe(frame):
                active ^= {change.kind}
                if isinstance(change, AlertRaised):
                    score.alerts[change.kind] += 1
        history.append(set(active))
    score.days += len(rows) * interval_s / 86_400
    return history


def score_streams(patients: Iterable[list[Row]]) -> Score:
    """Score readings taken each second. A sustained breach is caught if its alert is open after 20 s."""
    score = Score()
    for rows in patients:
        history = replay(rows, 1, score)
        for column, breaches, kinds in BREACHES:
            start = 0
            for breached, run in groupby(breaches(row.get(column) or math.nan) for row in rows):
                length = len(list(run))
                score.crossings += breached
                if breached and length >= SUSTAINED_S:
                    score.sustained += 1
                    score.caught += bool(kinds & history[start + SUSTAINED_S - 1])
                start += length
    return score


def bidmc_patients(data_dir: Path) -> list[list[Row]]:
    """BIDMC's numerics, a row each second."""
    return [read_rows(path, ",") for path in sorted(data_dir.glob("bidmc/**/*_Numerics.csv"))]


def describe(name: str, score: Score) -> None:
    """Print the alert rate, in all and by kind."""
    total = score.alerts.total()
    print(f"{name}: {total} alerts in {score.days:.2f} patient-days, {total / score.days:.1f} a patient-day")
    for kind, count in score.alerts.most_common():
        print(f"  {kind:22}{count:5}{count / score.days:8.2f}")


def main() -> None:
    """Print every figure."""
    data_dir = Path(os.environ["HEARTWARD_DATA"])
    patients = bidmc_patients(data_dir)
    score = score_streams(patients)
    describe("bidmc", score)
    print(
        f"  {score.caught} of {score.sustained} sustained breaches caught; {score.crossings} limit crossings"
    )

    hourly = Score()
    for path in sorted(data_dir.glob("cinc2019/**/*.psv")):
        replay(read_rows(path, "|"), 3600, hourly)
    if hourly.days:
        describe("cinc2019", hourly)

    streams = [
        [frame for second, row in enumerate(rows) for frame in frames_of(row, second)] for rows in patients
    ]
    started = time.process_time()
    for frames in streams:
        watch = VitalsWatch()
        for frame in frames:
            watch.observe(frame)
    print(f"{(time.process_time() - started) / sum(map(len, streams)) * 1e6:.2f} µs of CPU a reading")


if __name__ == "__main__":
    main()

"""Who is on a simulated ward, and which devices they wear."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from heartward_shared.formats import Recording, RecordingError, read_recording
from heartward_simulators.scenario import Condition, PatientDetails, Scenario, ScenarioError, load_scenario

SENSORS = ("ecg", "spo2", "pressure", "temperature")
SHIPPED_SCENARIOS = Path(__file__).with_name("scenarios")
# Leaves room in a device's 64 characters for the sensor's name and a number.
_MAX_KEY_LENGTH = 40


@dataclass(frozen=True, slots=True)
class SimulatedPatient:
    """A patient to admit. `source` is their scenario, or the recording that they replay."""

    details: PatientDetails
    source: Scenario | Recording
    over_ble: bool = False

    @property
    def key(self) -> str:
        """The record number, as it appears in device ids."""
        return _slug(self.details.record_number)

    @property
    def devices(self) -> dict[str, str]:
        """The id of each sensor's node."""
        return {sensor: f"{self.key}-{sensor}" for sensor in SENSORS}


def plan_ward(
    patients: int | None = None,
    *,
    scenarios: Sequence[Path] = (),
    replays: Sequence[Path] = (),
    ble: bool = False,
    read: Callable[[Path], Recording] = read_recording,
) -> list[SimulatedPatient]:
    """List the first `patients` of the demo's (all by default, then quiet ones), and one for each file."""
    cast = [load_scenario(path) for path in sorted(SHIPPED_SCENARIOS.glob("[0-9]*.yaml"))][:patients]
    cast += [_quiet(number) for number in range(len(cast) + 1, (patients or 0) + 1)]
    cast += map(load_scenario, scenarios)
    ward = [SimulatedPatient(scenario.patient, scenario) for scenario in cast]
    if ble:
        scenario = load_scenario(SHIPPED_SCENARIOS / "bluetooth.yaml")
        ward.append(SimulatedPatient(scenario.patient, scenario, over_ble=True))
    taken: set[str] = set()
    for patient in ward:
        if patient.key in taken:
            raise ScenarioError(f"two patients have the record number {patient.details.record_number}")
        taken.add(patient.key)
    for bed, path in enumerate(replays, 1):
        number = _slug(f"replay-{path.stem}")[: _MAX_KEY_LENGTH - 5]
        number += f"-{bed}" if number in taken else ""
        taken.add(number)
        details = PatientDetails(name=path.stem, record_number=number.upper(), bed=f"R{bed}")
        try:
            ward.append(SimulatedPatient(details, read(path)))
        except RecordingError as error:
            raise RecordingError(f"{path}: {error}") from error
    return ward


def _slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:_MAX_KEY_LENGTH] or "patient"


def _quiet(number: int) -> Scenario:
    details = PatientDetails(
        name=f"Simulated Patient {number}",
        record_number=f"SIM-{number:03}",
        birth_date=date(1940 + number * 7 % 50, 1 + number % 12, 1 + number % 28),
        sex="male" if number % 2 else "female",
        bed=str(number),
    )
    return Scenario(patient=details, seed=number, baseline=Condition(heart_rate_bpm=66 + number * 7 % 23))

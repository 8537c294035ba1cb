"""Whether each patient is really being monitored."""

from collections.abc import Mapping
from typing import Literal

from heartward_cloud.buffer.contents import Buffer, Rhythm, Seen
from heartward_cloud.buffer.directory import Directory
from heartward_cloud.store.alerts import Source
from heartward_cloud.store.assignments import Assignment
from heartward_cloud.store.patients import Patient
from heartward_cloud.store.senders import Device
from heartward_cloud.telemetry.progress import STALLED_AFTER_US
from heartward_cloud.watch.conditions import FAULT_ALERTS, Conditions, clock_faults
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import Fault, StatusFrame

Monitoring = Literal["monitored", "standby", "not_monitored"]

# Alerts about the ECG's signal, which mean nothing while none is expected.
SIGNAL_KINDS = frozenset({AlertKind.LEAD_OFF, AlertKind.POOR_SIGNAL})
# Half an interval's lateness, and time for a node to change gateway: 10 s in all for a stream.
LATENESS = 1.5
FAILOVER_S = 8.5
# Time to fit the sensors after an admission, or to change one for another.
FITTING_US = 60 * US_PER_S
# After this long without ECG, a technical alert is as urgent as what it might hide.
UNWATCHED_US = 600 * US_PER_S
# Analysis this far behind, for as long again, cannot alert within 10 s.
MAX_LAG_US = 5 * US_PER_S
# Silence and lag can be foreseen. A clock that jumps cannot, and is noticed up to this much later.
MAX_REST_US = 5 * US_PER_S
MONITOR_STALLED = ("system:monitor", AlertKind.ANALYSIS_STALLED)
_HEART_SENSORS = ("ecg", "heart_rate")
_NAMES = {
    "ecg": "ECG sensor",
    "spo2": "Oximeter",
    "pressure": "Cuff",
    "temperature": "Thermometer",
    "heart_rate": "Heart rate sensor",
}


def patience_us(device: Device) -> int:
    """How long a device may stay quiet."""
    return round((device.interval_s * LATENESS + FAILOVER_S) * US_PER_S)


def monitoring_of(directory: Directory, patient: Patient, now_us: int) -> Monitoring:
    """A patient is monitored while they wear a sensor that follows the heart."""
    if patient.on_standby(now_us):
        return "standby"
    worn = (directory.devices[each.device_id].kind for each in directory.worn_by(patient.id))
    return "monitored" if any(kind in _HEART_SENSORS for kind in worn) else "not_monitored"


class PatientWatch:
    """Looks at a patient each round while something is wrong, and otherwise when something next could be."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._bare_since_us: dict[str, int] = {}
        self._unanalysed_since_us: dict[str, int] = {}
        self._rest_until_us: dict[str, int] = {}
        self._rested_on: tuple[int, int] | None = None
        self._statuses: Mapping[str, StatusFrame] = {}

    def check(self, found: Conditions, directory: Directory, statuses: Mapping[str, StatusFrame]) -> None:
        """Report every patient's technical conditions. The workers must have been checked."""
        due = self._due(found, directory, statuses)
        seen = self._buffer.seen.some([worn.device_id for each in due for worn in directory.worn_by(each)])
        rhythms = self._buffer.rhythms.some(due)
        for patient_id in due:
            patient = directory.patients[patient_id]
            deadlines_us = self._check_devices(found, directory, patient, seen, statuses)
            deadlines_us += self._check_analysis(found, directory, patient, seen, rhythms.get(patient_id))
            self._rest_until_us[patient_id] = min([found.now_us + MAX_REST_US, *deadlines_us])
        for subject, _ in found.found.keys() | found.held:
            self._rest_until_us.pop(subject, None)

    def _due(self, found: Conditions, directory: Directory, statuses: Mapping[str, StatusFrame]) -> list[str]:
        if self._rested_on != (basis := (directory.revision, found.watching_since_us)):
            self._rested_on, self._rest_until_us = basis, {}
            for since_us in (self._bare_since_us, self._unanalysed_since_us):
                for gone in since_us.keys() - directory.patients.keys():
                    del since_us[gone]
        resting, now_us = self._rest_until_us, found.now_us
        for device_id, status in statuses.items():
            if (before := self._statuses.get(device_id)) is not status and _news(before) != _news(status):
                resting.pop(directory.wearer(device_id, now_us) or "", None)
        self._statuses = statuses
        for subject, alerts in found.open_alerts.items():
            # Such an alert ends unless it is found again.
            if subject in resting and any(alert.source is Source.WATCH for alert in alerts):
                del resting[subject]
        return [each for each in directory.patients if not 0 < resting.get(each, 0) - now_us <= MAX_REST_US]

    def _check_devices(
        self,
        found: Conditions,
        directory: Directory,
        patient: Patient,
        seen: Mapping[str, Seen],
        statuses: Mapping[str, StatusFrame],
    ) -> list[int]:
        """Report what is missing, silent or faulty, and give the times at which that may next change."""
        monitoring, deadlines_us = monitoring_of(directory, patient, found.now_us), []
        if monitoring == "not_monitored":
            _check_bare(found, patient.id, self._bare_since_us.setdefault(patient.id, found.now_us))
            deadlines_us.append(found.now_us)
        else:
            self._bare_since_us.pop(patient.id, None)
        if monitoring == "standby":
            return [patient.standby_until_us or 0]
        for assignment in directory.worn_by(patient.id):
            device = directory.devices[assignment.device_id]
            heard = seen.get(device.id)
            _check_device(found, patient, assignment, device, heard, statuses.get(device.id))
            deadlines_us.append(heard.arrived_us + patience_us(device) if heard else found.now_us)
        return deadlines_us

    def _check_analysis(
        self,
        found: Conditions,
        directory: Directory,
        patient: Patient,
        seen: Mapping[str, Seen],
        rhythm: Rhythm | None,
    ) -> list[int]:
        """Report ECG whose analysis has fallen behind it or fails, and give when it next could have."""
        since_us, deadlines_us = self._unanalysed_since_us.pop(patient.id, found.now_us), []
        for assignment in directory.worn_by(patient.id):
            heard = seen.get(assignment.device_id)
            if heard is None or directory.devices[assignment.device_id].kind != "ecg":
                continue
            lag_us = MAX_LAG_US + 1 if rhythm is None else heard.stamped_us - rhythm.time_us
            deadlines_us.append(heard.arrived_us + MAX_LAG_US - lag_us)
            arriving = found.now_us - heard.arrived_us < STALLED_AFTER_US
            if arriving and assignment.covers(heard.stamped_us) and abs(lag_us) > MAX_LAG_US:
                self._unanalysed_since_us[patient.id] = since_us
                deadlines_us.append(found.now_us)
                if MONITOR_STALLED in found.found or MONITOR_STALLED in found.held:
                    # The monitor's own alert speaks for all of its patients, or soon will.
                    found.held.add((patient.id, AlertKind.ANALYSIS_STALLED))
                elif found.now_us - since_us >= MAX_LAG_US:
                    sentence = "This patient's ECG is arriving but is not being analysed in time."
                    found.report(patient.id, AlertKind.ANALYSIS_STALLED, sentence, since_us)
        return deadlines_us


def _news(status: StatusFrame | None) -> tuple[frozenset[Fault], float | None] | None:
    return None if status is None else (status.faults, status.battery_percent)


def _is_overdue(found: Conditions, subject: str, kind: AlertKind, since_us: int) -> bool:
    alert = found.open_alert(subject, kind)
    return found.now_us - (since_us if alert is None else min(alert.onset_us, since_us)) >= UNWATCHED_US


def _check_bare(found: Conditions, patient_id: str, since_us: int) -> None:
    kind = AlertKind.NOT_MONITORED
    if found.now_us - since_us >= FITTING_US or found.open_alert(patient_id, kind):
        urgent = _is_overdue(found, patient_id, kind, since_us)
        found.report(patient_id, kind, "No ECG or heart rate sensor is assigned.", since_us, urgent=urgent)


def _check_device(
    found: Conditions,
    patient: Patient,
    assignment: Assignment,
    device: Device,
    seen: Seen | None,
    status: StatusFrame | None,
) -> None:
    name = f"{_NAMES[device.kind]} {device.id}"
    faults = frozenset() if status is None else status.faults
    if seen is None and status is None:
        # Redis may have lost what the device last said.
        found.held.update((patient.id, kind) for kind, _ in FAULT_ALERTS.values())
    if seen is not None:
        faults |= clock_faults(seen.arrived_us, seen.stamped_us, seen.waited_us)
    explained = Fault.NO_CONTACT in faults
    if explained and device.kind in _HEART_SENSORS:
        urgent = _is_overdue(found, patient.id, AlertKind.LEAD_OFF, found.now_us)
        found.report(patient.id, AlertKind.LEAD_OFF, f"{name} has lost contact with the skin.", urgent=urgent)
        faults -= {Fault.NO_CONTACT}
    if status is not None or faults:
        found.check_health(patient.id, name, faults, status.battery_percent if status else None)
    if explained:
        return
    # Samples stamped before the assignment are not this patient's, however lately they arrived.
    heard_us = seen.arrived_us if seen is not None and assignment.covers(seen.stamped_us) else None
    expected_from_us = max(assignment.start_us, patient.standby_until_us or 0)
    kind = AlertKind.DEVICE_SILENT
    if since_us := found.silent_since(patient.id, kind, heard_us, expected_from_us, patience_us(device)):
        urgent = device.kind in _HEART_SENSORS and found.now_us - since_us >= UNWATCHED_US
        found.report(patient.id, kind, f"{name} has stopped sending.", since_us, urgent=urgent)

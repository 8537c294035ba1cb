"""Whether each patient is really being monitored."""

from collections.abc import Mapping
from typing import Literal

from heartward_cloud.buffer.contents import Rhythm, Seen
from heartward_cloud.buffer.directory import Directory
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
    """Remembers since when each patient has been without a heart sensor, or without analysis."""

    def __init__(self) -> None:
        self._bare_since_us: dict[str, int] = {}
        self._unanalysed_since_us: dict[str, int] = {}

    def check(
        self,
        found: Conditions,
        directory: Directory,
        seen: Mapping[str, Seen],
        statuses: Mapping[str, StatusFrame],
    ) -> None:
        """Report every patient's technical conditions."""
        before, self._bare_since_us = self._bare_since_us, {}
        for patient in directory.patients.values():
            monitoring = monitoring_of(directory, patient, found.now_us)
            if monitoring == "standby":
                continue
            if monitoring == "not_monitored":
                self._bare_since_us[patient.id] = before.get(patient.id, found.now_us)
                _check_bare(found, patient.id, self._bare_since_us[patient.id])
            for assignment in directory.worn_by(patient.id):
                device = directory.devices[assignment.device_id]
                _check_device(
                    found, patient, assignment, device, seen.get(device.id), statuses.get(device.id)
                )

    def check_analysis(
        self, found: Conditions, directory: Directory, seen: Mapping[str, Seen], rhythms: Mapping[str, Rhythm]
    ) -> None:
        """Report patients whose ECG arrives, but whose analysis has fallen behind it or fails."""
        before, self._unanalysed_since_us = self._unanalysed_since_us, {}
        for patient_id in directory.patients:
            for assignment in directory.worn_by(patient_id):
                heard, rhythm = seen.get(assignment.device_id), rhythms.get(patient_id)
                if heard is None or directory.devices[assignment.device_id].kind != "ecg":
                    continue
                arriving = found.now_us - heard.arrived_us < STALLED_AFTER_US and assignment.covers(
                    heard.stamped_us
                )
                if arriving and (rhythm is None or abs(heard.stamped_us - rhythm.time_us) > MAX_LAG_US):
                    since_us = self._unanalysed_since_us[patient_id] = before.get(patient_id, found.now_us)
                    if found.now_us - since_us >= MAX_LAG_US:
                        sentence = "This patient's ECG is arriving but is not being analysed in time."
                        found.report(patient_id, AlertKind.ANALYSIS_STALLED, sentence, since_us)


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
        faults |= clock_faults(seen.arrived_us, seen.stamped_us)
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

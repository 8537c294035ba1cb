"""The kinds of alert and their default priorities."""

from enum import StrEnum, auto


class Priority(StrEnum):
    """How soon someone should respond."""

    HIGH = auto()
    MEDIUM = auto()
    LOW = auto()


class AlertKind(StrEnum):
    """What an alert is about."""

    ASYSTOLE = auto()
    VENTRICULAR_FIBRILLATION = auto()
    VENTRICULAR_TACHYCARDIA = auto()
    EXTREME_BRADYCARDIA = auto()
    EXTREME_TACHYCARDIA = auto()
    HIGH_GRADE_AV_BLOCK = auto()
    SEVERE_DESATURATION = auto()
    SEVERE_HYPOTENSION = auto()

    BRADYCARDIA = auto()
    TACHYCARDIA = auto()
    ATRIAL_FIBRILLATION = auto()
    PAUSE = auto()
    LOW_SPO2 = auto()
    HYPOTENSION = auto()
    HYPERTENSION = auto()
    FEVER = auto()
    HYPOTHERMIA = auto()
    ABNORMAL_ASSESSMENT = auto()
    ABNORMAL_TWELVE_LEAD = auto()
    REDUCED_EJECTION_FRACTION = auto()

    LEAD_OFF = auto()
    DEVICE_SILENT = auto()
    NOT_MONITORED = auto()
    GATEWAY_OFFLINE = auto()
    ANALYSIS_STALLED = auto()
    STORAGE_STALLED = auto()
    NOBODY_WATCHING = auto()
    DELIVERY_FAILED = auto()
    SENSOR_FAULT = auto()
    CLOCK_WRONG = auto()
    OUTBOX_FILLING = auto()
    DISK_FILLING = auto()
    DATA_LOST = auto()
    CERTIFICATE_EXPIRING = auto()

    FREQUENT_PVCS = auto()
    BIGEMINY = auto()
    FIRST_DEGREE_AV_BLOCK = auto()
    ECHO_RECOMMENDED = auto()
    REVIEW_NEEDED = auto()
    POOR_SIGNAL = auto()
    LOW_BATTERY = auto()

    @property
    def priority(self) -> Priority:
        """The default priority."""
        return Priority.HIGH if self in _HIGH else Priority.LOW if self in _LOW else Priority.MEDIUM


_HIGH = frozenset(
    {
        AlertKind.ASYSTOLE,
        AlertKind.VENTRICULAR_FIBRILLATION,
        AlertKind.VENTRICULAR_TACHYCARDIA,
        AlertKind.EXTREME_BRADYCARDIA,
        AlertKind.EXTREME_TACHYCARDIA,
        AlertKind.HIGH_GRADE_AV_BLOCK,
        AlertKind.SEVERE_DESATURATION,
        AlertKind.SEVERE_HYPOTENSION,
    }
)
_LOW = frozenset(
    {
        AlertKind.FREQUENT_PVCS,
        AlertKind.BIGEMINY,
        AlertKind.FIRST_DEGREE_AV_BLOCK,
        AlertKind.ECHO_RECOMMENDED,
        AlertKind.REVIEW_NEEDED,
        AlertKind.POOR_SIGNAL,
        AlertKind.LOW_BATTERY,
    }
)

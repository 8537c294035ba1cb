"""What a verdict is drawn from, and the reasons that it gives. Times are Unix seconds."""

from enum import StrEnum, auto

from msgspec import Struct

from heartward_analysis.ecg.results import EcgSummary
from heartward_analysis.risk import ClinicalRecord


class Vitals(Struct, frozen=True):
    """Current readings. Leave out those that are stale or doubtful."""

    heart_rate_bpm: float | None = None
    spo2_percent: float | None = None
    systolic_mmhg: float | None = None
    diastolic_mmhg: float | None = None
    core_temperature_c: float | None = None


class TwelveLeadFindings(Struct, frozen=True):
    """The newest twelve-lead reading: its findings' probabilities by code, and that of a normal ECG."""

    taken_s: float
    findings: dict[str, float]
    normal_probability: float
    model_version: str


class Evidence(Struct, frozen=True):
    """All that is known of a patient just now."""

    ecg: EcgSummary | None = None
    vitals: Vitals = Vitals()
    twelve_lead: TwelveLeadFindings | None = None
    record: ClinicalRecord | None = None
    recorded_s: float | None = None


class Weight(StrEnum):
    """What a reason does to the verdict."""

    ABNORMAL = auto()
    # An echo would help to settle it.
    BORDERLINE = auto()
    NOTED = auto()
    REASSURING = auto()
    UNKNOWN = auto()


class Reason(Struct, frozen=True):
    """One finding. Its `code` is stable; `since_s` is when it began, if it is a finding at all."""

    code: str
    weight: Weight
    text: str
    since_s: float | None = None

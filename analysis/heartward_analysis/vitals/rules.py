"""When each vital-sign alert is raised and when it ends."""

from dataclasses import dataclass
from functools import lru_cache

from heartward_analysis.vitals.limits import VitalLimits
from heartward_shared.alerts import AlertKind

# Most motion artefact on an oximeter or chest strap is over within this.
DELAY_S = 15.0
# Leaves a severe alert under 20 s at any interval between a stream's readings.
SEVERE_DELAY_S = 10.0
# A rate sensor has already averaged several beats, and an extreme rate is due within 10 s.
EXTREME_RATE_DELAY_S = 5.0
# A draught or a drink moves a worn thermometer for a while, and no fever is urgent within a minute.
TEMPERATURE_DELAY_S = 60.0

# How far back inside its limit a value must come: about each sensor's error.
SPO2_MARGIN_PERCENT = 2.0
PRESSURE_MARGIN_MMHG = 5.0
TEMPERATURE_MARGIN_C = 0.3
RATE_MARGIN_BPM = 5.0

Reading = tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Bound:
    """A limit on one value of a reading. `side` is -1 for a lower limit and 1 for an upper one."""

    side: int
    limit: float
    recovery: float
    index: int

    def breached(self, reading: Reading) -> bool:
        """Whether the reading is past the limit."""
        return (reading[self.index] - self.limit) * self.side > 0

    def recovered(self, reading: Reading) -> bool:
        """Whether the reading is well inside the limit."""
        return (reading[self.index] - self.recovery) * self.side <= 0


@dataclass(frozen=True, slots=True)
class Rule:
    """Any bound raises the alert, and all must recover to end it."""

    kind: AlertKind
    bounds: tuple[Bound, ...]
    delay_s: float
    superseded_by: AlertKind | None = None


@dataclass(frozen=True, slots=True)
class Vital:
    """One sign, with its rules. A severe rule comes before the one that it supersedes."""

    name: str
    unit: str
    value_names: tuple[str, ...]
    rules: tuple[Rule, ...]

    def reason(self, bound: Bound, reading: Reading, lasted_s: float) -> str:
        """Say what was read and which limit it passed."""
        values = "/".join(f"{round(value, 2):g}" for value in reading)
        side = "above" if bound.side > 0 else "below"
        lasted = f" for {lasted_s:.0f} s" if lasted_s >= 1 else ""
        which = self.value_names[bound.index]
        return f"{self.name} {values}{self.unit}, {which}{side} {bound.limit:g}{self.unit}{lasted}"


def _below(limit: float, margin: float) -> tuple[Bound, ...]:
    return (Bound(-1, limit, round(limit + margin, 6), 0),)


def _above(limit: float, margin: float, index: int = 0) -> tuple[Bound, ...]:
    return (Bound(1, limit, round(limit - margin, 6), index),)


@lru_cache(maxsize=256)
def vitals_for(limits: VitalLimits) -> tuple[Vital, Vital, Vital, Vital]:
    """SpO2, pressure, temperature and heart rate under these limits."""
    return _spo2(limits), _pressure(limits), _temperature(limits), _rate(limits)


def _graded(mild: AlertKind, bounds: tuple[Bound, ...], severe: Rule) -> tuple[Rule, Rule]:
    return severe, Rule(mild, bounds, DELAY_S, severe.kind)


def _spo2(limits: VitalLimits) -> Vital:
    margin = SPO2_MARGIN_PERCENT
    severe = Rule(
        AlertKind.SEVERE_DESATURATION, _below(limits.severe_desaturation_percent, margin), SEVERE_DELAY_S
    )
    return Vital(
        "SpO2", "%", ("",), _graded(AlertKind.LOW_SPO2, _below(limits.low_spo2_percent, margin), severe)
    )


def _pressure(limits: VitalLimits) -> Vital:
    margin = PRESSURE_MARGIN_MMHG
    severe = Rule(
        AlertKind.SEVERE_HYPOTENSION, _below(limits.severe_hypotension_mmhg, margin), SEVERE_DELAY_S
    )
    low = _graded(AlertKind.HYPOTENSION, _below(limits.hypotension_mmhg, margin), severe)
    upper = _above(limits.hypertension_mmhg, margin) + _above(limits.diastolic_hypertension_mmhg, margin, 1)
    high = Rule(AlertKind.HYPERTENSION, upper, DELAY_S)
    return Vital("Blood pressure", " mmHg", ("systolic ", "diastolic "), (*low, high))


def _temperature(limits: VitalLimits) -> Vital:
    high = Rule(AlertKind.FEVER, _above(limits.fever_c, TEMPERATURE_MARGIN_C), TEMPERATURE_DELAY_S)
    low = Rule(AlertKind.HYPOTHERMIA, _below(limits.hypothermia_c, TEMPERATURE_MARGIN_C), TEMPERATURE_DELAY_S)
    return Vital("Temperature", " °C", ("",), (high, low))


def _rate(limits: VitalLimits) -> Vital:
    margin, delay_s = RATE_MARGIN_BPM, EXTREME_RATE_DELAY_S
    slowest = Rule(AlertKind.EXTREME_BRADYCARDIA, _below(limits.extreme_bradycardia_bpm, margin), delay_s)
    fastest = Rule(AlertKind.EXTREME_TACHYCARDIA, _above(limits.extreme_tachycardia_bpm, margin), delay_s)
    slow = _graded(AlertKind.BRADYCARDIA, _below(limits.bradycardia_bpm, margin), slowest)
    fast = _graded(AlertKind.TACHYCARDIA, _above(limits.tachycardia_bpm, margin), fastest)
    return Vital("Heart rate (sensor without ECG)", "/min", ("",), slow + fast)

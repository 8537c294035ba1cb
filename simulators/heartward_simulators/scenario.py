"""Scenario files: who a synthetic patient is, and what happens to them."""

import math
from collections.abc import Hashable
from datetime import date
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml
from msgspec import Meta, Struct

from heartward_shared.errors import HeartwardError

# A thousand episodes, written out in full, take about 100 kB.
MAX_SCENARIO_BYTES = 262_144
MAX_EPISODES = 1000
# A year, which keeps every sample's time exact to far under a microsecond.
MAX_SECONDS = 366 * 86_400

Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Text = Annotated[str, Meta(min_length=1, max_length=64)]
IntervalS = Annotated[int, Meta(ge=1, le=86_400)]
# Ectopic beats come singly; bigeminy is the rhythm for more than this.
EctopicPercent = Annotated[float, Meta(ge=0, le=25)]


class ScenarioError(HeartwardError):
    """A scenario cannot be used."""


class Rhythm(StrEnum):
    """What drives the heart."""

    SINUS = auto()
    BIGEMINY = auto()
    ATRIAL_FIBRILLATION = auto()
    COMPLETE_HEART_BLOCK = auto()
    VENTRICULAR_TACHYCARDIA = auto()
    VENTRICULAR_FIBRILLATION = auto()
    ASYSTOLE = auto()


class _Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class PatientDetails(_Section, frozen=True, kw_only=True):
    """What the patient is admitted with. `clinical_record` is passed to the API as it is."""

    name: Text
    record_number: Text
    birth_date: date = date(1960, 1, 1)
    sex: Literal["female", "male"] = "female"
    ward: Text = "Demo"
    bed: Text = "1"
    clinical_record: dict[str, bool | int | float | str | None] | None = None


class Condition(_Section, frozen=True, kw_only=True):
    """A patient's state. What is left out stays as it would otherwise be."""

    rhythm: Rhythm | None = None
    heart_rate_bpm: Annotated[float, Meta(ge=15, le=240)] | None = None
    pvc_percent: EctopicPercent | None = None
    pac_percent: EctopicPercent | None = None
    pr_interval_ms: Annotated[float, Meta(ge=110, le=400)] | None = None
    spo2_percent: Annotated[float, Meta(ge=50, le=100)] | None = None
    systolic_mmhg: Annotated[float, Meta(ge=40, le=280)] | None = None
    diastolic_mmhg: Annotated[float, Meta(ge=20, le=180)] | None = None
    temperature_c: Annotated[float, Meta(ge=25, le=44)] | None = None
    motion: bool | None = None
    lead_off: bool | None = None

    def __post_init__(self) -> None:
        if self.systolic_mmhg and self.diastolic_mmhg and self.systolic_mmhg <= self.diastolic_mmhg:
            raise ValueError("systolic_mmhg must be above diastolic_mmhg")


class Episode(Condition, frozen=True, kw_only=True):
    """A change from `start_s`, for good unless it has a duration. Numbers glide over `ramp_s`."""

    start_s: Seconds
    duration_s: Annotated[float, Meta(ge=1, le=MAX_SECONDS)] | None = None
    ramp_s: Seconds = 0.0

    @property
    def end_s(self) -> float:
        """When the rhythm changes back, and numbers start to glide back."""
        return self.start_s + (self.duration_s or float("inf"))


class Intervals(_Section, frozen=True, kw_only=True):
    """Seconds between readings: shorter than on a real ward, so that a demo soon has some to show."""

    spo2: IntervalS = 1
    pressure: IntervalS = 30
    temperature: IntervalS = 10


class Battery(_Section, frozen=True, kw_only=True):
    """Each node's battery. The default is low after three days, about as a patch's is."""

    start_percent: Annotated[float, Meta(gt=0, le=100)] = 90.0
    drain_percent_per_h: Annotated[float, Meta(ge=0, le=3600)] = 1.0

    def percent_at(self, time_s: float) -> float:
        """The whole number that a sensor shows. An empty battery is changed for a full one."""
        return float(math.ceil((self.start_percent - self.drain_percent_per_h * time_s / 3600) % 100) or 100)


class EchoUpload(_Section, frozen=True, kw_only=True):
    """The phantom study to upload once an echo is recommended."""

    ejection_fraction_percent: Annotated[float, Meta(ge=15, le=75)]


class Scenario(_Section, frozen=True, kw_only=True):
    """One synthetic patient. Where episodes overlap, the later in the list wins."""

    patient: PatientDetails
    seed: Annotated[int, Meta(ge=0)] = 0
    baseline: Condition = Condition()
    episodes: Annotated[tuple[Episode, ...], Meta(max_length=MAX_EPISODES)] = ()
    repeat_every_s: Annotated[float, Meta(ge=10, le=MAX_SECONDS)] | None = None
    intervals_s: Intervals = Intervals()
    battery: Battery = Battery()
    echo_upload: EchoUpload | None = None

    def __post_init__(self) -> None:
        for index, episode in enumerate(self.episodes):
            last_s = episode.end_s + episode.ramp_s if episode.duration_s else episode.start_s
            if self.repeat_every_s and last_s > self.repeat_every_s:
                raise ValueError(f"episodes[{index}] runs to {last_s:g} s, which is past repeat_every_s")


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, takes a choice in any case, and keeps a label such as `0123` as written."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: `{key.value}` is given twice")
            seen.add(key.value)
            if key.value in ("name", "record_number", "ward", "bed"):
                value.tag = self.DEFAULT_SCALAR_TAG
            elif key.value in ("rhythm", "sex") and isinstance(value, yaml.ScalarNode):
                value.value = "_".join(value.value.lower().split())
        return super().construct_mapping(node, deep)


def load_scenario(path: Path) -> Scenario:
    """Read and check a YAML scenario."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_SCENARIO_BYTES + 1)
        if len(text) > MAX_SCENARIO_BYTES:
            raise ValueError(f"a scenario may hold {MAX_SCENARIO_BYTES:,} bytes at most")
        return msgspec.convert(yaml.load(text, _Loader), Scenario, strict=False)
    except OSError as error:
        cause = str(error.strerror)
    except yaml.MarkedYAMLError as error:
        cause = f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"
    except RecursionError:
        cause = "it is nested too deeply"
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).split())
        if cause.endswith(".rhythm`"):
            cause += f"; the rhythms are {', '.join(Rhythm)}"
        elif cause.endswith(".birth_date`"):
            cause += "; write it as year-month-day, like 1958-03-14"
    raise ScenarioError(f"{path}: {cause}")

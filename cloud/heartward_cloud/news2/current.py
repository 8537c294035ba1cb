"""Each patient's NEWS2 just now, from the newest of what sensors report and what staff have entered."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from heartward_cloud.buffer.contents import reading_key
from heartward_cloud.news2 import chart, observations
from heartward_cloud.news2.chart import PARAMETERS, Risk, Value
from heartward_cloud.services import Services
from heartward_cloud.store.database import SQL_OUTAGE
from heartward_shared.clock import US_PER_S, to_datetime

# The chart's longest interval between rounds for anyone who scores at all.
ROUND_VALID_US = 6 * 3600 * US_PER_S
# A sensor that streams and has been quiet this long is off.
STREAM_VALID_US = 120 * US_PER_S
# Which field of which kind of reading gives a parameter, and for how long. A later line wins a tie.
_SENSED = (
    ("pressure", "systolic_mmhg", "systolic_mmhg", ROUND_VALID_US),
    ("pressure", "pulse_bpm", "pulse_bpm", ROUND_VALID_US),
    ("temperature", "temperature_c", "temperature_c", ROUND_VALID_US),
    ("spo2", "spo2_percent", "spo2_percent", STREAM_VALID_US),
    ("spo2", "pulse_bpm", "pulse_bpm", STREAM_VALID_US),
    ("heart_rate", "heart_rate_bpm", "pulse_bpm", STREAM_VALID_US),
)


class Part(BaseModel):
    """One parameter."""

    value: Value
    points: int
    at: datetime
    source: Literal["sensor", "entered"]


class News2(BaseModel):
    """The National Early Warning Score 2, © Royal College of Physicians 2017. It is for adults."""

    patient_id: str
    score: int | None = Field(description="A lower bound while partial; null if no parameter is known.")
    partial: bool
    missing: list[str] = Field(examples=[["respiration_per_min", "on_oxygen", "consciousness"]])
    risk: Risk | None = Field(description="Null while partial and below every trigger.")
    spo2_scale: int
    parts: dict[str, Part]


class _Measured(NamedTuple):
    patient_id: str
    parameter: str
    value: Value
    time_us: int
    source: Literal["sensor", "entered"] = "sensor"


def _sensed(services: Services, patient_ids: Collection[str], now_us: int) -> Iterator[_Measured]:
    directory = services.directory.get()
    worn = [assignment for each in patient_ids for assignment in directory.worn_by(each)]
    kinds = {kind for kind, *_ in _SENSED}
    readings = services.buffer.readings.some(
        [reading_key(each.device_id, kind) for each in worn for kind in kinds]
    )
    for assignment in worn:
        for kind, name, parameter, valid_us in _SENSED:
            frame = readings.get(reading_key(assignment.device_id, kind))
            if (
                frame is not None
                and frame.time_us >= max(assignment.start_us, now_us - valid_us)
                and getattr(frame, "site", "core") == "core"
                and (value := getattr(frame, name))
            ):
                yield _Measured(assignment.patient_id, parameter, value, frame.time_us)
    for patient_id, rhythm in services.buffer.rhythms.some(list(patient_ids)).items():
        if rhythm.heart_rate_bpm is not None and rhythm.time_us >= now_us - STREAM_VALID_US:
            yield _Measured(patient_id, "pulse_bpm", rhythm.heart_rate_bpm, rhythm.time_us)


def current_news2(services: Services, patient_ids: Collection[str]) -> dict[str, News2]:
    """Score patients. While SQL is down, what was entered is missing."""
    now_us = services.clock()
    measured = list(_sensed(services, patient_ids, now_us))
    scales: dict[str, int] = {}
    with suppress(*SQL_OUTAGE), services.database.read() as connection:
        scales = observations.spo2_scales(connection, patient_ids)
        measured += [
            _Measured(each.patient_id, parameter, value, each.time_us, "entered")
            for each in reversed(
                observations.search(connection, patient_ids, since_us=now_us - ROUND_VALID_US)
            )
            for parameter in PARAMETERS
            if (value := getattr(each.entered, parameter)) is not None
        ]
    newest: defaultdict[str, dict[str, _Measured]] = defaultdict(dict)
    for each in sorted(measured, key=lambda each: each.time_us):
        newest[each.patient_id][each.parameter] = each
    return {each: _scored(each, newest[each], scales.get(each, 1)) for each in patient_ids}


def _scored(patient_id: str, known: dict[str, _Measured], spo2_scale: int) -> News2:
    on_oxygen = "on_oxygen" in known and bool(known["on_oxygen"].value)
    parts = {
        name: Part(
            value=known[name].value,
            points=chart.points(name, known[name].value, spo2_scale=spo2_scale, on_oxygen=on_oxygen),
            at=to_datetime(known[name].time_us),
            source=known[name].source,
        )
        for name in PARAMETERS
        if name in known
    }
    scores = [part.points for part in parts.values()]
    return News2(
        patient_id=patient_id,
        score=sum(scores) if scores else None,
        partial=len(parts) < len(PARAMETERS),
        missing=[name for name in PARAMETERS if name not in parts],
        risk=chart.risk_of(scores),
        spo2_scale=spo2_scale,
        parts=parts,
    )

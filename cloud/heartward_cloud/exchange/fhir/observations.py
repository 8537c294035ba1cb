"""Vital signs and ECG as Observations. An id is the patient, the series and the time, so none is stored."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from heartward_cloud.exchange.fhir.resources import (
    LOINC,
    TERMINOLOGY,
    Resource,
    about,
    concept,
    device_resource_id,
    instant,
    reference,
)
from heartward_cloud.history import VITAL_KINDS, History, cut
from heartward_cloud.news2 import observations as rounds
from heartward_cloud.services import Services
from heartward_cloud.store import blocks
from heartward_cloud.store.codec import BEATS
from heartward_cloud.store.patients import Patient
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import EcgFrame, PressureFrame, kind_of, missing_count

UCUM = "http://unitsofmeasure.org"
MDC = "urn:oid:2.16.840.1.113883.6.24"
# ECG is cut at each whole minute.
STRIP_US = 60 * US_PER_S
WINDOW_US = 10 * STRIP_US


class Series(NamedTuple):
    """One kind of Observation: the kind of stored block and the field that it comes from, and its coding."""

    source: str
    field: str
    title: str
    codes: tuple[str, ...]
    unit: str
    profile: str | None
    category: str = "vital-signs"
    system: str = LOINC


_ENTERED = "entered"
_HEART_RATE = Series("heart_rate", "heart_rate_bpm", "Heart rate", ("8867-4",), "/min", "heartrate")
SERIES = {
    "ecg": Series("ecg", "", "ECG, one lead", ("131328",), "uV", None, "procedure", MDC),
    "ecg-rate": _HEART_RATE._replace(source=BEATS),
    "heart-rate": _HEART_RATE,
    "spo2": Series("spo2", "spo2_percent", "Oxygen saturation", ("2708-6", "59408-5"), "%", "oxygensat"),
    "spo2-pulse": _HEART_RATE._replace(source="spo2", field="pulse_bpm"),
    "pressure": Series("pressure", "systolic_mmhg", "Blood pressure", ("85354-9",), "mm[Hg]", "bp"),
    "pressure-pulse": _HEART_RATE._replace(source="pressure", field="pulse_bpm"),
    "temperature": Series("temperature", "temperature_c", "Body temperature", ("8310-5",), "Cel", "bodytemp"),
    "respiration": Series(
        _ENTERED, "respiration_per_min", "Respiratory rate", ("9279-1",), "/min", "resprate"
    ),
}
_PRESSURES = {"systolic_mmhg": "8480-6", "diastolic_mmhg": "8462-4", "mean_mmhg": "8478-0"}


class Found(NamedTuple):
    """One Observation, before it is written out."""

    time_us: int
    series: str
    device_id: str | None
    value: float | EcgFrame | PressureFrame


def search(
    services: Services,
    patient: Patient,
    series: Collection[str],
    span_us: tuple[int, int],
    limit: int,
    before: tuple[int, str] | None = None,
) -> list[Found]:
    """List the Observations that begin in a span, newest first."""
    before = min((span_us[1], ""), before or (span_us[1], ""))

    def wanted(candidates: Iterator[Found]) -> list[Found]:
        return [each for each in candidates if each.time_us >= span_us[0] and each[:2] < before]

    history, found = History(services, patient.id), list[Found]()
    sources = {SERIES[name].source for name in series} - {_ENTERED}
    start_us, end_us = span_us[0] // STRIP_US * STRIP_US, (before[0] // STRIP_US + 1) * STRIP_US
    while (
        len(found) < limit and start_us < end_us and (extent := history.extent([*sources], start_us, end_us))
    ):
        window_us = max(start_us, extent[1] // STRIP_US * STRIP_US - WINDOW_US)
        found += wanted(_sensed(services, history, series, window_us, end_us))
        end_us = window_us
    if "respiration" in series:
        with services.database.read() as connection:
            entered = rounds.search(connection, [patient.id], since_us=span_us[0], before=(before[0] + 1, ""))
        found += wanted(
            Found(each.time_us, "respiration", None, value)
            for each in entered
            if (value := each.entered.respiration_per_min) is not None
        )
    return sorted(found, key=lambda each: each[:2], reverse=True)[:limit]


def _sensed(
    services: Services, history: History, series: Collection[str], start_us: int, end_us: int
) -> Iterator[Found]:
    if "ecg" in series:
        for run in history.ecg(start_us, end_us):
            for minute_us in range(run.time_us // STRIP_US * STRIP_US, run.end_us, STRIP_US):
                if (strip := cut(run, minute_us, minute_us + STRIP_US)) is not None:
                    yield Found(max(strip.time_us, minute_us), "ecg", strip.device, strip)
    if "ecg-rate" in series:
        yield from _ecg_rates(services, history, start_us, end_us)
    read = {name: SERIES[name] for name in series if SERIES[name].source in VITAL_KINDS}
    for frame in history.frames([each.source for each in read.values()], start_us, end_us):
        for name, each in read.items():
            # A skin temperature is no body temperature.
            if each.source == kind_of(frame) and getattr(frame, "site", "core") == "core":
                value = (
                    frame
                    if isinstance(frame, PressureFrame) and name == "pressure"
                    else getattr(frame, each.field)
                )
                if value is not None:
                    yield Found(frame.time_us, name, frame.device, value)


def _ecg_rates(services: Services, history: History, start_us: int, end_us: int) -> Iterator[Found]:
    for worn in history.worn(start_us, end_us):
        with services.database.read() as connection:
            minutes = blocks.read_summaries(connection, worn.device_id, [BEATS], *worn.clip(start_us, end_us))
        for time_us, summary in minutes:
            if "heart_rate_bpm" in summary:
                yield Found(time_us, "ecg-rate", worn.device_id, round(summary["heart_rate_bpm"].mean, 1))


def _quantity(value: float, unit: str) -> Resource:
    return {"value": value, "unit": unit, "system": UCUM, "code": unit}


def _value(found: Found, unit: str) -> dict[str, Any]:
    match found.value:
        case EcgFrame() as strip:
            counts = strip.count_array()
            words = (counts.astype(np.int64) - strip.zero_count).astype(str)
            words[counts == missing_count(strip.bytes_per_count)] = "E"
            sampled = {
                "origin": _quantity(0, unit),
                "period": 1000 / strip.sample_rate_hz,
                "factor": strip.microvolts_per_count,
                "dimensions": 1,
                "data": " ".join(words.tolist()),
            }
            return {"valueSampledData": sampled}
        case PressureFrame() as reading:
            return {
                "component": [
                    {"code": concept(LOINC, code), "valueQuantity": _quantity(value, unit)}
                    for name, code in _PRESSURES.items()
                    if (value := getattr(reading, name)) is not None
                ]
            }
        case number:
            return {"valueQuantity": _quantity(number, unit)}


def observation_resource(found: Found, patient: Patient) -> Resource:
    """Write one out, under its vital-sign profile if it has one."""
    series = SERIES[found.series]
    return about(
        patient,
        "Observation",
        f"{patient.id}.{found.series}.{found.time_us}",
        profile=series.profile,
        # More samples of an ECG's minute may yet arrive.
        status="preliminary" if found.series == "ecg" else "final",
        category=[concept(f"{TERMINOLOGY}/observation-category", series.category)],
        code=concept(series.system, *series.codes, text=series.title),
        subject=reference(patient),
        effectiveDateTime=instant(found.time_us),
        device=found.device_id and {"reference": f"Device/{device_resource_id(found.device_id)}"},
        **_value(found, series.unit),
    )

"""A patient's ECG, beats, vital signs and trends."""

from collections import defaultdict
from datetime import datetime
from statistics import fmean
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from heartward_cloud.api.access import Cloud, PatientToRead
from heartward_cloud.api.fields import (
    DEFAULT_PAGE_SIZE,
    Cursor,
    Limit,
    Moment,
    Page,
    at,
    cut_page,
    read_cursor,
    span_us,
)
from heartward_cloud.errors import InvalidError
from heartward_cloud.history import VITAL_KINDS, History, cut, unbroken
from heartward_cloud.store.codec import Spread
from heartward_shared.clock import DAY_US, US_PER_S
from heartward_shared.frames import EcgFrame, Frame, Identifier, Number, kind_of

router = APIRouter(prefix="/patients/{patient_id}", tags=["signals"])

# A page of ECG is an hour, or about 15 MB of JSON if that comes first.
PAGE_US = 3600 * US_PER_S
MAX_PAGE_SAMPLES = 2_000_000
# Holds the largest page of once-a-second readings, so most pages take one read.
VITALS_WINDOW_US = 1200 * US_PER_S
MAX_TREND_DAYS = 31

Start = Annotated[Moment | None, Query(description="From this time; by default from the beginning.")]
End = Annotated[Moment | None, Query(description="Up to, but not including, this time.")]
NextStart = Annotated[
    datetime | None, Field(description="If the span holds more, ask again with this as `start`.")
]
VitalKind = Literal["spo2", "pressure", "temperature", "heart_rate"]


class Segment(BaseModel):
    """Unbroken ECG. A gap starts a new segment."""

    start_at: datetime
    sample_rate_hz: float = Field(examples=[250])
    microvolts: list[float] = Field(examples=[[-145.0, -120.0, 35.0, 840.0]])


class Ecg(BaseModel):
    """ECG exactly as the sensor gave it."""

    segments: list[Segment]
    next_start_at: NextStart


class Beat(BaseModel):
    """Normal, supraventricular, ventricular, fusion, or paced and unclassifiable."""

    at: datetime
    label: Literal["N", "S", "V", "F", "Q"]


class BeatList(BaseModel):
    """Beats in time order."""

    beats: list[Beat]
    next_start_at: NextStart


class Reading(BaseModel):
    """One reading. Only the fields of its kind are present."""

    at: datetime
    kind: VitalKind
    device_id: str
    spo2_percent: float | None = Field(None, examples=[97])
    pulse_bpm: float | None = Field(None, examples=[72])
    systolic_mmhg: float | None = None
    diastolic_mmhg: float | None = None
    mean_mmhg: float | None = None
    temperature_c: float | None = None
    site: Literal["core", "skin"] | None = None
    heart_rate_bpm: float | None = None
    rr_intervals_ms: list[float] | None = None


class Trend(BaseModel):
    """One measure, with an entry in each list for every interval that has data."""

    at: list[datetime]
    low: list[float]
    mean: list[float]
    high: list[float]


def _ecg_page(history: History, start_us: int, end_us: int) -> tuple[int, int]:
    extent = history.extent(["ecg"], start_us, end_us)
    return (start_us, start_us) if extent is None else (extent[0], min(end_us, extent[0] + PAGE_US))


def _next_start(history: History, stop_us: int, end_us: int) -> datetime | None:
    return at(stop_us) if stop_us < end_us and history.extent(["ecg"], stop_us, end_us) else None


def _sample_limit_us(runs: list[EcgFrame], stop_us: int) -> int:
    room = MAX_PAGE_SAMPLES
    for run in runs:
        if (samples := len(run.count_array())) > room:
            return run.time_us + round(room * US_PER_S / run.sample_rate_hz)
        room -= samples
    return stop_us


@router.get("/ecg", response_model=Ecg)
def read_ecg(services: Cloud, patient: PatientToRead, start: Start = None, end: End = None) -> Response:
    """Read ECG, up to the newest sample, an hour at a time."""
    history, (start_us, end_us) = History(services, patient.id), span_us(start, end)
    first_us, stop_us = _ecg_page(history, start_us, end_us)
    runs = history.ecg(first_us, stop_us)
    stop_us = _sample_limit_us(runs, stop_us)
    segments = [
        {"start_at": at(time_us), "sample_rate_hz": part.sample_rate_hz, "microvolts": microvolts.tolist()}
        for run in runs
        if (part := cut(run, first_us, stop_us)) is not None
        for time_us, microvolts in unbroken(part)
    ]
    # Validating millions of numbers that were just made would take most of the time.
    body = {"segments": segments, "next_start_at": _next_start(history, stop_us, end_us)}
    return Response(msgspec.json.encode(body), media_type="application/json")


@router.get("/beats")
def read_beats(services: Cloud, patient: PatientToRead, start: Start = None, end: End = None) -> BeatList:
    """Read the beats that the analysis found, an hour at a time."""
    history, (start_us, end_us) = History(services, patient.id), span_us(start, end)
    first_us, stop_us = _ecg_page(history, start_us, end_us)
    beats = [{"at": at(time_us), "label": label} for time_us, label in history.beats(first_us, stop_us)]
    return BeatList.model_validate({"beats": beats, "next_start_at": _next_start(history, stop_us, end_us)})


def reading_of(frame: Frame) -> Reading:
    """Show a vital-sign frame."""
    values = {
        name: value for name, value in msgspec.structs.asdict(frame).items() if name in Reading.model_fields
    }
    return Reading.model_validate(
        values | {"at": at(frame.time_us), "kind": kind_of(frame), "device_id": frame.device}
    )


def _order(frame: Frame) -> tuple[int, str, int]:
    return frame.time_us, frame.device, frame.seq


@router.get("/vitals", response_model_exclude_unset=True)
def list_vitals(
    services: Cloud,
    patient: PatientToRead,
    kind: VitalKind | None = None,
    start: Start = None,
    end: End = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[Reading]:
    """List readings, the newest first."""
    history, (start_us, end_us) = History(services, patient.id), span_us(start, end)
    kinds = VITAL_KINDS if kind is None else [kind]
    before = read_cursor(cursor, tuple[Number, Identifier, Number])
    if before is not None:
        end_us = min(end_us, before[0] + 1)
    rows: list[Frame] = []
    while len(rows) <= limit and start_us < end_us and (extent := history.extent(kinds, start_us, end_us)):
        window_us = max(start_us, extent[1] - VITALS_WINDOW_US)
        window = sorted(history.frames(kinds, window_us, end_us), key=_order, reverse=True)
        rows += [frame for frame in window if before is None or _order(frame) < before]
        end_us = window_us
    found, following = cut_page(rows, limit, _order)
    return Page(items=[reading_of(frame) for frame in found], next=following)


@router.get("/trends")
def read_trends(
    services: Cloud,
    patient: PatientToRead,
    start: Annotated[Moment | None, Query(description="By default 24 hours before `end`.")] = None,
    end: Annotated[Moment | None, Query(description="By default now.")] = None,
    interval_s: Annotated[int, Query(ge=60, le=86_400)] = 300,
) -> dict[str, Trend]:
    """Read heart rate and vital signs by interval, up to the last stored minute."""
    end = end or at(services.clock())
    start_us, end_us = span_us(start, end)
    if start is None:
        start_us = end_us - DAY_US
    if end_us - start_us > MAX_TREND_DAYS * DAY_US:
        raise InvalidError(f"a trend spans at most {MAX_TREND_DAYS} days")
    interval_us = interval_s * US_PER_S
    series: defaultdict[str, defaultdict[int, list[Spread]]] = defaultdict(lambda: defaultdict(list))
    for time_us, summary in sorted(
        History(services, patient.id).summaries(start_us, end_us), key=lambda each: each[0]
    ):
        for measure, spread in summary.items():
            series[measure][time_us - time_us % interval_us].append(spread)
    return {
        measure: Trend(
            at=[at(time_us) for time_us in intervals],
            low=[min(each.low for each in spreads) for spreads in intervals.values()],
            mean=[fmean([each.mean for each in spreads]) for spreads in intervals.values()],
            high=[max(each.high for each in spreads) for spreads in intervals.values()],
        )
        for measure, intervals in series.items()
    }

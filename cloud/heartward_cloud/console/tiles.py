"""What the ward's tiles show. It comes from the live lane in Redis alone, so late data never appears here."""

from collections import defaultdict
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from heartward_analysis.ecg.results import SignalQuality
from heartward_cloud.api.access import Anyone, Cloud, may_see
from heartward_cloud.api.auditing import note_patients
from heartward_cloud.api.fields import Id, at
from heartward_cloud.api.routes.signals import Beat, Reading, Segment, reading_of
from heartward_cloud.buffer.contents import reading_key
from heartward_cloud.buffer.directory import Directory
from heartward_cloud.buffer.streams import id_before, shard_of
from heartward_cloud.history import VITAL_KINDS, unbroken
from heartward_cloud.services import Services
from heartward_cloud.watch.patients import patience_us
from heartward_shared.frames import EcgFrame

router = APIRouter(tags=["signals"])
# More than fit on the largest wall screen.
MAX_TILES = 128
# More than the widest tile sweeps.
MAX_SECONDS = 20


class CurrentReading(Reading):
    """A device's newest reading."""

    stale_at: datetime = Field(description="When its device will be overdue, if nothing newer comes.")


class Tile(BaseModel):
    """One patient just now."""

    patient_id: str
    segments: list[Segment] = []
    beats: list[Beat] = []
    analysed_at: datetime | None = Field(
        default=None, description="The time of `heart_rate_bpm` and `quality`."
    )
    heart_rate_bpm: float | None = None
    quality: SignalQuality | None = None
    readings: list[CurrentReading] = []
    battery_percent: float | None = Field(default=None, description="Of the device that has least.")


class Tiles(BaseModel):
    """`at` is the server's time."""

    at: datetime
    tiles: list[Tile]


def _add_values(services: Services, directory: Directory, tiles: dict[str, Tile]) -> None:
    buffer = services.buffer
    worn = [assignment for patient_id in tiles for assignment in directory.worn_by(patient_id)]
    readings = buffer.readings.some(
        [reading_key(each.device_id, kind) for each in worn for kind in VITAL_KINDS]
    )
    statuses = buffer.statuses.some([each.device_id for each in worn])
    batteries: defaultdict[str, list[float]] = defaultdict(list)
    for assignment in worn:
        device = directory.devices[assignment.device_id]
        for kind in VITAL_KINDS:
            frame = readings.get(reading_key(device.id, kind))
            if frame is not None and assignment.covers(frame.time_us):
                stale_at = at(frame.time_us + patience_us(device))
                tiles[assignment.patient_id].readings.append(
                    CurrentReading(**dict(reading_of(frame)), stale_at=stale_at)
                )
        if device.id in statuses and (percent := statuses[device.id].battery_percent) is not None:
            batteries[assignment.patient_id].append(percent)
    for patient_id, percents in batteries.items():
        tiles[patient_id].battery_percent = min(percents)
    for patient_id, rhythm in buffer.rhythms.some(list(tiles)).items():
        tile = tiles[patient_id]
        tile.analysed_at, tile.heart_rate_bpm, tile.quality = (
            at(rhythm.time_us),
            rhythm.heart_rate_bpm,
            rhythm.quality,
        )


def _add_traces(services: Services, directory: Directory, tiles: dict[str, Tile], seconds: float) -> None:
    cursors = dict.fromkeys(map(shard_of, tiles), id_before(services.redis, seconds))
    for _, deliveries in services.buffer.live.read(dict(cursors), None):
        for frame in (frame for delivery in deliveries for frame in delivery.frames):
            if isinstance(frame, EcgFrame) and (
                tile := tiles.get(directory.wearer(frame.device, frame.time_us) or "")
            ):
                tile.segments += [
                    Segment(
                        start_at=at(time_us),
                        sample_rate_hz=frame.sample_rate_hz,
                        microvolts=part.round().tolist(),
                    )
                    for time_us, part in unbroken(frame)
                ]
    for _, analysis in services.buffer.analyses.read(cursors, None):
        for beats in analysis.beats:
            for time_us, label in zip(beats.times_us, beats.labels, strict=True):
                if tile := tiles.get(directory.wearer(beats.device, time_us) or ""):
                    tile.beats.append(Beat.model_validate({"at": at(time_us), "label": label}))


@router.get("/live", response_model_exclude_none=True)
def read_tiles(
    services: Cloud,
    user: Anyone,
    patient_id: Annotated[list[Id], Query(max_length=MAX_TILES, default_factory=list)],
    seconds: Annotated[float, Query(gt=0, le=MAX_SECONDS, description="Of arrivals to include.")] = 1,
) -> Tiles:
    """Read current values, and the ECG (in whole microvolts) and beats that have just arrived."""
    directory = services.directory.get()
    tiles = {
        each: Tile(patient_id=each)
        for each in patient_id
        if each in directory.patients and may_see(user, directory.patients[each])
    }
    note_patients(tiles)
    _add_values(services, directory, tiles)
    _add_traces(services, directory, tiles, seconds)
    return Tiles(at=at(services.clock()), tiles=list(tiles.values()))

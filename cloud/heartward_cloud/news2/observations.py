"""What staff observe at the bedside and enter by hand."""

from collections.abc import Collection
from typing import Literal

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, insert, select, tuple_

from heartward_cloud.news2.chart import Consciousness
from heartward_cloud.store.database import as_record
from heartward_cloud.store.schema import observations


class Entered(Struct, frozen=True, kw_only=True):
    """Whatever was observed in one round."""

    respiration_per_min: float | None = None
    on_oxygen: bool | None = None
    consciousness: Consciousness | None = None
    spo2_scale: Literal[1, 2] | None = None
    spo2_percent: float | None = None
    systolic_mmhg: float | None = None
    pulse_bpm: float | None = None
    temperature_c: float | None = None


class Observation(Struct, frozen=True):
    """One round for one patient."""

    id: str
    patient_id: str
    time_us: int
    entered_by: str
    entered: Entered


def add(connection: Connection, observation: Observation) -> None:
    """Store a round."""
    connection.execute(insert(observations).values(msgspec.to_builtins(observation)))


def search(
    connection: Connection,
    patient_ids: Collection[str],
    *,
    since_us: int = 0,
    before: tuple[int, str] | None = None,
    limit: int | None = None,
) -> list[Observation]:
    """List rounds, newest first."""
    column = observations.c
    query = select(observations).where(column.patient_id.in_(patient_ids), column.time_us >= since_us)
    if before is not None:
        query = query.where(tuple_(column.time_us, column.id) < before)
    query = query.order_by(column.time_us.desc(), column.id.desc()).limit(limit)
    return [as_record(row, Observation) for row in connection.execute(query)]


def spo2_scales(connection: Connection, patient_ids: Collection[str]) -> dict[str, int]:
    """Give the scale last chosen for each of these patients who has had one chosen."""
    column = observations.c
    scale = column.entered["spo2_scale"].as_integer()
    query = select(column.patient_id, scale).where(column.patient_id.in_(patient_ids), scale.is_not(None))
    return {row[0]: row[1] for row in connection.execute(query.order_by(column.time_us, column.id))}

"""Each patient's clinical record, and what the diagnosis process remembers about them."""

from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, bindparam, select, update

from heartward_analysis.risk import ClinicalRecord
from heartward_analysis.verdict import Memory, Reason
from heartward_cloud.diagnosis.schema import cases
from heartward_cloud.store.database import as_record, upsert
from heartward_cloud.store.patients import Patient
from heartward_shared.alerts import AlertKind
from heartward_shared.clock import to_datetime


class Notice(Struct, frozen=True):
    """An alert that should be open. A later `onset_us` means a new cause, which someone must see."""

    onset_us: int
    reason: str


class Standing(Struct, frozen=True):
    """The stage-1 verdict that was last recorded."""

    time_us: int
    verdict: str
    probability: float | None
    reasons: list[Reason]


class State(Struct, frozen=True):
    """`answered_us` gives, for each finding that an echo has answered, when that echo was taken."""

    memory: Memory = Memory()
    standing: Standing | None = None
    unjudged_since_us: int | None = None
    answered_us: dict[str, int] = {}
    notices: dict[AlertKind, Notice] = {}


class Case(Struct, frozen=True, kw_only=True):
    """`due` says that something changed which cannot wait for the next round."""

    patient_id: str
    version: int = 0
    due: bool = False
    record: dict[str, Any] | None = None
    recorded_by: str | None = None
    recorded_us: int | None = None
    state: State | None = None
    announced: dict[AlertKind, Notice] | None = None

    def clinical_record(self, patient: Patient, now_us: int) -> ClinicalRecord | None:
        """The record, with age and sex taken from the chart where it leaves them out."""
        if self.record is None:
            return None
        chart: dict[str, Any] = {"sex": patient.sex} if patient.sex in ("female", "male") else {}
        if (born := patient.birth_date) is not None:
            today = to_datetime(now_us).date()
            chart["age_years"] = today.year - born.year - ((today.month, today.day) < (born.month, born.day))
        record = ClinicalRecord.model_validate(self.record)
        return record.model_copy(
            update={item: chart[item] for item in chart if getattr(record, item) is None}
        )


def load(connection: Connection, patient_ids: Collection[str]) -> dict[str, Case]:
    """Give these patients' cases, blank where there is none yet."""
    rows = connection.execute(select(cases).where(cases.c.patient_id.in_(patient_ids)))
    blank = {patient_id: Case(patient_id=patient_id) for patient_id in patient_ids}
    return blank | {row.patient_id: as_record(row, Case) for row in rows}


def due(connection: Connection) -> list[str]:
    """Name the patients whose cases cannot wait."""
    return list(connection.scalars(select(cases.c.patient_id).where(cases.c.due.is_(True))))


def mark_due(connection: Connection, patient_id: str, **changes: object) -> None:
    """Have a case looked at now. Its row stays locked until the commit."""
    insert = upsert(connection, cases).values(patient_id=patient_id, version=1, due=True, **changes)
    again = {"version": cases.c.version + 1, "due": True, **changes}
    connection.execute(insert.on_conflict_do_update(index_elements=["patient_id"], set_=again))


def put_record(
    connection: Connection, now_us: int, patient_id: str, record: ClinicalRecord, user: str
) -> None:
    """Replace a clinical record. Earlier ones stay in the verdicts that they fed."""
    mark_due(
        connection,
        patient_id,
        record=record.model_dump(exclude_none=True),
        recorded_by=user,
        recorded_us=now_us,
    )


def save(connection: Connection, changes: Collection[tuple[Case, State]]) -> set[str]:
    """Store the next states of the cases that nobody has changed since they were loaded, and name those."""
    rows = [
        {
            "patient_id": case.patient_id,
            "version": case.version + 1,
            "due": False,
            "state": msgspec.to_builtins(state),
        }
        # In one order, so that two workers cannot deadlock.
        for case, state in sorted(changes, key=lambda change: change[0].patient_id)
    ]
    insert = upsert(connection, cases)
    swap = insert.on_conflict_do_update(
        index_elements=["patient_id"],
        set_={name: insert.excluded[name] for name in ("version", "due", "state")},
        where=cases.c.version + 1 == insert.excluded.version,
    )
    return set(connection.scalars(swap.returning(cases.c.patient_id), rows)) if rows else set()


def mark_announced(connection: Connection, changes: Collection[tuple[Case, State]]) -> None:
    """Note which alerts have been raised, so that one which a clinician ends is not raised again."""
    rows = [
        {"patient": case.patient_id, "announced": msgspec.to_builtins(state.notices)}
        for case, state in sorted(changes, key=lambda change: change[0].patient_id)
    ]
    connection.execute(update(cases).where(cases.c.patient_id == bindparam("patient")), rows)

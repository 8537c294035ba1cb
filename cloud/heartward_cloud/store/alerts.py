"""The lasting record of alerts."""

from collections.abc import Collection, Iterable
from enum import StrEnum, auto

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, select, text, tuple_

from heartward_cloud.store.database import as_record, upsert
from heartward_cloud.store.schema import ABOUT_NO_PATIENT, alerts, patients
from heartward_shared.alerts import AlertKind, Priority


class Source(StrEnum):
    """What raised an alert, and so what may end it."""

    MONITOR = auto()
    WATCH = auto()
    DIAGNOSIS = auto()
    NOTIFY = auto()


class Change(StrEnum):
    """What made a version of an alert."""

    RAISED = auto()
    WORSENED = auto()
    RECURRED = auto()
    ESCALATED = auto()
    ACKNOWLEDGED = auto()
    ENDED = auto()
    UPDATED = auto()


class Comment(Struct, frozen=True):
    """A clinician's note on an alert."""

    by: str
    time_us: int
    text: str


class Alert(Struct, frozen=True, kw_only=True):
    """One episode as it stands. Every change raises `version`, so the newest copy always wins.

    `subject` is a patient's id, or has a colon, as in `gateway:north-1` and `system:monitor`.
    `ended_by` names the clinician, if one ended it. `rate_bpm` is the heart rate that raised it.
    Escalation is timed from `waiting_us`, which is None until the notifier has seen a worsening.
    """

    id: str
    version: int = 1
    subject: str
    source: Source
    kind: AlertKind
    priority: Priority
    onset_us: int
    raised_us: int
    ended_us: int | None = None
    ended_by: str | None = None
    acknowledged_us: int | None = None
    acknowledged_by: str | None = None
    late: bool = False
    reason: str
    beat_times_us: tuple[int, ...] = ()
    change: Change = Change.RAISED
    rate_bpm: float | None = None
    recurrences: int = 0
    recurred_us: int | None = None
    comments: tuple[Comment, ...] = ()
    marked_false_us: int | None = None
    marked_false_by: str | None = None
    paused_until_us: int | None = None
    waiting_us: int | None = None
    escalation_step: int = 0
    escalated_to: tuple[str, ...] = ()

    @property
    def patient_id(self) -> str | None:
        """The patient concerned, if it is one."""
        return None if ":" in self.subject else self.subject

    @property
    def active(self) -> bool:
        """Whether its cause still lasts."""
        return self.ended_us is None


class AlertFilter(Struct, frozen=True, kw_only=True):
    """Which alerts to list. `wards` lets through their patients' alerts, and those about no patient."""

    subject: str | None = None
    wards: Collection[str] | None = None
    kind: AlertKind | None = None
    priority: Priority | None = None
    active: bool | None = None
    acknowledged: bool | None = None
    marked_false: bool | None = None
    since_us: int | None = None
    before: tuple[int, str] | None = None

    def conditions(self) -> Iterable[ColumnElement[bool]]:
        """The filter in SQL, apart from its wards."""
        column = alerts.c
        for name in ("subject", "kind", "priority"):
            if (wanted := getattr(self, name)) is not None:
                yield column[name] == wanted
        if self.active is not None:
            yield column.ended_us.is_(None) if self.active else column.ended_us.is_not(None)
        for name in ("acknowledged", "marked_false"):
            if (wanted := getattr(self, name)) is not None:
                yield column[f"{name}_us"].is_not(None) if wanted else column[f"{name}_us"].is_(None)
        if self.since_us is not None:
            yield column.raised_us >= self.since_us
        if self.before is not None:
            yield tuple_(column.raised_us, column.id) < self.before

    def accepts(self, alert: Alert, ward: str | None) -> bool:
        """The filter for one alert, whose patient is on `ward`."""
        return (
            self.subject in (None, alert.subject)
            and (self.wards is None or alert.patient_id is None or ward in self.wards)
            and self.kind in (None, alert.kind)
            and self.priority in (None, alert.priority)
            and self.active in (None, alert.active)
            and self.acknowledged in (None, alert.acknowledged_us is not None)
            and self.marked_false in (None, alert.marked_false_us is not None)
            and (self.since_us is None or alert.raised_us >= self.since_us)
            and (self.before is None or (alert.raised_us, alert.id) < self.before)
        )


def newest_versions(copies: Iterable[Alert]) -> dict[str, Alert]:
    """Keep the newest copy of each alert, by id."""
    return {alert.id: alert for alert in sorted(copies, key=lambda alert: alert.version)}


def newest_first(found: Iterable[Alert]) -> list[Alert]:
    """Sort alerts as they are listed."""
    return sorted(found, key=lambda alert: (alert.raised_us, alert.id), reverse=True)


def record(connection: Connection, changed: Iterable[Alert]) -> None:
    """Store alerts. A repeat or an older version changes nothing."""
    rows = [msgspec.to_builtins(alert) for _, alert in sorted(newest_versions(changed).items())]
    if rows:
        insert = upsert(connection, alerts)
        newer = alerts.c.version < insert.excluded.version
        values = {name: insert.excluded[name] for name in rows[0] if name != "id"}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["id"], set_=values, where=newer), rows
        )


def find(connection: Connection, alert_id: str) -> Alert | None:
    """Find an alert."""
    row = connection.execute(select(alerts).where(alerts.c.id == alert_id)).first()
    return None if row is None else as_record(row, Alert)


def search(connection: Connection, wanted: AlertFilter, limit: int | None = None) -> list[Alert]:
    """List alerts, most recently raised first."""
    query = select(alerts).where(*wanted.conditions()).order_by(alerts.c.raised_us.desc(), alerts.c.id.desc())
    parts = [query]
    if wanted.wards is not None:
        # Joined by OR, these would be planned as if they let half of all alerts through.
        on_wards = select(patients.c.id).where(patients.c.ward.in_(wanted.wards))
        parts = [query.where(alerts.c.subject.in_(on_wards)), query.where(text(ABOUT_NO_PATIENT))]
    found = [as_record(row, Alert) for part in parts for row in connection.execute(part.limit(limit)).all()]
    return newest_first(found)[:limit]


def during(connection: Connection, start_us: int, end_us: int, subject: str | None = None) -> list[Alert]:
    """List the alerts whose episodes overlap a span."""
    column = alerts.c
    query = select(alerts).where(
        column.onset_us <= end_us, column.ended_us.is_(None) | (column.ended_us >= start_us)
    )
    if subject is not None:
        query = query.where(column.subject == subject)
    return [as_record(row, Alert) for row in connection.execute(query)]

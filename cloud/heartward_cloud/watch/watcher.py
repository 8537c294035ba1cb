"""The watch: keeps technical alerts true, the directory fresh, and alerts recorded in SQL."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec import structs

from heartward_cloud.alerts import episodes
from heartward_cloud.alerts.episodes import Finding
from heartward_cloud.buffer.client import REDIS_OUTAGE
from heartward_cloud.buffer.contents import DatedReport
from heartward_cloud.buffer.directory import Directory
from heartward_cloud.buffer.tables import Table
from heartward_cloud.enrolment import renew_ward_certificates
from heartward_cloud.people import audit
from heartward_cloud.services import Services
from heartward_cloud.store import alerts, counters
from heartward_cloud.store.alerts import Alert, Source
from heartward_cloud.store.database import SQL_OUTAGE
from heartward_cloud.upkeep import disk
from heartward_cloud.watch.conditions import Condition, Conditions
from heartward_cloud.watch.gateways import check_expiry, check_gateways, gateway_subject
from heartward_cloud.watch.patients import SIGNAL_KINDS, UNWATCHED_US, PatientWatch
from heartward_cloud.watch.workers import WATCH_SUBJECT, WorkerWatch
from heartward_cloud.worker import Every, Worker
from heartward_shared.alerts import AlertKind, Priority
from heartward_shared.frames import StatusFrame

CHECK_INTERVAL_S = 1.0
# How closely the start of an outage of the whole cloud is known afterwards.
ALIVE_INTERVAL_S = 5.0
TIDY_INTERVAL_S = 60.0
REDIS_SUBJECT = "system:redis"
DATABASE_SUBJECT = "system:database"
_ALIVE = "watch_alive_us"
_REDIS_LOST = "Redis stopped or lost its data: live analysis was interrupted, and the gap is analysed late."


class Watcher(Worker):
    """One is enough, and two do no harm."""

    role = "watch"
    interval_s = 0.2

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._since_us = services.clock()
        self._epoch: Table[int] = Table(services.redis, "watch", int)
        self._has_seen_redis = False
        self._has_seen_sql = False
        self._redis_alert: Alert | None = None
        self._sql_down_us: int | None = None
        self._patients = PatientWatch(services.buffer)
        self._workers = WorkerWatch()
        self._losses: dict[str, int] = {}
        self._expiries_us: dict[str, int] = {}
        self._has_seen_disk = False
        self._room_bytes: int | None = None
        self._check = Every(services.clock, CHECK_INTERVAL_S)
        self._alive = Every(services.clock, ALIVE_INTERVAL_S)
        self._tidy = Every(services.clock, TIDY_INTERVAL_S)

    def step(self) -> bool:
        """Do one round."""
        try:
            self._notice_redis_loss()
            self._keep_sql_in_step()
            if self._check.due():
                self._round()
        except REDIS_OUTAGE:
            self._announce_redis_outage()
            raise
        return False

    def close(self) -> None:
        """Record the last alerts, and that this stop was planned."""
        self.services.board.record()
        with self.services.database.write() as connection:
            counters.put(connection, _ALIVE, 0)

    def _announce_redis_outage(self) -> None:
        """With no board, the alert goes straight to SQL, where the API still finds it."""
        if not self._has_seen_redis:
            return
        now_us = self.services.clock()
        finding = Finding.at(now_us, AlertKind.ANALYSIS_STALLED, Source.WATCH, _REDIS_LOST)
        self._redis_alert = self._redis_alert or episodes.open_episode([], REDIS_SUBJECT, finding, now_us)[0]
        with suppress(*SQL_OUTAGE), self.services.database.write() as connection:
            alerts.record(connection, [self._redis_alert])

    def _notice_redis_loss(self) -> None:
        now_us = self.services.clock()
        wiped = self._epoch.get("since_us") is None
        if self._redis_alert is not None:
            self.services.board.amend(
                self._redis_alert, lambda alert: [episodes.revised(alert, ended_us=now_us)]
            )
        elif wiped and self._has_seen_redis:
            self._note_past_outage(REDIS_SUBJECT, _REDIS_LOST, now_us)
        if wiped or self._redis_alert is not None:
            self._since_us, self._redis_alert = now_us, None
            self._epoch.put({"since_us": now_us})
        self._has_seen_redis = True

    def _note_past_outage(self, subject: str, reason: str, onset_us: int) -> None:
        now_us = self.services.clock()
        finding = Finding.at(now_us, AlertKind.ANALYSIS_STALLED, Source.WATCH, reason)
        self.services.board.open(subject, structs.replace(finding, onset_us=onset_us, ended_us=now_us))

    def _keep_sql_in_step(self) -> None:
        services = self.services
        try:
            if not self._has_seen_sql:
                services.board.restore()
                with services.database.read() as connection:
                    if alive_us := counters.read(connection, _ALIVE):
                        reason = "The watch, or the whole cloud, stopped without warning and has restarted."
                        self._note_past_outage(WATCH_SUBJECT, reason, alive_us)
                self._has_seen_sql = True
            services.directory.publish()
            services.board.record()
            audit.record(services)
            # A write, because a full disk still allows reads.
            if self._sql_down_us is not None or self._alive.due():
                with services.database.write() as connection:
                    counters.put(connection, _ALIVE, services.clock())
            self._sql_down_us = None
        except SQL_OUTAGE:
            self._sql_down_us = self._sql_down_us or services.clock()

    def _round(self) -> None:
        services, buffer = self.services, self.services.buffer
        now_us = services.clock()
        found = Conditions(now_us, self._since_us, services.board.open_alerts())
        if self._sql_down_us is not None:
            sentence = "The database cannot be written: alerts go on, and gateways are keeping the samples."
            found.report(DATABASE_SUBJECT, AlertKind.STORAGE_STALLED, sentence, self._sql_down_us)
        else:
            # After the open alerts were read, so that no alert is newer than the directory that judges it.
            services.directory.publish()
        directory = services.directory.get()
        reports, statuses = buffer.reports.all(), buffer.statuses.all()
        self._workers.check(found, buffer.heartbeats.all())
        check_gateways(found, directory, reports)
        self._patients.check(found, directory, statuses)
        if self._tidy.due():
            services.board.forget_old()
            self._expiries_us = services.trust.expiries_us()
            with suppress(*SQL_OUTAGE):
                renew_ward_certificates(services)
            with suppress(*SQL_OUTAGE, OSError), services.database.read() as connection:
                self._room_bytes = disk.room_bytes(connection, services.settings)
                self._has_seen_disk = True
        self._check_room(found, len(directory.patients))
        for holder, expires_us in self._expiries_us.items():
            check_expiry(found, "system:certificates", holder, expires_us)
        with suppress(*SQL_OUTAGE):
            self._check_losses(found, directory, reports, statuses)
        self._settle(found, directory)

    def _check_room(self, found: Conditions, patient_count: int) -> None:
        was_short = found.open_alert(DATABASE_SUBJECT, AlertKind.DISK_FILLING) is not None
        if disk.is_short(self._room_bytes, patient_count, was_short=was_short):
            sentence = "The database's disk will be full within days: add room, or shorten retention."
            found.report(DATABASE_SUBJECT, AlertKind.DISK_FILLING, sentence)
        elif not self._has_seen_disk:
            found.held.add((DATABASE_SUBJECT, AlertKind.DISK_FILLING))

    def _check_losses(
        self,
        found: Conditions,
        directory: Directory,
        reports: Mapping[str, DatedReport],
        statuses: Mapping[str, StatusFrame],
    ) -> None:
        totals = [
            (f"lost:gateway:{name}", gateway_subject(name), f"Gateway {name}", dated.report.lost_frames)
            for name, dated in reports.items()
        ]
        totals += [
            (
                f"lost:device:{name}:{status.boot}",
                directory.wearer(name, status.time_us) or f"device:{name}",
                f"Device {name}",
                status.lost_frames,
            )
            for name, status in statuses.items()
            if status.lost_frames
        ]
        for counter, subject, name, lost in totals:
            if lost > self._losses.get(counter, 0):
                with self.services.database.write() as connection:
                    if lost > counters.read(connection, counter):
                        found.report(
                            subject, AlertKind.DATA_LOST, f"{name} has had to drop frames it could not keep."
                        )
                        counters.put(connection, counter, lost)
                self._losses[counter] = lost

    def _settle(self, found: Conditions, directory: Directory) -> None:
        board = self.services.board
        for (subject, kind), condition in found.found.items():
            rule = partial(
                _brought_up_to_date, subject=subject, kind=kind, condition=condition, now_us=found.now_us
            )
            if rule(found.open_alerts.get(subject, [])):
                board.apply(subject, rule)
        for open_alerts in found.open_alerts.values():
            for alert in open_alerts:
                if _is_over(alert, found, directory):
                    board.close(alert.subject, alert.kind, alert.source, max(found.now_us, alert.onset_us))
                elif _is_long_lead_off(alert, found.now_us):
                    board.amend(alert, lambda each: [episodes.worsened(each, priority=Priority.HIGH)])


def _brought_up_to_date(
    known: Sequence[Alert], subject: str, kind: AlertKind, condition: Condition, now_us: int
) -> list[Alert]:
    reason = " ".join(condition.sentences)
    priority = Priority.HIGH if condition.urgent else kind.priority
    alert = next((each for each in known if each.active and each.kind is kind), None)
    if alert is None:
        finding = structs.replace(Finding.at(now_us, kind, Source.WATCH, reason), onset_us=condition.onset_us)
        return [
            structs.replace(new, priority=priority)
            for new in episodes.open_episode(known, subject, finding, now_us)
        ]
    if alert.source is not Source.WATCH:
        return []
    if condition.urgent and alert.priority is not Priority.HIGH:
        return [episodes.worsened(alert, reason=reason, priority=priority)]
    if any(sentence not in alert.reason for sentence in condition.sentences):
        return [episodes.worsened(alert, reason=reason)]
    return [] if reason == alert.reason else [episodes.revised(alert, reason=reason)]


def _is_over(alert: Alert, found: Conditions, directory: Directory) -> bool:
    key = (alert.subject, alert.kind)
    if alert.patient_id is not None:
        patient = directory.patients.get(alert.patient_id)
        if patient is None:
            return True
        if alert.kind in SIGNAL_KINDS and alert.source is Source.MONITOR:
            worn = {directory.devices[each.device_id].kind for each in directory.worn_by(patient.id)}
            return patient.on_standby(found.now_us) or "ecg" not in worn
    if alert.source is not Source.WATCH or key in found.found:
        return False
    # A loss has no recovery: it stays until someone has seen it.
    return alert.acknowledged_us is not None if alert.kind is AlertKind.DATA_LOST else key not in found.held


def _is_long_lead_off(alert: Alert, now_us: int) -> bool:
    return (
        alert.kind is AlertKind.LEAD_OFF
        and alert.source is Source.MONITOR
        and alert.priority is not Priority.HIGH
        and now_us - alert.onset_us >= UNWATCHED_US
    )

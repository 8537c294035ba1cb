"""Metrics of the whole site, read from Redis and SQL when Prometheus asks, at no cost to the workers."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from heartward_cloud.buffer.client import REDIS_OUTAGE, memory_share
from heartward_cloud.notify.deliveries import Status
from heartward_cloud.services import Services
from heartward_cloud.store import counters, schema, set_aside
from heartward_cloud.store.database import SQL_OUTAGE
from heartward_cloud.telemetry.progress import STALLED_AFTER_US
from heartward_cloud.upkeep import disk
from heartward_cloud.upkeep.backup import LAST_BACKUP
from heartward_shared.clock import US_PER_S


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"heartward_{name}", meaning, value)


def _gauges(name: str, meaning: str, labels: str, values: Mapping[tuple[str, ...], float]) -> Metric:
    family = GaugeMetricFamily(f"heartward_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric(key, value)
    return family


class SiteMetrics(Collector):
    """Leaves out what a store that is down would have said."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def describe(self) -> list[Metric]:
        """Nothing, so that registering connects to nothing."""
        return []

    def collect(self) -> Iterator[Metric]:
        """Read every metric."""
        answering: dict[tuple[str, ...], float] = {}
        for store, found in (("redis", self._from_redis()), ("database", self._from_sql())):
            try:
                yield from list(found)
                answering[store,] = 1
            except (*REDIS_OUTAGE, *SQL_OUTAGE):
                answering[store,] = 0
        yield _gauges("store_up", "1 while a store answers.", "store", answering)
        yield _gauges(
            "certificate_expiry_timestamp_seconds",
            "When each of the cloud's certificates ends.",
            "certificate",
            {(name,): end_us / US_PER_S for name, end_us in self._services.trust.expiries_us().items()},
        )

    def _from_redis(self) -> Iterator[Metric]:
        services = self._services
        yield _gauge("redis_memory_ratio", "Redis's memory over its limit.", memory_share(services.redis))
        yield _gauges(
            "active_alerts",
            "Alerts whose cause lasts.",
            "kind priority",
            Counter(
                (alert.kind, alert.priority)
                for alerts in services.board.open_alerts().values()
                for alert in alerts
            ),
        )
        yield from self._of_patients()
        yield from self._of_gateways()

    def _of_patients(self) -> Iterator[Metric]:
        directory, buffer = self._services.directory.get(), self._services.buffer
        seen, rhythms = buffer.seen.all(), buffer.rhythms.all()
        oldest_us = self._services.clock() - STALLED_AFTER_US
        newest_us = {
            patient_id: heard.stamped_us
            for patient_id in directory.patients
            for worn in directory.worn_by(patient_id)
            if directory.devices[worn.device_id].kind == "ecg"
            and (heard := seen.get(worn.device_id))
            and heard.arrived_us > oldest_us
        }
        lags_us = [us - rhythms[each].time_us for each, us in newest_us.items() if each in rhythms]
        yield _gauge("patients_admitted", "Patients who are admitted.", len(directory.patients))
        yield _gauge("patients_streaming", "Patients whose ECG came within the last 10 s.", len(newest_us))
        yield _gauge(
            "analysis_lag_seconds",
            "The most that any patient's analysis is behind the ECG that has arrived.",
            max([0, *lags_us]) / US_PER_S,
        )

    def _of_gateways(self) -> Iterator[Metric]:
        gateways, now_us = self._services.directory.get().gateways, self._services.clock()
        reports = {
            (name,): dated
            for name, dated in self._services.buffer.reports.all().items()
            if name in gateways and gateways[name].revoked_us is None
        }
        yield _gauges(
            "gateway_silence_seconds",
            "The time since a gateway's last report.",
            "gateway",
            {key: (now_us - each.arrived_us) / US_PER_S for key, each in reports.items()},
        )
        yield _gauges(
            "gateway_backlog_frames",
            "Frames that wait in a gateway's backlog.",
            "gateway",
            {key: each.report.backlog_frames for key, each in reports.items()},
        )
        yield _gauges(
            "gateway_outbox_ratio",
            "How full a gateway's outbox is.",
            "gateway",
            {key: each.report.outbox_used_percent / 100 for key, each in reports.items()},
        )

    def _from_sql(self) -> Iterator[Metric]:
        count = select(func.count())
        with self._services.database.read() as connection:
            yield _gauge("database_bytes", "The size of the database.", disk.database_bytes(connection))
            if (room_bytes := disk.room_bytes(connection, self._services.settings)) is not None:
                yield _gauge("database_room_bytes", "How much more the database can hold.", room_bytes)
            yield _gauge(
                "review_gaps",
                "Stretches of stored signal that await analysis.",
                connection.scalar(count.select_from(schema.gaps)) or 0,
            )
            yield _gauge(
                "pending_deliveries",
                "Webhooks and mail that have not got through yet.",
                connection.scalar(count.where(schema.deliveries.c.status == Status.PENDING)) or 0,
            )
            yield _gauge(
                "last_backup_timestamp_seconds",
                "When the last whole backup began, or 0.",
                counters.read(connection, LAST_BACKUP) / US_PER_S,
            )
            yield CounterMetricFamily(
                "heartward_set_aside",
                "Messages that could not be used.",
                counters.read(connection, set_aside.TOTAL),
            )

from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import exc, text

from heartward_cloud.history import History
from heartward_cloud.services import Services
from heartward_cloud.store import blocks, codec, gaps
from heartward_cloud.store.database import is_postgres
from heartward_cloud.upkeep import disk, retention
from heartward_cloud.watch.watcher import Watcher
from heartward_shared.clock import DAY_US, US_PER_S, to_datetime
from tests.support.alerts import end_alert, raise_alert
from tests.support.cloud import Cloud, ecg_frames

MINUTE_US = 60 * US_PER_S
COUNTS = np.arange(60 * 250) % 1000


def with_settings(cloud, **settings):
    return closing(Services(cloud.services.settings.model_copy(update=settings), cloud.clock))


def store_minutes(cloud, starts_us, *, partitioned=True):
    with cloud.services.database.write() as connection:
        for start_us in starts_us:
            if partitioned:
                blocks.prepare_partitions(connection, start_us)
            blocks.add(connection, codec.pack_frames(ecg_frames("ecg", COUNTS, start_us, boot=start_us)))


def stored_minutes(cloud, patient):
    frames = History(cloud.services, patient).frames(["ecg"], 0, cloud.clock() + DAY_US)
    assert all(np.array_equal(frame.count_array(), COUNTS) for frame in frames)
    return [frame.time_us for frame in frames]


def finish(worker):
    while worker.step():
        pass


def expire(cloud, days):
    with with_settings(cloud, retention_days=days) as services:
        finish(retention.Retention(services))


def partitions(cloud):
    with cloud.services.database.read() as connection:
        query = (
            "SELECT inhrelid::regclass::text, inhrelid FROM pg_inherits WHERE inhparent = 'blocks'::regclass"
        )
        return dict(connection.execute(text(query)).all()) if is_postgres(connection) else {}


def test_old_signal_goes_but_strips_unreviewed_and_newer_signal_stay(either_cloud, monkeypatch):
    monkeypatch.setattr(retention, "BLOCKS_PER_STEP", 3)
    cloud = either_cloud
    midnight_us = cloud.clock.time_us = cloud.clock() // DAY_US * DAY_US
    patient = cloud.admit(wearing={"ecg": "ecg"})
    first_day = [midnight_us + minute * MINUTE_US for minute in range(10)]
    quiet_day, straddling = midnight_us + DAY_US, midnight_us + 3 * DAY_US - MINUTE_US // 2
    newer = midnight_us + 4 * DAY_US
    store_minutes(cloud, [*first_day, quiet_day, straddling, newer])
    cloud.clock.advance(4 * 60 + 10)
    alert = raise_alert(cloud, patient)
    cloud.clock.advance(300)
    end_alert(cloud, patient)
    cloud.services.board.record()
    with cloud.services.database.write() as connection:
        gaps.add(connection, 0, [gaps.Gap("ecg", first_day[8], first_day[8] + US_PER_S)])
    cloud.clock.advance(10 * 86_400)
    before = partitions(cloud)

    expire(cloud, None)
    assert len(stored_minutes(cloud, patient)) == 13

    expire(cloud, 7)
    kept = [first_day[3], first_day[4], first_day[8], straddling, newer]
    assert stored_minutes(cloud, patient) == kept
    assert cloud.api.get(f"/alerts/{alert}").status_code == 200
    if before:
        thinned, dropped, whole = (
            f"blocks_{to_datetime(us):%Y%m%d}" for us in (midnight_us, quiet_day, newer)
        )
        after = partitions(cloud)
        assert (after[thinned] != before[thinned], dropped in after, after[whole]) == (
            True,
            False,
            before[whole],
        )

    store_minutes(cloud, [first_day[0], quiet_day], partitioned=False)
    cloud.clock.advance(86_400)
    expire(cloud, 7)
    assert stored_minutes(cloud, patient) == [each for each in kept if each != straddling]


def test_a_long_reader_holds_up_neither_retention_nor_the_archiver(empty_postgres_url, redis_url, tmp_path):
    cloud = Cloud(empty_postgres_url, redis_url, tmp_path, retention_days=4)
    with closing(cloud.services) as services:
        patient = cloud.admit(wearing={"ecg": "ecg"})
        store_minutes(cloud, [cloud.clock()])
        cloud.clock.advance(6 * 86_400)
        worker = retention.Retention(services)
        with services.database.snapshot() as reader:
            reader.execute(text("SELECT count(*) FROM blocks"))
            with pytest.raises(exc.OperationalError, match="lock timeout"):
                finish(worker)
            store_minutes(cloud, [cloud.clock() - 3 * DAY_US])
        assert len(stored_minutes(cloud, patient)) == 2

        cloud.clock.advance(retention.RETRY_S)
        finish(worker)
        assert len(stored_minutes(cloud, patient)) == 1


def test_the_watch_warns_days_before_the_database_is_full(either_cloud):
    cloud = either_cloud
    with cloud.services.database.read() as connection:
        used_bytes = disk.database_bytes(connection)

    def warnings(room_gb):
        with with_settings(cloud, database_capacity_gb=used_bytes / 1e9 + room_gb) as services:
            Watcher(services).step()
        return len(cloud.alerts(kind="disk_filling", active=True))

    assert warnings(1.15) == 0
    for name in ("Ada", "Grace"):
        cloud.admit(name)
    assert [warnings(1.15), warnings(1.3), warnings(2)] == [1, 1, 0]
    assert len(cloud.alerts(kind="disk_filling")) == 1

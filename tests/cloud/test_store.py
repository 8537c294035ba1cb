import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec import structs
from sqlalchemy import text

from heartward_cloud.archive.archiver import Archiver
from heartward_cloud.store import alerts, codec
from heartward_cloud.store.alerts import Alert, AlertFilter, Source
from heartward_cloud.store.database import is_postgres
from heartward_cloud.store.schema import metadata
from heartward_shared.alerts import AlertKind, Priority
from heartward_shared.clock import US_PER_S, to_datetime
from heartward_shared.frames import EcgFrame, Spo2Frame, TemperatureFrame
from heartward_shared.messages import Lane
from tests.support.cloud import ecg_frames

COUNTS = np.random.default_rng(0).integers(-2000, 2000, 250 * 200)


def read_ecg(cloud, patient, **query):
    return cloud.api.get(f"/patients/{patient}/ecg", params=query).raise_for_status().json()


def samples(cloud, patient, **query):
    return [segment["microvolts"] for segment in read_ecg(cloud, patient, **query)["segments"]]


def iso(time_us):
    return to_datetime(time_us).isoformat()


def test_migrations_build_the_schema_and_can_be_run_again(either_cloud):
    database = either_cloud.services.database
    database.migrate()
    with database.read() as connection:
        options = {"include_name": lambda name, *_: not (name or "").startswith("blocks_")}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []


@given(st.sampled_from(["<i2", "<i4"]).flatmap(lambda kind: arrays(kind, st.integers(1, 300))))
def test_any_counts_come_back_from_a_block(counts):
    frame = EcgFrame("a", 1, 7, 10**15, 512.5, 0.38, counts.tobytes(), counts.itemsize, -1024)
    (block,) = codec.pack_frames([frame])
    assert codec.unpack_frames(block) == [frame]


def test_skin_temperature_is_kept_but_left_out_of_the_trend():
    frames = [TemperatureFrame("t", 1, 0, 0, 31.0, "skin"), TemperatureFrame("t", 1, 1, 1, 37.0)]
    (block,) = codec.pack_frames(frames)
    assert codec.unpack_frames(block) == frames
    assert codec.decode_summary(block.summary) == {"temperature_c": codec.Spread(37, 37, 37)}


def test_a_frame_is_receipted_only_once_it_is_committed(either_cloud):
    cloud = either_cloud
    patient, archiver = cloud.admit(wearing={"ecg": "ecg"}), Archiver(cloud.services)
    cloud.deliver(ecg_frames("ecg", COUNTS[:2500], cloud.clock()))
    archiver.step()
    assert cloud.receipts() == set()
    assert samples(cloud, patient) == [list(COUNTS[:2500] * 5)]

    cloud.clock.advance(60)
    archiver.step()
    assert cloud.receipts() == {("ecg", 1, seq) for seq in range(10)}
    assert samples(cloud, patient) == [list(COUNTS[:2500] * 5)]
    cloud.services.redis.flushall()
    assert samples(cloud, patient) == [list(COUNTS[:2500] * 5)]


def test_repeated_and_reordered_frames_change_nothing(either_cloud):
    cloud = either_cloud
    patient = cloud.admit(wearing={"ecg": "ecg"})
    frames = ecg_frames("ecg", COUNTS, cloud.clock())
    random = np.random.default_rng(1)
    for lane in (Lane.BACKLOG, Lane.LIVE, Lane.BACKLOG):
        cloud.deliver([frames[index] for index in random.choice(len(frames), 90)], lane)
        Archiver(cloud.services).step()
    cloud.deliver(frames[::-1], Lane.BACKLOG)
    Archiver(cloud.services).close()

    assert samples(cloud, patient) == [list(COUNTS * 5)]
    assert len(cloud.receipts()) == len(frames)


def test_a_gap_or_a_missing_sample_starts_a_new_segment(cloud):
    patient, start_us = cloud.admit(wearing={"ecg": "ecg"}), cloud.clock()
    counts = COUNTS[:1000].copy()
    counts[900:910] = -32768
    frames = ecg_frames("ecg", counts, start_us)
    cloud.deliver([frames[0], *frames[2:]])

    segments = read_ecg(cloud, patient)["segments"]
    assert [each["microvolts"] for each in segments] == [
        list(counts[part] * 5) for part in np.s_[:250, 500:900, 910:]
    ]
    assert segments[2]["start_at"] == iso(start_us + 3_640_000).replace("+00:00", "Z")


def test_pages_of_ecg_join_without_a_gap_or_a_repeat(cloud):
    patient = cloud.admit(wearing={"ecg": "ecg"})
    counts = np.resize(COUNTS, 130 * 3700)
    cloud.deliver(ecg_frames("ecg", counts, cloud.clock() + 7, rate_hz=130.0), Lane.BACKLOG)
    Archiver(cloud.services).step()

    first = read_ecg(cloud, patient, start="1900-01-01T00:00:00Z", end="9999-01-01T00:00:00Z")
    second = read_ecg(cloud, patient, start=first["next_start_at"])
    assert first["segments"][0]["microvolts"] + second["segments"][0]["microvolts"] == list(counts * 5)
    assert second["next_start_at"] is None


def test_samples_follow_a_corrected_assignment(either_cloud):
    cloud = either_cloud
    wrong, right, start_us = cloud.admit(wearing={"ecg": "ecg"}), cloud.admit("Ben"), cloud.clock()
    cloud.deliver(ecg_frames("ecg", COUNTS[:5000], start_us), Lane.BACKLOG)
    Archiver(cloud.services).step()
    cloud.clock.advance(30)

    (worn,) = cloud.api.get(f"/patients/{wrong}/assignments").json()["items"]
    moved_at = iso(start_us + 4_500_000)
    claim = {"device_id": "ecg", "start_at": moved_at}
    assert cloud.api.post(f"/patients/{right}/assignments", json=claim).status_code == 409
    cloud.api.post(
        f"/patients/{wrong}/assignments/{worn['id']}/end", json={"end_at": moved_at}
    ).raise_for_status()
    cloud.api.post(f"/patients/{right}/assignments", json=claim).raise_for_status()

    assert samples(cloud, wrong) == [list(COUNTS[:1125] * 5)]
    assert samples(cloud, right) == [list(COUNTS[1125:5000] * 5)]


def test_vitals_page_back_through_sql_and_redis_and_give_a_trend(either_cloud):
    cloud = either_cloud
    patient, start_us = cloud.admit(wearing={"ox": "spo2"}), cloud.clock()
    frames = [
        Spo2Frame("ox", 1, seq, start_us + seq * 30 * US_PER_S, 90 + seq % 10, 70) for seq in range(100)
    ]
    cloud.deliver(frames[:95], Lane.BACKLOG)
    Archiver(cloud.services).step()
    cloud.deliver(frames[90:])
    cloud.clock.advance(3000)

    found, query = [], {"limit": 30}
    while query.get("cursor", True):
        page = cloud.api.get(f"/patients/{patient}/vitals", params=query).raise_for_status().json()
        found += page["items"]
        query["cursor"] = page["next"]
    assert [each["spo2_percent"] for each in found] == [frame.spo2_percent for frame in reversed(frames)]
    assert found[0].keys() == {"at", "kind", "device_id", "spo2_percent", "pulse_bpm"}
    trend = cloud.api.get(f"/patients/{patient}/trends").json()["spo2_percent"]
    assert (min(trend["low"]), max(trend["high"])) == (90, 99)


def test_a_foreign_frame_is_set_aside_and_receipted(either_cloud):
    cloud = either_cloud
    cloud.admit(wearing={"ox": "spo2"})
    cloud.deliver([Spo2Frame(device, 1, 0, cloud.clock(), 97) for device in ("stranger", "ox")], Lane.BACKLOG)
    Archiver(cloud.services).step()

    assert cloud.receipts() == {("stranger", 1, 0), ("ox", 1, 0)}
    listed = cloud.client("admin").get("/set-aside").json()
    assert listed["total"] == 1
    assert listed["items"][0]["cause"] == "device stranger is not enrolled at site main"


def test_an_older_version_of_an_alert_never_wins(either_cloud):
    first = Alert(
        id="a",
        subject="system:test",
        source=Source.WATCH,
        kind=AlertKind.ASYSTOLE,
        priority=Priority.HIGH,
        onset_us=1,
        raised_us=2,
        reason="",
        beat_times_us=(10**15,),
    )
    second = structs.replace(first, version=2, ended_us=3)
    with either_cloud.services.database.write() as connection:
        for batch in ([first], [second, second], [first]):
            alerts.record(connection, batch)
        assert alerts.search(connection, AlertFilter()) == [second]


def test_postgresql_keeps_blocks_by_day_and_takes_a_wrong_clock_too(either_cloud):
    cloud = either_cloud
    cloud.admit(wearing={"ecg": "ecg"})
    far_us = cloud.clock() + 10 * 86_400 * US_PER_S
    frames = ecg_frames("ecg", COUNTS[:250], cloud.clock()) + ecg_frames("ecg", COUNTS[:250], far_us, boot=2)
    cloud.deliver(frames, Lane.BACKLOG)
    Archiver(cloud.services).step()
    today = f"blocks_{to_datetime(cloud.clock()):%Y%m%d}"
    cloud.clock.time_us = far_us
    Archiver(cloud.services).step()

    assert len(cloud.receipts()) == 2
    with cloud.services.database.read() as connection:
        if is_postgres(connection):
            homes = connection.scalars(text("SELECT tableoid::regclass::text FROM blocks ORDER BY start_us"))
            assert list(homes) == [today, "blocks_default"]


@pytest.mark.parametrize("record", ["100", "208"])
def test_real_ecg_takes_well_under_a_byte_a_sample(data_dir, record):
    from heartward_shared.formats import read_recording

    counts = np.concatenate(list(read_recording(data_dir / "mitdb" / f"{record}.hea").count_chunks()))
    blocks = list(codec.pack_frames(ecg_frames("ecg", counts, 0, rate_hz=360.0)))
    assert sum(len(block.payload) for block in blocks) / len(counts) < 0.7

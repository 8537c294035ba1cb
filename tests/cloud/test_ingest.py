from contextlib import ExitStack, closing, suppress
from unittest.mock import patch

import pytest
from msgspec import msgpack

from heartward_cloud import enrolment
from heartward_cloud.archive.archiver import Archiver
from heartward_cloud.buffer.contents import Analysis, Heartbeat
from heartward_cloud.buffer.streams import FIELD, SHARD_COUNT, id_before, shard_key
from heartward_cloud.ingest.ingester import Ingester
from heartward_cloud.ingest.probe import Probe
from heartward_cloud.watch.watcher import Watcher
from heartward_cloud.worker import StalledError
from heartward_shared import topics, wire
from heartward_shared.clock import US_PER_S
from heartward_shared.endpoint import Endpoint
from heartward_shared.frames import Spo2Frame
from heartward_shared.messages import GatewayReport, Lane, NodeLink, Receipt, Receipts, Roster
from heartward_shared.mqtt import Connection
from heartward_shared.topics import Channel
from tests.support.cloud import GATEWAY, Cloud, ecg_frames
from tests.support.servers import redis_server
from tests.support.waiting import wait_for


class Uplink:
    """A gateway's side of the cloud's broker, with ingest and the archiver stepped while it waits."""

    def __init__(self, cloud, mqtt_url, stack):
        self.cloud = cloud
        self.patient = cloud.admit(wearing={"ox": "spo2", "ecg": "ecg"})
        self.heard = {Channel.RECEIPTS: [], Channel.ROSTER: []}
        self.workers = [stack.enter_context(closing(Ingester(cloud.services))), Archiver(cloud.services)]
        self.link = stack.enter_context(
            Connection(
                Endpoint.from_url(mqtt_url),
                subscriptions=[topics.gateway_topic(GATEWAY, channel) for channel in self.heard],
                on_message=lambda topic, payload: self.heard[topics.channel_of(topic)].append(payload),
                take_retained=False,
            )
        )
        wait_for(lambda: self.link.connected)
        self.until(lambda: self.heard[Channel.ROSTER] and self.heard[Channel.RECEIPTS])

    def until(self, condition):
        def turn():
            for worker in self.workers:
                with suppress(StalledError):
                    worker.step()
            return condition()

        return wait_for(turn)

    def send(self, channel, payload):
        self.link.publish(topics.gateway_topic(GATEWAY, channel), payload)

    def receipts(self):
        return [wire.decode(payload, Receipts) for payload in self.heard[Channel.RECEIPTS]]


def connect(stack, tmp_path, redis_url, mqtt_url):
    url = mqtt_url.replace("://", "://cloud:secret@")
    cloud = Cloud(f"sqlite:///{tmp_path}/db", redis_url, tmp_path, broker_url=url)
    stack.callback(cloud.services.close)
    return Uplink(cloud, mqtt_url, stack)


@pytest.fixture
def uplink(tmp_path, redis_url, mqtt_url):
    with ExitStack() as stack:
        yield connect(stack, tmp_path, redis_url, mqtt_url)


def test_bad_input_is_counted_set_aside_and_receipted_and_stops_nothing(uplink):
    cloud = uplink.cloud
    good, impossible = (Spo2Frame("ox", 1, seq, cloud.clock(), value) for seq, value in enumerate((97, 250)))
    uplink.send(Lane.LIVE, b"\xc1 not a batch")
    uplink.send(Lane.LIVE, msgpack.encode({"frames": [], "padding": bytes(2**20)}))
    uplink.send(Channel.REPORT, b"{}")
    uplink.send(Lane.BACKLOG, wire.encode_batch(map(wire.encode, (impossible, good))))
    admin = cloud.client("admin")

    uplink.until(lambda: admin.get("/set-aside").json()["total"] == 4)
    owed = {Receipt("ox", 1, 0, 0), Receipt("ox", 1, 1, 1)}
    uplink.until(lambda: {each for message in uplink.receipts() for each in message.receipts} == owed)
    readings = cloud.api.get(f"/patients/{uplink.patient}/vitals").json()["items"]
    assert [each["spo2_percent"] for each in readings] == [97]


def test_a_gateway_is_sent_only_its_own_sites_devices(uplink):
    cloud = uplink.cloud
    enrolment.enrol_device(cloud.services, "elsewhere", "ecg", site="south")
    cloud.client("admin").delete("/devices/ox")
    cloud.services.directory.publish()
    uplink.until(lambda: len(uplink.heard[Channel.ROSTER]) > 1)
    assert [each.device for each in wire.decode(uplink.heard[Channel.ROSTER][-1], Roster).devices] == ["ecg"]


def test_the_topology_is_what_the_gateway_reported(uplink):
    cloud = uplink.cloud
    report = GatewayReport(cloud.clock(), [NodeLink("ox", cloud.clock(), 80)], 12, 0.5, battery_percent=64)
    uplink.send(Channel.REPORT, wire.encode(report))
    uplink.until(lambda: cloud.api.get("/gateways").json()["items"][0]["online"])
    (gateway,) = cloud.api.get("/gateways").json()["items"]
    assert (gateway["backlog_frames"], gateway["battery_percent"], gateway["nodes"][0]["device_id"]) == (
        12,
        64,
        "ox",
    )


def test_a_wiped_redis_makes_gateways_resend(uplink):
    uplink.heard[Channel.RECEIPTS].clear()
    uplink.cloud.services.redis.flushall()
    uplink.cloud.clock.advance(2)
    assert uplink.until(uplink.receipts) == [Receipts([], resend=True)]


def test_a_backlog_that_nobody_stores_leaves_room_in_redis_for_live_frames(tmp_path, mqtt_url):
    with redis_server("--maxmemory", "12mb") as redis, ExitStack() as stack:
        uplink = connect(stack, tmp_path, redis.url, mqtt_url)
        cloud = uplink.cloud
        del uplink.workers[1]
        batch = wire.encode_batch(map(wire.encode, ecg_frames("ecg", [1] * 250_000, cloud.clock())))
        for seq in range(40):
            cloud.clock.advance(1)
            uplink.send(Lane.BACKLOG, batch)
            uplink.send(
                Lane.LIVE, wire.encode_batch([wire.encode(Spo2Frame("ox", 1, seq, cloud.clock(), 97))])
            )
            uplink.until(
                lambda: (seen := cloud.services.buffer.seen.get("ox")) and seen.stamped_us == cloud.clock()
            )
        assert 6 * 2**20 < cloud.services.redis.info("memory")["used_memory"] < 9 * 2**20


def test_a_large_site_gives_up_stored_frames_before_its_backlog(uplink):
    cloud, redis = uplink.cloud, uplink.cloud.services.redis
    key = shard_key(0, "analyses")
    for age_s in (100, 70):
        redis.xadd(key, {FIELD: msgpack.encode(Analysis())}, id=id_before(redis, age_s))

    def kept(memory_share):
        redis.config_set("maxmemory", round(redis.info("memory")["used_memory"] / memory_share))
        try:
            cloud.clock.advance(1)
            uplink.workers[0].step()
        finally:
            redis.config_set("maxmemory", 0)
        return redis.xlen(key)

    assert [kept(share) for share in (0.2, 0.45, 0.8)] == [2, 1, 0]


def test_ingest_knows_how_late_the_live_lane_is_without_trusting_a_gateways_clock(uplink):
    cloud, ingester = uplink.cloud, uplink.workers[0]
    uplink.send(Channel.REPORT, wire.encode(GatewayReport(0, [], 0, 0)))
    uplink.until(lambda: cloud.clock.advance(1) or ingester.lag_us > 0)
    cloud.clock.advance(5)
    ingester.step()
    assert ingester.lag_us > 4 * US_PER_S
    uplink.until(lambda: ingester.lag_us == 0)


def test_a_reading_that_waited_for_ingest_shows_no_wrong_clock_but_the_next_so_old_does(uplink):
    cloud, ingester, watcher = uplink.cloud, uplink.workers[0], Watcher(uplink.cloud.services)

    def wrong_clocks(seq):
        stamped_us = cloud.clock() - 90 * US_PER_S
        uplink.send(Lane.LIVE, wire.encode_batch([wire.encode(Spo2Frame("ox", 1, seq, stamped_us, 97))]))
        uplink.until(lambda: (seen := cloud.services.buffer.seen.get("ox")) and seen.stamped_us == stamped_us)
        watcher.step()
        return len(cloud.alerts(kind="clock_wrong"))

    uplink.until(lambda: cloud.clock.advance(1) or ingester.lag_us > 0)
    # From here on no probe comes back, as when all waits in the broker.
    with patch.object(Probe, "receive"):
        cloud.clock.advance(90)
        assert wrong_clocks(0) == 0
    cloud.clock.advance(5)
    uplink.until(lambda: ingester.lag_us == 0)
    assert wrong_clocks(1) == 1


def test_a_backlog_trickles_while_the_monitor_is_late_and_all_comes_afterwards(uplink):
    cloud, buffer = uplink.cloud, uplink.cloud.services.buffer
    del uplink.workers[1]

    def next_second(monitor_lag_s):
        cloud.clock.advance(1)
        beat = Heartbeat(0, cloud.clock(), 1, lag_us=monitor_lag_s * US_PER_S)
        buffer.heartbeats.put({"monitor:0": beat})
        uplink.workers[0].step()

    def passed():
        entries = buffer.backlog.tail(range(SHARD_COUNT))
        return sum(len(delivery.frames) for entry in entries for delivery in entry)

    for _ in range(5):
        next_second(3)
    batch = wire.encode_batch(map(wire.encode, ecg_frames("ecg", [1] * 150_000, cloud.clock())))
    for _ in range(8):
        uplink.send(Lane.BACKLOG, batch)
    uplink.send(Lane.LIVE, wire.encode_batch([wire.encode(Spo2Frame("ox", 1, 0, cloud.clock(), 97))]))
    uplink.until(lambda: buffer.seen.get("ox"))
    assert passed() == 0
    wait_for(lambda: next_second(3) or passed())
    assert passed() == 600
    next_second(0)
    uplink.until(lambda: passed() == 8 * 600)


def test_a_gateway_on_wire_version_1_is_still_served(uplink, mqtt_url):
    """These topics and bytes stay as they are until version 3: gateways may be one version behind."""
    spo2_of_ox = "81 a66672616d6573 91 97 a473706f32 a26f78 07 03 ce000f4240 cb4058400000000000 c0"
    heard = []
    with Connection(
        Endpoint.from_url(mqtt_url),
        subscriptions=["heartward/v1/gateway/north/receipts"],
        on_message=lambda _, payload: heard.append(msgpack.decode(payload)),
    ) as old_gateway:
        wait_for(lambda: old_gateway.connected)
        old_gateway.publish("heartward/v1/gateway/north/backlog", bytes.fromhex(spo2_of_ox))
        uplink.until(lambda: heard)

    assert heard[0]["receipts"] == [["ox", 7, 3, 3]]

"""From a node, through real brokers and gateways, to the cloud's side."""

import shutil
import time

import pytest

from heartward_shared import wire
from heartward_shared.clock import US_PER_S, now_us
from heartward_shared.frames import EcgFrame, Fault, Spo2Frame, StatusFrame, UndatedFrame
from heartward_shared.messages import Lane, Receipts
from tests.support.lossy_link import LossyLink
from tests.support.waiting import wait_for

HOUR_US = 3600 * US_PER_S


def readings(node, count, age_us=0):
    return [node.publish(Spo2Frame, now_us() - age_us, 97.0) for _ in range(count)]


def ecg(node, count, age_us=0):
    return [node.publish(EcgFrame, now_us() - age_us, 500.0, 1.0, bytes(1000)) for _ in range(count)]


def first_arrivals(ward, lane=None, gateway=None):
    return list(dict.fromkeys(ward.cloud.frames(Spo2Frame | EcgFrame, lane, gateway)))


def wait_until_settled(node):
    wait_for(lambda: node.gateway and not node.unreceipted_frames, "every frame's receipt")


def report_where(ward, condition):
    return wait_for(lambda: (report := ward.cloud.reports.get("east")) and condition(report) and report)


def test_frames_are_kept_until_the_cloud_receipts_them_and_sent_again_when_it_asks(ward):
    ward.admit("a")
    ward.gateway()
    node = ward.node("a")
    old = ecg(node, 300, age_us=HOUR_US)
    undated = node.publish_undated(Spo2Frame, 95.0)
    wait_until_settled(node)
    assert first_arrivals(ward, Lane.BACKLOG) == old
    assert undated in ward.cloud.frames(UndatedFrame, Lane.LIVE)

    ward.cloud.receipting = False
    fresh = readings(node, 20)
    wait_for(lambda: first_arrivals(ward, Lane.LIVE) == fresh, "the live frames")
    assert node.unreceipted_frames >= 20

    ward.cloud.receipting = True
    ward.cloud.tell("east", Receipts([], resend=True))
    wait_for(lambda: first_arrivals(ward, Lane.BACKLOG) == old + fresh, "the resend")


def test_a_node_leaves_a_gateway_that_goes_silent_for_ever_and_loses_nothing(ward):
    ward.admit("a")
    ward.gateway("east")
    ward.gateway("west", battery_percent=10.0)
    wait_for(lambda: len(ward.cloud.reports) == 2)
    with LossyLink(ward.ports["east"]) as link:
        node = ward.node("a", [link.port, "west"])
        wait_for(lambda: node.gateway == "east", "the gateway on mains power")
        wait_until_settled(node)
        [member] = report_where(ward, lambda report: report.nodes).nodes
        assert (member.device, ward.cloud.reports["west"].battery_percent) == ("a", 10)

        link.silent = True
        sent = []
        while node.gateway != "west":
            sent += readings(node, 1)
            time.sleep(0.1)
        sent += readings(node, 1)
        wait_until_settled(node)

    assert first_arrivals(ward, Lane.LIVE, "west") == sent


def test_a_silent_uplink_is_noticed_and_the_blip_still_arrives_live_in_order(ward):
    ward.admit("a")
    with LossyLink(ward.cloud_port) as link:
        ward.gateway(bundle=ward.bundle(cloud_port=link.port), live_window_s=60)
        node = ward.node("a")
        wait_until_settled(node)

        link.silent = True
        sent = readings(node, 5)
        time.sleep(0.5)
        link.silent = False
        sent += readings(node, 5)
        wait_until_settled(node)

    assert first_arrivals(ward, Lane.LIVE) == sent


def test_a_gateway_serves_its_ward_and_keeps_frames_across_a_restart_with_no_cloud(ward):
    ward.admit("a")
    stop = ward.gateway()
    wait_for((ward.folder / "east" / "roster").exists)
    stop()
    ward.cloud_broker.stop()
    stop = ward.gateway()
    node = ward.node("a")
    sent = readings(node, 30)
    wait_for(lambda: node.gateway, "the node to join from the kept roster")
    time.sleep(1)
    node.close()
    shutil.rmtree(ward.folder / "nodes")
    stop()

    ward.cloud_broker.start()
    ward.gateway()

    wait_for(lambda: first_arrivals(ward, Lane.BACKLOG) == sent, "the gateway's own copy")
    assert ward.node("a").boot != node.boot


def test_frames_wait_for_an_absent_subscriber(ward):
    ward.admit("a")
    ward.gateway(live_window_s=60)
    node = ward.node("a")
    wait_until_settled(node)

    ward.cloud.stop()
    sent = readings(node, 10)
    time.sleep(0.5)
    ward.cloud.start()
    wait_until_settled(node)

    assert first_arrivals(ward, Lane.LIVE) == sent


def test_a_node_that_missed_its_receipts_gets_them_without_troubling_the_cloud(ward):
    ward.admit("a")
    ward.gateway()
    node = ward.node("a")
    wait_until_settled(node)
    ward.cloud.receipting = False
    sent = readings(node, 10)
    wait_for(lambda: first_arrivals(ward) == sent)
    node.close()
    ward.cloud.tell("east", Receipts(wire.receipts_for(ward.cloud.frames())))
    ward.cloud.receipting = True

    wait_until_settled(ward.node("a"))

    assert ward.cloud.frames(Spo2Frame) == sent


def test_a_full_outbox_is_reported_and_live_frames_still_flow(ward):
    ward.admit("a")
    ward.cloud.receipting = False
    ward.gateway(outbox_cap_bytes=50_000)
    node = ward.node("a", outbox_cap_bytes=150_000)
    ecg(node, 200, age_us=HOUR_US)

    report = report_where(ward, lambda report: report.lost_frames)
    fresh = readings(node, 3)

    wait_for(lambda: first_arrivals(ward, Lane.LIVE) == fresh, "the live frames")
    assert wait_for(lambda: [s for s in ward.cloud.frames(StatusFrame) if s.lost_frames])
    assert 0 < report.lost_frames <= 200


def test_a_node_with_no_usable_disk_and_a_wrong_clock_says_so_in_the_right_time(ward):
    ward.admit("a")
    ward.gateway()
    (ward.folder / "nodes").write_text("a file where the folder should be")
    node = ward.node("a", clock=lambda: now_us() - HOUR_US)
    node.set_status(battery_percent=40, faults=[Fault.NO_CONTACT])
    sent = readings(node, 3, age_us=HOUR_US)

    [status, *_] = wait_for(
        lambda: [s for s in ward.cloud.frames(StatusFrame, Lane.LIVE) if Fault.CLOCK_WRONG in s.faults]
    )

    assert status.faults == {Fault.CLOCK_WRONG, Fault.OUTBOX_FAILED, Fault.NO_CONTACT}
    assert status.battery_percent == 40
    assert abs(status.time_us - now_us()) < HOUR_US / 10
    assert first_arrivals(ward, Lane.LIVE) == sent
    with pytest.raises(wire.WireError, match="<= 100"):
        node.publish(Spo2Frame, now_us(), 101.0)

"""Who gets in, and what a bad sender can and cannot do."""

import json
import queue
import socket
import ssl
import subprocess
import sys

import psutil
import pytest
from msgspec.structs import replace

from heartward.launcher.programs import find_program
from heartward_cloud.trust.keeper import Trust
from heartward_edge.node import Node
from heartward_gateway import collector
from heartward_gateway.gateway import Gateway
from heartward_gateway.settings import GatewaySettings
from heartward_shared import wire
from heartward_shared.clock import DAY_US, now_us
from heartward_shared.endpoint import Endpoint
from heartward_shared.enrolment import GatewayBundle
from heartward_shared.errors import HeartwardError
from heartward_shared.frames import Spo2Frame
from heartward_shared.messages import MAX_MESSAGE_BYTES, Lane, Receipt, Receipts
from heartward_shared.mqtt import Connection
from heartward_shared.ports import LOOPBACK
from heartward_shared.topics import ANY, BEACON, Channel, device_topic
from tests.support.waiting import wait_for
from tests.support.ward import PASSWORD


def sign_in(ward, device, subscriptions=()):
    """A bare MQTT client of a gateway that is ready, and the messages that it gets."""
    inbox, beacons = queue.Queue(), queue.Queue()
    connection = Connection(
        Endpoint(LOOPBACK, ward.ports["east"], False, device, PASSWORD),
        subscriptions=[BEACON, *subscriptions],
        on_message=lambda topic, payload: (beacons if topic == BEACON else inbox).put(payload),
    )
    ward.enter_context(connection)
    beacons.get(timeout=60)
    return connection, inbox


def batch(*frames):
    return wire.encode_batch(map(wire.encode, frames))


def set_aside_causes(ward):
    lines = (ward.folder / "east" / "set-aside.jsonl").read_text().splitlines()
    return [json.loads(line)["cause"] for line in lines]


def test_a_device_speaks_only_for_itself_and_bad_messages_stop_nothing(ward):
    ward.admit("a", "b")
    ward.gateway()
    client, inbox = sign_in(ward, "a", [device_topic(ANY, Channel.RECEIPTS)])
    forged, bad, good = (
        Spo2Frame(*fields) for fields in [("b", 1, 0, 5, 97), ("a", 1, 1, 5, 970), ("a", 1, 2, 5, 97)]
    )
    answers = queue.Queue()

    client.publish(device_topic("b", Lane.LIVE), batch(forged), on_ack=answers.put)
    client.publish(device_topic("a", Channel.RECEIPTS), b"", on_ack=answers.put)
    client.publish(BEACON, b"", on_ack=answers.put)
    ward.cloud.tell("east", Receipts([Receipt("b", 1, 0, 0)]))
    for payload in (b"junk", bytes(MAX_MESSAGE_BYTES + 1), batch(forged, bad, good)):
        client.publish(device_topic("a", Lane.LIVE), payload)

    assert [answers.get(timeout=60) for _ in range(3)] == [False] * 3
    receipts = [wire.decode(inbox.get(timeout=60), Receipts).receipts for _ in range(2)]
    assert receipts == [[Receipt("a", 1, 1, 1)], [Receipt("a", 1, 2, 2)]]
    assert set(ward.cloud.frames()) == {good}
    wait_for(lambda: ward.cloud.reports["east"].set_aside == 4)
    assert set_aside_causes(ward)[-1] == "it holds a frame of b"


def test_a_live_frame_goes_on_live_though_its_backlog_copy_was_receipted_first(ward):
    ward.admit("a")
    ward.gateway()
    client, inbox = sign_in(ward, "a", [device_topic("a", Channel.RECEIPTS)])
    overtaken, following = (Spo2Frame("a", 1, seq, now_us(), 97) for seq in range(2))
    client.publish(device_topic("a", Lane.BACKLOG), batch(overtaken))
    assert wire.decode(inbox.get(timeout=60), Receipts).receipts == [Receipt("a", 1, 0, 0)]

    client.publish(device_topic("a", Lane.LIVE), batch(overtaken, following))

    wait_for(lambda: following in ward.cloud.frames(lane=Lane.LIVE))
    assert overtaken in ward.cloud.frames(lane=Lane.LIVE)


def test_a_flood_is_cut_off_without_harming_a_neighbour(ward, monkeypatch):
    # With no refill, the count does not depend on how long a busy machine takes over the first message.
    monkeypatch.setattr(collector, "LIVE_RATE", (0, collector.LIVE_RATE[1]))
    ward.admit("a", "b")
    ward.gateway()
    node = ward.node("b")
    client, _ = sign_in(ward, "a")
    wait_for(lambda: node.gateway, "the neighbour to join")

    for _ in range(30):
        client.publish(device_topic("a", Lane.LIVE), wire.encode_batch([b"\xc0"] * 2000))
    reading = node.publish(Spo2Frame, now_us(), 97.0)

    wait_for(lambda: reading in ward.cloud.frames(lane=Lane.LIVE))
    wait_for(lambda: ward.cloud.reports["east"].set_aside == 2000 + 29)
    assert "the device is sending faster than its limit" in set_aside_causes(ward)


def test_revoking_disconnects_a_device_and_no_other(ward):
    ward.admit("a", "b")
    ward.gateway()
    revoked, _ = sign_in(ward, "a")
    drops = []
    endpoint = Endpoint(LOOPBACK, ward.ports["east"], False, "b", PASSWORD)
    kept = ward.enter_context(Connection(endpoint, on_disconnect=lambda: drops.append("b")))
    wait_for(lambda: kept.connected)

    ward.admit("b")

    wait_for(lambda: not revoked.connected, "the revoked device to be dropped")
    assert publish(ward, "-u", "a", "-P", PASSWORD).returncode != 0
    assert publish(ward).returncode != 0
    assert (kept.connected, drops) == (True, [])


def publish(ward, *options, message='{"spo2_percent": 97}'):
    address = ["-h", LOOPBACK, "-p", str(ward.ports["east"]), "-t", "heartward/v1/device/a/json"]
    return subprocess.run(
        [find_program("mosquitto_pub"), *address, *options, "-m", message], capture_output=True
    )


def test_the_command_takes_json_from_mosquitto_pub_and_outlives_kills(ward):
    ward.admit("a")
    ward.bundle().save(ward.folder / "bundle.json")
    state = ward.folder / "east"
    command = [sys.executable, "-m", "heartward", "gateway", "--bundle", ward.folder / "bundle.json"]
    command += ["--state-dir", state, "--listen", f"{LOOPBACK}:{ward.ports['east']}"]

    def start():
        process = ward.enter_context(subprocess.Popen(command))
        ward.callback(process.terminate)
        return process

    def broker():
        return psutil.Process(int((state / "broker" / "mosquitto.pid").read_text()))

    ward.cloud.receipting = False
    first = start()
    client, replies = sign_in(ward, "a", [device_topic("a", Channel.REPLY)])
    for message in ('{"spo2_percent": 97}', '{"spo2_percent": 970}'):
        assert publish(ward, "-u", "a", "-P", PASSWORD, "-r", message=message).returncode == 0
    accepted, refused = (json.loads(replies.get(timeout=60)) for _ in range(2))
    assert (accepted["accepted"], accepted["kind"], refused["accepted"]) == (True, "spo2", False)
    assert "spo2_percent" in refused["error"]

    killed = broker()
    killed.kill()
    wait_for(lambda: not client.connected)
    wait_for(lambda: client.connected, "a new broker")
    first.kill()
    second = start()
    [kept, *_] = wait_for(lambda: ward.cloud.frames(Spo2Frame, Lane.BACKLOG), "the reading from the disk")
    assert kept.spo2_percent == 97

    last_broker = broker()
    second.terminate()
    assert second.wait() == 0
    assert not last_broker.is_running()


def test_a_ward_beyond_loopback_must_have_tls(ward):
    settings = GatewaySettings(ward.folder, find_program("mosquitto"), "0.0.0.0", 8883)

    with pytest.raises(HeartwardError, match="needs TLS"):
        Gateway(ward.bundle(), settings)


def test_nodes_verify_the_wards_certificate_which_renews_by_itself(ward, caplog):
    host = LOOPBACK
    trust = Trust(ward.folder / "trust", lambda: now_us() - 300 * DAY_US)
    issued = trust.enrol_gateway("east", ward.bundle().cloud_url)
    url = f"mqtts://{host}:{ward.ports['east']}"
    credential = replace(trust.enrol_device("a", [url]).credential, password=PASSWORD)
    ward.admit("a")
    ward.gateway(bundle=replace(issued.bundle, password=PASSWORD), always_tls=True)

    def served_certificate():
        context = ssl.create_default_context(cadata=credential.ward_authority)
        with context.wrap_socket(
            socket.create_connection((host, ward.ports["east"])), server_hostname=host
        ) as tls:
            return ssl.DER_cert_to_PEM_cert(tls.getpeercert(binary_form=True))

    node = ward.enter_context(Node(credential, ward.folder / "nodes"))
    misled = replace(credential, ward_authority=trust.cloud_authority())
    with Node(misled, ward.folder / "misled"):
        wait_for(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text)
    wait_for(lambda: node.gateway)
    assert publish(ward, "-u", "a", "-P", PASSWORD).returncode != 0
    assert served_certificate() == issued.ward_certificate

    stranger = Trust(ward.folder / "trust").enrol_gateway("west", ward.bundle().cloud_url).ward_certificate
    renewed = Trust(ward.folder / "trust").renewed_ward_certificate(issued.ward_certificate)
    for certificate in ("not a certificate", stranger, renewed, stranger):
        ward.admit("a", ward_certificate=certificate)

    wait_for(lambda: served_certificate() == renewed, "the renewed certificate")
    wait_for(lambda: ward.cloud.reports["east"].certificates_expire_us > now_us() + 300 * DAY_US)
    reading = node.publish(Spo2Frame, now_us(), 97.0)
    wait_for(lambda: reading in ward.cloud.frames())


def test_plain_text_beyond_the_machine_is_refused_before_any_connection():
    with pytest.raises(HeartwardError, match="must start with mqtts://"):
        Endpoint.from_url("mqtt://gateway.invalid").require_privacy()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read"),
        ("{", "not a GatewayBundle"),
        ('{"gateway": "east"}', "password"),
        ('{"version": 2}', "version"),
    ],
)
def test_a_bad_bundle_names_its_fault(tmp_path, content, cause):
    path = tmp_path / "bundle.json"
    if content is not None:
        path.write_text(content)

    with pytest.raises(HeartwardError, match=cause):
        GatewayBundle.load(path)

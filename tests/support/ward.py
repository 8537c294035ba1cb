"""Real gateways, nodes and brokers, below a recorder that speaks the cloud's side of the protocol."""

import threading
from contextlib import ExitStack
from functools import partial

from heartward.launcher.programs import find_program
from heartward_edge.node import Node
from heartward_gateway.gateway import Gateway
from heartward_gateway.settings import GatewaySettings
from heartward_shared import wire
from heartward_shared.broker import CLOUD_ACCESS, OWNER_USER, Broker, Listener, hash_password
from heartward_shared.endpoint import Endpoint
from heartward_shared.enrolment import DeviceCredential, GatewayBundle
from heartward_shared.loop_thread import LoopThread
from heartward_shared.messages import GatewayReport, Lane, Receipts, Roster, SiteDevice
from heartward_shared.mqtt import Connection
from heartward_shared.ports import LOOPBACK, free_port
from heartward_shared.topics import ANY, Channel, channel_of, gateway_topic, owner_of
from tests.support.waiting import wait_for

PASSWORD = "only-for-tests"
GATEWAYS = ("east", "west")


class Recorder:
    """Keeps what gateways send, and receipts it at once while `receipting` is true."""

    def __init__(self, port):
        self.receipting = True
        self.reports = {}
        self._arrivals = []
        self._lock = threading.Lock()
        self._endpoint = Endpoint(LOOPBACK, port, False, OWNER_USER, PASSWORD)
        self.roster = Roster("site", [])

    def start(self):
        self.connection = Connection(
            self._endpoint,
            subscriptions=[gateway_topic(ANY, channel) for channel in (*Lane, Channel.REPORT)],
            on_message=self._received,
            on_connect=self.publish_roster,
        )
        self.connection.start()
        wait_for(lambda: self.connection.connected, "the recorder to connect")

    def stop(self):
        self.connection.close()

    def publish_roster(self):
        for gateway in GATEWAYS:
            self.connection.publish(
                gateway_topic(gateway, Channel.ROSTER), wire.encode(self.roster), retain=True
            )

    def tell(self, gateway, receipts):
        self.connection.publish(gateway_topic(gateway, Channel.RECEIPTS), wire.encode(receipts))

    def frames(self, kind=object, lane=None, gateway=None):
        """Matching frames in the order of their arrival, with repeats."""
        with self._lock:
            return [
                frame
                for by, on, frame in self._arrivals
                if isinstance(frame, kind) and lane in (None, on) and gateway in (None, by)
            ]

    def _received(self, topic, payload):
        gateway, channel = owner_of(topic), channel_of(topic)
        if channel == Channel.REPORT:
            self.reports[gateway] = wire.decode(payload, GatewayReport)
            return
        frames = [frame for frame, _ in wire.decode_batch(payload).frames]
        with self._lock:
            self._arrivals += [(gateway, channel, frame) for frame in frames]
        if frames and self.receipting:
            self.tell(gateway, Receipts(wire.receipts_for(frames)))


class Ward(ExitStack):
    """Everything made through it is stopped when it closes."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.cloud_port = free_port()
        self.ports = {gateway: free_port() for gateway in GATEWAYS}
        self.cloud = Recorder(self.cloud_port)
        self.cloud_broker = Broker(
            find_program("mosquitto"), folder / "cloud", [Listener(LOOPBACK, self.cloud_port)], CLOUD_ACCESS
        )

    def __enter__(self):
        self.cloud_broker.set_users({user: hash_password(PASSWORD) for user in (OWNER_USER, *GATEWAYS)})
        self.cloud_broker.start()
        self.callback(self.cloud_broker.stop)
        self.cloud.start()
        self.callback(self.cloud.stop)
        self.thread = LoopThread()
        self.callback(self.thread.close)
        return self

    def admit(self, *devices, **certificates):
        known = {entry.device: entry for entry in self.cloud.roster.devices}
        entries = [known.get(device) or SiteDevice(device, hash_password(PASSWORD)) for device in devices]
        self.cloud.roster = Roster("site", entries, **certificates)
        self.cloud.publish_roster()

    def bundle(self, name="east", cloud_port=None, **certificates):
        url = f"mqtt://{LOOPBACK}:{cloud_port or self.cloud_port}"
        return GatewayBundle(gateway=name, password=PASSWORD, cloud_url=url, **certificates)

    def gateway(self, name="east", *, bundle=None, battery_percent=None, **settings):
        """Start a gateway, and return what stops it."""
        where = GatewaySettings(
            self.folder / name, find_program("mosquitto"), LOOPBACK, self.ports[name], **settings
        )
        running = self.enter_context(ExitStack())
        gateway = Gateway(bundle or self.bundle(name), where, battery_percent=lambda: battery_percent)
        running.enter_context(gateway)
        return running.close

    def credential(self, device, gateways=("east",)):
        urls = tuple(f"mqtt://{LOOPBACK}:{self.ports.get(gateway, gateway)}" for gateway in gateways)
        return DeviceCredential(device=device, password=PASSWORD, gateways=urls)

    def node(self, device, gateways=("east",), **options):
        """Start a node. A gateway is given by its name, or by the port of a proxy for it."""
        make = partial(Node, self.credential(device, gateways), self.folder / "nodes", thread=self.thread)
        return self.enter_context(make(**options))

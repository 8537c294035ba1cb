"""What travels between nodes, gateways and the cloud, as MessagePack."""

from enum import StrEnum, auto
from typing import Annotated

from msgspec import Meta, Raw, Struct

from heartward_shared.frames import Fault, Identifier, Number, Percent

WIRE_VERSION = 1
# Thirty times a second's batch of 64 patients' ECG.
MAX_MESSAGE_BYTES = 1_048_576
# How often a gateway reports, which is also the interval that its silence is judged by.
GATEWAY_REPORT_INTERVAL_S = 2.0
# Three beacons fit in the time that a node gives a silent gateway.
BEACON_INTERVAL_S = 1.0
# How often a node greets its gateways, so that a quiet sensor still shows in the topology.
HELLO_INTERVAL_S = 5.0


class Lane(StrEnum):
    """Fresh frames travel apart from old ones, so that a backlog never delays an alert."""

    LIVE = auto()
    BACKLOG = auto()


class Batch(Struct, frozen=True):
    """Frames, each left encoded so that a bad one spoils no other."""

    frames: list[Raw]


class Receipt(Struct, frozen=True, array_like=True):
    """The cloud's word that frames `first_seq` to `last_seq`, inclusive, are committed to SQL."""

    device: Identifier
    boot: Number
    first_seq: Number
    last_seq: Number


class Receipts(Struct, frozen=True):
    """Receipts for one sender. `resend` says that the cloud lost its buffer: send the rest again now."""

    receipts: list[Receipt]
    resend: bool = False


class NodeLink(Struct, frozen=True):
    """A node as its gateway sees it."""

    device: Identifier
    last_seen_us: Number
    link_quality_percent: Percent | None = None


class GatewayReport(Struct, frozen=True):
    """A gateway's heartbeat. `lost_frames` and `set_aside` are totals that only grow."""

    time_us: Number
    nodes: list[NodeLink]
    backlog_frames: Number
    outbox_used_percent: Percent
    battery_percent: Percent | None = None
    round_trip_ms: Annotated[float, Meta(ge=0, le=3_600_000)] | None = None
    faults: frozenset[Fault] = frozenset()
    lost_frames: Number = 0
    set_aside: Number = 0
    certificates_expire_us: Number | None = None


class SiteDevice(Struct, frozen=True):
    """A device that may join, with its password in Mosquitto's hashed form."""

    device: Identifier
    password_hash: str


class Roster(Struct, frozen=True):
    """The devices of a gateway's site. The cloud retains it, and the gateway keeps it for outages."""

    site: Identifier
    devices: list[SiteDevice]
    ward_certificate: str | None = None
    cloud_authority: str | None = None


class Beacon(Struct, frozen=True):
    """A gateway's word to its ward, every second, that it is alive and what it can offer."""

    gateway: Identifier
    time_us: Number
    load_percent: Percent
    reaches_cloud: bool
    battery_percent: Percent | None = None


class Hello(Struct, frozen=True):
    """A node's word to each gateway that it hears, saying whether it has `joined` that one."""

    joined: bool
    link_quality_percent: Percent

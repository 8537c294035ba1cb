"""MQTT topics. Each names the wire version and the one device or gateway that it belongs to."""

from enum import StrEnum, auto

from heartward_shared.messages import WIRE_VERSION, Lane

ROOT = f"heartward/v{WIRE_VERSION}"
# Stands for every device or gateway in a subscription.
ANY = "+"
BEACON = f"{ROOT}/beacon"


class Channel(StrEnum):
    """The last level of a topic that is not a lane of frames."""

    RECEIPTS = auto()
    REPORT = auto()
    ROSTER = auto()
    HELLO = auto()
    JSON = auto()
    REPLY = auto()


def gateway_topic(gateway: str, channel: Channel | Lane) -> str:
    """A topic on the cloud's broker."""
    return f"{ROOT}/gateway/{gateway}/{channel}"


def device_topic(device: str, channel: Channel | Lane) -> str:
    """A topic on a ward's broker."""
    return f"{ROOT}/device/{device}/{channel}"


def owner_of(topic: str) -> str:
    """The gateway or device that a topic belongs to. The broker lets no other publish there."""
    return topic.rsplit("/", 2)[1]


def channel_of(topic: str) -> str:
    """The lane or channel of a topic."""
    return topic.rsplit("/", 1)[1]

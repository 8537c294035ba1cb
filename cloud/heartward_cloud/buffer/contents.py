"""Every stream and hash that the cloud's processes share, apart from alerts and the directory."""

from msgspec import Struct
from redis import Redis

from heartward_analysis.ecg.results import EcgSummary, SignalQuality
from heartward_cloud.buffer.streams import Streams
from heartward_cloud.buffer.tables import Table
from heartward_cloud.store.codec import Beats
from heartward_cloud.store.set_aside import SetAside
from heartward_cloud.store.users import Bearer
from heartward_shared.frames import Frame, StatusFrame, VitalFrame
from heartward_shared.messages import GatewayReport, Receipt, Receipts


class Delivery(Struct, array_like=True, gc=False):
    """What one gateway sent for one shard. `refused` are the receipts owed for what was set aside."""

    gateway_id: str
    frames: list[Frame] = []
    set_aside: list[SetAside] = []
    refused: list[Receipt] = []


class Analysis(Struct, array_like=True):
    """One step of the live monitor on one shard: the frames that it took in, and the beats it found."""

    frames: list[tuple[str, int, int]] = []
    beats: list[Beats] = []


class Rhythm(Struct, frozen=True, array_like=True, gc=False):
    """A patient's ECG just now."""

    time_us: int
    heart_rate_bpm: float | None
    quality: SignalQuality


class DatedSummary(Struct, frozen=True):
    """A patient's ECG over the minutes up to `time_us`."""

    time_us: int
    summary: EcgSummary


class Seen(Struct, frozen=True, array_like=True, gc=False):
    """When a device's newest live measurement arrived, and the time that the device put on it.

    Before that arrival, it may have been held up in the cloud for as long as `waited_us`.
    """

    arrived_us: int
    stamped_us: int
    waited_us: int = 0


class DatedReport(Struct, frozen=True):
    """A gateway's newest report, and when it arrived. `waited_us` is as in `Seen`."""

    arrived_us: int
    report: GatewayReport
    waited_us: int = 0


class Heartbeat(Struct, frozen=True):
    """A worker has been making progress without a break from `since_us` until `time_us`.

    `lag_us` is how long live frames now spend with it, waiting and being worked on.
    """

    since_us: int
    time_us: int
    worker_count: int
    stopped: bool = False
    lag_us: int = 0


class Watching(Struct, frozen=True):
    """A member of staff's stream was open at `time_us`, for these wards or, if None, for all."""

    time_us: int
    wards: tuple[str, ...] | None


def reading_key(device_id: str, kind: str) -> str:
    """Where `Buffer.readings` keeps a device's newest reading of one kind."""
    return f"{device_id} {kind}"


class Buffer:
    """The shared streams and hashes."""

    def __init__(self, redis: Redis) -> None:
        self.live: Streams[list[Delivery]] = Streams(redis, "live", list[Delivery])
        self.backlog: Streams[list[Delivery]] = Streams(redis, "backlog", list[Delivery])
        self.analyses: Streams[Analysis] = Streams(redis, "analyses", Analysis)
        # By the gateway's shard, then by its id.
        self.receipts: Streams[dict[str, Receipts]] = Streams(redis, "receipts", dict[str, Receipts])
        # By patient.
        self.rhythms: Table[Rhythm] = Table(redis, "rhythms", Rhythm)
        self.summaries: Table[DatedSummary] = Table(redis, "summaries", DatedSummary)
        # By device.
        self.seen: Table[Seen] = Table(redis, "seen", Seen)
        self.statuses: Table[StatusFrame] = Table(redis, "statuses", StatusFrame)
        self.readings: Table[VitalFrame] = Table(redis, "readings", VitalFrame)
        # By gateway.
        self.reports: Table[DatedReport] = Table(redis, "reports", DatedReport)
        # By `role:index`.
        self.heartbeats: Table[Heartbeat] = Table(redis, "heartbeats", Heartbeat)
        # By stream.
        self.watching: Table[Watching] = Table(redis, "watching", Watching)
        # By token digest. Consulted only while SQL is down.
        self.bearers: Table[Bearer] = Table(redis, "bearers", Bearer)

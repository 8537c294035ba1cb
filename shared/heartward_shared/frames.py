"""What a device reports. A frame is named by its device, boot and sequence number."""

from enum import StrEnum, auto
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from heartward_shared.clock import US_PER_S

# Identifiers appear in topics, user names and file names, so they hold nothing those treat specially.
ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
# Below this a QRS cannot be resolved; above it is beyond diagnostic recorders.
MIN_SAMPLE_RATE_HZ = 50.0
MAX_SAMPLE_RATE_HZ = 10_000.0
# A second of 32-bit counts at the highest rate, with room to spare.
MAX_ECG_FRAME_BYTES = 65_536
# Keeps every time and number exact in a double and in SQL.
MAX_NUMBER = 2**53
# How the most negative count ends, at either width.
_MISSING_TOP_BYTES = b"\x00\x80"

Identifier = Annotated[str, Meta(pattern=ID_PATTERN.replace("$", r"\Z"))]
Number = Annotated[int, Meta(ge=0, le=MAX_NUMBER)]
# These bounds refuse what no sensor on a living person gives. They are not alert limits.
Percent = Annotated[float, Meta(ge=0, le=100)]
RateBpm = Annotated[float, Meta(ge=0, le=400)]
PressureMmHg = Annotated[float, Meta(gt=0, le=400)]


class _Frame(Struct, frozen=True, array_like=True, gc=False):
    device: Identifier
    boot: Number
    seq: Number
    time_us: Number


class EcgFrame(_Frame, frozen=True, tag="ecg"):
    """Consecutive samples of one lead, the first taken at `time_us`.

    `counts` are little-endian signed integers. The most negative one marks a missing sample.
    """

    sample_rate_hz: Annotated[float, Meta(ge=MIN_SAMPLE_RATE_HZ, le=MAX_SAMPLE_RATE_HZ)]
    microvolts_per_count: Annotated[float, Meta(gt=0, le=1e6)]
    counts: Annotated[bytes, Meta(min_length=2, max_length=MAX_ECG_FRAME_BYTES)]
    bytes_per_count: Literal[2, 4] = 2
    zero_count: Annotated[int, Meta(ge=-(2**31), lt=2**31)] = 0

    def __post_init__(self) -> None:
        if len(self.counts) % self.bytes_per_count:
            raise ValueError("counts end in the middle of a sample")

    @property
    def end_us(self) -> int:
        """When the sample after the last is due."""
        samples = len(self.counts) // self.bytes_per_count
        return self.time_us + round(samples * US_PER_S / self.sample_rate_hz)

    def count_array(self) -> NDArray[np.signedinteger]:
        """View the counts without copying."""
        return np.frombuffer(self.counts, "<i2" if self.bytes_per_count == 2 else "<i4")

    def microvolts(self) -> NDArray[np.float64]:
        """Scale the counts, with NaN for missing samples."""
        counts = self.count_array()
        scaled = counts.astype(np.float64)
        if self.zero_count:
            scaled -= self.zero_count
        scaled *= self.microvolts_per_count
        # Few frames have a missing sample, and searching the bytes is several times quicker than the mask.
        if _MISSING_TOP_BYTES in self.counts:
            scaled[counts == missing_count(self.bytes_per_count)] = np.nan
        return scaled


def missing_count(bytes_per_count: int) -> int:
    """The count that stands for a missing sample."""
    return -(1 << (8 * bytes_per_count - 1))


class Spo2Frame(_Frame, frozen=True, tag="spo2"):
    """A pulse oximeter's reading."""

    spo2_percent: Percent
    pulse_bpm: RateBpm | None = None


class PressureFrame(_Frame, frozen=True, tag="pressure"):
    """A blood pressure reading."""

    systolic_mmhg: PressureMmHg
    diastolic_mmhg: PressureMmHg
    mean_mmhg: PressureMmHg | None = None
    pulse_bpm: RateBpm | None = None


class TemperatureFrame(_Frame, frozen=True, tag="temperature"):
    """A temperature reading. Only a core one is judged by the fever and hypothermia limits."""

    temperature_c: Annotated[float, Meta(ge=0, le=50)]
    site: Literal["core", "skin"] = "core"


class HeartRateFrame(_Frame, frozen=True, tag="heart_rate"):
    """A heart rate from a sensor that gives no ECG."""

    heart_rate_bpm: RateBpm
    rr_intervals_ms: Annotated[tuple[Annotated[float, Meta(ge=0, le=65_536)], ...], Meta(max_length=256)] = ()


class Fault(StrEnum):
    """A technical condition that a node or gateway reports while it lasts."""

    NO_CONTACT = auto()
    DISCONNECTED = auto()
    STREAM_REFUSED = auto()
    SENSOR_FAULT = auto()
    CLOCK_WRONG = auto()
    OUTBOX_FILLING = auto()
    OUTBOX_FAILED = auto()


class StatusFrame(_Frame, frozen=True, tag="status"):
    """A device's condition. It replaces the one before; `lost_frames` counts this boot's losses."""

    battery_percent: Percent | None = None
    faults: frozenset[Fault] = frozenset()
    lost_frames: Number = 0


VitalFrame = Spo2Frame | PressureFrame | TemperatureFrame | HeartRateFrame


class UndatedFrame(_Frame, frozen=True, tag="undated"):
    """A reading from a sensor's memory whose time is unknown: kept, but never given to a patient."""

    reading: VitalFrame


Frame = EcgFrame | VitalFrame | StatusFrame | UndatedFrame
# The frames that hold nothing to analyse.
UNMEASURED = (StatusFrame, UndatedFrame)


def kind_of(frame: Frame) -> str:
    """The frame's tag on the wire, such as `ecg`."""
    return str(frame.__struct_config__.tag)

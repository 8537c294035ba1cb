"""Lets each device's frames through once and in order, and waits a moment for ECG that is on its way.

An analysis that is given every sample finds what it would have found without the fault.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Struct

from heartward_cloud.alerts.episodes import LATE_AFTER_US
from heartward_cloud.buffer.streams import BACKLOG_KEPT_S
from heartward_cloud.monitor.tracker import MAX_TIME_STEP_US
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import EcgFrame, Frame
from heartward_shared.sender import LIVE_WINDOW_S

# A sender's backlog follows its first live frames within a second. Asystole still alerts in time after this.
WAIT_US = 2 * US_PER_S
# A device that has sent no more frames than this has no past worth waiting for.
NEW_STREAM_FRAMES = 30
# A first frame that is older than this was not resent just now, and so has no backlog close behind it.
RESENT_US = round((LIVE_WINDOW_S + BACKLOG_KEPT_S) * US_PER_S)


class Arrival(Struct, frozen=True, gc=False):
    """A frame, with the patient who wore its device and their shard."""

    shard: int
    patient_id: str
    frame: Frame


@dataclass(slots=True)
class _Wait:
    """One device's ECG from after a hole, and what has come to fill it, by sequence number."""

    first: Arrival
    until_us: int
    oldest_wanted_us: int
    arrivals: dict[int, Arrival]


class Ordering:
    """Remembers each device's newest frame. Readings never wait, not even for their own device's ECG."""

    def __init__(self) -> None:
        self._last_ecg: dict[str, EcgFrame] = {}
        self._last_reading: dict[str, Frame] = {}
        self._waits: dict[str, _Wait] = {}

    def take(self, arrivals: Iterable[Arrival], now_us: int, longest_hole_us: int) -> list[Arrival]:
        """Take live frames in time order, and give those that need not wait."""
        ready = []
        for arrival in arrivals:
            frame = arrival.frame
            if not isinstance(frame, EcgFrame):
                if _is_ahead(self._last_reading.get(frame.device), frame):
                    self._last_reading[frame.device] = frame
                    ready.append(arrival)
                continue
            last, wait = self._last_ecg.get(frame.device), self._waits.get(frame.device)
            if not _is_ahead(last, frame):
                continue
            if wait is not None and wait.first.frame.boot == frame.boot:
                wait.arrivals[frame.seq] = arrival
            elif wait is None and _follows_hole(last, frame, now_us, longest_hole_us):
                oldest_us = frame.time_us - longest_hole_us
                self._waits[frame.device] = _Wait(arrival, now_us + WAIT_US, oldest_us, {frame.seq: arrival})
            else:
                ready += self._release(frame.device, whole=True) if wait else ()
                self._last_ecg[frame.device] = frame
                ready.append(arrival)
        return ready

    def waiting(self) -> dict[str, int]:
        """The shard of each device whose ECG is waiting."""
        return {device: wait.first.shard for device, wait in self._waits.items()}

    def fill(self, backlog: Iterable[Arrival], now_us: int) -> list[Arrival]:
        """Take what is of use from the backlog lane, and give the frames whose wait is over."""
        for arrival in backlog:
            frame, wait = arrival.frame, self._waits.get(arrival.frame.device)
            if (
                wait is not None
                and isinstance(frame, EcgFrame)
                and frame.boot == wait.first.frame.boot
                and frame.time_us >= wait.oldest_wanted_us
                and _is_ahead(self._last_ecg.get(frame.device), frame)
            ):
                wait.arrivals[frame.seq] = arrival
        return [
            arrival
            for device, wait in list(self._waits.items())
            for arrival in self._release(device, whole=not 0 < wait.until_us - now_us <= WAIT_US)
        ]

    def forget(self, device: str) -> None:
        """Take the device's next frame as its first."""
        for by_device in (self._last_ecg, self._last_reading, self._waits):
            by_device.pop(device, None)

    def _release(self, device: str, *, whole: bool) -> list[Arrival]:
        wait, last, ready = self._waits[device], self._last_ecg.get(device), []
        # A backlog comes oldest first, so all of it is here once it reaches the first live frame.
        whole |= last is None and any(_joins(each.frame, wait.first.frame) for each in wait.arrivals.values())
        for seq, arrival in sorted(wait.arrivals.items()):
            assert isinstance(arrival.frame, EcgFrame)
            if not (whole or (last is not None and _joins(last, arrival.frame))):
                break
            last = self._last_ecg[device] = arrival.frame
            ready.append(wait.arrivals.pop(seq))
        if not wait.arrivals:
            del self._waits[device]
        return ready


def _is_ahead(last: Frame | None, frame: Frame) -> bool:
    if last is None:
        return True
    if frame.boot == last.boot:
        return frame.seq > last.seq
    # A straggler from the boot before is a little older. One far older comes from a clock that was put right.
    return not last.time_us - LATE_AFTER_US < frame.time_us < last.time_us


def _joins(earlier: Frame, later: Frame) -> bool:
    """Whether no frame of ECG can lie between two."""
    return later.seq == earlier.seq + 1 or (
        isinstance(earlier, EcgFrame)
        and later.seq > earlier.seq
        and later.time_us - earlier.end_us <= MAX_TIME_STEP_US
    )


def _follows_hole(last: EcgFrame | None, frame: EcgFrame, now_us: int, longest_hole_us: int) -> bool:
    if last is None:
        return longest_hole_us > 0 and frame.seq > NEW_STREAM_FRAMES and now_us - frame.end_us < RESENT_US
    return (
        frame.boot == last.boot and not _joins(last, frame) and frame.time_us - last.end_us <= longest_hole_us
    )

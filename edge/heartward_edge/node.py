"""One device's way to the cloud: it numbers frames, keeps them until receipted, and picks a gateway."""

import asyncio
import threading
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from heartward_edge.roaming import Roaming
from heartward_shared import wire
from heartward_shared.clock import US_PER_S, Clock, now_us
from heartward_shared.endpoint import Endpoint
from heartward_shared.enrolment import DeviceCredential
from heartward_shared.errors import HeartwardError
from heartward_shared.frames import Fault, Frame, StatusFrame, UndatedFrame, VitalFrame
from heartward_shared.loop_thread import LoopThread, Ticker
from heartward_shared.messages import Lane
from heartward_shared.mqtt import TICK_S
from heartward_shared.outbox import PATIENT_CAP_BYTES, Outbox, new_boot
from heartward_shared.sender import Sender, lane_for

# Long enough to gather the frames that a sensor hands over together.
BATCH_DELAY_S = 0.02
# About an hour of ECG, for when the disk fails.
MEMORY_BYTES = 4 * 2**20
# Lets an hour of ECG through in two rounds of receipts.
BACKLOG_WINDOW_BYTES = 2 * 2**20
# A quarter of what a gateway allows, which leaves room for what it charges for each frame.
BACKLOG_BYTES_PER_S = 2 * 2**20
STATUS_TICKS = round(30 / TICK_S)
# Far above NTP's error, and small against the seconds in which alerts are timed.
CLOCK_TOLERANCE_US = 2 * US_PER_S

Fields = ParamSpec("Fields")
FrameT = TypeVar("FrameT", bound=Frame)


class Node:
    """Runs from `start` to `close`. Any thread may call it, and only those two and `flush` wait.

    The outbox is a file in `folder`, named for the device. Nodes that are given one `thread` share it.
    """

    def __init__(
        self,
        credential: DeviceCredential,
        folder: Path,
        *,
        thread: LoopThread | None = None,
        clock: Clock = now_us,
        outbox_cap_bytes: int = PATIENT_CAP_BYTES,
    ) -> None:
        if not credential.gateways:
            raise HeartwardError(f"the credential of {credential.device} names no gateway")
        self.device = credential.device
        self.boot = new_boot()
        self._endpoints = [
            Endpoint.from_url(
                url, username=self.device, password=credential.password, authority=credential.ward_authority
            ).require_privacy()
            for url in dict.fromkeys(credential.gateways)
        ]
        self._outbox_path = folder / f"{self.device}.outbox"
        self._outbox_cap_bytes = outbox_cap_bytes
        self._shared_thread = thread
        self._clock = clock
        self._lock = threading.RLock()
        self._next_seq = 0
        self._running = False
        self._flush_timer: asyncio.TimerHandle | None = None
        self._inbox: list[tuple[Frame, bytes, Lane]] = []
        self._battery_percent: float | None = None
        self._sensor_faults: frozenset[Fault] = frozenset()
        self._reported: tuple[float | None, frozenset[Fault], int] | None = None
        self._ticks_to_status = 0
        self._clock_error_us = 0

    def start(self) -> None:
        """Open the outbox and begin looking for a gateway."""
        self._thread = self._shared_thread or LoopThread(self.device)
        try:
            self._thread.call(self._start)
        except HeartwardError:
            self._end_thread()
            raise

    def close(self) -> None:
        """Stop. Unreceipted frames stay on disk for the next start."""
        with self._lock:
            was_running, self._running = self._running, False
        if was_running:
            self._thread.call(self._close)
            self._end_thread()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def publish(
        self,
        kind: Callable[Concatenate[str, int, int, int, Fields], FrameT],
        time_us: int,
        /,
        *values: Fields.args,
        **fields: Fields.kwargs,
    ) -> FrameT:
        """Number and send a frame, as in `publish(Spo2Frame, time_us, spo2_percent=97)`."""
        with self._lock:
            frame = kind(self.device, self.boot, self._next_seq, time_us, *values, **fields)
            self.send(frame)
            self._next_seq += 1
        return frame

    def publish_undated(
        self,
        kind: Callable[Concatenate[str, int, int, int, Fields], VitalFrame],
        /,
        *values: Fields.args,
        **fields: Fields.kwargs,
    ) -> UndatedFrame:
        """Send a reading whose time is unknown."""
        with self._lock:
            reading = kind(self.device, self.boot, self._next_seq, 0, *values, **fields)
            return self.publish(UndatedFrame, self._clock(), reading)

    def send(self, frame: Frame) -> None:
        """Send a frame that the caller has numbered, under a boot of its own. A repeat is harmless.

        Raises `WireError` for a frame that the cloud would refuse.
        """
        raw = self._checked(frame)
        lane = lane_for(frame, self._clock())
        with self._lock:
            if not self._running:
                raise HeartwardError(f"the node of {self.device} is not running")
            self._inbox.append((frame, raw, lane))
            if len(self._inbox) == 1:
                self._thread.submit(self._flush_soon)

    def set_status(self, *, battery_percent: float | None = None, faults: Collection[Fault] = ()) -> None:
        """Replace the sensor's condition. It is sent with the node's own, on change and twice a minute."""
        self._checked(StatusFrame(self.device, self.boot, 0, 0, battery_percent, frozenset(faults)))
        with self._lock:
            self._battery_percent, self._sensor_faults = battery_percent, frozenset(faults)

    def flush(self) -> None:
        """Wait until every frame given so far is on disk, unless the disk has failed."""
        if self._running:
            self._thread.call(self._flush)

    @property
    def gateway(self) -> str | None:
        """The gateway that frames now go through."""
        link = self._roaming.current
        beacon = link and link.beacon
        return beacon.gateway if beacon else None

    @property
    def unreceipted_frames(self) -> int:
        """How many frames the cloud has yet to receipt."""
        return self._thread.call(lambda: self._outbox.frame_count + len(self._inbox))

    def _checked(self, frame: Frame) -> bytes:
        if frame.device != self.device:
            raise wire.WireError(f"{self.device} cannot speak for {frame.device}")
        raw = wire.encode(frame)
        wire.decode_frame(raw)
        return raw

    def _start(self) -> None:
        self._outbox = Outbox(self._outbox_path, self._outbox_cap_bytes, MEMORY_BYTES)
        self._sender = Sender(self._outbox, BACKLOG_WINDOW_BYTES, BACKLOG_BYTES_PER_S)
        self._roaming = Roaming(
            self.device, self._endpoints, self._sender, self._thread, self._clock, self._report_soon
        )
        self._ticker = Ticker(self._thread.loop, TICK_S, self._tick)
        self._running = True

    def _close(self) -> None:
        self._ticker.cancel()
        self._flush()
        self._roaming.close()
        self._outbox.close()

    def _end_thread(self) -> None:
        if self._shared_thread is None:
            self._thread.close()

    def _flush_soon(self) -> None:
        if self._flush_timer is None:
            self._flush_timer = self._thread.loop.call_later(BATCH_DELAY_S, self._flush)

    def _flush(self) -> None:
        if self._flush_timer is not None:
            self._flush_timer.cancel()
            self._flush_timer = None
        with self._lock:
            inbox, self._inbox = self._inbox, []
        for frame, raw, lane in inbox:
            self._sender.send(frame, raw, lane)
        self._sender.flush()

    def _tick(self) -> None:
        self._roaming.tick()
        self._judge_clock()
        self._report()
        self._flush()

    def _judge_clock(self) -> None:
        # One gateway's clock may itself be wrong, so agreeing with any is enough.
        offsets_us = [us for link in self._roaming.links if (us := link.clock_offset_us) is not None]
        if offsets_us:
            nearest_us = min(offsets_us, key=abs)
            self._clock_error_us = nearest_us if abs(nearest_us) > CLOCK_TOLERANCE_US else 0

    def _report_soon(self) -> None:
        self._ticks_to_status = 0

    def _report(self) -> None:
        self._ticks_to_status -= 1
        own_faults = self._outbox.faults | ({Fault.CLOCK_WRONG} if self._clock_error_us else set())
        lost_frames = self._outbox.lost_since_opening
        with self._lock:
            condition = (self._battery_percent, self._sensor_faults | own_faults, lost_frames)
            if not self._running or (condition == self._reported and self._ticks_to_status > 0):
                return
            # It bears the gateway's time when the node's is wrong, or the cloud would take it for old news.
            frame = StatusFrame(
                self.device, self.boot, self._next_seq, self._clock() + self._clock_error_us, *condition
            )
            self._next_seq += 1
            self._inbox.append((frame, wire.encode(frame), Lane.LIVE))
        self._reported = condition
        self._ticks_to_status = STATUS_TICKS

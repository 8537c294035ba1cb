"""Sends an outbox's frames on the live and backlog lanes until they are receipted."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from heartward_shared.clock import US_PER_S
from heartward_shared.frames import Frame
from heartward_shared.messages import Lane, Receipts
from heartward_shared.mqtt import Connection
from heartward_shared.outbox import Outbox
from heartward_shared.pace import Pace
from heartward_shared.rate_limit import TokenBucket
from heartward_shared.wire import MAX_BATCH_FRAMES, FrameId, encode_batch

# A new frame with a reading this old is history, not news.
LIVE_AGE_US = 60 * US_PER_S
# After a break, this much is repeated on the live lane: enough to find a silent link dead and replace it.
LIVE_WINDOW_S = 15.0
# Small, so that even a slow link acknowledges one before it is taken for dead.
LIVE_BATCH_BYTES = 16_384
# Beyond this, live frames wait in the sender, which leaves those that grow old to the backlog.
MAX_LIVE_ON_WIRE_BYTES = 262_144
# Well inside the limits on a message, even with one more frame of the largest size.
BACKLOG_BATCH_BYTES = 262_144
# The cloud receipts a backlog in about 2 s. The wait doubles, up to the second value, while it gives none.
BACKLOG_RECEIPT_TIMEOUT_S = 15.0
LONGEST_RECEIPT_TIMEOUT_S = 60.0
# A cloud that has stopped receipting is tried with a little, not flooded.
STALLED_WINDOW_DIVISOR = 64
# A block counts as at least this much of the window, which bounds how many are tracked.
MIN_BLOCK_COST_BYTES = 4096
# How long the backlog rests when nobody listens to its lane.
BACKLOG_REST_S = 1.0

_Range = tuple[str, int, int, int]


def lane_for(frame: Frame, time_us: int) -> Lane:
    """The lane that a new frame starts on."""
    return Lane.BACKLOG if time_us - frame.time_us > LIVE_AGE_US else Lane.LIVE


class Route(NamedTuple):
    """Where frames go."""

    connection: Connection
    topic_of: Callable[[Lane], str]


class _LiveFrame(NamedTuple):
    queued_s: float
    frame_id: FrameId
    raw: bytes


class Sender:
    """Use it on its connection's thread, and call `flush` soon after `send` and about twice a second.

    `heard` is whether the route has a listener. `window_bytes` bounds the backlog awaiting receipts.
    """

    def __init__(
        self,
        outbox: Outbox,
        window_bytes: int,
        backlog_bytes_per_s: float,
        live_window_s: float = LIVE_WINDOW_S,
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        self.heard = False
        self.backlog_paused = False
        self._outbox = outbox
        self._window_bytes = window_bytes
        self._allowance = TokenBucket(backlog_bytes_per_s, backlog_bytes_per_s, timer)
        self._live_window_s = live_window_s
        self._timer = timer
        self._route: Route | None = None
        # Counts every fresh start, so that an answer to something sent before it is ignored.
        self._epoch = 0
        self._probing = False
        self._recent: deque[_LiveFrame] = deque()
        self._unsent: deque[bytes] = deque()
        self._live_on_wire_bytes = 0
        self._backlog: deque[bytes] = deque()
        self._awaited: dict[_Range, tuple[float, int]] = {}
        self._awaited_bytes = 0
        self._timeout_s = BACKLOG_RECEIPT_TIMEOUT_S
        self._stalled = False
        self._pass_again = False
        self._rest_until_s = -math.inf
        self._pace = Pace()

    def use(self, route: Route | None) -> None:
        """Start afresh on a route that has just connected, or stop with None."""
        self._route = route
        self._pause()
        self.probe()

    def send(self, frame: Frame, raw: bytes, lane: Lane) -> None:
        """Take a frame, which leaves at the next `flush`."""
        self._outbox.add(frame, raw, lane)
        if lane is Lane.LIVE:
            self._recent.append(_LiveFrame(self._timer(), FrameId(frame.device, frame.boot, frame.seq), raw))
            if self.heard:
                self._unsent.append(raw)

    def take_receipts(self, message: Receipts) -> None:
        """Let receipted frames go, and send more in their place."""
        self._outbox.release(message.receipts)
        self._timeout_s = BACKLOG_RECEIPT_TIMEOUT_S
        for block in [block for block in self._awaited if not self._outbox.holds(*block)]:
            self._awaited_bytes -= self._awaited.pop(block)[1]
            self._stalled = False
        if message.resend:
            self._outbox.make_all_due()
            self._restart_backlog()
        self._send_backlog()

    def flush(self) -> None:
        """Send live frames, then write to disk, then send what backlog there is room for."""
        now_s = self._timer()
        self._send_live()
        while self._recent and self._recent[0].queued_s < now_s - self._live_window_s:
            self._recent.popleft()
        while len(self._unsent) > len(self._recent):
            self._unsent.popleft()
        self._outbox.flush()
        if not self.heard:
            self.probe()
        self._expire(now_s)
        self._send_backlog()

    def probe(self) -> None:
        """Ask whether anybody listens, with an empty batch: the broker's answer says."""
        if not self._probing:
            self._probing = self._publish(Lane.LIVE, [], self._probed)

    @property
    def _live_is_held_up(self) -> bool:
        return self._live_on_wire_bytes >= MAX_LIVE_ON_WIRE_BYTES

    def _publish(self, lane: Lane, frames: list[bytes], on_ack: Callable[[bool, float], None]) -> bool:
        if self._route is None:
            return False
        epoch, sent_s = self._epoch, self._timer()

        def acknowledged(heard: bool) -> None:
            if epoch == self._epoch:
                took_s = self._timer() - sent_s
                self._pace.note_round_trip(took_s)
                on_ack(heard, took_s)

        connection, topic_of = self._route
        return connection.publish(topic_of(lane), encode_batch(frames), on_ack=acknowledged)

    def _pause(self) -> None:
        self.heard = self._probing = False
        self._epoch += 1
        self._unsent.clear()
        self._live_on_wire_bytes = 0
        self._pace = Pace()

    def _probed(self, heard: bool, took_s: float) -> None:
        self._probing = False
        if heard and not self.heard:
            self._resume()
        elif self.heard and not heard:
            self._pause()

    def _live_answered(self, size_bytes: int, heard: bool, took_s: float) -> None:
        was_held_up = self._live_is_held_up
        self._live_on_wire_bytes -= size_bytes
        if not heard:
            self._pause()
        elif was_held_up:
            self._send_live()

    def _resume(self) -> None:
        self.heard = True
        self._unsent.extend(
            raw for _, (device, boot, seq), raw in self._recent if self._outbox.holds(device, boot, seq, seq)
        )
        self._send_live()
        self._outbox.make_all_due()
        self._restart_backlog()
        self._send_backlog()

    def _send_live(self) -> None:
        while self._unsent and not self._live_is_held_up:
            frames = _cut(self._unsent, LIVE_BATCH_BYTES)
            size_bytes = sum(map(len, frames))
            self._live_on_wire_bytes += size_bytes
            self._publish(Lane.LIVE, frames, partial(self._live_answered, size_bytes))

    def _restart_backlog(self) -> None:
        self._outbox.rewind()
        self._backlog.clear()
        self._awaited.clear()
        self._awaited_bytes = 0
        self._stalled = self._pass_again = False

    def _expire(self, now_s: float) -> None:
        # On a slow link, a block may wait to leave for longer than a receipt takes.
        if self._backlog or not self._awaited:
            return
        overdue = [block for block, (sent_s, _) in self._awaited.items() if now_s - sent_s > self._timeout_s]
        for block in overdue:
            self._awaited_bytes -= self._awaited.pop(block)[1]
        if overdue:
            self._timeout_s = min(2 * self._timeout_s, LONGEST_RECEIPT_TIMEOUT_S)
            self._stalled = self._pass_again = True

    def _send_backlog(self) -> None:
        if (
            not self.heard
            or self._live_is_held_up
            or self.backlog_paused
            or self._timer() < self._rest_until_s
        ):
            return
        while self._pace.on_wire_bytes < self._pace.limit_bytes and self._allowance.take(0):
            batch_bytes = min(self._pace.limit_bytes // 2, BACKLOG_BATCH_BYTES)
            self._refill(batch_bytes)
            if not self._backlog:
                return
            frames = _cut(self._backlog, batch_bytes)
            size_bytes = sum(map(len, frames))
            self._pace.on_wire_bytes += size_bytes
            self._allowance.charge(size_bytes)
            self._publish(
                Lane.BACKLOG, frames, partial(self._backlog_answered, size_bytes, self._pace.on_wire_bytes)
            )

    def _refill(self, wanted_bytes: int) -> None:
        window_bytes = self._window_bytes // STALLED_WINDOW_DIVISOR if self._stalled else self._window_bytes
        queued_bytes = sum(map(len, self._backlog))
        while queued_bytes < wanted_bytes and self._awaited_bytes < window_bytes:
            block = self._outbox.next_due()
            if block is None:
                if not self._pass_again:
                    return
                # Overdue blocks go after the rest, so one that is never receipted holds nothing up.
                self._pass_again = False
                self._outbox.rewind()
                continue
            span = block.span
            key = (span.device, span.boot, span.first_seq, span.last_seq)
            if key not in self._awaited:
                cost_bytes = max(span.size_bytes, MIN_BLOCK_COST_BYTES)
                self._awaited[key] = (self._timer(), cost_bytes)
                self._awaited_bytes += cost_bytes
                self._backlog.extend(block.frames)
                queued_bytes += span.size_bytes

    def _backlog_answered(self, size_bytes: int, on_wire_bytes: int, heard: bool, took_s: float) -> None:
        self._pace.acknowledged(size_bytes, on_wire_bytes, took_s)
        if not heard:
            self._restart_backlog()
            self._rest_until_s = self._timer() + BACKLOG_REST_S
        self._send_backlog()


def _cut(queue: deque[bytes], size_bytes: int) -> list[bytes]:
    """Take frames from the front, up to the first that reaches the size."""
    frames: list[bytes] = []
    while queue and size_bytes > 0 and len(frames) < MAX_BATCH_FRAMES:
        frames.append(queue.popleft())
        size_bytes -= len(frames[-1])
    return frames

"""The two lanes, over a scripted link on which time passes at once."""

import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from heartward_shared import wire
from heartward_shared.frames import EcgFrame
from heartward_shared.messages import Lane, Receipts
from heartward_shared.outbox import LIVE_RECEIPT_TIMEOUT_S, Outbox
from heartward_shared.sender import LIVE_WINDOW_S, MAX_LIVE_ON_WIRE_BYTES, Route, Sender
from heartward_shared.unsaved_blocks import MAX_BLOCK_BYTES

WINDOW_BYTES = 300_000


class Link:
    """Stands where a connection would, and holds what is published until `deliver`."""

    def __init__(self, folder):
        self.now_s = 0.0
        self.in_transit, self.arrived, self.unreceipted, self.sent = [], [], [], []
        self.outbox = Outbox(Path(folder) / "outbox", 10**9, 10**8, lambda: self.now_s)
        self.sender = Sender(self.outbox, WINDOW_BYTES, 10**7, timer=lambda: self.now_s)
        self.reconnect()
        self.deliver()

    def publish(self, topic, payload, on_ack):
        self.in_transit.append((topic, [frame for frame, _ in wire.decode_batch(payload).frames], on_ack))
        return True

    def reconnect(self):
        self.in_transit.clear()
        self.sender.use(Route(self, str))

    def send(self, count=3, lane=Lane.LIVE):
        for _ in range(count):
            self.sent.append(EcgFrame("a", 1, len(self.sent), 0, 500.0, 1.0, bytes(1000)))
            self.sender.send(self.sent[-1], wire.encode(self.sent[-1]), lane)
        self.sender.flush()

    def wait(self, seconds=20):
        self.now_s += seconds
        self.sender.flush()

    def deliver(self, *, heard=True, lost=False):
        while self.in_transit:
            lane, frames, on_ack = self.in_transit.pop(0)
            if heard and not lost:
                self.arrived += [(lane, frame) for frame in frames]
                self.unreceipted += frames
            on_ack(heard)

    def receipt(self, but=()):
        frames, self.unreceipted = self.unreceipted, []
        self.sender.take_receipts(Receipts(wire.receipts_for(f for f in frames if f.seq not in but)))

    def on(self, lane):
        return [frame for on, frame in self.arrived if on == lane]


@contextmanager
def linked():
    with tempfile.TemporaryDirectory() as folder, closing((link := Link(folder)).outbox):
        yield link


STEPS = {
    "send": Link.send,
    "send old": lambda link: link.send(40, Lane.BACKLOG),
    "wait": Link.wait,
    "deliver": Link.deliver,
    "receipt": Link.receipt,
    "reconnect": Link.reconnect,
    "nobody listens": lambda link: link.deliver(heard=False),
    "acknowledge but lose": lambda link: link.deliver(lost=True),
    "lose receipts": lambda link: link.unreceipted.clear(),
    "ask again": lambda link: link.sender.take_receipts(Receipts([], resend=True)),
}


@given(st.lists(st.sampled_from(list(STEPS)), min_size=10, max_size=40))
def test_every_frame_arrives_once_the_faults_stop(steps):
    with linked() as link:
        for step in steps:
            STEPS[step](link)
        for _ in range(12):
            link.wait()
            link.deliver()
            link.receipt()

        assert {frame for _, frame in link.arrived} == set(link.sent)
        assert link.outbox.frame_count == 0


def test_a_receipt_that_takes_a_minute_causes_no_repeat_but_a_missing_one_does():
    with linked() as link:
        link.send(3)
        link.deliver()
        link.wait(65)
        link.receipt(but=[1])
        link.deliver()
        assert link.on(Lane.BACKLOG) == []

        link.wait(LIVE_RECEIPT_TIMEOUT_S - 64)
        link.deliver()
        assert link.on(Lane.BACKLOG) == [link.sent[1]]


def test_the_backlog_waits_for_receipts_and_live_frames_do_not():
    with linked() as link:
        link.send(2000, Lane.BACKLOG)
        link.deliver()
        link.send(1)
        link.deliver()

        backlog = link.on(Lane.BACKLOG)
        assert backlog == link.sent[: len(backlog)]
        assert 0.9 * WINDOW_BYTES < 1000 * len(backlog) < WINDOW_BYTES + MAX_BLOCK_BYTES
        assert link.on(Lane.LIVE) == link.sent[-1:]


def test_frames_that_are_never_receipted_hold_up_no_others():
    with linked() as link:
        link.send(1000, Lane.BACKLOG)
        for _ in range(12):
            link.deliver()
            link.receipt(but=range(500))
            link.wait()

        assert link.outbox.frame_count == 500


def test_a_link_too_slow_for_the_live_frames_skips_to_recent_ones():
    with linked() as link:
        link.send(1000)
        link.wait(LIVE_WINDOW_S + 1)
        link.send(1)
        link.deliver()

        assert link.on(Lane.LIVE)[-1] == link.sent[-1]
        assert 1000 * len(link.on(Lane.LIVE)) < 1.1 * MAX_LIVE_ON_WIRE_BYTES
        assert link.outbox.frame_count == 1001

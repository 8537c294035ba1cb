import resource
import shutil
import sqlite3
import tempfile
import zlib
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from heartward_shared.errors import HeartwardError
from heartward_shared.frames import Fault
from heartward_shared.messages import Lane, Receipt
from heartward_shared.outbox import DISK_RETRY_S, LIVE_RECEIPT_TIMEOUT_S, LOST_FRAMES, Outbox
from heartward_shared.wire import FrameId

ROOMY_BYTES = 10**8


class Timer:
    now_s = 0.0

    def __call__(self):
        return self.now_s


@contextmanager
def failing_disk():
    """Have the kernel refuse every write to a file."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def raw_of(device, seq):
    return f"{device} {seq}".encode().ljust(100)


def add(outbox, seqs, lane=Lane.LIVE, device="a"):
    for seq in seqs:
        outbox.add(FrameId(device, 1, seq), raw_of(device, seq), lane)


def due(outbox):
    outbox.rewind()
    return [raw for block in iter(outbox.next_due, None) for raw in block.frames]


def raws(seqs, device="a"):
    return [raw_of(device, seq) for seq in seqs]


@pytest.fixture
def timer():
    return Timer()


@pytest.fixture
def open_outbox(tmp_path, timer):
    return lambda cap_bytes=ROOMY_BYTES, memory_bytes=ROOMY_BYTES: closing(
        Outbox(tmp_path / "outbox", cap_bytes, memory_bytes, timer)
    )


class OutboxLife(RuleBasedStateMachine):
    """Whatever happens, each frame without a receipt is still offered, and no other is invented."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.timer = Timer()
        self.lives = 0
        self.disk_works = True
        self.waiting, self.ever = set(), set()
        self.outbox = self.open()

    def open(self):
        with self.disk():
            return Outbox(self.folder / str(self.lives) / "outbox", ROOMY_BYTES, ROOMY_BYTES, self.timer)

    def disk(self):
        return nullcontext() if self.disk_works else failing_disk()

    def teardown(self):
        self.disk_works = True
        self.check_all_offered()
        self.outbox.close()
        shutil.rmtree(self.folder)

    @rule(
        device=st.sampled_from("ab"),
        first=st.integers(0, 20),
        count=st.integers(1, 6),
        lane=st.sampled_from(Lane),
    )
    def add_frames(self, device, first, count, lane):
        add(self.outbox, range(first, first + count), lane, device)
        self.waiting.update(raws(range(first, first + count), device))
        self.ever |= self.waiting

    @rule(device=st.sampled_from("ab"), first=st.integers(0, 25), count=st.integers(0, 6))
    def receipt(self, device, first, count):
        self.outbox.release([Receipt(device, 1, first, first + count)])
        self.waiting.difference_update(raws(range(first, first + count + 1), device))

    @rule(seconds=st.sampled_from([0, 6, 50]))
    def flush(self, seconds):
        self.timer.now_s += seconds
        with self.disk():
            self.outbox.flush()

    @rule()
    def break_or_mend_disk(self):
        self.disk_works = not self.disk_works
        self.flush(DISK_RETRY_S)

    @precondition(lambda self: self.disk_works)
    @rule(disk_works=st.booleans())
    def be_killed(self, disk_works):
        self.flush(DISK_RETRY_S)
        shutil.copytree(self.folder / str(self.lives), self.folder / str(self.lives + 1))
        self.outbox.close()
        self.lives += 1
        self.disk_works = disk_works
        self.outbox = self.open()
        self.disk_works = True
        self.flush(DISK_RETRY_S)
        # Receipted frames may come back after a kill, to be receipted again.
        recovered = set(due(self.outbox))
        assert self.waiting <= recovered <= self.ever
        self.waiting = recovered

    @rule(blocks=st.integers(1, 4), rewind=st.booleans())
    def read_on(self, blocks, rewind):
        if rewind:
            self.outbox.rewind()
        for _ in range(blocks):
            block = self.outbox.next_due()
            assert block is None or set(block.frames) <= self.waiting

    @rule()
    def check_all_offered(self):
        with self.disk():
            self.outbox.make_all_due()
            assert set(due(self.outbox)) == self.waiting

    @invariant()
    def counts_agree(self):
        assert self.outbox.frame_count == len(self.waiting)
        assert self.outbox.totals[LOST_FRAMES] == 0


TestOutboxLife = OutboxLife.TestCase
TestOutboxLife.settings = settings(max_examples=40, stateful_step_count=40)


def test_a_live_frame_is_due_again_only_when_its_receipt_is_overdue(open_outbox, timer):
    with open_outbox() as outbox:
        add(outbox, range(5))
        timer.now_s += LIVE_RECEIPT_TIMEOUT_S - 1
        outbox.flush()
        assert due(outbox) == []

        outbox.release([Receipt("a", 1, 1, 2), Receipt("a", 2, 0, 9), Receipt("b", 1, 0, 9)])
        timer.now_s += 2
        outbox.flush()
        assert due(outbox) == raws([0, 3, 4])


def test_blocks_hold_one_device_in_sequence_order(open_outbox):
    with open_outbox() as outbox:
        for seq in (2, 0, 1):
            add(outbox, [seq], device="a")
            add(outbox, [seq], device="b")
        outbox.make_all_due()

        assert [block.frames for block in iter(outbox.next_due, None)] == [raws(range(3), d) for d in "ab"]


def test_it_warns_long_before_the_cap_then_drops_and_counts_the_oldest(open_outbox):
    with open_outbox(cap_bytes=10_000) as outbox:
        faults = []
        for first in range(0, 130, 10):
            add(outbox, range(first, first + 10), Lane.BACKLOG)
            outbox.flush()
            faults.append(outbox.faults)

        assert faults == [set()] * 4 + [{Fault.OUTBOX_FILLING}] * 9
        assert due(outbox) == raws(range(30, 130))
    with open_outbox(cap_bytes=10_000) as outbox:
        assert (outbox.totals[LOST_FRAMES], outbox.lost_since_opening) == (30, 0)
        outbox.release([Receipt("a", 1, 0, 129)])
        outbox.flush()
        assert (outbox.used_percent, outbox.faults) == (0, set())


def test_a_failed_disk_is_reported_and_memory_stays_bounded(open_outbox, timer):
    with open_outbox(memory_bytes=5000) as outbox:
        with failing_disk():
            for first in range(0, 80, 10):
                add(outbox, range(first, first + 10), Lane.BACKLOG)
                outbox.flush()
            assert outbox.faults == {Fault.OUTBOX_FAILED, Fault.OUTBOX_FILLING}
            assert due(outbox) == raws(range(30, 80))
        timer.now_s += DISK_RETRY_S
        outbox.flush()

        assert (outbox.faults, outbox.totals[LOST_FRAMES]) == (set(), 30)


def test_a_nearly_full_disk_is_reported_before_any_write_fails(open_outbox, timer, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    with open_outbox() as outbox:
        for free_bytes, faults in ((4096, {Fault.OUTBOX_FILLING}), (10 * ROOMY_BYTES, set())):
            monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free_bytes: usage._replace(free=free))
            timer.now_s += 10
            outbox.flush()
            assert outbox.faults == faults


def test_receipted_frames_leave_the_file(open_outbox, timer, tmp_path):
    with open_outbox() as outbox:
        for minute in range(200):
            add(outbox, range(100 * minute, 100 * minute + 100))
            timer.now_s += 60
            outbox.flush()
            outbox.release([Receipt("a", 1, 0, 100 * minute + 49)])

    assert (tmp_path / "outbox").stat().st_size < 100_000


def test_frames_that_the_disk_changed_are_counted_not_sent(open_outbox, tmp_path):
    with open_outbox() as outbox:
        add(outbox, range(3), device="a")
        add(outbox, range(4), device="b")
    path = tmp_path / "outbox"
    path.write_bytes(path.read_bytes().replace(b"a 1 ", b"a 7 "))

    with open_outbox() as outbox:
        assert due(outbox) == raws(range(4), "b")
        assert outbox.totals[LOST_FRAMES] == 3


@given(
    st.lists(st.tuples(st.integers(0, 40_000), st.binary(min_size=1, max_size=8)), min_size=1, max_size=30)
)
@example([(63, b"\x02")])
def test_whatever_a_damaged_file_costs_is_reported_and_nothing_stays_stuck(damage):
    seqs = [seq for seq in range(150) if seq % 10]
    stored = {*raws(seqs), *raws(range(3), "b")}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "outbox"
        with closing(Outbox(path, ROOMY_BYTES, ROOMY_BYTES)) as outbox:
            add(outbox, seqs)
        content = bytearray(path.read_bytes())
        for place, junk in damage:
            content[place : place + len(junk)] = junk
        path.write_bytes(content)

        with closing(Outbox(path, ROOMY_BYTES, ROOMY_BYTES)) as outbox:
            add(outbox, range(3), Lane.BACKLOG, "b")
            outbox.flush()
            offered = set(due(outbox))

            assert offered <= stored
            assert offered == stored or outbox.lost_since_opening
            assert outbox.frame_count == len(offered)


def test_blocks_behind_an_unreadable_page_are_still_sent(open_outbox, tmp_path):
    with open_outbox() as outbox:
        add(outbox, [seq for seq in range(300) if seq % 10])
    path = tmp_path / "outbox"
    content = bytearray(path.read_bytes())
    page = content.index(raw_of("a", 151)) // 4096 * 4096
    content[page : page + 4096] = bytes(4096)
    path.write_bytes(content)

    with open_outbox() as outbox:
        offered = due(outbox)
        assert (offered[0], offered[-1]) == (raw_of("a", 1), raw_of("a", 299))
        assert len(offered) + outbox.totals[LOST_FRAMES] == 270 > len(offered) > 220

        add(outbox, [151], Lane.BACKLOG)
        assert raw_of("a", 151) in due(outbox)


def test_a_file_that_is_no_outbox_is_kept_aside_and_reported(open_outbox, tmp_path):
    (tmp_path / "outbox").write_bytes(b"x" * 5000)

    with open_outbox() as outbox:
        assert outbox.lost_since_opening > 0
    assert [path.read_bytes() for path in tmp_path.glob("outbox.damaged-*")] == [b"x" * 5000]


def test_format_1_can_be_opened(open_outbox, tmp_path):
    block, journal = b"\x92\xc4\x01x\xc4\x01y", b"\x91\x94\xa1a\x01\x09\xc4\x01z"
    with closing(sqlite3.connect(tmp_path / "outbox")) as db:
        db.executescript(f"""
            CREATE TABLE journal (id INTEGER PRIMARY KEY, checksum, frames);
            CREATE TABLE blocks (
                id INTEGER PRIMARY KEY, device, boot, first_seq, last_seq, size_bytes, checksum, frames);
            CREATE INDEX blocks_by_stream ON blocks (device, boot, last_seq, first_seq, size_bytes);
            CREATE TABLE totals (name TEXT PRIMARY KEY, total);
            INSERT INTO blocks VALUES (1, 'a', 1, 4, 5, 2, {zlib.crc32(block)}, x'{block.hex()}');
            INSERT INTO journal VALUES (1, {zlib.crc32(journal)}, x'{journal.hex()}');
            INSERT INTO totals VALUES ('lost_frames', 6);
            PRAGMA user_version = 1;""")

    with open_outbox() as outbox:
        assert (due(outbox), outbox.totals[LOST_FRAMES]) == ([b"x", b"y", b"z"], 6)


def test_a_newer_format_is_left_alone(open_outbox, tmp_path):
    with closing(sqlite3.connect(tmp_path / "outbox")) as db:
        db.executescript("PRAGMA user_version = 2; PRAGMA application_id = 0x48574F02")

    with pytest.raises(HeartwardError, match="newer Heartward"):
        open_outbox()


def test_an_outbox_has_one_user(open_outbox):
    with open_outbox():
        pass
    with open_outbox(), pytest.raises(HeartwardError, match="another process"):
        open_outbox()

"""What reaches the live analysis, however frames arrive."""

from hypothesis import given, settings
from hypothesis import strategies as st

from heartward_cloud.monitor.ordering import WAIT_US, Arrival, Ordering
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import Spo2Frame
from tests.support.cloud import ecg_frames

SECONDS, LONGEST_HOLE_US, STEP_US = 60, 100 * US_PER_S, US_PER_S // 2
ARRIVALS = [Arrival(0, "ada", frame) for frame in ecg_frames("ecg", [0] * 250 * SECONDS, 0)]
some_seconds = st.lists(st.integers(0, SECONDS - 1), max_size=8).map(sorted)


def step(ordering, now_us, live=(), backlog=()):
    ready = ordering.take([ARRIVALS[second] for second in live], now_us, LONGEST_HOLE_US)
    ready += ordering.fill([ARRIVALS[second] for second in backlog], now_us)
    return [each.frame.seq for each in ready]


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.tuples(some_seconds, some_seconds), max_size=12))
def test_frames_pass_once_and_in_order_and_none_waits_long(steps):
    ordering, passed, newest = Ordering(), [], []
    for index, (live, backlog) in enumerate(steps + [([], [])] * (WAIT_US // STEP_US)):
        passed += step(ordering, index * STEP_US, live, backlog)
        newest.append(max(live, default=-1))
        assert max(passed, default=-1) >= max(newest[: -(WAIT_US // STEP_US)], default=-1)
    assert passed == sorted(set(passed))
    assert not ordering.waiting()


def test_a_new_monitor_waits_for_a_running_streams_backlog_and_no_longer():
    ordering, now_us = Ordering(), 55 * US_PER_S
    assert step(ordering, now_us, live=range(40, 55)) == []
    assert step(ordering, now_us, backlog=range(10, 30)) == []
    assert step(ordering, now_us, backlog=range(30, 55)) == list(range(10, 55))


def test_neither_readings_nor_ecg_after_too_long_a_hole_wait():
    ordering, reading = Ordering(), Arrival(0, "ada", Spo2Frame("ecg", 1, 11, 0, 97))
    assert step(ordering, 0, live=[0, 10]) == [0]
    assert ordering.take([reading], 0, LONGEST_HOLE_US) == [reading]
    assert Ordering().take([ARRIVALS[0], ARRIVALS[10]], 0, 5 * US_PER_S) == [ARRIVALS[0], ARRIVALS[10]]

import itertools
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartward_shared.errors import HeartwardError
from heartward_shared.frames import EcgFrame
from heartward_simulators.progress import LONGEST_CATCH_UP_S, Progress, Wearer
from heartward_simulators.ward import SENSORS
from tests.support.synthetic import synthetic

START_US = 10**15
PATIENT = synthetic()


class KilledError(Exception):
    pass


class Simulator:
    """Runs a ward of one. A kill loses some of what was sent since the last flush."""

    def __init__(self, folder):
        self.path = Path(folder) / "progress.json"
        self.now_us = START_US
        self.stored = {}

    def run(self, seconds, frames_until_killed=-1, kept=None, name="story"):
        unflushed = []
        countdown = itertools.count(frames_until_killed, -1)

        def send(frame):
            if next(countdown) == 0:
                raise KilledError
            unflushed.append(frame)

        def flush():
            for frame in unflushed:
                assert self.stored.setdefault((frame.device, frame.boot, frame.seq), frame) == frame
            unflushed.clear()

        wearer = Wearer(PATIENT, name, {sensor: sensor for sensor in SENSORS})
        progress = Progress(self.path, {"patient": wearer}, send, flush)
        with suppress(KilledError):
            for _ in range(seconds):
                self.now_us += 1_000_000
                progress.advance(self.now_us)
        unflushed[:] = unflushed[:kept]
        flush()

    def ecg(self):
        frames = (frame for frame in self.stored.values() if isinstance(frame, EcgFrame))
        return sorted(frames, key=lambda frame: frame.time_us)


@given(
    st.lists(
        st.tuples(
            st.integers(1, 30), st.integers(0, 90), st.integers(0, 40), st.sampled_from([0, 3, 100, 86_400])
        ),
        max_size=5,
    )
)
def test_no_kill_or_stop_leaves_a_sample_missing_or_repeated(lives):
    with tempfile.TemporaryDirectory() as folder:
        simulator = Simulator(folder)
        for seconds, frames_until_killed, kept, stopped_s in lives:
            simulator.run(seconds, frames_until_killed, kept)
            simulator.now_us += stopped_s * 1_000_000
        simulator.run(12)
    frames = simulator.ecg()
    counts = np.concatenate([frame.count_array() for frame in frames])
    assert np.array_equal(counts, PATIENT.counts(0, len(counts)))
    assert all(before.end_us <= after.time_us for before, after in itertools.pairwise(frames))
    assert frames[-1].end_us == simulator.now_us


@pytest.mark.parametrize(("stopped_s", "gaps"), [(60, 0), (LONGEST_CATCH_UP_S + 60, 1)])
def test_only_a_short_stop_is_made_up(tmp_path, stopped_s, gaps):
    simulator = Simulator(tmp_path)
    simulator.run(15)
    simulator.now_us += stopped_s * 1_000_000
    simulator.run(5)
    assert sum(a.end_us != b.time_us for a, b in itertools.pairwise(simulator.ecg())) == gaps


def test_another_source_starts_from_its_beginning(tmp_path):
    simulator = Simulator(tmp_path)
    simulator.run(15)
    simulator.run(2, name="another")
    assert [frame.seq for frame in simulator.ecg()[-2:]] == [0, 1]


def test_a_damaged_place_says_what_to_do(tmp_path):
    (tmp_path / "progress.json").write_text("{")
    with pytest.raises(HeartwardError, match="delete it to start again"):
        Simulator(tmp_path).run(1)

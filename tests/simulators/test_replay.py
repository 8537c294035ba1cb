import numpy as np
import pytest

from heartward_shared.formats import MISSING, Recording, RecordingError, read_recording
from heartward_simulators.replay import ReplayedPatient
from heartward_simulators.scenario import Rhythm
from heartward_simulators.source import tick_frames
from heartward_simulators.ward import SENSORS
from tests.support.synthetic import synthetic

ORIGIN_US = 10**15


def recording(counts, rate_hz):
    return Recording("r", "II", rate_hz, 4.88, 1024, len(counts), lambda: iter(np.array_split(counts, 7)))


def ecg_frames(source, ticks):
    patient = ReplayedPatient(source)
    made = (
        frame
        for tick in ticks
        for frame in tick_frames(patient, dict(zip(SENSORS, SENSORS, strict=True)), ORIGIN_US, tick)
    )
    return [frame for frame in made if frame.device == "ecg"]


@pytest.mark.parametrize("rate_hz", [50, 130, 360, 512.5, 1000 / 3])
def test_a_replay_gives_the_exact_samples_at_their_exact_times(rate_hz):
    counts = np.random.default_rng(0).integers(-2000, 2000, round(61.3 * rate_hz), np.int32)
    counts[[5, 900, 1500, 2000]] = MISSING, -32768, 2**23, 32767
    source = recording(counts, rate_hz)
    frames = ecg_frames(source, range(140))
    np.testing.assert_array_equal(
        np.concatenate([frame.microvolts() for frame in frames]), source.microvolts()
    )
    firsts = np.cumsum([0] + [len(frame.count_array()) for frame in frames[:-1]])
    times_us = [frame.time_us - ORIGIN_US for frame in frames]
    np.testing.assert_allclose(times_us, firsts * 1e6 / rate_hz, atol=0.501, rtol=0)
    assert ecg_frames(source, range(100, 140)) == frames[100:]


def test_a_file_that_is_damaged_part_way_ends_there(caplog):
    def chunks():
        yield np.arange(150, dtype=np.int32)
        raise RecordingError("the file is cut short")

    frames = ecg_frames(Recording("r", "II", 100, 1, 0, 1000, chunks), range(20))
    assert sum(len(frame.count_array()) for frame in frames) == 150
    assert "the file is cut short" in caplog.text


@pytest.mark.parametrize("rhythm", [Rhythm.ASYSTOLE, Rhythm.VENTRICULAR_FIBRILLATION])
def test_a_replay_has_a_pulse_only_while_its_heart_beats(rhythm):
    original = synthetic({"start_s": 30, "rhythm": rhythm})
    patient = ReplayedPatient(recording(original.counts(0, 60 * 250), 250))
    for second in range(10, 30):
        assert patient.signs(second).pulse_bpm == pytest.approx(original.signs(second).pulse_bpm, abs=2)
    assert {patient.signs(second).pulse_bpm for second in range(38, 60)} == {None}


def test_the_pulse_follows_a_real_record(data_dir):
    patient = ReplayedPatient(read_recording(data_dir / "mitdb/101.hea"))
    # Its annotations hold 1,865 beats in 30.1 minutes.
    pulses = [patient.signs(second).pulse_bpm for second in range(8, 1800, 8)]
    assert np.mean(pulses) == pytest.approx(62, abs=1.5)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartward_shared import wire
from heartward_shared.frames import kind_of
from heartward_simulators.heart import Origin
from heartward_simulators.scenario import Rhythm
from heartward_simulators.source import TICKS_PER_S, tick_frames
from heartward_simulators.ward import SENSORS
from tests.support.synthetic import synthetic

EVERYTHING = [
    *({"start_s": 9 * i, "duration_s": 7, "rhythm": rhythm} for i, rhythm in enumerate(Rhythm)),
    {"start_s": 60, "duration_s": 20, "pvc_percent": 20, "pac_percent": 20},
    {"start_s": 80, "duration_s": 5, "motion": True},
    {"start_s": 87, "duration_s": 2, "lead_off": True},
]


def frames(patient, start_s, end_s):
    devices = {sensor: sensor for sensor in SENSORS}
    ticks = range(start_s * TICKS_PER_S, end_s * TICKS_PER_S)
    return [frame for tick in ticks for frame in tick_frames(patient, devices, 10**15, tick)]


def test_the_seed_decides_every_sample():
    first, again, other = (synthetic(*EVERYTHING, seed=seed).counts(0, 25_000) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@given(st.integers(0, 10**7), st.integers(1, 2999))
def test_the_signal_does_not_depend_on_where_it_is_cut(first, cut):
    read = synthetic(*EVERYTHING, repeat_every_s=90).waveform.microvolts
    pieces = np.concatenate([read(first, cut, 250), read(first + cut, 3000 - cut, 250)])
    np.testing.assert_allclose(pieces, read(first, 3000, 250), atol=1e-6)


@pytest.mark.parametrize(
    ("condition", "rate_bpm"),
    [
        ({}, 72),
        ({"heart_rate_bpm": 32}, 32),
        ({"heart_rate_bpm": 220}, 220),
        ({"rhythm": Rhythm.ATRIAL_FIBRILLATION, "heart_rate_bpm": 130}, 130),
        ({"rhythm": Rhythm.VENTRICULAR_TACHYCARDIA}, 170),
        ({"rhythm": Rhythm.COMPLETE_HEART_BLOCK}, 36),
        ({"temperature_c": 39.5}, 92),
        ({"spo2_percent": 82}, 82),
        ({"temperature_c": 39.5, "heart_rate_bpm": 60}, 60),
    ],
)
def test_heart_and_pulse_follow_the_scenario_and_each_other(condition, rate_bpm):
    patient = synthetic({"start_s": 0, **condition})
    assert len(patient.heart.beats(0, 300).times_s) / 5 == pytest.approx(rate_bpm, rel=0.02)
    pulses = [frame.pulse_bpm for frame in frames(patient, 10, 300) if kind_of(frame) in ("spo2", "pressure")]
    assert len(pulses) > 290
    assert np.mean(pulses) == pytest.approx(rate_bpm, rel=0.02)


def test_ectopic_beats_come_at_their_share():
    beats = synthetic(baseline={"pvc_percent": 15}).heart.beats(0, 3600)
    assert np.mean(beats.origins == Origin.VENTRICULAR) == pytest.approx(0.15, abs=0.015)


@pytest.mark.parametrize("rhythm", [Rhythm.ASYSTOLE, Rhythm.VENTRICULAR_FIBRILLATION])
def test_an_arrest_leaves_no_saturation_or_pressure_to_read(rhythm):
    patient = synthetic({"start_s": 10, "duration_s": 70, "rhythm": rhythm})
    assert set(map(kind_of, frames(patient, 15, 80))) == {"ecg", "temperature"}
    assert set(map(kind_of, frames(patient, 85, 120))) == set(SENSORS)


def test_pressure_falls_in_ventricular_tachycardia():
    patient = synthetic({"start_s": 10, "rhythm": Rhythm.VENTRICULAR_TACHYCARDIA})
    assert patient.signs(20).systolic_mmhg < patient.signs(5).systolic_mmhg - 12


def test_numbers_glide_there_and_back_in_every_repeat():
    patient = synthetic(
        {"start_s": 20, "duration_s": 40, "ramp_s": 20, "spo2_percent": 81}, repeat_every_s=100
    )
    for start_s in (0, 86_400):
        read = [patient.signs(start_s + second).spo2_percent for second in (10, 30, 50, 70, 90)]
        assert read == pytest.approx([97, 89, 81, 89, 97], abs=1.5)


def test_every_frame_is_valid_and_a_lead_off_is_missing_samples():
    made = frames(synthetic(*EVERYTHING), 0, 100)
    assert [wire.decode_frame(wire.encode(frame)) for frame in made] == made
    microvolts = np.concatenate([frame.microvolts() for frame in made if kind_of(frame) == "ecg"])
    assert np.flatnonzero(np.isnan(microvolts)).tolist() == list(range(87 * 250, 89 * 250))

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heartward_edge.ble.sample_clock import SampleClock

START_S = 1.8e9


class Run(NamedTuple):
    at_s: np.ndarray
    error_s: np.ndarray
    rate_error: np.ndarray
    rate_hz: np.ndarray
    step_s: np.ndarray
    unfilled: int


def stream(duration_s, speed, *, seed=0, count=73, nominal_hz=130, honest_stamps=False, edit=None):
    """A sensor whose speed wanders by 0.3%, behind a radio that delays, stalls and loses packets."""
    rng = np.random.default_rng(seed)
    packets = np.arange(int(duration_s * nominal_hz / count))
    true_hz = nominal_hz * (speed + 0.003 * np.sin(packets * count / nominal_hz / 1200))
    ends_s = np.cumsum(count / true_hz)
    starts_s = ends_s - count / true_hz
    stamps_s = starts_s.copy() if honest_stamps else packets * count / nominal_hz
    delays_s = 0.01 + rng.uniform(0, 0.045, len(packets)) + rng.exponential(0.01, len(packets))
    delays_s += rng.uniform(0.3, 2, len(packets)) * (rng.random(len(packets)) < count / nominal_hz / 300)
    arrivals_s = np.maximum.accumulate(ends_s + delays_s)
    kept = rng.random(len(packets)) > 0.002
    if edit:
        edit(starts_s, stamps_s, arrivals_s, kept)

    clock = SampleClock(nominal_hz)
    heard = zip(stamps_s[kept].tolist(), ((START_S + arrivals_s[kept]) * 1e6).tolist(), strict=True)
    times_us, rate_hz, lost = np.array([clock.place(stamp, count, round(us)) for stamp, us in heard]).T
    times_s = times_us / 1e6 - START_S
    return Run(
        starts_s[kept],
        times_s + lost / rate_hz - starts_s[kept],
        rate_hz / true_hz[kept] - 1,
        rate_hz,
        times_s[1:] - (times_s + (lost + count) / rate_hz)[:-1],
        count * int(np.sum(np.diff(packets[kept]) - 1)) - int(lost.sum()),
    )


def jump_hourly(starts_s, stamps_s, arrivals_s, kept):
    for hour, jump_s in enumerate([-6e8, 3600, 1.0, -1.0, 2e8, -0.3] * 4):
        stamps_s[starts_s > 3600 * hour + 1800] += jump_s


@pytest.mark.parametrize(("speed", "honest_stamps"), [(1.02, False), (0.98, True)])
def test_rate_and_times_stay_right_for_a_day_of_drift_and_jumps(speed, honest_stamps):
    run = stream(86_400, speed, honest_stamps=honest_stamps, edit=jump_hourly)
    settled = run.at_s > 120
    assert np.abs(run.error_s[settled]).max() < 0.15
    assert np.abs(run.rate_error[settled]).max() < 0.004
    assert np.abs(run.step_s).max() < 1e-5
    assert run.unfilled == 0
    changes = np.abs(np.diff(run.rate_hz[settled])) / 130
    assert changes.max() < 0.005
    assert np.count_nonzero(changes) < 24 * 20


@settings(max_examples=30)
@given(st.floats(0.955, 1.045), st.integers(0, 999), st.sampled_from([(73, 130), (16, 250)]), st.booleans())
def test_any_sensor_is_learnt_within_half_a_minute_and_never_overlaps(speed, seed, layout, honest_stamps):
    run = stream(200, speed, seed=seed, count=layout[0], nominal_hz=layout[1], honest_stamps=honest_stamps)
    assert np.abs(run.rate_error[run.at_s > 30]).max() < 0.006
    assert np.abs(run.error_s).max() < 0.5
    assert run.step_s.min() > -1e-5


def test_a_long_loss_with_a_clock_reset_starts_again_on_time():
    def reset(starts_s, stamps_s, arrivals_s, kept):
        kept[(starts_s > 300) & (starts_s < 900)] = False
        stamps_s[starts_s > 900] -= 900

    run = stream(1000, 1.02, edit=reset)
    assert np.abs(run.error_s[run.at_s > 900]).max() < 0.15
    assert np.abs(run.rate_error[run.at_s > 900]).max() < 0.005


@pytest.mark.parametrize("step_s", [-3600, 2, 3600])
def test_times_follow_a_correction_of_the_nodes_own_clock(step_s):
    def correct(starts_s, stamps_s, arrivals_s, kept):
        arrivals_s[starts_s > 300] += step_s

    run = stream(400, 1.02, edit=correct)
    assert np.abs(run.error_s[run.at_s > 305] - step_s).max() < 0.15
    assert np.abs(run.rate_error[run.at_s > 305]).max() < 0.005


def test_a_node_that_freezes_and_catches_up_keeps_the_samples_own_times():
    def freeze(starts_s, stamps_s, arrivals_s, kept):
        arrivals_s[(arrivals_s > 300) & (arrivals_s < 330)] = 330

    run = stream(400, 1.02, edit=freeze)
    assert np.abs(run.error_s[run.at_s > 120]).max() < 0.15

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartward_analysis.echo import EchoVerdict
from heartward_analysis.echo.discs import ejection_fraction, slice_cavity
from heartward_analysis.echo.phases import find_beats


def ellipse(half_length, half_width, lean=0.0):
    down, across = np.indices((300, 300)) - 150
    return slice_cavity(np.hypot(down / half_length, (across - lean * down) / half_width) < 1)


@given(st.floats(0.7, 1), st.floats(0.5, 1), st.floats(0.5, 1), st.floats(0.6, 1.6), st.floats(-0.2, 0.2))
def test_discs_give_an_ellipsoids_ejection_fraction_at_any_scale(length, width, depth, stretch, lean):
    first = ellipse(100, 40, lean), ellipse(100 * length, 40 * width, lean)
    second = ellipse(80, 35 * stretch), ellipse(80 * length, 35 * stretch * depth)
    assert ejection_fraction([first, second]) == pytest.approx(100 * (1 - length * width * depth), abs=1.5)
    assert ejection_fraction([first]) == pytest.approx(100 * (1 - length * width**2), abs=1.5)


@given(st.integers(16, 60), st.integers(0, 59), st.integers(2, 6), st.integers(0, 99))
def test_each_beat_runs_from_a_peak_to_the_next_trough(period, start, beat_count, seed):
    true_areas = 3 + np.cos(2 * np.pi * (start + np.arange(beat_count * period)) / period)
    areas = true_areas + np.random.default_rng(seed).normal(0, 0.03, len(true_areas))
    beats = find_beats(areas, in_order=True)
    assert beat_count - 1 <= len(beats) <= beat_count + 1
    assert all(0 < systole - diastole < period for diastole, systole in beats)
    assert all(true_areas[diastole] - true_areas[systole] > 1.75 for diastole, systole in beats)


@pytest.mark.parametrize(
    ("areas", "in_order", "beats"),
    [([5, 4, 3], True, [(0, 2)]), ([3, 4, 5], True, [(2, 0)]), ([4, 2, 4, 3, 5], False, [(4, 1)])],
)
def test_half_beats_and_stills_give_their_extremes(areas, in_order, beats):
    assert find_beats(np.array(areas, float), in_order=in_order) == beats


@pytest.mark.parametrize(
    ("low", "high", "verdict"), [(50, 68, "normal"), (32, 49.9, "reduced"), (32, 50, "uncertain")]
)
def test_the_verdict_needs_the_whole_interval(low, high, verdict):
    assert EchoVerdict.of(low, high) == verdict

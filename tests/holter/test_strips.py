import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from heartward.holter.overview import trend_of
from heartward.holter.strips import Strip, cut_strips
from heartward_analysis.ecg.results import EcgResult, Episode
from heartward_shared.alerts import AlertKind
from heartward_shared.formats import Recording


@given(starts=st.lists(st.integers(0, 5999), min_size=1, max_size=8), chunk_count=st.integers(1, 20))
def test_a_strip_holds_its_own_samples_however_the_file_is_cut(starts, chunk_count):
    counts = np.arange(6000, dtype=np.int32)
    recording = Recording("r", "II", 100, 1, 0, 6000, lambda: iter(np.array_split(counts, chunk_count)))
    cut = cut_strips(recording, [Strip(start / 100, "") for start in sorted(starts)])
    assert [list(signal) for _, signal in cut] == [list(counts[at : at + 1000]) for at in sorted(starts)]


def test_the_trend_does_not_take_a_lead_off_for_a_slow_heart():
    beats_s = np.r_[0:20:1.0, 40:60:0.5]
    off = [Episode(AlertKind.LEAD_OFF, 20, 39.5)]
    trend = trend_of(EcgResult(60, None, None, None, None, None, None, 1, beats_s, "N" * 60, off, [], {}))
    np.testing.assert_array_equal(trend.rates_bpm, [60] * 4 + [np.nan] * 4 + [120] * 4)

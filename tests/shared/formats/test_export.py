from datetime import UTC, timedelta

import edfio
import numpy as np
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st

from heartward_shared.clock import to_datetime
from heartward_shared.formats import read_recording
from heartward_shared.formats.export import EcgSegment, write_csv, write_edf, write_wfdb

START_US = 1_800_000_000_123_456
every_writer = pytest.mark.parametrize("write", [write_csv, write_edf, write_wfdb])


def segment(first, counts, rate_hz=250, gain=2.5, zero=0, dtype=np.int16):
    return EcgSegment(START_US + round(first * 1e6 / rate_hz), rate_hz, np.array(counts, dtype), gain, zero)


def read_back(paths):
    return [read_recording(path) for path in paths if path.suffix != ".dat"]


@every_writer
@given(
    rate_hz=st.sampled_from([100, 130, 130.17, 250, 360, 512.5, 513.625, 1000]),
    gain=st.sampled_from([1, 2.5, 5, 1000 / 1206, 3125 / 8192, 0.01]),
    zero=st.sampled_from([0, 1024]),
    runs=st.lists(
        st.tuples(st.integers(300, 3000), st.sampled_from([0, 2, 70, 9000])), min_size=1, max_size=4
    ),
)
def test_segments_read_back_exactly(tmp_path_factory, write, rate_hz, gain, zero, runs):
    rng, segments, expected = np.random.default_rng(0), [], []
    for length, gap in runs:
        counts = rng.integers(-900, 900, length)
        counts[5:9] = -32768
        segments.append(segment(len(expected), counts, rate_hz, gain, zero))
        expected += [*np.where(counts == -32768, np.nan, (counts - zero) * gain), *[np.nan] * gap]

    (recording,) = read_back(write(iter(segments), tmp_path_factory.mktemp("export") / "ecg"))

    assert recording.sample_rate_hz == pytest.approx(rate_hz, rel=1e-9)
    assert recording.start_at.replace(tzinfo=UTC) == to_datetime(START_US)
    np.testing.assert_allclose(recording.microvolts(), expected[: len(expected) - gap], rtol=1e-12)


@every_writer
def test_another_sensor_or_an_overlap_starts_another_file(tmp_path, write):
    counts = np.arange(1000)
    segments = [segment(0, counts), segment(500, counts), segment(9000, counts, rate_hz=130, gain=1)]
    recordings = read_back(write(segments, tmp_path / "ecg"))
    assert [(each.name, each.sample_rate_hz) for each in recordings] == [
        ("ecg", 250),
        ("ecg_2", 250),
        ("ecg_3", 130),
    ]
    assert [each.microvolts()[-1] for each in recordings] == [2497.5, 2497.5, 999]
    assert recordings[1].start_at - recordings[0].start_at == timedelta(seconds=2)


@every_writer
def test_no_segments_make_no_file(tmp_path, write):
    assert write([segment(0, [])], tmp_path / "ecg") == list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("write", "error_uv"), [(write_csv, 0), (write_wfdb, 0), (write_edf, 4)])
def test_only_edf_rounds_counts_beyond_16_bits(tmp_path, write, error_uv):
    counts = np.arange(-200_000, 200_000, 401)
    (recording,) = read_back(write([segment(0, counts, gain=1, dtype=np.int32)], tmp_path / "ecg"))
    assert np.abs(recording.microvolts() - counts).max() == error_uv


def test_other_libraries_read_the_files(tmp_path):
    segments = [segment(0, np.arange(500)), segment(1000, np.arange(400))]
    (continuous,) = write_edf(segments[:1], tmp_path / "whole")
    (broken,) = write_edf(segments, tmp_path / "broken")
    header, _ = write_wfdb(segments, tmp_path / "Ann O'Neil")

    np.testing.assert_allclose(edfio.read_edf(continuous).signals[0].data, np.arange(500) * 2.5)
    assert edfio.read_edf(continuous).is_continuous
    assert not edfio.read_edf(broken).is_continuous
    assert [note.text for note in edfio.read_edf(broken).annotations] == ["Recording ends"]
    assert header.name == "Ann_O_Neil.hea"
    assert not wfdb.check_record(header)

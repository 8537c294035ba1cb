import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple

from heartward_gateway.json_form import JsonReader
from heartward_shared import wire
from heartward_shared.frames import Fault, kind_of

NOW_US = 1_900_000_000_000_000


def read(*messages, clock=lambda: NOW_US):
    reader = JsonReader(clock)
    payloads = [m if isinstance(m, bytes) else json.dumps(m).encode() for m in messages]
    return [reader.read("bed-1", payload).frame for payload in payloads]


@pytest.mark.parametrize(
    ("message", "kind", "values"),
    [
        ({"spo2_percent": 97}, "spo2", (97, None)),
        (b'\xef\xbb\xbf{"pulse_bpm": 60, "spo2_percent": 97}\r\n', "spo2", (97, 60)),
        ({"systolic_mmhg": 120, "diastolic_mmhg": 80}, "pressure", (120, 80, None, None)),
        ({"temperature_c": 33.5, "site": "skin"}, "temperature", (33.5, "skin")),
        ({"heart_rate_bpm": 61, "rr_intervals_ms": [990]}, "heart_rate", (61, (990,))),
        ({"battery_percent": 9, "faults": ["no_contact"]}, "status", (9, {Fault.NO_CONTACT}, 0)),
    ],
)
def test_a_reading_needs_only_its_own_fields(message, kind, values):
    first, second = read(message, message)

    assert (kind_of(first), astuple(first)[4:]) == (kind, values)
    assert (first.device, first.time_us, first.seq, second.seq) == ("bed-1", NOW_US, 0, 1)


def test_a_stated_time_is_kept():
    [frame] = read({"spo2_percent": 97, "time": "1970-01-01T02:00:01.5+02:00"})

    assert frame.time_us == 1_500_000


def test_untimed_ecg_is_continuous_despite_jitter_but_not_across_a_gap():
    second = {"sample_rate_hz": 50, "microvolts": [-812.25, None, 5, 0, 1] * 10}
    arrivals_us = iter([NOW_US, NOW_US + 1_300_000, NOW_US + 9_000_000])

    frames = read(second, second, second, clock=lambda: next(arrivals_us))

    assert [frame.time_us - NOW_US for frame in frames] == [-1_000_000, 0, 8_000_000]
    np.testing.assert_allclose(frames[0].microvolts()[:3], [-812.25, np.nan, 5])


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"97", "Expected `object`"),
        (b"{spo2_percent: 97}", "JSON is malformed"),
        (b"\xff\xfe", "utf-8"),
        pytest.param(b'{"a":' + b"[" * 100_000, "recursion", id="nested"),
        pytest.param(b" " * 500_000, "limit is 400,000", id="oversized"),
        ({"spo2": 97}, "one of: microvolts, spo2_percent"),
        ({"spo2_percent": 97, "temperature_c": 37}, "one reading"),
        ({"spo2_percent": 970}, r"<= 100.0 - at `\$.spo2_percent`"),
        ({"spo2_percent": 97, "pulse": 60}, "unknown field `pulse`"),
        ({"spo2_percent": 97, "device": "bed-2"}, "unknown field `device`"),
        ({"systolic_mmhg": 120}, "missing required field `diastolic_mmhg`"),
        ({"temperature_c": 98.6}, "<= 50"),
        ({"spo2_percent": 97, "time": "2020-01-01T00:00:00"}, "with its zone"),
        ({"spo2_percent": 97, "time": "2999-01-01T00:00:00Z"}, "in the future"),
    ],
)
def test_a_refusal_names_its_cause(message, cause):
    with pytest.raises(wire.WireError, match=cause):
        read(message)


names = st.sampled_from(
    ["microvolts", "sample_rate_hz", "spo2_percent", "temperature_c", "site", "faults", "time", "pulse_bpm"]
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.floats(0, 300) | st.text()


@settings(max_examples=300)
@given(st.binary() | st.dictionaries(names, scalars | st.lists(scalars, max_size=3), max_size=3))
def test_any_message_is_refused_or_gives_a_frame_that_the_cloud_takes(message):
    try:
        [frame] = read(message)
    except wire.WireError:
        return
    assert wire.decode_frame(wire.encode(frame)) == frame

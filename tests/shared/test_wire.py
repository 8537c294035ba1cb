import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from heartward_shared import wire
from heartward_shared.frames import (
    MAX_NUMBER,
    EcgFrame,
    Fault,
    PressureFrame,
    Spo2Frame,
    StatusFrame,
    UndatedFrame,
    missing_count,
)
from heartward_shared.messages import MAX_MESSAGE_BYTES, Beacon, GatewayReport, Receipt, Receipts, Roster

numbers = st.integers(0, MAX_NUMBER)
header = (st.sampled_from(["a", "Bed_7.ecg-2", "x" * 64]), numbers, numbers, numbers)
counts = st.binary(min_size=1, max_size=40).map(lambda half: half * 2)
spo2 = st.builds(Spo2Frame, *header, st.floats(0, 100), st.none() | st.floats(0, 400))
frames = st.one_of(
    spo2,
    st.builds(EcgFrame, *header, st.floats(50, 10_000), st.floats(0.001, 1000), counts),
    st.builds(PressureFrame, *header, st.floats(1, 400), st.floats(1, 400)),
    st.builds(StatusFrame, *header, st.none(), st.frozensets(st.sampled_from(Fault))),
    st.builds(UndatedFrame, *header, spo2),
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    st.lists,
    max_leaves=8,
)
GOOD = Spo2Frame("bed-1", 7, 3, 1_000_000, 97.0)


def test_the_documented_example_is_what_goes_on_the_wire():
    expected = "97 a473706f32 a56265642d31 07 03 ce000f4240 cb4058400000000000 c0"

    assert wire.encode(GOOD) == bytes.fromhex(expected)
    assert wire.encode_batch([wire.encode(GOOD)]) == bytes.fromhex(f"81 a66672616d6573 91 {expected}")


@given(st.lists(frames, max_size=4))
def test_frames_come_back_as_they_were_sent(sent):
    raws = [wire.encode(frame) for frame in sent]

    assert wire.decode_batch(wire.encode_batch(raws)) == (list(zip(sent, raws, strict=True)), [])


@given(st.sampled_from(["ecg", "spo2", "status", "undated", "unheard-of"]), st.lists(anything, max_size=5))
def test_a_bad_frame_spoils_no_other_and_is_named(kind, fields):
    odd = msgpack.encode([kind, "bed-2", 1, 2, -1, *fields])

    good, rejects = wire.decode_batch(wire.encode_batch([wire.encode(GOOD), odd, wire.encode(GOOD)]))

    assert [frame for frame, _ in good] == [GOOD, GOOD]
    assert [(reject.raw, reject.frame_id) for reject in rejects] == [(odd, ("bed-2", 1, 2))]


@settings(max_examples=300)
@given(st.lists(frames, min_size=1, max_size=2), st.data())
def test_damaged_bytes_give_only_valid_frames_or_rejects(sent, data):
    payload = bytearray(wire.encode_batch(map(wire.encode, sent)))
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(payload)))
        payload[start : start + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=3))

    good, rejects = wire.decode_batch(bytes(payload))

    assert all(wire.decode_frame(wire.encode(frame)) == frame for frame, _ in good)
    assert all(reject.cause.isprintable() for reject in rejects)


@given(st.binary() | anything.map(msgpack.encode), st.sampled_from([Beacon, GatewayReport, Receipts, Roster]))
def test_junk_is_refused_with_a_wire_error(payload, kind):
    with pytest.raises(wire.WireError):
        wire.decode(payload, kind)


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (bytes(MAX_MESSAGE_BYTES + 1), "limit is 1,048,576"),
        (wire.encode_batch([b"\xc0"] * (wire.MAX_BATCH_FRAMES + 1)), "length <= 4096"),
        (wire.encode_batch([b"\x91" * 500_000 + b"\xc0"]), "recursion"),
        (wire.encode_batch([msgpack.encode([bytes(wire.MAX_FRAME_BYTES)])]), "the frame has"),
        (b"\x81\xa6frames\xdd\xff\xff\xff\xff", "not a batch"),
        (wire.encode_batch([wire.encode(Spo2Frame("a", 1, 1, 1, float("nan")))]), "float"),
        (wire.encode_batch([wire.encode(Spo2Frame("a/#", 1, 1, 1, 97.0))]), "regex"),
    ],
    ids=["size", "count", "nesting", "frame size", "false length", "nan", "wildcard"],
)
def test_limits_are_refused_with_their_cause(payload, cause):
    good, [reject] = wire.decode_batch(payload)

    assert not good
    assert cause in reject.cause


def test_receipts_join_neighbours_and_keep_gaps():
    ids = [wire.FrameId("a", 1, seq) for seq in (3, 1, 2, 2, 5)] + [wire.FrameId("a", 2, 4)]

    assert wire.receipts_for(ids) == [Receipt("a", 1, 1, 3), Receipt("a", 1, 5, 5), Receipt("a", 2, 4, 4)]


def test_the_most_receipts_fit_in_a_message():
    longest = Receipt("d" * 64, MAX_NUMBER, MAX_NUMBER, MAX_NUMBER)

    assert len(wire.encode(Receipts([longest] * wire.MAX_RECEIPTS_PER_MESSAGE))) <= MAX_MESSAGE_BYTES


@pytest.mark.parametrize("width", [2, 4])
def test_only_the_most_negative_count_is_missing(width):
    # Side by side, 1 and 128 hold the bytes of a missing 16-bit count.
    for lowest, microvolts in ((0, -20), (missing_count(width), np.nan)):
        counts = np.array([1, 128, lowest], f"<i{width}").tobytes()
        frame = EcgFrame("ecg", 1, 0, 0, 250.0, 2.0, counts, width, 10)
        np.testing.assert_array_equal(frame.microvolts(), [-18, 236, microvolts])

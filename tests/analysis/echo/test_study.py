import numpy as np
import pytest

from heartward_analysis.echo import MAX_STUDY_FILES, EchoRefusedError, EchoStudy, View, prepare_study
from heartward_shared.formats.echo import EchoClip, EchoIdentity, read_echo
from tests.support.echo import dicom_file, on_screen, phantom_frames

FRAMES = phantom_frames()
ENDS = FRAMES[[0, 8]]


def stored(screens):
    clip = read_echo(dicom_file(screens), "loop")
    return prepare_study({View.A4C: [clip]}).loops[0].frames.astype(int)


def test_the_sector_is_the_same_whatever_screen_surrounds_it():
    bare, framed = stored(FRAMES), stored(on_screen(FRAMES))
    assert np.corrcoef(bare.ravel(), framed.ravel())[0, 1] > 0.95


def test_nothing_written_around_the_sector_is_stored():
    corners = ((10, 8), (20, 80), (430, 60))
    first = stored(on_screen(FRAMES, text_at=corners))
    second = stored(on_screen(FRAMES, text="ROE^MARY 1961-11-30", text_at=corners))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("ink", ["white", "yellow", "black"])
@pytest.mark.parametrize("frames", [FRAMES, ENDS], ids=["loop", "stills"])
def test_text_over_the_tissue_is_erased(frames, ink):
    """Two names leave the same picture, but for where the patch over them ends."""
    first, second = (
        stored(on_screen(frames, text=text, text_at=[(380, 280)], ink=ink))
        for text in ("DOE 1950", "RAY 4672")
    )
    line = (slice(None), slice(143, 153), slice(143, 170))
    assert np.abs(first - second)[line].max() < 12
    assert np.abs(first - stored(on_screen(frames)))[line].max() > 30


def test_a_packed_study_keeps_its_frames_and_no_tags():
    clip = read_echo(dicom_file(FRAMES, PatientName="Doe^Jane"), "jane.dcm")
    study = prepare_study({View.A2C: [clip]})
    [loop] = EchoStudy.from_bytes(study.to_bytes()).loops
    assert (loop.view, loop.in_order) == (View.A2C, True)
    assert np.array_equal(loop.frames, study.loops[0].frames)
    assert "jane" not in repr(study).lower()


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def still(frame, name="still"):
    return EchoClip(name, frame[None])


def of_patient(patient_id):
    return EchoClip("loop", ENDS, identity=EchoIdentity(patient_id, "", None))


@pytest.mark.parametrize(
    ("clips", "cause"),
    [
        ([], "needs the four-chamber view"),
        ([EchoClip("x", np.zeros_like(ENDS))], "blank"),
        ([EchoClip("x", np.full_like(ENDS, 255))], "blank"),
        ([EchoClip("x", noise(*ENDS.shape))], "photograph or noise"),
        ([still(FRAMES[0, 70:150, 100:190])], "photograph"),
        ([EchoClip("x", ENDS[:, ::8, ::8])], "too few"),
        ([still(FRAMES[0])], "single frame"),
        ([still(FRAMES[0]), still(FRAMES[0])], "same single frame"),
        (
            [EchoClip("x", FRAMES[0] + noise(9, *FRAMES[0].shape) // 32 * (FRAMES[0] < 240))],
            "same single frame",
        ),
        ([still(FRAMES[0]), still(FRAMES[8, :-9])], "same size"),
        ([EchoClip("x", FRAMES[:4], frame_rate_hz=50)], "whole contraction"),
        ([of_patient("1"), of_patient("2")], "patient ID differs"),
        ([EchoClip("x", ENDS, simulated=True), EchoClip("y", ENDS)], "mixes simulated"),
        ([still(FRAMES[0])] * (MAX_STUDY_FILES + 1), "at most"),
    ],
)
def test_a_study_is_refused_with_the_cause(clips, cause):
    with pytest.raises(EchoRefusedError, match=cause):
        prepare_study({View.A4C: clips})

from datetime import UTC, date, datetime
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.data import get_testdata_file

from heartward_shared.formats.echo import (
    MAX_FILE_BYTES,
    MAX_FRAMES,
    EchoFileError,
    EchoIdentity,
    read_echo,
    read_echo_file,
)
from tests.support.echo import dicom_file, phantom_frames, picture_file, video_file

GREY = phantom_frames()[:4].copy()
GREY[:, 0, 0] = 255
RGB = np.stack([GREY] * 3, axis=-1)
PALETTE = {
    "PhotometricInterpretation": "PALETTE COLOR",
    **{f"{colour}PaletteColorLookupTableDescriptor": [256, 0, 16] for colour in ("Red", "Green", "Blue")},
    **{
        f"{colour}PaletteColorLookupTableData": (np.arange(255, -1, -1, dtype="<u2") * 257).tobytes()
        for colour in ("Red", "Green", "Blue")
    },
}


def pages(kind):
    first, *others = map(Image.fromarray, GREY)
    content = BytesIO()
    first.save(content, kind, save_all=True, append_images=others)
    return content.getvalue()


LOOPS = {
    "grey": lambda: dicom_file(GREY),
    "implicit": lambda: dicom_file(GREY, uid.ImplicitVRLittleEndian),
    "rgb": lambda: dicom_file(RGB),
    "12 bits": lambda: dicom_file(GREY.astype(np.uint16) * 16),
    "inverted": lambda: dicom_file(255 - GREY, PhotometricInterpretation="MONOCHROME1"),
    "palette": lambda: dicom_file(255 - GREY, **PALETTE),
    "rle": lambda: dicom_file(RGB, uid.RLELossless),
    "jpeg": lambda: dicom_file(RGB, uid.JPEGBaseline8Bit),
    "grey jpeg": lambda: dicom_file(GREY, uid.JPEGBaseline8Bit),
    "jpeg-ls": lambda: dicom_file(GREY, uid.JPEGLSLossless),
    "jpeg 2000": lambda: dicom_file(
        GREY, uid.JPEG2000Lossless, streams=[picture_file(frame, "JPEG2000", no_jp2=True) for frame in GREY]
    ),
    "h.264 in dicom": lambda: dicom_file(RGB, uid.MPEG4HP41, streams=[video_file(RGB)]),
    "mp4": lambda: video_file(RGB),
    "avi": lambda: video_file(RGB, "avi", "mjpeg"),
    "mpeg-4 avi": lambda: video_file(RGB, "avi", "mpeg4"),
    "tiff": lambda: pages("TIFF"),
    "gif": lambda: pages("GIF"),
}


@pytest.mark.parametrize("kind", LOOPS)
def test_every_encoding_gives_the_same_loop(kind):
    frames = read_echo(LOOPS[kind](), "IM0001").frames
    assert frames.shape == GREY.shape
    assert np.abs(frames - GREY.astype(int)).mean() < 2.5


@pytest.mark.parametrize(
    ("frame", "kind"),
    [(GREY[0], "PNG"), (RGB[0], "BMP"), (RGB[0], "JPEG"), (GREY[0].astype(np.uint16) * 200, "PNG")],
)
def test_a_still_is_one_frame_with_no_identity(frame, kind):
    clip = read_echo(picture_file(frame, kind), "still")
    assert np.abs(clip.frames - GREY[:1].astype(int)).mean() < 2.5
    assert (clip.identity, clip.acquired_at, clip.simulated) == (None, None, False)


@pytest.mark.parametrize(
    "sample", ["SC_rgb_jpeg_gdcm.dcm", "SC_rgb_dcmtk_+eb+cr.dcm", "SC_rgb_rle_16bit.dcm"]
)
def test_other_toolkits_colour_bars_read_alike(sample):
    """Lossless JPEG, JPEG left as RGB, and 16-bit RLE, from the samples that come with pydicom."""
    [bars] = read_echo_file(Path(get_testdata_file(sample, download=False))).frames
    assert bars[65::10, 50].tolist() == pytest.approx([0, 64, 192, 255], abs=2)


def test_doppler_goes_black_and_a_tint_stays():
    frame = np.full((80, 80, 3), (200, 160, 110), np.uint8)
    frame[:40] = (230, 40, 20)
    [grey] = read_echo(picture_file(frame), "colour").frames
    assert (grey[0, 0], grey[-1, 0]) == (0, 166)


def test_identity_date_and_rate_are_exposed():
    content = dicom_file(
        GREY,
        PatientID="MRN-7",
        PatientName="Doe^Jane",
        PatientBirthDate="19500302",
        StudyDate="20250101",
        AcquisitionDate="20250102",
        AcquisitionTime="013000.5",
        TimezoneOffsetFromUTC="+0200",
        FrameTimeVector=[0, 20, 20, 20],
    )
    clip = read_echo(content, "loop")
    assert clip.identity == EchoIdentity("MRN-7", "Doe^Jane", date(1950, 3, 2))
    assert clip.acquired_at == datetime(2025, 1, 1, 23, 30, 0, 500_000, UTC)
    assert clip.frame_rate_hz == 50


def test_a_date_with_no_zone_is_local_time():
    clip = read_echo(dicom_file(GREY, StudyDate="20250101"), "loop")
    assert clip.acquired_at == datetime(2025, 1, 1).astimezone()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: b"time,mV\n0,1\n" * 50, "not a whole DICOM file, video"),
        (lambda: b"ffconcat version 1.0\nfile loop.mp4\n", "not a whole DICOM file, video"),
        (lambda: video_file(RGB)[:9000], "not a whole DICOM file, video"),
        (lambda: video_file(RGB, "avi", "mjpeg")[:-30_000], "cut short|not a whole"),
        (lambda: picture_file(GREY[0])[:9000], "damaged"),
        (lambda: dicom_file(GREY)[:-70_000], "damaged"),
        (lambda: dicom_file(GREY, Modality="MR"), "modality is MR"),
        (lambda: dicom_file(GREY, StudyDate="20250101").replace(b"20250101", b"20251301"), "StudyDate"),
        (lambda: dicom_file(GREY, uid.DeflatedExplicitVRLittleEndian), "deflated"),
        (lambda: dicom_file(GREY, NumberOfFrames=MAX_FRAMES + 1), f"limit of {MAX_FRAMES} frames"),
        (lambda: picture_file(np.zeros((8, 5000), np.uint8)), "limit of 4096"),
        (lambda: bytes(MAX_FILE_BYTES + 1), "limit of 256 MiB"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(content, cause):
    with pytest.raises(EchoFileError, match=f"^upload: .*({cause})"):
        read_echo(content(), "upload")


SMALL = RGB[:, 64:96, 128:160]
SAMPLES = [dicom_file(SMALL, uid.JPEGBaseline8Bit), dicom_file(SMALL, uid.RLELossless), video_file(SMALL)]


@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=6))
def test_damage_gives_frames_or_a_file_error(sample, changes):
    content = bytearray(sample)
    for place, value in changes:
        content[int(place * len(content))] = value
    try:
        outcome = read_echo(bytes(content), "damaged").frames.ndim
    except EchoFileError as error:
        outcome = str(error).split(":")[0]
    assert outcome in (3, "damaged")


def test_a_scanners_own_file(data_dir):
    clip = read_echo_file(data_dir / "formats/dicom-echo/examples_ybr_color.dcm")
    assert clip.frames.shape == (30, 240, 320)
    assert (clip.identity.patient_id, clip.acquired_at.date()) == ("204", date(2016, 5, 3))

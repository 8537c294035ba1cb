"""Ultrasound images and cine loops in DICOM files."""

from collections.abc import Iterator
from datetime import date, datetime
from io import BytesIO

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import generate_frames
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import iter_pixels
from pydicom.valuerep import DA, DT

from heartward_shared.formats.echo.clip import (
    SIMULATED_MARK,
    EchoClip,
    EchoFileError,
    EchoIdentity,
    check_size,
    grey_frames,
    scale_to_bytes,
)
from heartward_shared.formats.echo.video import read_video

# Ultrasound, or a screen capture of it ("other"); an anonymiser may leave the modality empty.
MODALITIES = ("US", "OT", "SC", "")
# Pillow turns these into RGB many times faster than pydicom does, and has the only decoder for lossless JPEG.
PILLOW_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
FILE_META_GROUP = 2
# From the most exact to the least: when the frames were taken, stored, and their series and study begun.
DATE_PREFIXES = ("Acquisition", "Content", "Series", "Study")


def read_dicom(content: bytes, name: str) -> EchoClip:
    """Read a DICOM file's frames, whose they are and when they were taken."""
    syntax = _transfer_syntax(content)
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        raise EchoFileError("deflated DICOM has no bound on its size; export it uncompressed or as JPEG")
    dataset = dcmread(BytesIO(content))
    if (modality := _text(dataset, "Modality")) not in MODALITIES:
        raise EchoFileError(f"its modality is {modality}, not ultrasound")
    if "PixelData" not in dataset:
        raise EchoFileError("it holds no picture")
    frame_count = int(dataset.get("NumberOfFrames") or 1)
    check_size(dataset.Columns, dataset.Rows, frame_count)
    if syntax in uid.MPEGTransferSyntaxes:
        frames, _ = read_video(b"".join(generate_frames(dataset.PixelData, number_of_frames=1)))
    else:
        frames = grey_frames(_pictures(dataset, syntax, frame_count))
    if len(frames) < frame_count:
        raise EchoFileError(f"it is cut short: it holds {len(frames)} of its {frame_count} frames")
    identity = EchoIdentity(
        _text(dataset, "PatientID"), _text(dataset, "PatientName"), _date(dataset, "PatientBirthDate")
    )
    return EchoClip(
        name,
        255 - frames if dataset.PhotometricInterpretation == "MONOCHROME1" else frames,
        _frame_rate_hz(dataset),
        identity,
        _acquired_at(dataset),
        simulated=SIMULATED_MARK in _text(dataset, "ImageComments"),
    )


def _transfer_syntax(content: bytes) -> str | None:
    """Read the header alone, which is never compressed."""
    stream = BytesIO(content)
    read_preamble(stream, force=False)
    header = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != FILE_META_GROUP)
    syntax: str | None = header.get("TransferSyntaxUID")
    return syntax


def _pictures(dataset: Dataset, syntax: str | None, frame_count: int) -> Iterator[Image.Image]:
    colours = dataset.PhotometricInterpretation
    # A lossy stream labelled RGB may lack the marker that says so, which pydicom makes up for.
    if syntax in PILLOW_SYNTAXES and (syntax, colours) != (uid.JPEGBaseline8Bit, "RGB"):
        for stream in generate_frames(dataset.PixelData, number_of_frames=frame_count):
            picture = Image.open(BytesIO(stream), formats=["JPEG"])
            check_size(*picture.size, frame_count)
            yield _from_palette(np.asarray(picture), dataset) if colours == "PALETTE COLOR" else picture
        return
    white = 0
    for pixels in iter_pixels(dataset):
        if colours == "PALETTE COLOR":
            yield _from_palette(pixels, dataset)
        elif pixels.dtype == np.uint8:
            yield Image.fromarray(pixels)
        else:
            white = max(white, int(pixels.max()))
            yield Image.fromarray(scale_to_bytes(pixels, white))


def _from_palette(indices: np.ndarray, dataset: Dataset) -> Image.Image:
    palette = apply_color_lut(np.arange(np.iinfo(indices.dtype).max + 1, dtype=indices.dtype), dataset)[:, :3]
    return Image.fromarray(scale_to_bytes(palette, palette.max()).take(indices, axis=0))


def _text(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").strip()


def _date(dataset: Dataset, keyword: str) -> date | None:
    if not (text := _text(dataset, keyword)):
        return None
    try:
        return date.fromordinal(DA(text).toordinal())
    except ValueError:
        raise EchoFileError(f"its {keyword} is not a date in the form YYYYMMDD") from None


def _acquired_at(dataset: Dataset) -> datetime | None:
    """Give the time of acquisition, in this computer's zone where the file names none."""
    stamps = [_text(dataset, "AcquisitionDateTime")] + [
        f"{day:%Y%m%d}{_text(dataset, f'{prefix}Time').replace(':', '')}"
        for prefix in DATE_PREFIXES
        if (day := _date(dataset, f"{prefix}Date"))
    ]
    if not (stamp := next(filter(None, stamps), None)):
        return None
    moment = DT(stamp) if DT(stamp).tzinfo else DT(stamp + _text(dataset, "TimezoneOffsetFromUTC"))
    return datetime.combine(moment.date(), moment.timetz()).astimezone(moment.tzinfo)


def _frame_rate_hz(dataset: Dataset) -> float | None:
    frame_times_ms = np.atleast_1d(dataset.get("FrameTime") or dataset.get("FrameTimeVector") or 0).astype(
        float
    )
    if (frame_times_ms > 0).any():
        return float(1000 / frame_times_ms[frame_times_ms > 0].mean())
    return float(dataset.get("CineRate") or 0) or None

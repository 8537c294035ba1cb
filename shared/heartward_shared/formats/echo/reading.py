"""Tell a file's format by its content, since exports from a scanner often have no suffix."""

import warnings
from io import BytesIO
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from pydicom.config import disable_value_validation

from heartward_shared.formats.echo.clip import (
    MAX_FILE_BYTES,
    EchoClip,
    EchoFileError,
    check_size,
    grey_frames,
    scale_to_bytes,
)
from heartward_shared.formats.echo.dicom import read_dicom
from heartward_shared.formats.echo.video import read_video

DICOM_SIGNATURE = (b"DICM", 128)
PICTURE_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "GIF", "WEBP")
DEEP_GREY_MODES = ("I", "I;16", "I;16B", "F")


def read_echo(content: bytes, name: str) -> EchoClip:
    """Read a DICOM file, a video or a picture. `name` is what errors call it."""
    try:
        if len(content) > MAX_FILE_BYTES:
            raise EchoFileError(f"it is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
        if not content:
            raise EchoFileError("it is empty")
        # Scanners often bend DICOM's rules, and pydicom's warnings would put patients' details in the log.
        with warnings.catch_warnings(action="ignore"), disable_value_validation():
            return _decode(content, name)
    except EchoFileError as error:
        raise EchoFileError(f"{name}: {error}") from None
    except Exception as error:  # the decoders meet damage with errors of many unrelated types
        cause = " ".join(str(error).split())
        raise EchoFileError(f"{name}: it is damaged or cannot be decoded ({cause})") from error


def read_echo_file(path: Path) -> EchoClip:
    """Read a file on disk as `read_echo` does."""
    try:
        with path.open("rb") as file:
            return read_echo(file.read(MAX_FILE_BYTES + 1), str(path))
    except OSError as error:
        raise EchoFileError(f"{path}: {error.strerror}") from error


def _decode(content: bytes, name: str) -> EchoClip:
    if content.startswith(*DICOM_SIGNATURE):
        return read_dicom(content, name)
    try:
        picture = Image.open(BytesIO(content), formats=PICTURE_FORMATS)
    except UnidentifiedImageError:
        try:
            return EchoClip(name, *read_video(content))
        except (av.InvalidDataError, av.ArgumentError, av.EOFError):
            raise EchoFileError(
                "it is not a whole DICOM file, video (MP4, AVI) or picture (PNG, JPEG)"
            ) from None
    return EchoClip(name, grey_frames(map(_plain, ImageSequence.Iterator(picture))))


def _plain(picture: Image.Image) -> Image.Image:
    """Give a picture upright, in 8-bit grey or RGB."""
    check_size(*picture.size, 1)
    picture = ImageOps.exif_transpose(picture)
    if picture.mode in DEEP_GREY_MODES:
        levels = np.asarray(picture)
        return Image.fromarray(scale_to_bytes(levels, levels.max()))
    return picture if picture.mode == "L" else picture.convert("RGB")

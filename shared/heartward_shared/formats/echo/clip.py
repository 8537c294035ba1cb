"""One file's frames as grey pictures, and the limits on a file."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

from heartward_shared.errors import HeartwardError

# Three seconds of uncompressed colour at 1024 × 768 and 30 frames a second take 203 MiB.
MAX_FILE_BYTES = 256 * 2**20
# Ten seconds at 100 frames a second; a usual loop has under 200.
MAX_FRAMES = 1000
# A 4K screen capture fits.
MAX_SIDE_PIXELS = 4096
# Bounds the time to decode a file that is small only because it compresses well: 1,000 frames of full HD.
MAX_FILE_PIXELS = MAX_FRAMES * 1920 * 1080
# Larger frames are shrunk as they are read, which still leaves a sector more pixels than the model uses.
KEPT_SIDE_PIXELS = 640
# Doppler, traces and markers are vivid: their weakest channel is under this share of their strongest.
# The amber or blue tint of a tissue picture is paler.
VIVID_CHANNEL_SHARE = 0.35
VIVID_MIN_LEVEL = 60  # below it, compression noise alone can look vivid
# The Image Comments of a DICOM file that shows no real patient.
SIMULATED_MARK = "HEARTWARD SIMULATED PHANTOM"


class EchoFileError(HeartwardError):
    """A file cannot be read as an echocardiogram."""


@dataclass(frozen=True, slots=True)
class EchoIdentity:
    """Whose study a DICOM file says it is. What the file leaves blank is empty or None."""

    patient_id: str
    patient_name: str
    birth_date: date | None


@dataclass(frozen=True, slots=True)
class EchoClip:
    """A cine loop or a still. Its frames, shaped (frame, row, column), still show any burnt-in text."""

    name: str
    frames: NDArray[np.uint8]
    frame_rate_hz: float | None = None
    identity: EchoIdentity | None = None
    acquired_at: datetime | None = None
    simulated: bool = False


def check_size(width: int, height: int, frame_count: int) -> None:
    """Refuse a clip past the limits."""
    if max(width, height) > MAX_SIDE_PIXELS:
        raise EchoFileError(
            f"frames of {width} × {height} pixels are over the limit of {MAX_SIDE_PIXELS} a side"
        )
    limit = min(MAX_FRAMES, MAX_FILE_PIXELS // max(1, width * height))
    if frame_count > limit:
        raise EchoFileError(f"it has more than the limit of {limit} frames; export a few beats")


def scale_to_bytes(levels: NDArray[np.generic], white: float) -> NDArray[np.uint8]:
    """Map a picture with more than 8 bits, of which any number may be in use, onto 0 to 255."""
    return np.asarray((levels.astype(np.float32) * (255 / (white or 1))).clip(0, 255).round(), np.uint8)


def _grey(picture: Image.Image) -> NDArray[np.uint8]:
    """Shrink a frame and drop its colour; what was drawn over the tissue in colour goes black, like blood."""
    picture = picture.reduce(math.ceil(max(picture.size) / KEPT_SIDE_PIXELS))
    if picture.mode == "L":
        return np.asarray(picture)
    red, green, blue = picture.split()
    strongest = ImageChops.lighter(ImageChops.lighter(red, green), blue)
    weakest = ImageChops.darker(ImageChops.darker(red, green), blue)
    vivid_below = strongest.point(lambda level: int(level * VIVID_CHANNEL_SHARE) * (level >= VIVID_MIN_LEVEL))
    grey: NDArray[np.uint8] = np.asarray(picture.convert("L")) * (
        np.asarray(weakest) >= np.asarray(vivid_below)
    )
    return grey


def grey_frames(pictures: Iterable[Image.Image]) -> NDArray[np.uint8]:
    """Gather grey or RGB pictures as they are decoded, stopping at the limits."""
    frames: list[NDArray[np.uint8]] = []
    for picture in pictures:
        check_size(*picture.size, len(frames) + 1)
        frames.append(_grey(picture))
        if frames[-1].shape != frames[0].shape:
            raise EchoFileError("its frames differ in size")
    if not frames:
        raise EchoFileError("it holds no frames")
    return np.stack(frames)

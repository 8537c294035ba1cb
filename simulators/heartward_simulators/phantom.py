"""A drawn echo study of a heart with a chosen ejection fraction, as DICOM loops marked as simulated."""

from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid
from scipy import ndimage, special

from heartward_shared.errors import HeartwardError
from heartward_shared.formats.echo import SIMULATED_MARK

Picture = NDArray[np.floating]

EJECTION_FRACTION_RANGE = (10, 80)
HEIGHT, WIDTH = 208, 288
FRAME_COUNT = 20
FRAME_TIME_MS = 40  # one beat at 75 a minute
SYSTOLE_SHARE = 0.4
SECTOR_HALF_ANGLE = np.radians(42)
# Lengths are shares of the sector's depth, which is about 15 cm.
APEX_DEPTH = 0.13
CAVITY_LENGTH = 0.54
CAVITY_HALF_WIDTH = 0.155
WALL_THICKNESS = 0.055
# Trabeculae line the wall and count as cavity. They echo like muscle, and pack closer as the cavity shrinks.
TRABECULAE = 0.007
EDGE_SOFTNESS = 0.007
# The cavity's volume goes as its length times its width squared; the length gives this share of the change.
SHORTENING_SHARE = 0.2
# How strongly each tissue echoes, as a share of white.
BLOOD, MUSCLE, SURROUNDINGS, VALVE, PERICARDIUM = 0.13, 0.46, 0.4, 0.7, 0.75


def phantom_study(ejection_fraction_percent: float, seed: int) -> dict[str, list[tuple[str, bytes]]]:
    """Draw one beat in each apical view, and give each view's files as (name, content)."""
    lowest, highest = EJECTION_FRACTION_RANGE
    if not lowest <= ejection_fraction_percent <= highest:
        raise HeartwardError(f"a phantom's ejection fraction must be {lowest} to {highest}%")
    random = np.random.default_rng(seed)
    phase = np.interp(np.arange(FRAME_COUNT) / FRAME_COUNT, [0, SYSTOLE_SHARE, 1], [0, np.pi, 2 * np.pi])
    volumes = 1 - ejection_fraction_percent / 100 * (1 - np.cos(phase)) / 2
    rows, columns = np.indices((HEIGHT, WIDTH), np.float32)
    down, across = (rows - 4) / (HEIGHT - 8), (columns - WIDTH / 2) / (HEIGHT - 8)
    sector = (np.hypot(down, across) < 1) & (np.abs(np.arctan2(across, down)) < SECTOR_HALF_ANGLE)
    study = {}
    for view in ("a4c", "a2c"):
        leaning = across - float(random.uniform(0.02, 0.1)) * down
        frames = [
            _speckled(_heart(down, leaning, float(volume), right_side=view == "a4c"), random) * sector
            for volume in volumes
        ]
        content = _dicom(np.stack(frames), f"{view} {ejection_fraction_percent} {seed}")
        study[view] = [(f"phantom-{view}.dcm", content)]
    return study


def _oval(down: Picture, across: Picture, half_length: float, half_width: float) -> Picture:
    """Give roughly how far each point lies outside an ellipse about the origin."""
    return np.asarray((np.hypot(down / half_length, across / half_width) - 1) * min(half_length, half_width))


def _heart(down: Picture, across: Picture, volume: float, *, right_side: bool) -> Picture:
    """Paint the tissues, with the left ventricle at this share of its greatest volume."""
    length = CAVITY_LENGTH * volume**SHORTENING_SHARE
    half_width = CAVITY_HALF_WIDTH * volume ** ((1 - SHORTENING_SHARE) / 2)
    wall = WALL_THICKNESS * volume**-0.3
    base = APEX_DEPTH + length
    atrium_half_length = (0.93 - base) / 2

    def ventricle(margin: float, shift: float = 0, size: float = 1) -> Picture:
        """Two thirds of an ellipse, cut off at the valve."""
        half_length = 0.68 * length * size
        body = _oval(
            down - base + 0.32 * length, across + shift, half_length + margin, half_width * size + margin
        )
        return np.asarray(np.maximum(body, down - base))

    def atrium(margin: float, shift: float = 0) -> Picture:
        return _oval(
            down - base - atrium_half_length, across + shift, atrium_half_length + margin, 0.13 + margin
        )

    layers = [(ventricle(wall + 0.03), PERICARDIUM), (atrium(0.035), PERICARDIUM)]
    if right_side:
        layers += [(atrium(0, 0.3), BLOOD), (ventricle(0, half_width + wall + 0.04, 0.72), BLOOD)]
    valve = _oval(down - base - 0.012, across, 0.012, 1.1 * half_width)
    layers += [
        (ventricle(wall), MUSCLE),
        (atrium(0), BLOOD),
        (ventricle(-TRABECULAE / volume), BLOOD),
        (valve, VALVE),
    ]
    picture = np.full_like(down, SURROUNDINGS)
    for outside, echo in layers:
        picture += (echo - picture) * special.expit(-outside / EDGE_SOFTNESS)
    return picture


def _speckled(echo: Picture, random: np.random.Generator) -> NDArray[np.uint8]:
    """Add the grain of ultrasound, which is coarser across the beam than along it."""
    grain = ndimage.gaussian_filter(random.standard_normal(echo.shape, np.float32), (0.7, 1.5))
    levels = 255 * (echo + (0.03 + 0.12 * echo) * grain / grain.std())
    return np.asarray(levels.clip(0, 255), np.uint8)


def _dicom(frames: NDArray[np.uint8], recipe: str) -> bytes:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
    dataset.SOPInstanceUID = uid.generate_uid(entropy_srcs=[SIMULATED_MARK, recipe])
    dataset.Modality = "US"
    dataset.ImageComments = SIMULATED_MARK
    dataset.FrameTime = FRAME_TIME_MS
    dataset.set_pixel_data(frames, "MONOCHROME2", 8, generate_instance_uid=False)
    content = BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()

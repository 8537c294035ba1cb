"""Find the ultrasound sector on a scanner's screen, and keep nothing else."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from heartward_analysis.echo.lettering import erase_lettering
from heartward_analysis.echo.results import EchoRefusedError

Frames = NDArray[np.uint8]
Mask = NDArray[np.bool_]

FRAME_SIZE = 224  # that of the training pictures
MIN_SIDE_PIXELS = 64  # on fewer, the ventricle's wall is about one pixel thick
# Grey levels by which compression alone lifts a black background.
BACKGROUND_NOISE = 6
MAX_BACKGROUND_LEVEL = 64  # screens are black or nearly so
# A picture whose levels span fewer than this shows nothing.
MIN_CONTRAST = 16
# Strokes of text, rulers and traces are thinner than this share of the screen; tissue is thicker.
STROKE_SHARE = 1 / 60
# A patch belongs to the heart if this share of it changes between frames, by more than compression does.
MOVING_SHARE = 0.25
MOVING_LEVELS = 6
# An island of tissue joins the main patch if it has this share of its area: more than a running clock has.
ISLAND_SHARE = 0.03
MIN_SECTOR_SHARE = 0.04  # of the screen
# The sector's sides are judged between these shares of its depth, where the near field always echoes.
NEAR_FIELD = (0.04, 0.3)
# Columns gained per row on both sides together: sectors of 25° to 125°, or as wide once stretched.
SPREAD_RANGE = (0.45, 3.9)
# A phased array's sector starts from almost a point: near the top it has under this share of its width.
MAX_APEX_WIDTH_SHARE = 0.4
# The training sectors reach their full width at about this share of their depth.
WIDEST_DEPTH_SHARE = 0.7
# Between two real frames the speckle changes over most of the sector; a picture saved twice changes nowhere.
MIN_MOVING_SECTOR_SHARE = 0.05
BLOCK_PIXELS = 4

NO_SECTOR = "it shows no fan-shaped ultrasound sector; it may be a photograph or noise"


@dataclass(frozen=True, slots=True)
class Sector:
    """Where a clip's sector lies once its apex is up. `box` is (left, top, right, bottom)."""

    upside_down: bool
    inside: Mask
    box: tuple[int, int, int, int]
    background_level: int
    stroke_pixels: int

    def crop(self, frames: Frames) -> Frames:
        """Give the sector stretched to a square, without what was written in or around it."""
        upright = frames[:, ::-1] if self.upside_down else frames
        squares = np.empty((len(frames), FRAME_SIZE, FRAME_SIZE), np.uint8)
        for index, frame in enumerate(erase_lettering(upright, self.inside, self.stroke_pixels)):
            tissue = (np.maximum(frame, self.background_level) - self.background_level) * self.inside
            picture = Image.fromarray(tissue).crop(self.box)
            squares[index] = np.asarray(picture.resize((FRAME_SIZE, FRAME_SIZE), Image.Resampling.BILINEAR))
        return squares


def find_sector(frames: Frames) -> Sector:
    """Find the fan of moving tissue, or say why the frames have none."""
    height, width = frames.shape[1:]
    if min(height, width) < MIN_SIDE_PIXELS:
        raise EchoRefusedError(f"{width} × {height} pixels are too few; a side needs {MIN_SIDE_PIXELS}")
    brightest = frames.max(0)
    if np.ptp(brightest) < MIN_CONTRAST:
        raise EchoRefusedError("the picture is blank")
    stroke = max(3, round(min(height, width) * STROKE_SHARE)) | 1
    moving = brightest - frames.min(0) > MOVING_LEVELS
    background = _background_level(brightest[~moving])
    found = _hull(_tissue(brightest > background + BACKGROUND_NOISE, moving, stroke))
    upside_down = _is_upside_down(found)
    inside = found[::-1] if upside_down else found
    box = _fan_box(inside)
    if _is_frozen(frames, found):
        cause = "it is a single frame" if len(frames) == 1 else "all its frames are the same single frame"
        raise EchoRefusedError(f"{cause}; send a cine loop, or frames at end diastole and end systole")
    return Sector(upside_down, inside, box, background, stroke)


def _background_level(still_levels: Frames) -> int:
    """Give the commonest dark level among the pixels that never change."""
    return int(np.bincount(still_levels, minlength=1)[:MAX_BACKGROUND_LEVEL].argmax())


def _is_frozen(frames: Frames, inside: Mask) -> bool:
    """Compare block means, in which the noise of saving one picture many times cancels."""
    blocks = np.stack([np.asarray(Image.fromarray(frame).reduce(BLOCK_PIXELS)) for frame in frames])
    change = np.ptp(blocks, axis=0)[inside[::BLOCK_PIXELS, ::BLOCK_PIXELS]]
    return bool((change > MOVING_LEVELS).mean() < MIN_MOVING_SECTOR_SHARE)


def _opened(mask: Mask, size: int) -> Mask:
    return ndimage.maximum_filter(ndimage.minimum_filter(mask, size), size)


def _tissue(lit: Mask, moving: Mask, stroke: int) -> Mask:
    """Keep the thick, lit patches that move, which leaves out text, menus and scales."""
    # A banner or a frame that touches the sector is cut from it, for nothing near it ever changes.
    lively = lit & ndimage.maximum_filter(moving, 2 * stroke + 1)
    lively |= ndimage.binary_fill_holes(lively) & lit
    for candidates in (lively, lit):  # a frozen picture has only the latter, and is refused for that later
        labels, count = ndimage.label(_opened(candidates, stroke))
        areas = np.bincount(labels.ravel(), minlength=count + 1)
        areas[0] = 0
        if areas.max() >= MIN_SECTOR_SHARE * lit.size:
            moved = np.bincount(labels[moving], minlength=count + 1)
            keep = (areas >= ISLAND_SHARE * areas.max()) & (moved >= MOVING_SHARE * areas)
            keep[areas.argmax()] = True
            return np.asarray(keep[labels])
    raise EchoRefusedError(NO_SECTOR)


def _hull(mask: Mask) -> Mask:
    rows = np.flatnonzero(mask.any(1))
    ends = np.concatenate([mask[rows].argmax(1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(1)])
    points = np.column_stack([ends, np.tile(rows, 2)])
    canvas = Image.new("1", mask.shape[::-1])
    ImageDraw.Draw(canvas).polygon(points[ConvexHull(points).vertices].ravel().tolist(), fill=1)
    return np.asarray(canvas)


def _is_upside_down(inside: Mask) -> bool:
    widths = inside.sum(1)
    widths = widths[widths > 0]
    end = max(1, round(len(widths) * NEAR_FIELD[1]))
    return bool(widths[:end].sum() > widths[-end:].sum())


def _fan_box(inside: Mask) -> tuple[int, int, int, int]:
    """Check that the shape is a fan, and box the whole fan even where its corners are too dark to see."""
    rows, columns = np.flatnonzero(inside.any(1)), np.flatnonzero(inside.any(0))
    near = rows[round(len(rows) * NEAR_FIELD[0]) : round(len(rows) * NEAR_FIELD[1]) + 2]
    widths = inside[near].sum(1)
    spread = float(np.polyfit(near, widths, 1)[0])
    if not SPREAD_RANGE[0] <= spread <= SPREAD_RANGE[1] or widths[0] > MAX_APEX_WIDTH_SHARE * len(columns):
        raise EchoRefusedError(NO_SECTOR)
    middle = float((inside[near].argmax(1) + widths / 2).mean())
    half_width = spread * len(rows) * WIDEST_DEPTH_SHARE / 2
    left, right = min(columns[0], middle - half_width), max(columns[-1] + 1, middle + half_width)
    return round(left), int(rows[0]), round(right), int(rows[-1] + 1)

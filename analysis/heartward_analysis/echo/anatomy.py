"""Judge whether an outline is that of a left ventricle in an apical view."""

import numpy as np
from scipy import ndimage

from heartward_analysis.echo.sector import FRAME_SIZE, Frames
from heartward_analysis.echo.segmenter import ATRIUM, CAVITY, VENTRICLE, Outline

# Each limit lies outside the range seen in held-out CAMUS training patients.
CAVITY_SHARE_RANGE = (0.008, 0.35)  # of the frame
MIN_CERTAINTY = 0.75
MIN_WALL_SHARE = 0.3  # of the cavity's area
MIN_ATRIUM_SHARE = 0.05  # of the cavity's area
MAX_ATRIUM_TILT_DEGREES = 40
# Below this share of the picture's depth there is no room for an atrium.
DEEPEST_VALVE_SHARE = 0.88
# The two ends of a CAMUS training beat correlate by 0.18 at the least, in blocks of this size.
# About half of the pairs made from two patients' frames fall under the limit.
MIN_PAIR_CORRELATION = 0.12
BLOCK_PIXELS = 8


def anatomical_fault(outline: Outline) -> str | None:
    """Say what keeps the outline from being a walled ventricle above its atrium, if anything does."""
    if not CAVITY_SHARE_RANGE[0] <= outline.cavity.mean() <= CAVITY_SHARE_RANGE[1]:
        return "no left ventricle was found"
    cavity = outline.regions[CAVITY]
    # This is 1 for a crisp outline, and falls as the members disagree or the edge blurs.
    if np.square(cavity).sum() / cavity.sum() < MIN_CERTAINTY:
        return "the left ventricle has no clear outline"
    if outline.regions[VENTRICLE].sum() < (1 + MIN_WALL_SHARE) * cavity.sum():
        return "the cavity has no wall around it"
    atrium = outline.regions[ATRIUM] > 0.5
    if atrium.sum() < MIN_ATRIUM_SHARE * cavity.sum():
        cut_off = outline.cavity[round(DEEPEST_VALVE_SHARE * len(outline.cavity)) :].any()
        return None if cut_off else "no left atrium was found"
    down, across = np.argwhere(atrium).mean(0) - np.argwhere(cavity > 0.5).mean(0)
    if np.degrees(np.arctan2(abs(across), down)) > MAX_ATRIUM_TILT_DEGREES:
        return "the left atrium does not lie beyond the ventricle"
    return None


def pairing_fault(pair: Frames) -> str | None:
    """Say if two frames are too unlike to be one view of one heart."""
    side = FRAME_SIZE // BLOCK_PIXELS
    blocks = pair.reshape(2, side, BLOCK_PIXELS, side, BLOCK_PIXELS).mean((2, 4))
    first, second = blocks[:, ndimage.binary_erosion(blocks.max(0) > 2)]
    if np.corrcoef(first, second)[0, 1] < MIN_PAIR_CORRELATION:
        return "its frames seem to come from different views or patients"
    return None

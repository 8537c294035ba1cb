"""Erase text that was burnt in over the tissue."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

# Speckle is new in every frame, while text keeps its fine detail. This many frames tell them apart.
COMPARED_FRAMES = 5
# Detail that frames share is text from this amplitude in grey levels, and this share of all the detail.
MIN_SHARED_LEVELS = 7
MIN_SHARED_SHARE = 0.6
# The sector's own edge is fine detail that never moves.
EDGE_PIXELS = 3


def _lettering(frames: NDArray[np.uint8], inside: NDArray[np.bool_], stroke: int) -> NDArray[np.bool_]:
    """Mark where the frames share their fine detail, and the space about it."""
    count = min(len(frames), COMPARED_FRAMES)
    compared = frames[np.linspace(0, len(frames) - 1, count).round().astype(int)].astype(np.float32)
    detail = compared - ndimage.uniform_filter(compared, 3, axes=(1, 2))
    detail *= ndimage.minimum_filter(inside, 2 * EDGE_PIXELS + 1, mode="constant")
    word = (stroke + 2, 3 * stroke)
    total = ndimage.uniform_filter(np.square(detail).mean(0), word)
    shared = ndimage.uniform_filter(detail[0] * detail[1:], word, axes=(1, 2)).min(0)
    found = (shared >= MIN_SHARED_LEVELS**2) & (shared >= MIN_SHARED_SHARE * total)
    return ndimage.maximum_filter(found, (stroke, 3 * stroke)) & inside


def erase_lettering(
    frames: NDArray[np.uint8], inside: NDArray[np.bool_], stroke: int
) -> Iterator[NDArray[np.uint8]]:
    """Give each of two or more frames with any lettering `inside` replaced by the mean grey around it."""
    lettering = _lettering(frames, inside, stroke)
    tissue = (inside & ~lettering).astype(np.float32)
    reach = 8 * stroke + 1
    around = ndimage.uniform_filter(tissue * frames[0], reach) / (
        ndimage.uniform_filter(tissue, reach) + 1e-3
    )
    patch = around.clip(0, 255).astype(np.uint8)
    for frame in frames:
        yield np.where(lettering, patch, frame)

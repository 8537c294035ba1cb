"""Find end diastole and end systole from the cavity's area through a loop."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

# A turn of the curve counts once the area has gone back by this share of its whole swing.
# The pause before the atrium contracts, and the outline's jitter, go back by less.
TURN_SHARE = 0.5
# A contraction at either end of the loop may be cut short, so it must span this share of the swing.
UNCUT_SHARE = 0.9
# Shorter loops have too few frames in each phase to smooth.
MIN_SMOOTHED_FRAMES = 12


def find_beats(areas: NDArray[np.float64], *, in_order: bool) -> list[tuple[int, int]]:
    """Give the frames of end diastole and end systole of each contraction.

    Stills, and loops with no contraction in them, give their largest and their smallest cavity.
    """
    if in_order and len(areas) >= MIN_SMOOTHED_FRAMES:
        areas = np.convolve(np.pad(areas, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    turns = _turning_points(areas) if in_order else []
    beats = [
        (start, end)
        for start, end in pairwise(turns)
        if areas[start] > areas[end]
        and (0 < start < end < len(areas) - 1 or areas[start] - areas[end] >= UNCUT_SHARE * np.ptp(areas))
    ]
    order = np.argsort(areas, kind="stable")
    return beats or [(int(order[-1]), int(order[0]))]


def _turning_points(areas: NDArray[np.float64]) -> list[int]:
    """Give the alternating highs and lows, the first and last included."""
    margin = TURN_SHARE * np.ptp(areas)
    turns: list[int] = []
    high = low = 0
    rising: bool | None = None
    for index, area in enumerate(areas):
        high = index if area > areas[high] else high
        low = index if area < areas[low] else low
        if rising is not False and areas[high] - area > margin:
            turns.append(high)
            rising, low = False, index
        elif rising is not True and area - areas[low] > margin:
            turns.append(low)
            rising, high = True, index
    return [*turns, high if rising else low]

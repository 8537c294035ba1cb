"""Ejection fraction by the method of discs (Simpson's rule), in one plane or two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DISC_COUNT = 20  # as the guidelines ask


@dataclass(frozen=True, slots=True)
class Discs:
    """A cavity's length and its widths from apex to base, in any one unit."""

    length: float
    widths: NDArray[np.float64]


def slice_cavity(cavity: NDArray[np.bool_]) -> Discs:
    """Cut a cavity into discs across its long axis."""
    points = np.argwhere(cavity).astype(np.float64)
    points -= points.mean(0)
    # The axis runs through the middle of each row. Unlike a principal axis, it holds in a round ventricle.
    lean = (points[:, 0] @ points[:, 1]) / (points[:, 0] @ points[:, 0])
    along = points @ np.array([1, lean]) / np.hypot(1, lean)
    length = float(np.ptp(along)) + 1
    edges = along.min() - 0.5 + np.linspace(0, length, DISC_COUNT + 1)
    # Each pixel is shared between the discs that it straddles.
    area_before = np.clip(edges[:, None] - along + 0.5, 0, 1).sum(1)
    return Discs(length, np.diff(area_before) * DISC_COUNT / length)


def ejection_fraction(views: Sequence[tuple[Discs, Discs]]) -> float:
    """Give the percentage ejected, from each view's discs at end diastole and end systole.

    One view stands for both planes. Each view is compared only with itself, so views need no common scale
    and pixels need not be square.
    """
    (diastole_a, systole_a), (diastole_b, systole_b) = views[0], views[-1]
    sections = (systole_a.widths @ systole_b.widths) / (diastole_a.widths @ diastole_b.widths)
    lengths = np.sqrt(systole_a.length * systole_b.length / (diastole_a.length * diastole_b.length))
    return float(100 * (1 - sections * lengths))

"""Judge whether an outline is that of a left ventricle in an apical view."""

import numpy as np

from heartward_analysis.echo.segmenter import ATRIUM, CAVITY, VENTRICLE, Outline

# Each limit lies outside the range seen in held-out CAMUS training patients.
CAVITY_SHARE_RANGE = (0.008, 0.35)  # of the frame
MIN_CERTAINTY = 0.75
MIN_WALL_SHARE = 0.3  # of the cavity's area
MIN_ATRIUM_SHARE = 0.05  # of the cavity's area; shallow pictures cut most of the atrium off
MAX_ATRIUM_TILT_DEGREES = 40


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
        return "no left atrium was found"
    down, across = np.argwhere(atrium).mean(0) - np.argwhere(cavity > 0.5).mean(0)
    if np.degrees(np.arctan2(abs(across), down)) > MAX_ATRIUM_TILT_DEGREES:
        return "the left atrium does not lie beyond the ventricle"
    return None

"""Choose the beat that stands for a view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from heartward_analysis.echo.anatomy import anatomical_fault, pairing_fault
from heartward_analysis.echo.discs import Discs, ejection_fraction, slice_cavity
from heartward_analysis.echo.phases import find_beats
from heartward_analysis.echo.results import EchoRefusedError
from heartward_analysis.echo.sector import Frames, Mask
from heartward_analysis.echo.segmenter import Segmenter
from heartward_analysis.echo.study import Loop

# Guidelines ask for three beats, or five in atrial fibrillation.
MAX_BEATS_PER_LOOP = 5
# A frame whose cavity is under this share of the loop's median has lost the heart: no beat shrinks it so far.
LOST_SHARE = 0.35


@dataclass(frozen=True, slots=True)
class Beat:
    """One contraction. Each pair is end diastole, then end systole."""

    loop_index: int
    frame_indices: tuple[int, int]
    frames: Frames
    cavities: tuple[Mask, Mask]
    discs: tuple[Discs, Discs]

    @property
    def ejection_fraction(self) -> float:
        """In percent, from this view alone and before calibration."""
        return ejection_fraction([self.discs])


def outline_beats(segmenter: Segmenter, loops: Sequence[Loop]) -> list[Beat]:
    """Give one view's beats, from the weakest to the strongest.

    Raises:
        EchoRefusedError: Half of the beats or more do not show a ventricle from its apex.
    """
    beats, faults = [], []
    for loop_index, loop in enumerate(loops):
        for indices in _phases(segmenter, loop):
            pair = loop.frames[list(indices)]
            first, second = segmenter.outline(pair)
            if fault := anatomical_fault(first) or anatomical_fault(second) or pairing_fault(pair):
                faults.append(fault)
                continue
            cavities = (first.cavity, second.cavity)
            discs = (slice_cavity(first.cavity), slice_cavity(second.cavity))
            if ejection_fraction([discs]) < 0:
                indices, pair, cavities, discs = indices[::-1], pair[::-1], cavities[::-1], discs[::-1]
            beats.append(Beat(loop_index, indices, pair, cavities, discs))
    if len(faults) >= len(beats):
        raise EchoRefusedError(
            f"{loops[0].view}: this is not a readable apical view of the heart: {faults[0]}"
        )
    return sorted(beats, key=lambda beat: beat.ejection_fraction)


def _phases(segmenter: Segmenter, loop: Loop) -> Iterator[tuple[int, int]]:
    if len(loop.frames) == 2:
        yield 0, 1
        return
    areas = segmenter.cavity_areas(loop.frames)
    seen = np.flatnonzero(areas >= LOST_SHARE * np.median(areas))
    for diastole, systole in find_beats(areas[seen], in_order=loop.in_order)[:MAX_BEATS_PER_LOOP]:
        yield int(seen[diastole]), int(seen[systole])

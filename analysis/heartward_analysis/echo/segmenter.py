"""Outline the left ventricle with the ensemble of paired U-Nets."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage, special

from heartward_analysis.echo.sector import FRAME_SIZE, Frames, Mask
from heartward_analysis.model_folder import Model

MODEL_NAME = "echo"
INPUT_SIZE = 160
CAVITY, VENTRICLE, ATRIUM = range(3)  # the network's regions; the ventricle is the cavity with its wall
SMOOTHING_PIXELS = 0.8  # the network's last layer leaves a ripple two pixels long

Probabilities = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Outline:
    """One frame's cavity at the frame's size, and the network's coarser probabilities by region."""

    cavity: Mask
    regions: Probabilities


def network_input(frames: Frames) -> NDArray[np.float32]:
    """Shrink and scale sector frames for the networks."""
    size = (INPUT_SIZE, INPUT_SIZE)
    shrunk = [np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BICUBIC)) for frame in frames]
    return np.stack(shrunk).astype(np.float32) / np.float32(255)


class Segmenter:
    """Averages the ensemble's members, which are the model's graphs."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._members = list(model.sessions)

    def cavity_areas(self, frames: Frames) -> NDArray[np.float64]:
        """Give each cavity as a share of its frame, quickly: from one member, two frames at a time."""
        areas: list[float] = []
        for start in range(0, len(frames), 2):
            pair = network_input(frames[[start, min(start + 1, len(frames) - 1)]])
            areas.extend(self._regions(pair, self._members[0])[:, CAVITY].mean((1, 2)))
        return np.array(areas[: len(frames)], np.float64)

    def outline(self, pair: Frames) -> list[Outline]:
        """Outline two frames of one view, each in the light of the other."""
        seen = network_input(pair)
        regions = np.mean([self._regions(seen, member) for member in self._members], axis=0)
        return [Outline(_cavity(frame[CAVITY]), frame) for frame in regions]

    def _regions(self, pair: NDArray[np.float32], member: str) -> Probabilities:
        (logits,) = self._model.run({"pair": pair}, member)
        return np.asarray(special.expit(logits), np.float32)


def _cavity(probability: Probabilities) -> Mask:
    """Give the largest patch that is more likely cavity than not, without holes."""
    smooth = ndimage.gaussian_filter(probability, SMOOTHING_PIXELS)
    enlarged = Image.fromarray(smooth).resize((FRAME_SIZE, FRAME_SIZE), Image.Resampling.BICUBIC)
    labels, count = ndimage.label(np.asarray(enlarged) > 0.5)
    if not count:
        return np.zeros(labels.shape, np.bool_)
    outside, _ = ndimage.label(
        np.pad(labels != 1 + np.bincount(labels.ravel())[1:].argmax(), 1, constant_values=1)
    )
    return np.asarray(outside[1:-1, 1:-1] != outside[0, 0])

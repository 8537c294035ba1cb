"""Box the left ventricle with Faster R-CNN, and call it normal or abnormal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.echo.discs import Discs, ejection_fraction
from heartward_analysis.echo.sector import FRAME_SIZE, Frames
from heartward_analysis.echo.segmenter import network_input
from heartward_analysis.model_folder import Model

MODEL_NAME = "echo_rcnn"


@dataclass(frozen=True, slots=True)
class Detection:
    """A beat's two boxes, each (left, top, right, bottom) in the frame's pixels, and its class."""

    boxes: NDArray[np.float64]
    abnormal_probability: float


def detect(model: Model, pair: Frames) -> Detection:
    """Box the ventricle at end diastole and end systole."""
    boxes, abnormal = model.run({"pair": network_input(pair)})
    return Detection(boxes.astype(np.float64) * FRAME_SIZE, float(abnormal.mean()))


def detector_readings(detections: Sequence[Detection]) -> list[float]:
    """Give the ejection fraction of the boxes, each taken as one disc, and the mean class probability."""

    def disc(box: NDArray[np.float64]) -> Discs:
        return Discs(box[3] - box[1], box[2:3] - box[0])

    views = [(disc(found.boxes[0]), disc(found.boxes[1])) for found in detections]
    return [ejection_fraction(views), float(np.mean([found.abnormal_probability for found in detections]))]

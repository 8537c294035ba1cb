"""The paper's own stage-2 model: Faster R-CNN on an SE-ResNeXt backbone, trained on CAMUS."""

from importlib.util import find_spec

from heartward_shared.errors import HeartwardError
from heartward_training.echo_rcnn.report import evaluate
from heartward_training.job import Job

__all__ = ["evaluate", "train"]


def train(job: Job) -> None:
    """Write the detector's folder. Only this needs torchvision and timm."""
    if not (find_spec("torchvision") and find_spec("timm")):
        raise HeartwardError("training Faster R-CNN needs its extra: pip install '.[rcnn]' in the checkout")
    from heartward_training.echo_rcnn.detection import train_detector

    train_detector(job)

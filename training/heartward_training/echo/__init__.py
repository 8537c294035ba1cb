"""Stage 2's segmentation model, trained on CAMUS."""

from heartward_training.echo.ensemble import train
from heartward_training.echo.report import evaluate

__all__ = ["evaluate", "train"]

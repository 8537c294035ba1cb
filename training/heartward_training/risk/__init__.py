"""Train and score the stage-1 risk model."""

from heartward_training.risk.evaluation import evaluate
from heartward_training.risk.training import train

__all__ = ["evaluate", "train"]

"""Train and score the twelve-lead model."""

from heartward_training.twelve_lead.evaluation import evaluate
from heartward_training.twelve_lead.training import train

__all__ = ["evaluate", "train"]

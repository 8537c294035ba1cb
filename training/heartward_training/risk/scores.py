"""Predictions for patients whom a model never saw, and the figures drawn from them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import brier_score_loss, roc_auc_score

from heartward_training.job import Figures


@dataclass(frozen=True, slots=True)
class Scores:
    """One row a prediction. `decided` has a column for each stated error rate."""

    diseased: NDArray[np.bool_]
    probability: NDArray[np.float64]
    decided: NDArray[np.bool_]

    @property
    def wrong(self) -> NDArray[np.bool_]:
        """Whether the likelier answer is the wrong one."""
        return np.not_equal(self.probability > 0.5, self.diseased)

    def figures(self, column: int) -> Figures:
        """Summarise, with the band of one stated error rate."""
        decided = self.decided[:, column]
        return {
            "auc": roc_auc_score(self.diseased, self.probability),
            "accuracy": 1 - float(self.wrong.mean()),
            "brier": brier_score_loss(self.diseased, self.probability),
            "mean_probability": float(self.probability.mean()),
            "prevalence": float(self.diseased.mean()),
            "decided_share": float(decided.mean()),
            "decided_accuracy": 1 - float(self.wrong[decided].mean()) if decided.any() else np.nan,
        }

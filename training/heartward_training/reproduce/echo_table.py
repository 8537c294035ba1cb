"""UCI's echocardiogram table, and a discriminant on the columns that ant-lion search selects."""

import csv
from pathlib import Path

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from torch import Tensor, nn

from heartward_shared.errors import HeartwardError
from heartward_training.optimisers.ant_lion import Bits, minimise_bits
from heartward_training.recipes.examples import Examples

# The file's columns, as far as the last measurement. The label is derived from the first two.
COLUMNS = (
    "survival",
    "still-alive",
    "age-at-heart-attack",
    "pericardial-effusion",
    "fractional-shortening",
    "epss",
    "lvdd",
    "wall-motion-score",
    "wall-motion-index",
)
GIVEAWAYS = 2
FIELDS = 13
SEARCH_FOLDS = 3


def read_echo_table(data_dir: Path, *, with_survival: bool = False) -> Examples:
    """The patients whose label, `alive-at-1`, is known. Unknown measurements are NaN."""
    path = data_dir / "uci-echocardiogram" / "echocardiogram.data"
    if not path.is_file():
        raise HeartwardError(f"{path} is missing: fetch it with `heartward data`")
    with path.open(encoding="ascii", newline="") as file:
        rows = [row for row in csv.reader(file) if len(row) == FIELDS and row[-1] in ("0", "1")]
    used = slice(0 if with_survival else GIVEAWAYS, len(COLUMNS))
    table = np.array(
        [[np.nan if text == "?" else float(text) for text in row[used]] for row in rows], np.float32
    )
    labels = np.array([[row[-1] == "1"] for row in rows])
    return Examples(table, table, labels, np.arange(len(rows)).astype(str), ("alive-at-1",))


class Discriminant(nn.Module):
    """Fill gaps with medians, and give the log odds of Fisher's discriminant on the selected columns."""

    def __init__(self, train: Examples, seed: int = 0) -> None:
        super().__init__()
        imputer = SimpleImputer(strategy="median").fit(train.table)
        table, labels = imputer.transform(train.table).astype(np.float64), train.labels[:, 0]
        model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")

        def cost(chosen: Bits) -> float:
            if not chosen.any():
                return float(log_loss(labels, np.full(len(labels), labels.mean())))
            held_out = cross_val_predict(
                model, table[:, chosen], labels, cv=SEARCH_FOLDS, method="predict_proba"
            )
            return float(log_loss(labels, held_out))

        chosen = minimise_bits(cost, table.shape[1], np.random.default_rng(seed))
        weights, intercept = np.zeros((table.shape[1], 1)), np.log(labels.sum() / (~labels).sum())
        if chosen.any():
            model.fit(table[:, chosen], labels)
            weights[chosen], intercept = model.coef_.T, model.intercept_[0]
        self.medians = torch.tensor(imputer.statistics_).float()
        self.weights, self.intercept = torch.tensor(weights).float(), float(intercept)

    def forward(self, table: Tensor) -> Tensor:
        return torch.where(table.isnan(), self.medians, table) @ self.weights + self.intercept

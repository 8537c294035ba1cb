"""The risk model's two plots."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.calibration import calibration_curve

from heartward_training.risk.scores import Scores

CALIBRATION_PLOT = "calibration.png"
ESCALATION_PLOT = "escalation.png"
# About 25 patients a bin in the smallest cohort.
_BINS = 5
# An error rate among fewer than this share of a cohort is mostly chance.
_MIN_DECIDED_SHARE = 0.08


def plot_calibration(cohorts: Mapping[str, Scores], folder: Path) -> None:
    """Draw the observed share of disease against the predicted one."""
    figure, axes = _canvas("Calibration, by fifths of each cohort", "Predicted", "Found at angiography")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for name, scores in cohorts.items():
        seen, said = calibration_curve(scores.diseased, scores.probability, n_bins=_BINS, strategy="quantile")
        axes.plot(said, seen, "o-", label=name)
    axes.legend(loc="lower right")
    figure.savefig(folder / CALIBRATION_PLOT, metadata={"Software": None})


def plot_escalation(cohorts: Mapping[str, Scores], column: int, folder: Path) -> None:
    """Draw the error among decided patients as the least certain are escalated, marking one band."""
    figure, axes = _canvas(
        "Error against escalation; dots mark the default band", "Escalated", "Wrong among the decided"
    )
    for name, scores in cohorts.items():
        wrong = scores.wrong[np.argsort(-np.abs(scores.probability - 0.5))]
        counts = np.arange(1, len(wrong) + 1)
        shown = counts >= _MIN_DECIDED_SHARE * len(wrong)
        (line,) = axes.plot((1 - counts / len(wrong))[shown], (wrong.cumsum() / counts)[shown], label=name)
        band = scores.figures(column)
        axes.plot(1 - band["decided_share"], 1 - band["decided_accuracy"], "o", color=line.get_color())
    axes.set_ylim(bottom=0)
    axes.legend(loc="upper right")
    figure.savefig(folder / ESCALATION_PLOT, metadata={"Software": None})


def _canvas(title: str, across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.4, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(alpha=0.3)
    return figure, axes

"""The papers' plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve, roc_curve

from heartward_analysis.twelve_lead.beats import LEADS
from heartward_training.reproduce.scoring import Answers, Table

_DPI = 90
# The limb leads' angles on the hexaxial circle, and the chest leads' in the horizontal plane, in degrees.
_FRONTAL = {"I": 0, "II": 60, "III": 120, "aVR": -150, "aVL": -30, "aVF": 90}
_HORIZONTAL = {"V1": 120, "V2": 94, "V3": 70, "V4": 47, "V5": 23, "V6": 0}


def draw_scores(table: Table, path: Path) -> None:
    """The ROC and precision-recall curves of a table's chosen rows, and each one's confusion matrix."""
    drawn = {name: row.answers for name, row in table.drawn.items() if row.answers is not None}
    classes = max(len(answers.classes) for answers in drawn.values())
    heights = (4.2, 2.4 + 0.2 * classes)
    figure = Figure(figsize=(11, sum(heights)), layout="constrained")
    above, below = figure.subfigures(2, height_ratios=heights, squeeze=False)[:, 0]
    pooled = ", classes pooled" if classes > 1 else ""
    roc, precision_recall = above.subplots(1, 2)
    _label(roc, f"ROC{pooled}", "1 − specificity", "Sensitivity")
    _label(precision_recall, f"Precision and recall{pooled}", "Recall", "Precision")
    roc.plot([0, 1], [0, 1], ":", color="grey")
    for (name, answers), axes in zip(drawn.items(), np.ravel(below.subplots(1, len(drawn))), strict=True):
        truth, given = answers.labels.ravel(), answers.probabilities.ravel()
        if truth.any() and not truth.all():
            roc.plot(*roc_curve(truth, given)[:2], label=name)
            precision_recall.plot(*precision_recall_curve(truth, given)[1::-1], drawstyle="steps-post")
        _confusion(axes, name, answers)
    precision_recall.set_ylim(-0.05, 1.05)
    roc.legend(*roc.get_legend_handles_labels(), loc="lower right")
    figure.suptitle(table.title)
    _save(figure, path)


def draw_convergence(
    searches: Mapping[str, Sequence[float]],
    learning: Mapping[str, Sequence[tuple[int, float, float]]],
    path: Path,
) -> None:
    """Each search's trials and its best so far, and beside them the errors during the final fits."""
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    searched, learnt = figure.subplots(1, 2)
    _label(searched, "Search: each trial, and the best so far", "Trial", "Validation error, %")
    _label(learnt, "Final fit: test (solid) and training (dotted)", "Step", "Error on a sample, %")
    searched.xaxis.set_major_locator(MaxNLocator(integer=True))
    for name, errors in searches.items():
        trials = np.arange(1, len(errors) + 1)
        (line,) = searched.step(trials, np.minimum.accumulate(errors), where="post", label=name)
        searched.plot(trials, errors, ".", color=line.get_color(), alpha=0.5)
    for name, points in learning.items():
        steps, seen, unseen = np.array(points).T
        (line,) = learnt.plot(steps, unseen, label=name)
        learnt.plot(steps, seen, ":", color=line.get_color())
    for axes in (searched, learnt):
        axes.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.15), frameon=False)
    _save(figure, path)


def draw_refinement(losses: Mapping[str, NDArray[np.float64]], path: Path) -> None:
    """The best training loss so far while the optimiser moves the last layer's weights."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    _label(axes, "Refining the last layer", "Evaluation", "Training cross-entropy")
    for name, loss in losses.items():
        axes.plot(loss, label=name)
    axes.legend(fontsize="small")
    _save(figure, path)


def draw_lead_map(differences: Mapping[str, NDArray[np.float32]], path: Path) -> None:
    """For each class, colour each lead in its place: limb leads in the frontal plane, chest leads below."""
    figure = Figure(figsize=(11, 5), layout="constrained")
    grid = figure.subplots(2, len(differences), squeeze=False)
    limit = max(float(np.abs(values).max()) for values in differences.values())
    for (name, values), column in zip(differences.items(), grid.T, strict=True):
        column[0].set_title(name)
        for axes, angles, radius in zip(column, (_FRONTAL, _HORIZONTAL), (1.0, 2.0), strict=True):
            places = radius * np.exp(-1j * np.radians(list(angles.values())))
            shown = values[[LEADS.index(lead) for lead in angles]]
            for lead, place in zip(angles, places, strict=True):
                axes.plot([0, place.real], [0, place.imag], color="lightgrey", zorder=0)
                axes.text(place.real, place.imag, lead, ha="center", va="center", fontsize="small")
            dots = axes.scatter(
                places.real,
                places.imag,
                560,
                shown,
                cmap="coolwarm",
                vmin=-limit,
                vmax=limit,
                edgecolors="grey",
            )
            axes.set_aspect("equal")
            axes.margins(0.2)
            axes.set_axis_off()
    figure.colorbar(dots, ax=grid, shrink=0.7, label="Logits added by the lead: with the class, less without")
    figure.suptitle("The leads' outputs on the test patients")
    _save(figure, path)


def draw_sensitivity(accuracy: Mapping[int, float], majority: float, path: Path) -> None:
    """Validation accuracy against hidden units."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    _label(axes, "Sensitivity to the dense layer's size", "Hidden units", "Validation accuracy, %")
    axes.plot(list(accuracy), list(accuracy.values()), "o-", label="The chosen network")
    axes.axhline(majority, linestyle=":", color="grey", label="Always the majority")
    axes.set_xscale("log", base=2)
    axes.set_xticks(list(accuracy), list(map(str, accuracy)))
    axes.legend()
    _save(figure, path)


def _confusion(axes: Axes, title: str, answers: Answers) -> None:
    counts = answers.counts()
    pairs = counts.reshape(-1, 2)
    shares = pairs / np.maximum(1, pairs.sum(1, keepdims=True))
    if len(answers.classes) == 1:
        counts, across, down = pairs, ["Said so", "Said not"], [answers.classes[0], "other"]
    else:
        shares, down = shares.reshape(-1, 4), list(answers.classes)
        across = ["Found", "Missed", "False", "Rightly\nabsent"]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize="small")
    axes.set_xticks(range(len(across)), across, fontsize="small")
    axes.set_yticks(range(len(down)), down, fontsize="small")
    axes.set_title(title, fontsize="medium")


def _label(axes: Axes, title: str, across: str, up: str) -> None:
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.grid(alpha=0.3)


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=_DPI, metadata={"Software": None})

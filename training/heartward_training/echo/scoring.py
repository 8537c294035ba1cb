"""Score a served model through the same path as an upload."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from heartward_analysis.echo import EchoAnalyser, EchoRefusedError, EchoVerdict, View
from heartward_analysis.echo.results import PRESERVED_PERCENT
from heartward_training.echo.calibrate import VIEW_SETS
from heartward_training.echo.camus import Patient
from heartward_training.job import Figures

ROWS = {
    "refused": "Studies refused",
    "mean_absolute_error": "Mean absolute error, points",
    "bias": "Mean error, points",
    "auc_under_50": "AUC for an ejection fraction under 50",
    "accuracy_under_50": "Share on the right side of 50",
    "interval_coverage": "Share inside the 90% interval",
    "interval_half_width": "Half width of the interval, points",
    "decided_share": "Share called normal or reduced",
    "wrong_verdicts": "Of those, wrong calls",
}
CAMUS_CREDIT = """\
CAMUS: S. Leclerc, E. Smistad, J. Pedrosa, A. Ostvik et al., "Deep Learning for Segmentation using an Open
Large-Scale Dataset in 2D Echocardiography", IEEE Transactions on Medical Imaging 38(9), 2019,
doi:10.1109/TMI.2019.2900516. The masks are the work of its cardiologists. **These weights carry CAMUS's
licence, CC BY-NC-SA 4.0: non-commercial research only.**"""


def _prefix(views: Sequence[View]) -> str:
    return f"{views[0]}_" if len(views) == 1 else ""


def _score_views(analyser: EchoAnalyser, patients: Sequence[Patient], views: Sequence[View]) -> Figures:
    rows = []
    for patient in patients:
        try:
            result = analyser.analyse(patient.study(views))
        except EchoRefusedError:
            continue
        decided = result.verdict != EchoVerdict.UNCERTAIN
        rows.append((patient.ejection_fraction, result.ejection_fraction, *result.interval, decided))
    figures: Figures = {"refused": len(patients) - len(rows)}
    if not rows:
        return figures
    truth, given, low, high, called = np.array(rows).T
    reduced = truth < PRESERVED_PERCENT
    right_side = reduced == (given < PRESERVED_PERCENT)
    if reduced.any() and not reduced.all():
        figures["auc_under_50"] = roc_auc_score(reduced, -given)
    return figures | {
        "mean_absolute_error": np.abs(given - truth).mean(),
        "bias": (given - truth).mean(),
        "accuracy_under_50": right_side.mean(),
        "interval_coverage": ((low <= truth) & (truth <= high)).mean(),
        "interval_half_width": np.median(high - low) / 2,
        "decided_share": called.mean(),
        "wrong_verdicts": called[~right_side].sum(),
    }


def score_ejection_fraction(analyser: EchoAnalyser, patients: Sequence[Patient]) -> Figures:
    """Give the figures for both views, and for each view alone under its name."""
    return {
        _prefix(views) + name: float(value)
        for views in VIEW_SETS
        for name, value in _score_views(analyser, patients, views).items()
    }


def figures_table(figures: Figures) -> str:
    """Lay out `score_ejection_fraction`'s figures in Markdown."""
    lines = ["| Ejection fraction | Both views | A4C alone | A2C alone |", "| --- | --- | --- | --- |"]
    for name, title in ROWS.items():
        cells = [figures.get(_prefix(views) + name, np.nan) for views in VIEW_SETS]
        lines.append(f"| {title} | {' | '.join(f'{round(cell, 3):.3g}' for cell in cells)} |")
    return "\n".join(lines)


def scored_group(patients: Sequence[Patient], fold: int | None) -> str:
    """Name who was scored."""
    return f"{len(patients)} patients of CAMUS " + ("`val`" if fold is None else f"`train`, fold {fold}")

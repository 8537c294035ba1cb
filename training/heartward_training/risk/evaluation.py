"""Score the risk model: nested cross-validation on Cleveland, and as served at three other hospitals."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.model_selection import StratifiedKFold

from heartward_analysis.model_folder import find_model, load_model
from heartward_analysis.outcome import Outcome
from heartward_analysis.risk.model import DEFAULT_ERROR_RATE, MODEL_NAME, RiskModel
from heartward_shared.errors import HeartwardError
from heartward_training.export import write_card
from heartward_training.job import Figures, Job
from heartward_training.risk.card import TITLES, risk_card
from heartward_training.risk.cohorts import (
    ALL_ITEMS,
    BEDSIDE_ITEMS,
    HOSPITALS,
    WITHOUT_IMAGING,
    Cohort,
    read_cohort,
)
from heartward_training.risk.hlda import ERROR_RATES, fit_discriminants
from heartward_training.risk.plots import plot_calibration, plot_escalation
from heartward_training.risk.scores import Scores

OUTER_FOLDS = 10
# One split of 303 patients moves the decided share by several points; ten steady it.
REPEATS = 10
_VIEWS = {
    "cleveland": ALL_ITEMS,
    "cleveland_without_imaging": WITHOUT_IMAGING,
    "cleveland_bedside": BEDSIDE_ITEMS,
}


def outer_folds(cohort: Cohort, seed: int = 0) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Split patients into the rows to train and to test on."""
    splitter = StratifiedKFold(OUTER_FOLDS, shuffle=True, random_state=seed)
    return list(splitter.split(cohort.diseased, cohort.diseased))


def split_fold(cohort: Cohort, fold: int) -> tuple[Cohort, Cohort]:
    """Give the patients outside a fold, and those in it."""
    if fold >= OUTER_FOLDS:
        raise HeartwardError(f"the risk model's folds are 0 to {OUTER_FOLDS - 1}")
    train, test = outer_folds(cohort)[fold]
    return cohort.take(train), cohort.take(test)


def nested_scores(cohort: Cohort, repeats: int) -> dict[str, Scores]:
    """Refit everything, from gap filling to the band, inside each fold, and score three kinds of record."""
    features, patterns = cohort.features, cohort.patterns
    needed = np.unique(patterns[:, None] & np.array(list(_VIEWS.values())))
    parts: dict[str, list[tuple[NDArray[np.generic], ...]]] = {name: [] for name in _VIEWS}
    for seed in range(repeats):
        for train, test in outer_folds(cohort, seed):
            discriminants = fit_discriminants(cohort.take(train), needed.tolist(), seed)
            for name, visible in _VIEWS.items():
                rows = np.searchsorted(needed, patterns[test] & visible)
                log_odds, margins = discriminants.predict(features[test], rows)
                parts[name].append((cohort.diseased[test], expit(log_odds), abs(log_odds)[:, None] > margins))
    return {name: Scores(*map(np.concatenate, zip(*rows, strict=True))) for name, rows in parts.items()}


def served_scores(cohort: Cohort, models_dir: Path | None) -> Scores:
    """Score every patient with the ONNX model, whether or not they are within its range."""
    models = [RiskModel(models_dir, error_rate=rate) for rate in ERROR_RATES]
    risks = [[model.score(record) for model in models] for record in cohort.records]
    return Scores(
        cohort.diseased,
        np.array([row[0].probability for row in risks]),
        np.array([[risk.outcome != Outcome.UNCERTAIN for risk in row] for row in risks]),
    )


def evaluate(job: Job) -> Figures:
    """Give the figures, of one fold's patients or of all. Only a whole run rewrites the card and plots."""
    cleveland = read_cohort(job.data_dir, "cleveland")
    column = ERROR_RATES.index(DEFAULT_ERROR_RATE)
    if job.fold is not None:
        return served_scores(split_fold(cleveland, job.fold)[1], job.models_dir).figures(column)
    repeats = 1 if job.quick else REPEATS
    scores = nested_scores(cleveland, repeats)
    for hospital in list(HOSPITALS)[1:]:
        scores[hospital] = served_scores(read_cohort(job.data_dir, hospital), job.models_dir)
    if not job.quick:
        folder = find_model(MODEL_NAME, job.models_dir)
        plotted = {TITLES[name]: each for name, each in scores.items()}
        plot_calibration(plotted, folder)
        plot_escalation(plotted, column, folder)
        write_card(folder, risk_card(load_model(MODEL_NAME, job.models_dir), scores, column, repeats))
    return {
        f"{name}_{figure}": value
        for name, each in scores.items()
        for figure, value in each.figures(column).items()
    }

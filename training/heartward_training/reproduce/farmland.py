"""Farmland Fertility with a CNN-GRU, on MIT-BIH and Creighton."""

from collections.abc import Iterator
from dataclasses import replace

from heartward_training.recipes.catalogue import ARCHITECTURES
from heartward_training.recipes.training import Recipe, Regime
from heartward_training.reproduce import mit_bih
from heartward_training.reproduce.baselines import score_baselines
from heartward_training.reproduce.experiment import Experiment
from heartward_training.reproduce.run import Run
from heartward_training.reproduce.scoring import Table, claim
from heartward_training.reproduce.single_lead import WINDOW_RATE_HZ, WINDOW_S, read_windows
from heartward_training.reproduce.splits import Split

RECIPE = Recipe({"cnn_gru": ARCHITECTURES["cnn_gru"]}, mit_bih.REGIME)
PAPER = mit_bih.Paper(
    method="CNN-GRU",
    accuracies=(98.63, 98.96, 98.98, 98.95, 98.98),
    best=(98.98, 98.98, 98.98),
    baselines={
        "Logistic regression": (93.30, 93.42, 93.48, 93.52, 93.68),
        "Neural network": (95.98, 95.95, 96.15, 96.25, 96.38),
        "CNN, untuned": (96.46, 96.61, 96.61, 96.60, 96.70),
        "LSTM": (97.37, 97.57, 97.59, 97.99, 98.12),
    },
    epochs=50,
    steps=5000,
)
CREIGHTON_CLAIM = (98.76, 98.50, 97.90)
CREIGHTON_BASELINES = {
    "Support vector machine": 95.46,
    "CNN, untuned": 92.50,
    "Decision tree": 97.19,
    "Random forest": 95.46,
    "LSTM": 97.99,
    "Logistic regression": 97.03,
}
CREIGHTON_REGIME = Regime(batch=64, window=3 * WINDOW_RATE_HZ, gain_spread=0.25, flips=True)
CREIGHTON_STEPS = 2000
CREIGHTON_FOLDS = 3


def reproduce(run: Run) -> Iterator[Table]:
    """Give the paper's tables."""
    experiment = Experiment(run, RECIPE, "farmland")
    yield mit_bih.beat_table(experiment, PAPER)
    yield _creighton(replace(experiment, recipe=replace(RECIPE, regime=CREIGHTON_REGIME)))


def _creighton(experiment: Experiment) -> Table:
    run = experiment.run
    windows = read_windows(run.data_dir, quick=run.quick)
    at_random = Split.at_random(windows, 80, run.seed)
    by_patient = Split.by_patient(windows, CREIGHTON_FOLDS, run.seed)
    steps = run.steps(CREIGHTON_STEPS, PAPER.epochs * len(windows) / CREIGHTON_REGIME.batch)
    rows, drawn = [claim("not stated", *CREIGHTON_CLAIM)], {}
    for split, claimed, baselines in (
        (at_random, CREIGHTON_CLAIM[0], CREIGHTON_BASELINES),
        (by_patient, None, dict.fromkeys(CREIGHTON_BASELINES)),
    ):
        drawn[split.label] = experiment.fit(PAPER.method, RECIPE.starts[0], split, steps, claimed).row
        rows.append(drawn[split.label])
        rows += score_baselines(baselines, split, regime=CREIGHTON_REGIME, steps=steps, seed=run.seed)
    note = (
        f"{len(windows):,} windows of {WINDOW_S} s from {len(set(windows.patients))} records, "
        f"{windows.labels.mean():.1%} of them fibrillation. Each network has its default settings, and "
        f"{steps:,} steps of {CREIGHTON_REGIME.batch} windows."
    )
    return Table("cudb", "Creighton: ventricular fibrillation or not", rows, [note], drawn)

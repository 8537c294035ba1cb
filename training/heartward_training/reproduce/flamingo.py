"""Flamingo Search with a deep CNN, on MIT-BIH."""

from collections.abc import Iterator
from dataclasses import replace

from torch import nn

from heartward_training.optimisers.methods import METHODS
from heartward_training.recipes.catalogue import ARCHITECTURES
from heartward_training.recipes.examples import Examples
from heartward_training.recipes.refinement import refine_last_layer
from heartward_training.recipes.training import Recipe
from heartward_training.reproduce import mit_bih, plots
from heartward_training.reproduce.experiment import Experiment
from heartward_training.reproduce.run import Run
from heartward_training.reproduce.scoring import Table

RECIPE = Recipe({"deep_cnn": ARCHITECTURES["deep_cnn"]}, mit_bih.REGIME)
PAPER = mit_bih.Paper(
    method="Deep CNN",
    accuracies=(97.88, 98.34, 98.36, 98.40, 98.42),
    best=(98.42, 98.50, 98.34),
    baselines={
        "Logistic regression": (93.39, 93.45, 93.51, 93.58, 93.70),
        "Neural network": (95.93, 95.94, 96.09, 96.14, 96.25),
        "CNN, untuned": (96.25, 96.44, 96.47, 96.47, 96.49),
        "LSTM": (97.11, 97.33, 97.39, 97.79, 97.84),
    },
    epochs=100,
    steps=6000,
)
REFINING_EVALUATIONS = 2000


def reproduce(run: Run) -> Iterator[Table]:
    """Give the paper's table."""
    experiment = Experiment(run, RECIPE, "flamingo")
    # Optuna's own samplers are too slow for thousands of evaluations in a hundred dimensions.
    optimiser = experiment.optimiser if experiment.optimiser in METHODS else experiment.papers_optimiser
    evaluations, losses = run.steps(REFINING_EVALUATIONS), []

    def refine(network: nn.Module, train: Examples) -> None:
        assert isinstance(network, nn.Sequential)
        losses.append(
            refine_last_layer(
                network,
                train,
                optimiser=optimiser,
                evaluations=evaluations,
                seed=run.seed,
                published=run.published,
            )
        )

    table = mit_bih.beat_table(experiment, PAPER, refine)
    splits = [row.split for row in table.rows if row.method == PAPER.method]
    plots.draw_refinement(dict(zip(splits, losses, strict=True)), run.out_dir / "refinement.png")
    falls = [1 - loss[-1] / loss[0] for loss in losses]
    note = (
        f"Refining the last layer ({optimiser}, {evaluations} evaluations) lowered the training "
        f"cross-entropy by {min(falls):.0%} to {max(falls):.0%}."
    )
    yield replace(table, notes=[*table.notes, note])

"""Tune a recipe, fit it, and export it: the steps that the papers' experiments share."""

import json
import logging
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from optuna import Study, Trial
from torch import nn

from heartward_analysis.model_folder import MAIN_GRAPH
from heartward_shared.errors import HeartwardError
from heartward_training.export import check_parity, export_graph, write_card, write_model
from heartward_training.loop import DivergedError
from heartward_training.optimisers.search import finished, search
from heartward_training.optimisers.space import Settings
from heartward_training.recipes.examples import Examples, Probabilities
from heartward_training.recipes.training import Recipe, predict
from heartward_training.reproduce import plots
from heartward_training.reproduce.report import markdown_rows
from heartward_training.reproduce.run import Run
from heartward_training.reproduce.scoring import THRESHOLD, Row, score
from heartward_training.reproduce.splits import Split

_LOG = logging.getLogger(__name__)

MODEL_FOLDER = "model"
# Of settings with as many errors, the one with the smaller squared error wins.
TIE_BREAK = 1e-3
# The learning curve is measured on this many examples from each side of the split.
CURVE_EXAMPLES = 500
# The graph is traced on a few test examples, and then checked on a batch of another size.
TRACED_EXAMPLES, CHECKED_EXAMPLES = 3, 64

CARD = """\
# {method}

Trained by `heartward reproduce` with `{size}`. Its settings were chosen, and its figures measured, on
patients that it did not learn from. Its probabilities are not calibrated.

Input: {description}. Output: a logit for each of {classes}.

{table}

The ward does not load this folder. `heartward tune {served} --start-from` this folder trains its
architecture, at this size, into a model that the ward serves.
"""


@dataclass(frozen=True, slots=True)
class Fit:
    """A scored recipe, and the network of its last fold."""

    row: Row
    settings: Settings
    network: nn.Module


@dataclass(slots=True)
class Experiment:
    """A recipe and its paper's optimiser. It keeps what the convergence plot and the tables' notes need."""

    run: Run
    recipe: Recipe
    papers_optimiser: str
    searches: dict[str, list[float]] = field(default_factory=dict)
    learning: dict[str, list[tuple[int, float, float]]] = field(default_factory=dict)
    _notes: list[str] = field(default_factory=list)

    @property
    def optimiser(self) -> str:
        """The optimiser in use."""
        return self.run.optimiser or self.papers_optimiser

    def tune(self, name: str, split: Split, trials: int, steps: int, optimiser: str | None = None) -> Study:
        """Minimise the error rate, the papers' fitness, on a split that holds no test example."""
        optimiser = optimiser or self.optimiser
        ((train, validation),) = split
        title = f"{name}, {split.label}, {optimiser}"

        def objective(settings: Settings, trial: Trial) -> float:
            started_s = time.process_time()
            try:
                given = predict(self.recipe.train(settings, train, steps, self.run.seed), validation)
            except DivergedError:
                given = np.where(validation.labels, 0.0, 1.0)
            trial.set_user_attr("core_s", time.process_time() - started_s)
            error = _error_percent(given, validation)
            _LOG.info(
                "%s: trial %d of %d errs on %.2f%%", title, len(finished(trial.study)) + 1, trials, error
            )
            return error + TIE_BREAK * float(np.square(given - validation.labels).mean())

        # Only the very same search resumes.
        data = zlib.crc32(train.labels.tobytes() + validation.labels.tobytes() + train.signals[0].tobytes())
        study = search(
            objective,
            self.recipe.space,
            trials=trials,
            optimiser=optimiser,
            published=self.run.published,
            seed=self.run.seed,
            first=self.recipe.starts,
            storage=self.run.out_dir / "searches.db",
            name=json.dumps([title, trials, steps, self.run.seed, self.run.published, data]),
        )
        self.searches[title] = [trial.values[0] for trial in finished(study)]
        spent_s = sum(trial.user_attrs["core_s"] for trial in finished(study))
        self._notes.append(
            f"Search ({title}): {trials} trials of {steps} steps in {spent_s:.0f} core-seconds took the "
            f"validation error from {self.searches[title][0]:.2f}% to {study.best_value:.2f}%, with "
            f"{_described(study.best_params)}."
        )
        return study

    def fit(
        self,
        method: str,
        settings: Settings,
        split: Split,
        steps: int,
        claimed: float | None = None,
        *,
        curve: str | None = None,
        finish: Callable[[nn.Module, Examples], None] = lambda network, train: None,
    ) -> Fit:
        """Train and score. `curve` names a learning curve to keep, and `finish` is the last training step."""
        networks = []

        def learn(train: Examples, test: Examples) -> Probabilities:
            sides, points = (train.sample(CURVE_EXAMPLES), test.sample(CURVE_EXAMPLES)), []

            def watch(network: nn.Module, step: int) -> None:
                seen, unseen = (_error_percent(predict(network, side), side) for side in sides)
                points.append((step, seen, unseen))

            networks.append(
                self.recipe.train(settings, train, steps, self.run.seed, watch if curve else None)
            )
            if curve:
                self.learning[curve] = points
            finish(networks[-1], train)
            return predict(networks[-1], test)

        return Fit(score(method, learn, split, claimed), settings, networks[-1])

    def export(
        self,
        fit: Fit,
        split: Split,
        description: str,
        served: str,
        front: tuple[nn.Module, NDArray[np.float32]] | None = None,
    ) -> None:
        """Write a model folder.

        Args:
            fit: The network.
            split: Its split, whose test examples check the graph.
            description: What the graph takes.
            served: The served model for which `heartward tune` takes this architecture.
            front: A module that goes before the network, and its input for each of the split's examples.
        """
        if split.leaks:
            raise HeartwardError("a model whose split leaks patients is not exported")
        network = fit.network if front is None else nn.Sequential(front[0], fit.network)
        signals = split.examples.signals if front is None else front[1]
        example = torch.as_tensor(signals[split.folds[0][1]][:CHECKED_EXAMPLES])
        graph = export_graph(network.cpu(), {"signals": example[:TRACED_EXAMPLES]}, ["logits"])
        check_parity(graph, network, {"signals": example})
        classes, folder = split.examples.classes, self.run.out_dir / MODEL_FOLDER
        settings = {
            "architecture": self.recipe.architecture_of(fit.settings),
            "hyperparameters": {key: value for key, value in fit.settings.items() if key != "architecture"},
            "input": description,
            "classes": classes,
        }
        write_model(folder, {MAIN_GRAPH: graph}, settings)
        card = CARD.format(
            method=fit.row.method,
            size=self.run.size,
            served=served,
            description=description,
            classes=", ".join(classes),
            table=markdown_rows([fit.row]),
        )
        write_card(folder, card)
        self._notes.append(
            f"The network tested by patient is in `{MODEL_FOLDER}/`, and its ONNX graph matches torch. "
            f"To serve it, give that folder to `heartward tune {served} --start-from`."
        )

    def notes(self, *more: str) -> list[str]:
        """Give the notes made since the last call, and draw the convergence so far."""
        plots.draw_convergence(self.searches, self.learning, self.run.out_dir / "convergence.png")
        notes, self._notes = [*more, *self._notes], []
        return notes


def _error_percent(probabilities: Probabilities, examples: Examples) -> float:
    return 100 * float(np.mean((probabilities > THRESHOLD) != examples.labels))


def _described(settings: Settings) -> str:
    return ", ".join(
        f"{key.replace('_', ' ')} {value:{'.2g' if isinstance(value, float) else ''}}"
        for key, value in settings.items()
    )

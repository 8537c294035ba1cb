"""Score a learner on a split, and hold the results as tables."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from heartward_training.job import Figures
from heartward_training.recipes.examples import Examples, Probabilities
from heartward_training.reproduce.splits import Split

_LOG = logging.getLogger(__name__)

METRICS = ("accuracy", "sensitivity", "specificity", "precision", "f1", "auc")
THRESHOLD = 0.5

# Learns from the first examples, and gives probabilities for the second.
Learner = Callable[[Examples, Examples], Probabilities]


@dataclass(frozen=True, slots=True)
class Answers:
    """The truth and the probabilities, both `[example, class]`."""

    labels: NDArray[np.bool_]
    probabilities: Probabilities
    classes: tuple[str, ...]

    def counts(self) -> NDArray[np.int64]:
        """For each class: true positives, false negatives, false positives and true negatives."""
        said, truth = self.probabilities > THRESHOLD, self.labels
        counts: NDArray[np.int64] = np.sum([said & truth, ~said & truth, said & ~truth, ~said & ~truth], 1)
        return counts.T

    def figures(self) -> Figures:
        """Each of `METRICS` in percent, as the mean over the classes for which it is defined."""
        hit, missed, false, clear = self.counts().T
        mixed = self.labels.any(0) & ~self.labels.all(0)
        areas = [roc_auc_score(self.labels[:, i], self.probabilities[:, i]) for i in np.flatnonzero(mixed)]
        shares = {
            "accuracy": _shares(hit + clear, hit + missed + false + clear),
            "sensitivity": _shares(hit, hit + missed),
            "specificity": _shares(clear, clear + false),
            # A class that is there and is never named counts as 0; leaving it out would reward silence.
            "precision": _shares(hit, np.maximum(hit + false, missed > 0)),
            "f1": _shares(2 * hit, 2 * hit + missed + false),
            "auc": areas,
        }
        return {name: 100 * float(np.mean(values)) for name, values in shares.items() if values}

    def of_class(self, name: str) -> "Answers":
        """One class's answers."""
        column = [self.classes.index(name)]
        return Answers(self.labels[:, column], self.probabilities[:, column], (name,))


@dataclass(frozen=True, slots=True)
class Row:
    """A measured result, or with no `answers` a paper's claim. `claimed` is the paper's accuracy."""

    method: str
    split: str
    figures: Figures
    claimed: float | None = None
    core_s: float | None = None
    answers: Answers | None = None


@dataclass(frozen=True, slots=True)
class Table:
    """Rows under a title. `drawn` are those whose curves are plotted, into a file called `name`."""

    name: str
    title: str
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    drawn: Mapping[str, Row] = field(default_factory=dict)


def claim(split: str, *percents: float) -> Row:
    """A paper's own figures, in the order of `METRICS`."""
    return Row("The paper's claim", split, dict(zip(METRICS, percents, strict=False)))


def score(method: str, learner: Learner, split: Split, claimed: float | None = None) -> Row:
    """Train and test in each fold, and pool the answers."""
    started_s = time.process_time()
    labels, probabilities = zip(*((test.labels, learner(train, test)) for train, test in split), strict=True)
    spent_s = time.process_time() - started_s
    answers = Answers(np.concatenate(labels), np.concatenate(probabilities), split.examples.classes)
    row = Row(method, split.label, answers.figures(), claimed, spent_s, answers)
    _LOG.info("%s, %s: %.2f%% in %.0f core-seconds", method, row.split, row.figures["accuracy"], spent_s)
    return row


def _shares(parts: NDArray[np.int64], wholes: NDArray[np.int64]) -> list[float]:
    return [part / whole for part, whole in zip(parts, wholes, strict=True) if whole]

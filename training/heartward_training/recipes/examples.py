"""Labelled examples, as every recipe and baseline takes them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.bool_] | NDArray[np.intp]
Probabilities = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Examples:
    """One example a row. A two-class task has one class, the abnormal one.

    Attributes:
        signals: What a network reads, as `[example, channel, sample]`.
        table: What a classic learner reads, as `[example, feature]`.
        labels: Whether each example has each class.
        patients: Whom each example is from.
        classes: The classes' names.
    """

    signals: NDArray[np.float32]
    table: NDArray[np.float32]
    labels: NDArray[np.bool_]
    patients: NDArray[np.str_]
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Rows) -> Self:
        """Keep some examples."""
        return type(self)(
            self.signals[rows], self.table[rows], self.labels[rows], self.patients[rows], self.classes
        )

    def sample(self, count: int) -> Self:
        """Keep at most `count` examples, the same ones every time."""
        return self.take(np.random.default_rng(0).permutation(len(self))[:count])

    def with_classes(self, classes: tuple[str, ...]) -> Self:
        """Keep some classes."""
        columns = [self.classes.index(name) for name in classes]
        return replace(self, labels=self.labels[:, columns], classes=classes)


def joined(parts: list[Examples]) -> Examples:
    """All the examples of some parts that have the same classes."""
    return Examples(
        np.concatenate([part.signals for part in parts]),
        np.concatenate([part.table for part in parts]),
        np.concatenate([part.labels for part in parts]),
        np.concatenate([part.patients for part in parts]),
        parts[0].classes,
    )

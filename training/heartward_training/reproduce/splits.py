"""Ways to part examples into training and test sets. Each says for itself whether it leaks patients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from heartward_training.recipes.examples import Examples

Mask = NDArray[np.bool_]
LEAKS = "leaks patients"


@dataclass(frozen=True, slots=True)
class Split:
    """One or more folds, each a mask of the examples to train on and one of those to test on."""

    name: str
    examples: Examples
    folds: Sequence[tuple[Mask, Mask]]

    @classmethod
    def holding_out(cls, name: str, examples: Examples, *tests: Mask) -> Self:
        """Each fold tests on one mask, and trains on all the rest."""
        return cls(name, examples, [(~test, test) for test in tests])

    @classmethod
    def at_random(cls, examples: Examples, percent: int, seed: int) -> Self:
        """Train on a share of the examples. With one seed, a larger share holds all of a smaller one."""
        places = np.random.default_rng(seed).permutation(len(examples))
        return cls.holding_out(f"random {percent}%", examples, places >= len(examples) * percent / 100)

    @classmethod
    def by_patient(cls, examples: Examples, folds: int, seed: int) -> Self:
        """Deal the patients into folds, and test on each fold in turn."""
        patients, owners = np.unique(examples.patients, return_inverse=True)
        hands = np.random.default_rng(seed).permutation(len(patients))[owners] % folds
        tests = [hands == hand for hand in range(min(folds, len(patients)))]
        return cls.holding_out(f"by patient, {len(tests)} folds", examples, *tests)

    @property
    def leaks(self) -> bool:
        """Whether any test patient is also trained on."""
        patients = self.examples.patients
        return any(set(patients[train]) & set(patients[test]) for train, test in self.folds)

    @property
    def label(self) -> str:
        """The name, with a warning if it leaks."""
        return f"{self.name} ({LEAKS})" if self.leaks else self.name

    @property
    def trained_on(self) -> Mask:
        """The examples that every fold trains on, and so those from which settings may be chosen."""
        trained: Mask = np.all([train for train, _ in self.folds], axis=0)
        return trained

    def first_fold(self) -> Self:
        """Only the first fold."""
        return type(self)("by patient", self.examples, self.folds[:1])

    def __iter__(self) -> Iterator[tuple[Examples, Examples]]:
        return ((self.examples.take(train), self.examples.take(test)) for train, test in self.folds)

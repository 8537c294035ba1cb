"""The learners that the papers compare themselves with."""

import warnings
from collections.abc import Callable, Mapping

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from heartward_training.recipes import hybrids
from heartward_training.recipes.catalogue import ARCHITECTURES, Architecture
from heartward_training.recipes.examples import Examples, Probabilities
from heartward_training.recipes.training import Recipe, Regime, predict
from heartward_training.reproduce.scoring import Learner, Row, score
from heartward_training.reproduce.splits import Split

MAJORITY = "Always the majority"
# The perceptron sees about this many examples, in no more than scikit-learn's default epochs.
PERCEPTRON_EXAMPLES = 1_500_000
PERCEPTRON_EPOCHS = 200
# The support vector machine is calibrated on five folds, each of which needs both answers.
FEWEST_OF_AN_ANSWER = 5

# Each is built from the number of training examples, with scikit-learn's defaults where none is given.
CLASSICS: dict[str, Callable[[int], BaseEstimator]] = {
    "Logistic regression": lambda _: LogisticRegression(max_iter=200),
    "Neural network": lambda count: MLPClassifier(
        max_iter=min(PERCEPTRON_EPOCHS, max(1, PERCEPTRON_EXAMPLES // count)), random_state=0
    ),
    "Support vector machine": lambda _: CalibratedClassifierCV(SVC(), ensemble=False),
    "Decision tree": lambda _: DecisionTreeClassifier(random_state=0),
    "Random forest": lambda _: RandomForestClassifier(random_state=0),
    "Gradient-boosted trees": lambda _: HistGradientBoostingClassifier(max_bins=63, random_state=0),
    "Nearest neighbours": lambda _: KNeighborsClassifier(),
}
NETWORKS = {
    "CNN, untuned": ARCHITECTURES["deep_cnn"],
    "LSTM": Architecture(hybrids.LstmOnly),
    "LeNet-5, 1-D": Architecture(hybrids.Lenet),
    "AlexNet, 1-D": Architecture(hybrids.Alexnet),
    "Inception, 1-D": Architecture(hybrids.InceptionOnly),
}


def majority(train: Examples, test: Examples) -> Probabilities:
    """Give everyone the answers that are commonest in the training set."""
    return np.tile(train.labels.mean(0).round(), (len(test), 1))


def classic(build: Callable[[int], BaseEstimator]) -> Learner:
    """A scikit-learn model for each class, on the examples' standardised table."""

    def learn(train: Examples, test: Examples) -> Probabilities:
        scaling = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
        known, asked = scaling.fit_transform(train.table), scaling.transform(test.table)
        probabilities = majority(train, test)
        for column, labels in enumerate(train.labels.T):
            if min(labels.sum(), (~labels).sum()) >= FEWEST_OF_AN_ANSWER:
                with warnings.catch_warnings():
                    # Stopping at a fixed number of passes is intended.
                    warnings.simplefilter("ignore", ConvergenceWarning)
                    model = build(len(train)).fit(known, labels)
                probabilities[:, column] = model.predict_proba(asked)[:, 1]
        return probabilities

    return learn


def score_baselines(
    claims: Mapping[str, float | None],
    split: Split,
    *,
    regime: Regime | None = None,
    steps: int = 0,
    seed: int = 0,
) -> list[Row]:
    """Score baselines by name, then the majority. Networks get the recipe's own regime and steps."""

    def learner(name: str) -> Learner:
        if name in CLASSICS:
            return classic(CLASSICS[name])
        assert regime is not None
        recipe = Recipe({name: NETWORKS[name]}, regime)
        return lambda train, test: predict(recipe.train(recipe.starts[0], train, steps, seed), test)

    rows = [score(name, learner(name), split, claimed) for name, claimed in claims.items()]
    return [*rows, score(MAJORITY, majority, split)]

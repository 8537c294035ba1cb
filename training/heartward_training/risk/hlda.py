"""HLDA-MALO: fill gaps, drop redundancy, select features by ant-lion search, and fit discriminants."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from heartward_analysis.risk.record import FEATURE_ITEMS, ITEM_BITS
from heartward_training.optimisers.ant_lion import Bits, minimise_bits
from heartward_training.risk.cohorts import ALL_ITEMS, BEDSIDE_ITEMS, WITHOUT_IMAGING, Cohort

Floats = NDArray[np.float64]

SIMILAR_PATIENTS = 5
# A feature this well predicted by an earlier one adds noise and nothing else.
REDUNDANT_CORRELATION = 0.95
# Correlations measured on 300 patients are noisy, so they are pulled this far toward zero.
SHRINKAGE = 0.3
# The model averages this many searches, each blind to one fold, on which it is calibrated.
MEMBERS = 10
SEARCH_FOLDS = 5
# Features are chosen to serve a ward's usual patterns together, not only the complete record.
SEARCH_PATTERNS = (BEDSIDE_ITEMS, WITHOUT_IMAGING, ALL_ITEMS)
# Every item is a known risk marker, so one is dropped only for a gain of more than this, in nats of log
# likelihood over all patients. Smaller gains are chance.
DROPPING_COST = 1.0
ERROR_RATES = tuple(percent / 100 for percent in range(1, 21))
# A band this wide, in log odds, decides nobody.
UNDECIDABLE = 20.0

_GROUP = FEATURE_ITEMS == "chest_pain"


@dataclass(frozen=True, slots=True)
class Discriminants:
    """For each pattern: log odds are `weights @ (features - centre) + intercept`.

    `margins` holds the half-width of the uncertain band for each of `ERROR_RATES`. `separation` is how
    far apart the two classes lie, and `selected` is the share of searches that kept each feature.
    """

    centre: Floats
    weights: Floats
    intercept: Floats
    margins: Floats
    separation: Floats
    selected: Floats

    def predict(self, features: Floats, rows: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """Give log odds and band margins for patients, each by the discriminant in their row."""
        terms = (np.nan_to_num(features) - self.centre) * self.weights[rows]
        return terms.sum(axis=1) + self.intercept[rows], self.margins[rows]


def fit_discriminants(cohort: Cohort, patterns: Sequence[int], seed: int = 0) -> Discriminants:
    """Fit, calibrate and band a discriminant for each pattern of known items."""
    rng = np.random.default_rng(seed)
    raw, diseased = cohort.features, cohort.diseased
    centre, scale = np.nanmean(raw, axis=0), np.nanstd(raw, axis=0)
    scale[scale == 0] = 1
    features = fill_from_similar((raw - centre) / scale)
    known = _known_features(patterns)
    held_out = np.empty((len(features), len(patterns)))
    members, selections = [], []
    for train, test in StratifiedKFold(MEMBERS, shuffle=True, random_state=seed).split(features, diseased):
        selections.append(_select(features[train], diseased[train], rng))
        gap, middle, covariance = _moments(features[train], diseased[train])
        members.append(_solve(gap, covariance, known & selections[-1]))
        held_out[test] = (features[test] - middle) @ members[-1].T
    slope, offset = np.array([_calibrate(scores, diseased) for scores in held_out.T]).T
    gap, middle, _ = _moments(features, diseased)
    weights = np.mean(members, axis=0) * slope[:, None]
    return Discriminants(
        centre=centre,
        weights=weights / scale,
        intercept=offset - weights @ middle,
        margins=np.array([band_margins(log_odds) for log_odds in (held_out * slope + offset).T]),
        separation=weights @ gap,
        selected=np.mean(selections, axis=0),
    )


def fill_from_similar(features: Floats) -> Floats:
    """Fill each gap from the nearest patients with the same kind of chest pain."""
    filled = features.copy()
    _, groups = np.unique(features[:, _GROUP], axis=0, return_inverse=True)
    for group in np.unique(groups):
        imputer = KNNImputer(n_neighbors=SIMILAR_PATIENTS, keep_empty_features=True)
        filled[groups == group] = imputer.fit_transform(features[groups == group])
    return filled


def informative_features(features: Floats) -> Bits:
    """Mark the features that vary, and do not repeat an earlier one."""
    keep: Bits = np.ptp(features, axis=0) > 0
    correlation = np.abs(np.corrcoef(features[:, keep], rowvar=False))
    keep[keep] = ~np.tril(correlation > REDUNDANT_CORRELATION, -1).any(axis=1)
    return keep


def band_margins(held_out_log_odds: Floats) -> Floats:
    """For each of `ERROR_RATES`, the narrowest band outside which held-out patients err that seldom.

    The calibrated chances of error are summed, since a count of a dozen mistakes jumps from split to split.
    """
    confidence = np.sort(np.abs(held_out_log_odds))[::-1]
    error = np.cumsum(expit(-confidence)) / np.arange(1, len(confidence) + 1)
    margins: Floats = np.r_[UNDECIDABLE, confidence][np.searchsorted(error, ERROR_RATES, side="right")]
    return margins


def _select(features: Floats, diseased: Bits, rng: np.random.Generator) -> Bits:
    """Search for the features with the least cross-validated log loss. The chest-pain groups always stay."""
    informative = informative_features(features)
    candidates = informative & ~_GROUP
    splits = list(StratifiedKFold(SEARCH_FOLDS, shuffle=True, random_state=0).split(features, diseased))
    gaps, middles, covariances = map(
        np.array, zip(*(_moments(features[train], diseased[train]) for train, _ in splits), strict=True)
    )
    fold = np.empty(len(features), int)
    for number, (_, test) in enumerate(splits):
        fold[test] = number
    toward_truth = (features - middles[fold]) * np.where(diseased, 1, -1)[:, None]
    known = _known_features(SEARCH_PATTERNS)

    def widen(bits: Bits) -> Bits:
        chosen = informative.copy()
        chosen[candidates] = bits
        return chosen

    def log_loss(bits: Bits) -> float:
        weights = _solve(gaps[:, None], covariances[:, None], known & widen(bits))
        losses = np.logaddexp(0, -np.einsum("npf,nf->np", weights[fold], toward_truth))
        return float(losses.mean(axis=1).sum() + DROPPING_COST * (~bits).sum())

    return widen(minimise_bits(log_loss, int(candidates.sum()), rng))


def _known_features(patterns: Sequence[int]) -> Bits:
    bits = np.array([ITEM_BITS.get(item, 0) for item in FEATURE_ITEMS])
    known: Bits = np.array(patterns)[:, None] & bits == bits
    return known


def _moments(features: Floats, diseased: Bits) -> tuple[Floats, Floats, Floats]:
    """The gap between the class means, their midpoint, and the shrunk covariance within classes."""
    sick, well = features[diseased].mean(axis=0), features[~diseased].mean(axis=0)
    covariance = np.cov(features - np.where(diseased[:, None], sick, well), rowvar=False)
    shrunk = (1 - SHRINKAGE) * covariance + SHRINKAGE * np.diag(np.diag(covariance))
    return sick - well, (sick + well) / 2, shrunk


def _solve(gap: Floats, covariance: Floats, used: Bits) -> Floats:
    """Fisher's weights on the used features alone, which under LDA's model integrates the others out."""
    reduced = np.where(used[..., None] & used[..., None, :], covariance, np.eye(used.shape[-1]))
    return np.asarray(np.linalg.solve(reduced, (gap * used)[..., None])[..., 0], np.float64)


def _calibrate(scores: Floats, diseased: Bits) -> tuple[float, float]:
    platt = LogisticRegression().fit(scores[:, None], diseased)
    return float(platt.coef_[0, 0]), float(platt.intercept_[0])

"""Serve the risk model."""

import math
from dataclasses import dataclass

import numpy as np

from heartward_analysis.model_folder import ModelError, ModelSource, load_model
from heartward_analysis.outcome import Outcome
from heartward_analysis.risk.record import (
    FEATURE_ITEMS,
    ITEM_BITS,
    ITEMS,
    REQUIRED_ITEMS,
    ClinicalRecord,
    encode,
    pattern_of,
)

MODEL_NAME = "risk"
# The share of decided patients who may be decided wrongly. The manual shows what other rates cost.
DEFAULT_ERROR_RATE = 0.06
# An item that moves the odds by under a third is not worth naming as a reason.
MIN_REASON_LOG_ODDS = 0.3
# A gain in squared Mahalanobis distance below this changes next to no decision.
MIN_HELPFUL_SEPARATION = 0.02


@dataclass(frozen=True, slots=True)
class NotAssessed:
    """Why the model does not apply to a patient."""

    reason: str


@dataclass(frozen=True, slots=True)
class Risk:
    """The calibrated chance of a coronary artery narrowed by more than half.

    `drivers` gives the items that moved it most, as log odds against the study's average patient.
    """

    probability: float
    uncertain_band: tuple[float, float]
    drivers: dict[str, float]
    most_helpful_item: str | None

    @property
    def outcome(self) -> Outcome:
        """Where the probability lies against the band."""
        low, high = self.uncertain_band
        if self.probability < low:
            return Outcome.NORMAL
        return Outcome.ABNORMAL if self.probability > high else Outcome.UNCERTAIN


class RiskModel:
    """HLDA-MALO, with a discriminant, a calibration and a band for each pattern of known items."""

    def __init__(self, models: ModelSource = None, *, error_rate: float = DEFAULT_ERROR_RATE) -> None:
        self._model = load_model(MODEL_NAME, models)
        self._error_rates: list[float] = self._model.settings["error_rates"]
        self._ranges: dict[str, list[float]] = self._model.settings["ranges"]
        if not self._error_rates[0] <= error_rate <= self._error_rates[-1]:
            raise ModelError(
                f"the risk model has bands for error rates of {self._error_rates[0]} to "
                f"{self._error_rates[-1]}, not {error_rate}"
            )
        self._error_rate = error_rate
        self.version = self._model.version

    def covers(self, item: str, value: float) -> bool:
        """Whether the study had patients on both sides of a measured value."""
        low, high = self._ranges[item]
        return low <= value <= high

    def assess(self, record: ClinicalRecord | None) -> Risk | NotAssessed:
        """Assess a patient who is like those of the study: suspected of heart disease, and within range."""
        if record is None or not record.heart_disease_suspected:
            return NotAssessed("no clinician has recorded a suspicion of heart disease")
        if missing := [item for item in REQUIRED_ITEMS if getattr(record, item) is None]:
            return NotAssessed(f"the clinical record lacks {', '.join(missing)}")
        for item, (low, high) in self._ranges.items():
            if (value := getattr(record, item)) is not None and not self.covers(item, value):
                return NotAssessed(f"{item} {value:g} is outside the model's range, {low:g} to {high:g}")
        return self.score(record)

    def score(self, record: ClinicalRecord) -> Risk:
        """Run the model without asking whether it applies. The required items must be there."""
        pattern = pattern_of(record)
        unknown = [item for item, bit in ITEM_BITS.items() if not pattern & bit]
        patterns = np.array([pattern, *(pattern | ITEM_BITS[item] for item in unknown)], np.int64)
        features = np.tile(np.nan_to_num(encode(record)).astype(np.float32), (len(patterns), 1))
        log_odds, terms, margins, separation = self._model.run({"features": features, "pattern": patterns})
        margin = float(np.interp(self._error_rate, self._error_rates, margins[0]))
        effects = {item: float(terms[0][item == FEATURE_ITEMS].sum()) for item in ITEMS}
        strongest = sorted(effects, key=lambda item: -abs(effects[item]))
        gains = dict(zip(unknown, separation[1:] - separation[0], strict=True))
        helpful = [item for item in unknown if gains[item] >= MIN_HELPFUL_SEPARATION]
        return Risk(
            probability=_chance(log_odds[0]),
            uncertain_band=(_chance(-margin), _chance(margin)),
            drivers={item: effects[item] for item in strongest if abs(effects[item]) >= MIN_REASON_LOG_ODDS},
            most_helpful_item=max(helpful, key=gains.__getitem__, default=None),
        )


def _chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))

"""Fit the map from a model's readings to the experts' ejection fraction, on patients it never saw."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from heartward_analysis.echo import View
from heartward_analysis.echo.calibration import COVERAGE, Calibration, views_key

VIEW_SETS = ((View.A4C, View.A2C), (View.A4C,), (View.A2C,))
# With no evidence, the interval is the whole range and every verdict is uncertain.
WHOLE_RANGE_PERCENT = 100.0

Measure = TypeVar("Measure")


def fit_calibration(readings: NDArray[np.float64], truths: NDArray[np.float64]) -> Calibration:
    """Fit by least squares, and take the conformal quantile of the leave-one-out errors as the half width."""
    rank = math.ceil(COVERAGE * (len(truths) + 1))
    if rank > len(truths):
        return Calibration((1.0,) + (0.0,) * (readings.shape[1] - 1), 0.0, WHOLE_RANGE_PERCENT)
    design = np.column_stack([np.ones(len(truths)), readings])
    inverse = np.linalg.pinv(design)
    fitted = inverse @ truths
    errors = np.abs(design @ fitted - truths) / (1 - np.diag(design @ inverse))
    intercept, *weights = fitted.round(4).tolist()
    return Calibration(tuple(weights), intercept, round(float(np.sort(errors)[rank - 1]), 2))


def fit_calibrations(
    held_out: Sequence[tuple[Mapping[View, Measure], float]],
    readings: Callable[[list[Measure]], list[float]],
    reading_count: int,
) -> dict[str, Calibration]:
    """Calibrate each set of views, from each patient's measures by view and true ejection fraction."""

    def fit_views(views: Sequence[View]) -> Calibration:
        usable = [(measures, truth) for measures, truth in held_out if measures.keys() >= set(views)]
        table = [readings([measures[view] for view in views]) for measures, _ in usable]
        return fit_calibration(
            np.reshape(table, (-1, reading_count)), np.array([truth for _, truth in usable])
        )

    return {views_key(views): fit_views(views) for views in VIEW_SETS}

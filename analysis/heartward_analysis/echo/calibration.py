"""From a model's raw readings to an ejection fraction with an interval."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from heartward_analysis.echo.results import View

COVERAGE = 0.9


class Calibration(msgspec.Struct, frozen=True):
    """A linear map onto the experts' figure, and the error that held-out patients stayed within."""

    weights: tuple[float, ...]
    intercept: float
    half_width: float

    def apply(self, readings: Sequence[float]) -> tuple[float, tuple[float, float]]:
        """Give the ejection fraction and its interval, in percent to one decimal."""
        middle = np.clip(self.intercept + np.dot(self.weights, readings), 0, 100)
        low, high = np.clip([middle - self.half_width, middle + self.half_width], 0, 100)
        return round(float(middle), 1), (round(float(low), 1), round(float(high), 1))


def views_key(views: Iterable[View]) -> str:
    """Name a set of views, each of which has its own calibration."""
    return "+".join(sorted(views))

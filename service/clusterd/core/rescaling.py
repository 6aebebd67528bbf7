"""Brings rows and weights of extreme size into a safe range."""

from typing import NamedTuple, Self

import numpy as np

from clusterd.core.algorithms.base import Estimator
from clusterd.core.arrays import Floats, Points
from clusterd.errors import InvalidInputError

# Between these powers of two, squares and their sums neither vanish nor overflow.
LOWEST_EXPONENT, HIGHEST_EXPONENT = -40, 200
FARTHEST = 1e100  # a given centre beyond this is no farther for any purpose, and its square still fits


def _unit(values: Floats) -> float:
    """1, or for extreme values a power of two near the largest: dividing by that is exact."""
    if values.dtype == np.float32 or not values.size:
        return 1.0
    if values.size * 4.0**LOWEST_EXPONENT < np.vdot(values, values) < 4.0 ** (HIGHEST_EXPONENT - 1):
        return 1.0  # as one quick pass shows
    exponent = int(np.frexp(max(values.max(), -values.min()))[1])
    return 1.0 if LOWEST_EXPONENT < exponent < HIGHEST_EXPONENT else 2.0**exponent


def _finite(inertia: float) -> float:
    if not np.isfinite(inertia):
        raise InvalidInputError(
            "values_too_large", "The values are too large: the inertia overflows. Scale the columns or the weights."
        )
    return inertia


class RescaledData(NamedTuple):
    """Rows and weights, each divided by a power of two that keeps their squares in range."""

    every: Points
    active: Points  # the rows that have weight
    unit: float
    weight_unit: float

    @classmethod
    def of(cls, points: Points) -> Self:
        """Rescales the rows and weights, which for all but extreme values leaves them as they are."""
        unit, weight_unit = _unit(points.rows), _unit(points.weights)
        every = Points.of(points.rows if unit == 1 else points.rows / unit, points.weights / weight_unit)
        return cls(every, every.positive(), unit, weight_unit)

    def rescale_options(self, estimator: Estimator) -> Estimator:
        """Returns the estimator with its lengths in our unit."""
        if self.unit == 1 and isinstance(estimator.options.init, str):
            return estimator
        start, eps = estimator.options.start, estimator.options.eps
        if not isinstance(start, str):
            within_reach = np.clip(start, -FARTHEST * self.unit, FARTHEST * self.unit)
            estimator = estimator.with_options(init=(within_reach / self.unit).tolist())
        return estimator.with_options(eps=eps and eps / self.unit)

    def inertia(self, rescaled: float) -> float:
        """Returns an inertia of the rescaled rows in the units of the original ones."""
        return _finite(rescaled * self.unit * self.weight_unit * self.unit)

"""Brings rows and weights of extreme size into a safe range, and checks that k clusters can be had from them."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from clusterd.core.algorithms.base import Spec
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


def finite(inertia: float) -> float:
    if not np.isfinite(inertia):
        raise InvalidInputError(
            "values_too_large", "The values are too large: the inertia overflows. Scale the columns or the weights."
        )
    return inertia


class RescaledData(NamedTuple):
    every: Points
    active: Points  # the rows that have weight
    unit: float
    weight_unit: float

    @classmethod
    def of(cls, points: Points) -> Self:
        unit, weight_unit = _unit(points.rows), _unit(points.weights)
        every = Points.of(points.rows if unit == 1 else points.rows / unit, points.weights / weight_unit)
        return cls(every, every.positive(), unit, weight_unit)

    def spec(self, spec: Spec) -> Spec:
        """With its lengths in our unit, for the rows that have weight."""
        if not isinstance(spec.init, str):
            spec = replace(spec, init=np.clip(spec.init, -FARTHEST * self.unit, FARTHEST * self.unit) / self.unit)
        if spec.measured and spec.measured.rows is not None and self.active is not self.every:
            spec = replace(spec, measured=spec.measured._replace(rows=spec.measured.rows[self.every.weights > 0]))
        return replace(spec, eps=spec.eps and spec.eps / self.unit)

    def inertia(self, rescaled: float) -> float:
        return finite(rescaled * self.unit * self.weight_unit * self.unit)

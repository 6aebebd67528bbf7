"""Puts columns on a common footing: an optional logarithm, then a shift and a factor."""

from typing import Literal, NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Mask, Points
from clusterd.core.kernels.moments import measure_columns
from clusterd.core.quantiles import quantiles
from clusterd.core.run import Run

Scale = Literal["none", "standard", "robust", "minmax"]


def signed_log(values: Floats) -> Floats:
    """Like the logarithm for large values, but also defined for zero and below."""
    result: Floats = np.sign(values) * np.log1p(np.abs(values))
    return result


def _logged(rows: Floats, logged: Mask) -> Floats:
    if logged.any():
        rows = rows.astype(np.float64)
        rows[:, logged] = signed_log(rows[:, logged])
    return rows


class Scaling(NamedTuple):
    """prepared = (value, or its signed log) - offset) * factor, for each column."""

    logged: Mask
    offsets: Doubles
    factors: Doubles

    @classmethod
    def identity(cls, d: int) -> "Scaling":
        return cls(np.zeros(d, bool), np.zeros(d), np.ones(d))

    @property
    def is_identity(self) -> bool:
        return not (self.logged.any() or self.offsets.any() or (self.factors != 1).any())

    def apply(self, rows: Floats, out: Floats, run: Run) -> Floats:
        """Computes in float64 and rounds into `out`, which may be `rows`."""

        def scale(chunk: slice) -> None:
            with np.errstate(over="ignore"):
                np.multiply(_logged(rows[chunk], self.logged) - self.offsets, self.factors, out=out[chunk])

        run.in_chunks(scale, *rows.shape)
        return out

    def invert(self, prepared: Doubles) -> Doubles:
        values: Doubles = prepared / self.factors + self.offsets
        values[:, self.logged] = np.sign(values[:, self.logged]) * np.expm1(np.abs(values[:, self.logged]))
        return values


class Moments(NamedTuple):
    """Of each column, over the rows that have weight."""

    low: Doubles
    high: Doubles
    mean: Doubles
    deviation: Doubles
    mass: Doubles


def column_moments(points: Points, logged: Mask, run: Run) -> Moments:
    def measure(chunk: slice) -> Moments:
        some, moments = points.part(chunk), np.empty((len(Moments._fields), points.d))
        measure_columns(some.with_rows(_logged(some.rows, logged)), moments)
        return Moments(*moments)

    return merge_moments(run.in_chunks(measure, points.n, points.d))


def merge_moments(parts: list[Moments]) -> Moments:
    lows, highs, means, deviations, mass = np.array(parts).transpose(1, 0, 2)
    low, high = lows.min(axis=0), highs.max(axis=0)
    mean = low + np.average(means - low, 0, mass)
    span = np.where(high > low, high - low, 1)
    variance = np.average((deviations / span) ** 2 + ((means - mean) / span) ** 2, 0, mass)
    return Moments(low, high, mean, np.sqrt(variance) * span, mass.sum(axis=0))


def fit_scaling(points: Points, moments: Moments, scale: Scale, logged: Mask) -> Scaling:
    """Weights must be positive. A constant column is shifted to 0 and not stretched."""
    low, high, mean, deviation, _ = moments
    offsets, spreads = {"none": (0 * low, 0 * low), "minmax": (low, high - low)}.get(scale, (mean, deviation))
    if scale == "robust":
        columns = (signed_log(column) if log else column for column, log in zip(points.rows.T, logged, strict=True))
        first, offsets, third = np.array([quantiles(column, [0.25, 0.5, 0.75], points.weights) for column in columns]).T
        spreads = np.where(third > first, third - first, deviation)  # mostly one value: the quartiles meet
    return Scaling(logged, offsets, 1 / np.where(spreads > 1e-300, spreads, 1))

"""Puts columns on a common footing: any limits and logarithm, then a shift and a factor."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Mask, Points
from clusterd.core.kernels.moments import measure_columns
from clusterd.core.quantiles import quantiles
from clusterd.core.run import Run

Scale = Literal["none", "standard", "robust", "minmax"]


def signed_log(values: Floats, knees: Doubles | float) -> Doubles:
    """Returns sign(x) log(1 + |x| / knee), which is the logarithm for large values but takes zero and below too."""
    result: Doubles = np.copysign(np.log1p(np.abs(values) / knees), values)
    return result


@dataclass(frozen=True)
class Scaling:
    """For each column, prepared = (compressed - offset) * factor.

    A value is compressed by holding it between the column's low and high, and then taking its signed logarithm.
    """

    lows: Doubles  # NaN for no limit
    highs: Doubles
    knees: Doubles  # 0 for no logarithm
    offsets: Doubles
    factors: Doubles

    @classmethod
    def identity(cls, d: int) -> Self:
        """Returns the scaling that leaves d columns as they are."""
        return cls(np.full(d, np.nan), np.full(d, np.nan), np.zeros(d), np.zeros(d), np.ones(d))

    @cached_property
    def logged(self) -> Indices:
        """The columns whose logarithm is taken."""
        return np.flatnonzero(self.knees)

    @cached_property
    def limited(self) -> Indices:
        """The columns that have a low or a high."""
        return np.flatnonzero(~(np.isnan(self.lows) & np.isnan(self.highs)))

    @cached_property
    def is_linear(self) -> bool:
        """Whether no column is compressed."""
        return not (len(self.logged) or len(self.limited))

    @property
    def is_identity(self) -> bool:
        """Whether it leaves every column as it is."""
        return self.is_linear and not (self.offsets.any() or (self.factors != 1).any())

    @cached_property
    def unlimited(self) -> Self:
        """The same scaling without its lows and highs."""
        return replace(self, lows=self.lows * np.nan, highs=self.highs * np.nan)

    def beyond_limits(self, rows: Floats) -> Mask:
        """Returns, for each row and each `limited` column, whether the value is stray."""
        values = rows[:, self.limited]
        return (values < self.lows[self.limited]) | (values > self.highs[self.limited])

    def compress(self, rows: Floats) -> Floats:
        """Returns the rows within their limits and with their logarithms."""
        if self.is_linear:
            return rows
        rows = rows.astype(np.float64)
        if len(at := self.limited):
            rows[:, at] = np.fmin(np.fmax(rows[:, at], self.lows[at]), self.highs[at])
        if len(at := self.logged):
            rows[:, at] = signed_log(rows[:, at], self.knees[at])
        return rows

    def apply(self, rows: Floats, out: Floats, run: Run) -> Floats:
        """Prepares the rows in float64, and rounds them into `out`, which may be `rows`."""

        def scale(chunk: slice) -> None:
            with np.errstate(over="ignore"):
                np.multiply(self.compress(rows[chunk]) - self.offsets, self.factors, out=out[chunk])

        run.in_chunks(scale, *rows.shape)
        return out

    def invert(self, prepared: Doubles) -> Doubles:
        """Returns prepared rows in the caller's units."""
        values: Doubles = prepared / self.factors + self.offsets
        logs = values[:, self.logged]
        values[:, self.logged] = np.copysign(np.expm1(np.abs(logs)), logs) * self.knees[self.logged]
        return values


class Moments(NamedTuple):
    """Of each column, over the rows that have weight."""

    low: Doubles
    high: Doubles
    mean: Doubles
    deviation: Doubles
    mass: Doubles


def column_moments(points: Points, scaling: Scaling, run: Run) -> Moments:
    """Measures each column as the scaling compresses it."""

    def measure(chunk: slice) -> Moments:
        some, moments = points.part(chunk), np.empty((len(Moments._fields), points.d))
        measure_columns(some.with_rows(scaling.compress(some.rows)), moments)
        return Moments(*moments)

    return merge_moments(run.in_chunks(measure, points.n, points.d))


def merge_moments(parts: list[Moments]) -> Moments:
    """Returns the moments of all rows from those of their parts."""
    lows, highs, means, deviations, mass = np.array(parts).transpose(1, 0, 2)
    low, high = lows.min(axis=0), highs.max(axis=0)
    mean = low + np.average(means - low, 0, mass)
    span = np.where(high > low, high - low, 1)
    variance = np.average((deviations / span) ** 2 + ((means - mean) / span) ** 2, 0, mass)
    return Moments(low, high, mean, np.sqrt(variance) * span, mass.sum(axis=0))


def fit_scaling(points: Points, moments: Moments, scale: Scale, scaling: Scaling) -> Scaling:
    """Returns the scaling with offsets and factors for rows of positive weight. A constant column is only shifted."""
    low, high, mean, deviation, _ = moments
    offsets, spreads = {"none": (0 * low, 0 * low), "minmax": (low, high - low)}.get(scale, (mean, deviation))
    if scale == "robust":
        columns = scaling.compress(points.rows).T
        first, offsets, third = np.array([quantiles(column, [0.25, 0.5, 0.75], points.weights) for column in columns]).T
        spreads = np.where(third > first, third - first, deviation)  # mostly one value: the quartiles meet
    return replace(scaling, offsets=offsets, factors=1 / np.where(spreads > 1e-300, spreads, 1))

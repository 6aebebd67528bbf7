"""Array types, and the weighted rows that every algorithm takes."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Shorts = NDArray[np.uint16]
Labels = NDArray[np.int32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

ORIGIN_ROWS = 63
# Squares of larger values, summed over the rows, would overflow.
MAX_VALUE = 1e150


def frozen(array: Floats) -> Floats:
    """Returns a read-only, contiguous view: Numba compiles once per array type, and mapped files are read-only."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view


def middle(rows: Floats) -> Doubles:
    """Returns a point amid the rows that outliers do not move. Measuring from it keeps float32 precise."""
    spread_out = np.sort(rows[:: -(-len(rows) // ORIGIN_ROWS)], axis=0)
    return np.array(spread_out[len(spread_out) // 2], dtype=np.float64)


def lengths(vectors: Doubles) -> Doubles:
    """Returns each row's Euclidean length."""
    result: Doubles = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return result


class Points(NamedTuple):
    """Rows (n, d), float32 or float64, with weights (n,). Empty weights mean that each row counts once."""

    rows: Floats
    weights: Floats

    @classmethod
    def of(cls, rows: Floats, weights: Floats | None = None) -> Self:
        """Wraps rows and weights in the array types that the kernels are compiled for."""
        return cls(frozen(rows), frozen(np.empty(0) if weights is None else np.asarray(weights, np.float64)))

    @property
    def n(self) -> int:
        return len(self.rows)

    @property
    def d(self) -> int:
        return int(self.rows.shape[1])

    @property
    def weighted(self) -> bool:
        return len(self.weights) > 0

    def each_weight(self) -> Floats:
        """Returns a weight for every row, also where there are none."""
        return self.weights if self.weighted else np.ones(self.n)

    def weigh(self, values: Floats) -> Floats:
        """Multiplies a value for each row by that row's weight."""
        return values * self.weights if self.weighted else values

    def part(self, which: slice | Indices) -> "Points":
        """Returns some of the rows, with their weights."""
        rows = self.rows[which] if isinstance(which, slice) else self.rows.take(which, axis=0)
        return Points.of(rows, self.weights[which] if self.weighted else None)

    def positive(self) -> "Points":
        """Returns the rows that have weight."""
        return self if self.weights.all() else self.part(np.flatnonzero(self.weights))

    def with_rows(self, rows: Floats) -> "Points":
        """Returns other rows with the same weights."""
        return Points(frozen(rows), self.weights)

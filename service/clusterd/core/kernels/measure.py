"""The distance to a measure (Chazal, Cohen-Steiner and Mérigot 2011), with the measure held as weighted prototypes."""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Labels
from clusterd.core.kernels.compiler import helper, kernel, reduction

FARTHEST_SQUARE = 1e300


class Measures(NamedTuple):
    """The rows of several modes, each summarised in units of its own."""

    factors: Doubles  # (modes, d): what a mode multiplies each column by
    reaches: Doubles  # (modes,): the share of a mode's rows that counts as near
    starts: Indices  # (modes + 1,): mode m has the prototypes from starts[m] up to starts[m + 1]
    prototypes: Doubles  # (all, d): means of several rows, multiplied by their mode's factors
    shares: Doubles  # (all,): of their mode's rows
    variances: Doubles  # (all,): the mean squared distance of those rows to them


@reduction
def _scaled_square(row: Floats, factors: Doubles, prototype: Doubles) -> float:
    total = 0.0
    for j in range(len(row)):
        offset = row[j] * factors[j] - prototype[j]
        total += offset * offset
    return min(total, FARTHEST_SQUARE)


@reduction
def _share_nearer(squares: Doubles, shares: Doubles, p: int) -> float:
    """The share of rows at prototypes that come before p: the nearer ones, and of equals the earlier."""
    total = 0.0
    for other in range(len(squares)):
        comes_before = (squares[other] < squares[p]) | ((squares[other] == squares[p]) & (other < p))
        total += shares[other] * comes_before
    return total


@helper
def _distance(row: Floats, measures: Measures, mode: int, room: Doubles) -> float:
    first, end, reach = measures.starts[mode], measures.starts[mode + 1], measures.reaches[mode]
    squares, shares = room[: end - first], measures.shares[first:end]
    for p in range(first, end):
        squares[p - first] = _scaled_square(row, measures.factors[mode], measures.prototypes[p]) + measures.variances[p]

    # Ranking by counting has no branches, and for a few dozen prototypes it beats sorting.
    total = 0.0
    for p in range(len(squares)):
        total += squares[p] * min(max(reach - _share_nearer(squares, shares, p), 0.0), shares[p])
    return float(np.sqrt(total / reach))


@kernel
def measure_rows(rows: Floats, modes: Labels, measures: Measures, distances: Doubles) -> None:
    """Fills `distances` with each row's root-mean-square distance to the nearest rows of its mode."""
    room = np.empty(len(measures.shares))
    for i in range(len(rows)):
        distances[i] = _distance(rows[i], measures, modes[i], room)

"""Distances between all pairs of two sets of rows."""

from clusterd.core.arrays import Doubles, Floats, Labels
from clusterd.core.kernels.compiler import helper, kernel
from clusterd.core.kernels.tiles import GROUP, group_distances, squared_distance
from clusterd.core.kernels.vectors import LANES, fill, load, maximum, splat, sqrt, store


@helper
def _sum_tile(tile: Floats, panel: Floats, weights: Floats, columns: Labels, sums: Floats) -> None:
    for first in range(0, len(columns), GROUP):
        squares = group_distances(tile, panel, first)
        for c in range(GROUP):
            if first + c < len(columns):
                weighted = sqrt(maximum(squares[c], fill(squares[c], 0.0))) * splat(weights[first + c])
                for column in columns[first + c]:
                    store(sums, column * LANES, load(sums, column * LANES) + weighted)


@kernel
def sum_distances(tiles: Floats, panel: Floats, weights: Floats, columns: Labels, sums: Floats) -> None:
    """Adds up the weighted distances from the tiles' rows to the panel's, for many labellings in one pass.

    Panel row j counts towards each of `columns[j]`; `sums` is (tiles, columns, LANES).
    """
    for t in range(len(tiles)):
        _sum_tile(tiles[t], panel, weights, columns, sums[t])


@helper
def _fill_table(rows: Floats, others: Doubles, table: Doubles) -> None:
    for i in range(len(rows)):
        for c in range(len(others)):
            table[i, c] = squared_distance(rows[i], others[c])


@kernel
def fill_squared_table(rows: Floats, others: Doubles, table: Doubles) -> None:
    """Fills `table` (rows, others) with squared distances."""
    _fill_table(rows, others, table)

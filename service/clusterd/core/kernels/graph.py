"""The nearest rows within one cell of wide rows: 8-bit bounds rule most of them out, and float64 measures the rest."""

from typing import NamedTuple, Self

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Singles
from clusterd.core.kernels.compiler import helper, kernel
from clusterd.core.kernels.nearest import ALL_LANES
from clusterd.core.kernels.quantised import (
    STRIP,
    ByteTiles,
    Frame,
    byte_tiles,
    fill_squares,
    lower_to_bounds,
    new_strip,
    quantise_row,
    quantised,
)
from clusterd.core.kernels.tiles import squared_distance
from clusterd.core.kernels.vectors import LANES, lanes_above, load, lowest_bit, splat


class Cell(NamedTuple):
    """Some rows that lie together, in 8 bits. A frame of their own keeps tight, far-off groups precise."""

    members: Indices
    frame: Frame
    tiles: ByteTiles

    @classmethod
    def of(cls, rows: Floats, members: Indices) -> Self:
        """Returns the cell that holds rows[members], of which there must be one."""
        own = rows.take(members, axis=0)
        frame = Frame.around(own)
        return cls(members, frame, byte_tiles(quantised(own, frame)))


@helper
def _admit(query: Floats, rows: Floats, cell: Cell, bounds: Singles, found: Indices, squares: Doubles) -> None:
    """Measures the members that their bounds do not rule out, and sorts the nearer ones into one query's list."""
    members, gain, last = cell.members, cell.frame.gain, len(found) - 1
    for first in range(0, len(members), LANES):
        limits = splat(np.float32(squares[last] * gain * gain))
        rivals = int(ALL_LANES & ~lanes_above(load(bounds, first), limits))
        while rivals and squares[last] > 0:
            c = first + lowest_bit(rivals)
            rivals &= rivals - 1
            square = squared_distance(query, rows[members[c]]) if c < len(members) else np.inf
            if square < squares[last]:
                at = last
                while at and squares[at - 1] > square:
                    squares[at], found[at] = squares[at - 1], found[at - 1]
                    at -= 1
                squares[at], found[at] = square, members[c]


@kernel
def search_cell(queries: Floats, ids: Indices, rows: Floats, cell: Cell, found: Indices, squares: Doubles) -> None:
    """Updates the nearest rows of queries[ids], and their rising squared distances, with the cell's members."""
    strip = new_strip(cell.tiles)
    offsets = np.zeros(strip.rows.codes.shape[1], np.float32)
    for start in range(0, len(ids), STRIP):
        count = min(STRIP, len(ids) - start)
        for r in range(count):
            quantise_row(queries[ids[start + r]], cell.frame, offsets, strip.rows.codes[r], strip.rows.facts[r])
        fill_squares(strip, count, cell.tiles)

        for r in range(count):
            i = ids[start + r]
            lower_to_bounds(strip, r, cell.tiles)
            _admit(queries[i], rows, cell, strip.squares[r], found[i], squares[i])

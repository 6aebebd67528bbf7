"""Exact searches among many wide centres: 8-bit bounds rule out most of them, and float64 compares the rest."""

from typing import NamedTuple, Self

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Labels, Singles
from clusterd.core.kernels.bounds import LONE_DISTANCE_COST
from clusterd.core.kernels.compiler import helper, inline, kernel
from clusterd.core.kernels.nearest import ALL_LANES
from clusterd.core.kernels.quantised import (
    STRIP,
    ByteTiles,
    Frame,
    Strip,
    byte_tiles,
    fill_squares,
    lower_to_bounds,
    new_strip,
    quantise_row,
    quantised,
)
from clusterd.core.kernels.tiles import squared_distance
from clusterd.core.kernels.vectors import LANES, Vector, lanes_above, load, lowest_bit, prefetch, splat


class Screen(NamedTuple):
    """Centres (k, d), and the same in 8 bits."""

    positions: Doubles
    frame: Frame
    tiles: ByteTiles

    @classmethod
    def of(cls, positions: Doubles) -> Self:
        """Quantises centres in a frame of their own."""
        frame = Frame.around(positions)
        return cls(np.require(positions, np.float64, ["C", "W"]), frame, byte_tiles(quantised(positions, frame)))


@inline
def _within(bounds: Singles, first: int, limits: Vector) -> int:
    """A bit for each of LANES centres whose bound does not rule it out."""
    return int(ALL_LANES & ~lanes_above(load(bounds, first), limits))


@helper
def _measure(rows: Floats, screen: Screen, strip: Strip, offsets: Singles) -> None:
    for r in range(len(rows)):
        quantise_row(rows[r], screen.frame, offsets, strip.rows.codes[r], strip.rows.facts[r])
    fill_squares(strip, len(rows), screen.tiles)


@inline
def _nearest(row: Floats, screen: Screen, bounds: Singles, least: float) -> tuple[int, float]:
    """Returns the nearest centre and its squared distance; -1 if so many may be nearest that a tile is cheaper."""
    positions, gain, first = screen.positions, screen.frame.gain, 0
    while not _within(bounds, first, splat(np.float32(least))):
        first += LANES
    guess = min(first + lowest_bit(_within(bounds, first, splat(np.float32(least)))), len(positions) - 1)

    best, lowest, budget = guess, squared_distance(row, positions[guess]), len(positions) // LONE_DISTANCE_COST
    for first in range(0, len(positions), LANES):
        rivals = _within(bounds, first, splat(np.float32(lowest * gain * gain)))
        while rivals:
            c = first + lowest_bit(rivals)
            rivals &= rivals - 1
            if c >= len(positions) or c == guess:
                continue
            if budget == 0:
                return -1, lowest
            square, budget = squared_distance(row, positions[c]), budget - 1
            if square < lowest or (square == lowest and c < best):
                best, lowest = c, square
    return best, lowest


@helper
def _screen(rows: Floats, screen: Screen, labels: Labels, squared: Doubles, strip: Strip, offsets: Singles) -> None:
    (n, d), unsettled = rows.shape, 0
    for start in range(0, n, STRIP):
        if 2 * unsettled > start + 4 * STRIP:  # 8 bits are too coarse for these rows
            break
        _measure(rows[start : start + STRIP], screen, strip, offsets)
        for i in range(start, min(start + STRIP, n)):
            for j in range(0, d, 64 // rows.itemsize):
                prefetch(rows, (i + STRIP) * d + j)
            least = lower_to_bounds(strip, i - start, screen.tiles)
            labels[i], squared[i] = _nearest(rows[i], screen, strip.squares[i - start], least)
            unsettled += labels[i] < 0


@kernel
def screen_rows(rows: Floats, screen: Screen, labels: Labels, squared: Doubles) -> None:
    """Finds each row's nearest centre (the first of equals) and squared distance. Leaves a label where 8 bits fail."""
    strip = new_strip(screen.tiles)
    _screen(rows, screen, labels, squared, strip, np.zeros(strip.rows.codes.shape[1], np.float32))


@inline
def _overlap(own: int, screen: Screen, bounds: Singles, spreads: Doubles, singles: Singles) -> float:
    positions, worst = screen.positions, 0.0
    for first in range(0, len(positions), LANES):
        reach = (load(singles, first) + splat(singles[own])) * splat(np.float32(min(1.001 / worst, 1e30)))
        rivals = _within(bounds, first, reach * reach)
        while rivals:
            c = first + lowest_bit(rivals)
            rivals &= rivals - 1
            square = squared_distance(positions[own], positions[c]) if c < len(positions) else 0.0
            if square > 0:
                worst = max(worst, (spreads[own] + spreads[c]) / np.sqrt(square))
    return worst


@kernel
def worst_overlaps(
    rows: Floats, first: int, screen: Screen, spreads: Doubles, singles: Singles, worst: Doubles
) -> None:
    """Finds the greatest (spread + spread) / distance to another centre, for `rows`: the centres from `first` on.

    `singles` are the spreads in the screen's frame, padded like its tiles.
    """
    strip = new_strip(screen.tiles)
    offsets = np.zeros(strip.rows.codes.shape[1], np.float32)
    for start in range(0, len(rows), STRIP):
        _measure(rows[start : start + STRIP], screen, strip, offsets)
        for i in range(start, min(start + STRIP, len(rows))):
            lower_to_bounds(strip, i - start, screen.tiles)
            worst[i] = _overlap(first + i, screen, strip.squares[i - start], spreads, singles)

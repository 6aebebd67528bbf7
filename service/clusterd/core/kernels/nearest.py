"""Each row's nearest centre: screened in float32, with the close calls settled in float64."""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Labels, Points, Shorts, Singles
from clusterd.core.kernels.compiler import helper, inline, kernel, reduction
from clusterd.core.kernels.tiles import (
    GROUP,
    group_distances,
    keep_two,
    pack_tile,
    prefetch_row,
    squared_distance,
    tag_mask,
)
from clusterd.core.kernels.vectors import (
    LANES,
    Vector,
    fill,
    fma,
    lanes_above,
    load,
    lowest_bit,
    maximum,
    minimum,
    shortened,
    sqrt,
    store,
    store_tags,
    to_single,
)

CHUNK = 1024
ALL_LANES = 2**LANES - 1
# Bounds are float32. Widening each by this share, and keeping it in this range, covers its own rounding.
ROUNDING = 2.0**-21
SMALLEST, LARGEST = 1e-30, 1e36


class Centres(NamedTuple):
    """Centres (k, d) with their two panels. The float32 one is measured from `origin`."""

    positions: Doubles
    origin: Doubles
    screen: Floats
    exact: Floats


class Nearest(NamedTuple):
    """For each row of a chunk: its centre, at most how far that is, and at least how far the next is."""

    labels: Labels
    upper: Singles
    lower: Singles


class Scratch(NamedTuple):
    """One thread's room for labelling chunks."""

    screen_tile: Floats
    exact_tile: Floats
    zero: Doubles
    floors: Singles  # (k, LANES), or empty: a lower bound on the distance to every centre
    no_table: Shorts  # for callers that keep no bounds
    close_calls: Indices
    close_ids: Indices
    found: Nearest
    settled: Nearest


@kernel
def new_scratch(d: int, floors: int) -> Scratch:
    """Returns room for rows of d features, and for `floors` lower bounds on each."""
    size = (d + 1) * LANES
    raw = np.empty(3 * size + LANES, np.float32)
    start = -np.int64(raw.ctypes.data) % 64 // 4  # tiles start on a cache line
    labels, bounds = np.empty((2, CHUNK), np.int32), np.empty((4, CHUNK), np.float32)
    return Scratch(
        raw[start : start + size].reshape(d + 1, LANES),
        raw[start + size : start + 3 * size].view(np.float64).reshape(d + 1, LANES),
        np.zeros(d),
        np.empty((floors, LANES), np.float32),
        np.empty((0, 0), np.uint16),
        np.empty(CHUNK, np.intp),
        np.empty(CHUNK, np.intp),
        Nearest(labels[0], bounds[0], bounds[1]),
        Nearest(labels[1], bounds[2], bounds[3]),
    )


@inline
def at_least(squared: Vector, relative: float, absolute: Vector) -> Vector:
    """Returns a lower bound on the distance whose square was computed with these errors."""
    certain = maximum(squared * fill(squared, 1 - relative) - absolute, fill(squared, 0.0))
    return sqrt(to_single(minimum(certain, fill(squared, LARGEST))))


@helper
def label_tile(tile: Floats, panel: Floats, found: Nearest, at: int, floors: Singles) -> int:
    """Fills `found` from position `at`. Returns a bit for each row that rounding may have mislabelled."""
    d, mask = len(tile) - 1, tag_mask(panel)
    norms = load(tile, d * LANES)
    # A distance is off by at most unit * (|x| + |c|)², and (|x| + |c|)² <= 6|x|² + 3 distance².
    unit = (d + 6) * 2.0**-24 if tile.itemsize == 4 else 0.0
    relative = 3 * unit + ROUNDING
    absolute = fma(norms, fill(norms, 6 * unit), fill(norms, SMALLEST))
    best = second = fill(norms, np.inf)
    for first in range(0, len(panel), GROUP):
        distances = group_distances(tile, panel, first)
        for c in range(GROUP):
            best, second = keep_two(best, second, distances[c], mask, first + c)
        if len(floors):
            for c in range(GROUP):
                store(floors, (first + c) * LANES, at_least(distances[c], relative, absolute))
    relative += (mask + 1) * (2.0**-22 if tile.itemsize == 4 else 2.0**-51)  # the bits that the tag took
    upper = sqrt(to_single(fma(best, fill(best, 1 + relative), absolute)))
    lower = at_least(second, relative, absolute)
    store_tags(found.labels, at, best, mask)
    store(found.upper, at, upper)
    store(found.lower, at, lower)
    return int(ALL_LANES & ~lanes_above(lower, upper))


@helper
def label_chunk(rows: Floats, ids: Indices, centres: Centres, scratch: Scratch, table: Shorts, travel: Singles) -> None:
    """Fills `scratch.found` for rows[ids], at most CHUNK of them, and their rows of a `bounds` table."""
    found, settled, floors = scratch.found, scratch.settled, scratch.floors
    close = 0
    for at in range(0, len(ids), LANES):
        some = ids[at : at + LANES]
        pack_tile(rows, some, centres.origin, scratch.screen_tile)
        if rows.shape[1] >= 8:
            for i in ids[at + LANES : at + 2 * LANES]:
                prefetch_row(rows, i)
        doubts = label_tile(scratch.screen_tile, centres.screen, found, at, floors) & ((1 << len(some)) - 1)
        while doubts:
            lane = lowest_bit(doubts)
            doubts &= doubts - 1
            scratch.close_calls[close], scratch.close_ids[close] = at + lane, some[lane]
            close += 1
        if len(floors):
            for lane in range(len(some)):
                bounds = table[some[lane]]
                for c in range(len(centres.positions)):
                    bounds[c] = shortened(floors[c, lane] + travel[c])
    for at in range(0, close, LANES):
        pack_tile(rows, scratch.close_ids[at : min(at + LANES, close)], scratch.zero, scratch.exact_tile)
        label_tile(scratch.exact_tile, centres.exact, settled, at, floors[:0])
    for i in range(close):
        at = scratch.close_calls[i]
        found.labels[at], found.upper[at], found.lower[at] = settled.labels[i], settled.upper[i], settled.lower[i]


@kernel
def label_rows(rows: Floats, centres: Centres, labels: Labels, squared: Doubles) -> None:
    """Finds each row's nearest centre (the first of equals) and, unless `squared` is empty, its squared distance."""
    scratch = new_scratch(rows.shape[1], 0)
    ids = np.arange(min(len(rows), CHUNK))
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK]
        label_chunk(chunk, ids[: len(chunk)], centres, scratch, scratch.no_table, scratch.found.lower)
        _record(chunk, centres.positions, scratch.found.labels, labels[start:], squared[start:])


@helper
def _record(rows: Floats, positions: Doubles, found: Labels, labels: Labels, squared: Doubles) -> None:
    for i in range(len(rows)):
        labels[i] = found[i]
    if len(squared):
        for i in range(len(rows)):
            squared[i] = squared_distance(rows[i], positions[np.uint32(found[i])])


@kernel
def tally_rows(
    points: Points, labels: Labels, anchors: Doubles, squared: Doubles, sums: Doubles, mass: Doubles
) -> None:
    """Adds up each cluster's weight and its rows' offsets from its anchor; also each row's squared offset."""
    _tally(points.rows, points.weights, labels, anchors, squared, sums, mass)


@helper
def _tally(
    rows: Floats, weights: Floats, labels: Labels, anchors: Doubles, squared: Doubles, sums: Doubles, mass: Doubles
) -> None:
    for i in range(len(rows)):
        c = np.uint32(labels[i])
        weight = weights[i] if len(weights) else 1.0
        mass[c] += weight
        squared[i] = add_offset(rows[i], anchors[c], weight, sums[c])


@reduction
def add_offset(row: Floats, anchor: Doubles, weight: float, total: Doubles) -> float:
    """Adds weight * (row - anchor) to `total`, and returns the squared length of that offset."""
    squared = 0.0
    for j in range(len(row)):
        offset = row[j] - anchor[j]
        total[j] += weight * offset
        squared += offset * offset
    return squared


@kernel
def to_clusters(labels: Labels, squared: Doubles, owners: Labels, unit: float) -> int:
    """Turns labels into their owners and squares into distances. Returns the first row that overflowed, or -1."""
    overflowed = -1
    for i in range(len(labels) - 1, -1, -1):
        labels[i], squared[i] = owners[labels[i]], np.sqrt(squared[i]) * unit
        overflowed = overflowed if squared[i] < np.inf else i
    return overflowed

"""One pass of Lloyd's iteration that skips the rows whose label cannot have changed.

Every row has a slack: how much nearer its centre is than the next (Hamerly). Moving centres uses it up.
Wide rows also have a bound for each centre (Elkan), stored plus the distance that centre has travelled so
far, so that a pass reads the table without rewriting it. Reading it is most of a late pass, so an entry
has 16 bits.
"""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Labels, Points, Shorts, Singles
from clusterd.core.kernels.compiler import helper, inline, kernel, reduction
from clusterd.core.kernels.nearest import (
    ALL_LANES,
    CHUNK,
    ROUNDING,
    SMALLEST,
    Centres,
    Scratch,
    add_offset,
    label_chunk,
    new_scratch,
)
from clusterd.core.kernels.tiles import prefetch_row, squared_distance
from clusterd.core.kernels.vectors import (
    LANES,
    SHORT_INFINITY,
    count_bits,
    fill,
    gather,
    lanes_above,
    load,
    load_shortened,
    lowest_bit,
    prefetch,
    shortened,
    splat,
    store,
)

# A distance computed alone costs about as much as this many in a tile.
LONE_DISTANCE_COST = 8
SHRUNK = np.float32(1 - ROUNDING)
FARTHEST = 1e18
AHEAD = 6


class Bounds(NamedTuple):
    """The state of a block of rows. `upper` and `table` are empty for narrow rows."""

    labels: Labels
    slack: Singles
    upper: Doubles  # to the row's own centre, minus that centre's travel
    table: Shorts  # (n, k padded to LANES), `shortened`; infinite for the row's own centre
    moved: Labels  # (n, 2): the rows that the last pass moved, each with its former label


class Motion(NamedTuple):
    """Where the centres are and how they got there. Travel is padded like the table, and rounded both ways."""

    shrink: Singles  # the most slack that a row of each cluster lost in the last step
    travel_below: Singles
    travel_above: Singles
    rounded: Floats  # the centres in the precision of the rows
    blur: Doubles  # how far that rounding moved each


@reduction
def _distance_range(row: Floats, motion: Motion, c: int) -> tuple[float, float]:
    """The distance to centre c lies between these. It is computed in the precision of the row."""
    centre = motion.rounded[c]
    total = row.dtype.type(0)
    for j in range(len(row)):
        total += (row[j] - centre[j]) * (row[j] - centre[j])
    distance = np.sqrt(np.float64(total))
    error = distance * (len(row) * 2.0**-24 + 2 * ROUNDING) + motion.blur[c] + SMALLEST**0.5
    return distance - error, distance + error


@inline
def _rivals(table: Shorts, i: int, first: int, motion: Motion, upper: float) -> int:
    """A bit for each of LANES centres that may be within `upper` of row i."""
    floors = load_shortened(table, i * table.shape[1] + first) - load(motion.travel_above, first)
    return int(ALL_LANES & ~lanes_above(floors, fill(floors, upper * (1 + ROUNDING))))


@inline
def _count_rivals(table: Shorts, i: int, motion: Motion, upper: float) -> int:
    count = 0
    for first in range(0, table.shape[1], LANES):
        count += count_bits(_rivals(table, i, first, motion, upper))
    return count


@inline
def _settle(row: Floats, i: int, bounds: Bounds, motion: Motion) -> int:
    """Row i's label from a few single distances; -1 if that is a close call, or dearer than a tile."""
    table, k, own = bounds.table, len(motion.rounded), int(bounds.labels[i])
    best, (low, high) = own, _distance_range(row, motion, own)
    if not high < FARTHEST:
        return -1
    budget = k // LONE_DISTANCE_COST
    for first in range(0, k, LANES):
        rivals = _rivals(table, i, first, motion, high)
        while rivals:
            c = first + lowest_bit(rivals)
            rivals &= rivals - 1
            if c == own:
                continue
            rival_low, rival_high = _distance_range(row, motion, c)
            budget -= 1
            if rival_high < low:
                best, c, low, rival_low, high = c, best, rival_low, low, rival_high
            elif budget < 0 or not rival_low > high:
                return -1
            table[i, c] = shortened(np.float32(min(max(rival_low, 0.0), FARTHEST) + motion.travel_below[c]))
    table[i, best] = SHORT_INFINITY
    bounds.upper[i] = high - motion.travel_below[best]
    return best


@inline
def _relabel(bounds: Bounds, i: int, label: int, moves: int) -> int:
    bounds.moved[moves, 0], bounds.moved[moves, 1] = i, bounds.labels[i]
    moves += int(bounds.labels[i] != label)
    bounds.labels[i] = label
    return moves


@inline
def _spend_slack(bounds: Bounds, shrink: Singles, start: int, stale: Indices) -> tuple[int, int]:
    """Goes on from row `start` until a chunk of rows have no slack left; returns where it got, and how many."""
    n, count = len(bounds.labels), 0
    while start < n and count <= CHUNK - LANES:
        if start + LANES <= n:
            left = load(bounds.slack, start) * splat(SHRUNK) - gather(shrink, bounds.labels, start)
            store(bounds.slack, start, left)
            spent = ALL_LANES & ~lanes_above(left, fill(left, 0.0))
        else:
            spent = (1 << (n - start)) - 1
        while spent:
            stale[np.uint64(count)] = start + lowest_bit(spent)
            spent &= spent - 1
            count += 1
        start += LANES
    return start, count


@helper
def _consult_table(rows: Floats, bounds: Bounds, motion: Motion, stale: Indices, moves: int) -> tuple[int, int]:
    """Settles what the table can. Leaves the other rows at the front of `stale`; returns their count, and `moves`."""
    doubtful = unsettled = 0
    for i in stale:
        stale[doubtful] = i
        doubtful += _count_rivals(bounds.table, i, motion, bounds.upper[i] + motion.travel_above[bounds.labels[i]]) > 0
    for at, i in enumerate(stale[:doubtful]):
        prefetch_row(rows, stale[min(at + AHEAD, doubtful - 1)])
        label = _settle(rows[i], i, bounds, motion)
        if label < 0:
            stale[unsettled] = i
            unsettled += 1
        else:
            moves = _relabel(bounds, i, label, moves)
    return unsettled, moves


@helper
def _pass(
    rows: Floats, centres: Centres, bounds: Bounds, motion: Motion, fresh: bool, stale: Indices, scratch: Scratch
) -> int:
    slack, found, wide = bounds.slack, scratch.found, len(bounds.table) > 0
    moves = start = 0
    while start < len(rows):
        start, count = _spend_slack(bounds, motion.shrink, start, stale)
        if wide and not fresh:
            count, moves = _consult_table(rows, bounds, motion, stale[:count], moves)
        label_chunk(rows, stale[:count], centres, scratch, bounds.table, motion.travel_below)
        for at in range(count):
            i, label = stale[at], found.labels[at]
            slack[i] = found.lower[at] - found.upper[at]
            moves = _relabel(bounds, i, label, moves)
            if wide:
                bounds.upper[i] = np.float64(found.upper[at]) - motion.travel_below[label]
                bounds.table[i, label] = SHORT_INFINITY
    return moves


@kernel
def relabel_block(rows: Floats, centres: Centres, bounds: Bounds, motion: Motion, fresh: bool) -> int:
    """Brings labels and bounds up to date; returns how many rows moved. A `fresh` table holds nothing yet."""
    scratch = new_scratch(rows.shape[1], len(centres.screen) if len(bounds.table) else 0)
    return _pass(rows, centres, bounds, motion, fresh, np.empty(CHUNK, np.intp), scratch)


@kernel
def move_rows(
    points: Points, labels: Labels, moved: Labels, positions: Doubles, anchors: Doubles, sums: Doubles, mass: Doubles
) -> float:
    """Carries the moved rows between the clusters' running sums; returns the inertia that this saves."""
    return _move(points.rows, points.weights, labels, moved, positions, anchors, sums, mass)


@helper
def _move(
    rows: Floats,
    weights: Floats,
    labels: Labels,
    moved: Labels,
    positions: Doubles,
    anchors: Doubles,
    sums: Doubles,
    mass: Doubles,
) -> float:
    saved = 0.0
    for at in range(len(moved)):
        i, old, soon = moved[at, 0], moved[at, 1], moved[min(at + AHEAD, len(moved) - 1), 0]
        prefetch_row(rows, soon)
        prefetch(labels, np.intp(soon))
        row, new, weight = rows[i], labels[i], weights[i] if len(weights) else 1.0
        add_offset(row, anchors[old], -weight, sums[old])
        add_offset(row, anchors[new], weight, sums[new])
        mass[old] -= weight
        mass[new] += weight
        saved += weight * (squared_distance(row, positions[old]) - squared_distance(row, positions[new]))
    return saved

"""One step of online k-means on 8-bit rows: a batch chooses its clusters by Hartigan's rule, and then moves.

Every cluster is kept as two halves, which a 2-means of its own rows keeps apart. So what a split would gain is
always known, and a merger makes the two clusters the halves of one.

Ward's cost, size * size / (size + size) * squared distance, prices a row's move, a split and a merger alike. On the
sphere it does so too, if a cluster's centre is the direction of its rows' sum, and its size is that sum's length.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clusterd.core.arrays import Doubles, Indices, Labels, Mask, Singles
from clusterd.core.kernels.compiler import helper, inline, kernel, reduction
from clusterd.core.kernels.products import OFFSET, Code
from clusterd.core.kernels.quantised import (
    FACTS,
    STEP,
    STRIP,
    ByteTiles,
    Quantised,
    Strip,
    measure_strip,
    new_strip,
    quantise_offsets,
    set_lane,
)
from clusterd.core.kernels.tiles import keep_two
from clusterd.core.kernels.vectors import LANES, lane_min, lanes_above, load, lowest_bit, prefetch, splat, store

# A half whose rows weigh less than this share of one that leaves it is empty: its mean would be rounding errors.
NEGLIGIBLE = 1e-4
# A cluster looks for a merger among so many of its neighbours, so that the search is linear in k.
RIVALS = 8
AHEAD = 4


class Clusters(NamedTuple):
    """Cluster c has the halves 2c and 2c + 1. All positions are in the frame of the codes."""

    means: Singles  # (2k, d), of the halves; an empty one stays where its last row was
    mass: Doubles  # (2k, 2): the sums of weight * emphasis, and of weight * emphasis²
    rivals: Labels  # (k, RIVALS): clusters that lately competed with it for a row
    is_stale: Mask  # (k,): whether it has changed since the following were made
    centres: Singles  # (k, d)
    sizes: Doubles  # (k,)
    pole: Doubles  # (d,), or empty off the sphere: from the sphere's centre to the frame's origin
    radius: float


class Batch(NamedTuple):
    """Rows that move together."""

    ids: Indices
    weights: Doubles
    old_halves: Labels  # -1 for a row that is in no cluster yet
    old_emphases: Doubles  # what each was given when it went there
    choices: Labels  # (rows, 2): the cheapest cluster to be in, and the next
    costs: Singles  # (rows, 2): of the cheapest cluster and of the row's own, if it has one, per unit of weight


@reduction
def _square(x: Singles, y: Singles) -> float:
    total = np.float32(0)
    for j in range(len(x)):
        total += (x[j] - y[j]) * (x[j] - y[j])
    return float(total)


@inline
def _ward(size: float, other_size: float, square: float) -> float:
    return square * size * (other_size / (size + other_size)) if size and other_size else 0.0


@reduction
def _to_surface(clusters: Clusters, mean: Singles, centre: Singles) -> float:
    """Sets the centre that a mean stands for. Returns the size of a unit of its mass, which is 1 off the sphere."""
    pole, square = clusters.pole, 0.0
    for j in range(len(pole)):
        square += (mean[j] + pole[j]) * (mean[j] + pole[j])
    length = max(np.sqrt(square) / clusters.radius, 1e-6) if len(pole) else 1.0
    stretch = 1 / length
    for j in range(len(pole)):
        centre[j] = (mean[j] + pole[j]) * stretch - pole[j]
    return float(length)


@inline
def _size(mass: float, squares: float) -> float:
    """The weight of evenly counted rows whose mean would be as precise (Kish's effective sample size)."""
    return mass * (mass / squares) if squares > 0 else 0.0


@inline
def _half_size(clusters: Clusters, half: int) -> float:
    return _size(clusters.mass[half, 0], clusters.mass[half, 1])


@inline
def _whole(clusters: Clusters, c: int) -> tuple[float, float]:
    """The two sums of `mass` over both halves."""
    mass = clusters.mass
    return mass[2 * c, 0] + mass[2 * c + 1, 0], mass[2 * c, 1] + mass[2 * c + 1, 1]


@inline
def _cost_of_staying(clusters: Clusters, c: int, square: float, weight: float, emphasis: float) -> float:
    """What it would cost a row to join its own cluster, were it not there; per unit of its weight."""
    (mass, squares), counted = _whole(clusters, c), weight * emphasis
    others = _size(mass - counted, squares - counted * emphasis)
    if mass < (1 + NEGLIGIBLE) * counted or not others:
        return -np.inf  # the last row stays

    # The distance to the centre of the other rows, from the lengths of the sums with and without this one.
    whole = mass * clusters.sizes[c] / _size(mass, squares)
    rest = whole - counted
    if len(clusters.pole):
        rest = np.sqrt(rest * rest + whole * counted * max(square, 0.0) / clusters.radius**2)
    without = square * whole / rest * (rest + whole + counted) / max(rest + whole - counted, 1e-300)
    others *= rest / (mass - counted)
    return float(without * others / (others + weight))


@inline
def _two_cheapest(squares: Singles, joining: Singles, lanes: Singles, choices: Labels) -> None:
    """Each lane keeps its two lowest costs, tagged with their tiles; the two lowest of all are among those."""
    mask = 1
    while mask * LANES < len(joining):
        mask = 2 * mask + 1
    best = second = splat(np.float32(np.inf))
    for t in range(len(joining) // LANES):
        best, second = keep_two(best, second, load(squares, t * LANES) * load(joining, t * LANES), mask, t)
    store(lanes, 0, best)
    store(lanes, LANES, second)
    for rank in range(2):
        lowest = lane_min(load(lanes, 0))
        lane = lowest_bit(~lanes_above(load(lanes, 0), splat(lowest)))
        choices[rank] = (np.float32(lowest).view(np.int32) & mask) * LANES + lane
        lanes[lane] = lanes[LANES + lane]


@helper
def _choose(
    rows: Quantised, clusters: Clusters, tiles: ByteTiles, batch: Batch, strip: Strip, joining: Singles, lanes: Singles
) -> None:
    ids, priced = batch.ids, 0.0
    for start in range(0, len(ids), STRIP):
        measure_strip(rows, ids[start : start + STRIP], tiles, strip)
        for at in range(start, min(start + STRIP, len(ids))):
            _prefetch_codes(rows, ids[min(at + STRIP, len(ids) - 1)])
            squares, weight, own = strip.squares[at - start], batch.weights[at], batch.old_halves[at] >> 1
            if weight != priced:
                priced = weight
                for c, size in enumerate(clusters.sizes):
                    joining[c] = max(size / (size + weight), 1e-6) if size else 0.5
            if own >= 0:
                staying = _cost_of_staying(clusters, own, squares[own], weight, batch.old_emphases[at])
                squares[own] = min(max(staying / joining[own], -1e37), 1e37)
            _two_cheapest(squares, joining, lanes, batch.choices[at])
            best = batch.choices[at, 0]
            batch.costs[at, 0] = max(squares[best] * joining[best], 0)
            batch.costs[at, 1] = max(squares[own] * joining[own], 0) if own >= 0 else batch.costs[at, 0]


@kernel
def choose_clusters(rows: Quantised, clusters: Clusters, tiles: ByteTiles, batch: Batch) -> None:
    """Fills the batch's choices and costs. There must be two clusters or more."""
    joining = np.ones(len(tiles.words) * LANES, np.float32)
    _choose(rows, clusters, tiles, batch, new_strip(tiles), joining, np.empty(2 * LANES, np.float32))


@inline
def _prefetch_codes(rows: Quantised, i: int) -> None:
    width = rows.codes.shape[1]
    prefetch(rows.facts, FACTS * i)
    for j in range(0, min(width + 63, 512), 64):
        prefetch(rows.codes, i * width + j)


@reduction
def _add(clusters: Clusters, half: int, row: Singles, weight: float, emphasis: float) -> None:
    """A negative weight takes the row out."""
    mass, mean, counted = clusters.mass[half], clusters.means[half], weight * emphasis
    is_left = mass[0] + counted > -NEGLIGIBLE * counted
    mass[0], mass[1] = (mass[0] + counted, mass[1] + counted * emphasis) if is_left else (0.0, 0.0)
    clusters.is_stale[half >> 1] = True
    pull = np.float32(counted / mass[0] if is_left else 0.0)
    for j in range(len(row)):
        mean[j] += pull * (row[j] - mean[j])


@reduction
def _cheaper_half(clusters: Clusters, c: int, row: Singles, weight: float) -> int:
    first, second = clusters.means[2 * c], clusters.means[2 * c + 1]
    to_first = to_second = np.float32(0)
    for j in range(len(row)):
        to_first += (row[j] - first[j]) * (row[j] - first[j])
        to_second += (row[j] - second[j]) * (row[j] - second[j])
    first_cost = _ward(_half_size(clusters, 2 * c), weight, float(to_first))
    return 2 * c + (_ward(_half_size(clusters, 2 * c + 1), weight, float(to_second)) < first_cost)


@helper
def _move(
    rows: Quantised, clusters: Clusters, batch: Batch, emphasis: float, halves: Labels, mine: Indices, row: Singles
) -> None:
    """Moves the rows at positions `mine` of the batch. Each entry is 4 * position + 2 * leaves + joins."""
    for done, task in enumerate(mine):
        _prefetch_codes(rows, batch.ids[mine[min(done + AHEAD, len(mine) - 1)] >> 2])
        at = task >> 2
        codes, step, weight = rows.codes[batch.ids[at]], rows.facts[batch.ids[at], STEP], batch.weights[at]
        for j in range(len(row)):
            row[j] = (np.float32(codes[j]) - np.float32(OFFSET)) * step
        if task & 2:
            _add(clusters, batch.old_halves[at], row, -weight, batch.old_emphases[at])
        if task & 1:
            halves[at] = _cheaper_half(clusters, batch.choices[at, 0], row, weight)
            _add(clusters, halves[at], row, weight, emphasis)


@helper
def _sort_out(batch: Batch, rivals: Labels, first: int, end: int, mine: Indices) -> int:
    """Notes the rivals of the clusters from `first` up to `end`, and lists the rows that leave or join one of them."""
    count = 0
    for at in range(len(batch.ids)):
        new, rival, slot = batch.choices[at, 0], batch.choices[at, 1], at % RIVALS
        leaves, joins = first <= batch.old_halves[at] >> 1 < end, first <= new < end
        if joins:
            rivals[new, slot] = rival
        if first <= rival < end:
            rivals[rival, slot] = new
        mine[count] = 4 * at + 2 * leaves + joins
        count += leaves | joins
    return count


@helper
def _publish(clusters: Clusters, c: int, tiles: ByteTiles, codes: NDArray[Any], facts: Singles) -> None:
    """Makes a cluster's centre, size and lane of the tiles from its halves."""
    first, second, centre = clusters.means[2 * c], clusters.means[2 * c + 1], clusters.centres[c]
    mass, squares = _whole(clusters, c)
    share = np.float32(clusters.mass[2 * c + 1, 0] / mass if mass else 0.0)
    for j in range(len(centre)):
        centre[j] = first[j] * (np.float32(1) - share) + second[j] * share
    clusters.sizes[c], clusters.is_stale[c] = _size(mass, squares) * _to_surface(clusters, centre, centre), False
    quantise_offsets(centre, codes, facts)
    set_lane(tiles, c, codes, facts)


@kernel
def move_batch(
    rows: Quantised,
    clusters: Clusters,
    tiles: ByteTiles,
    batch: Batch,
    emphasis: float,
    halves: Labels,
    first: int,
    end: int,
) -> None:
    """Carries out the batch's choices for the clusters from `first` up to `end`, and updates their tiles.

    `halves` receives the half that each row joins. A cluster sees its rows in one order, whichever thread has it.
    """
    width = rows.codes.shape[1]
    mine = np.empty(len(batch.ids), np.intp)
    count = _sort_out(batch, clusters.rivals, first, end, mine)
    _move(rows, clusters, batch, emphasis, halves, mine[:count], np.empty(width, np.float32))

    codes, facts = np.empty(width, Code), np.empty(FACTS, np.float32)
    for c in range(first, end):
        if clusters.is_stale[c]:
            _publish(clusters, c, tiles, codes, facts)


@helper
def _price(clusters: Clusters, first: int, gains: Doubles, costs: Doubles, room: Singles) -> None:
    means, centres, sizes = clusters.means, clusters.centres, clusters.sizes
    for at in range(len(gains)):
        c = first + at
        left, right = (room[0], room[1]) if len(clusters.pole) else (means[2 * c], means[2 * c + 1])
        left_size = _half_size(clusters, 2 * c) * _to_surface(clusters, means[2 * c], left)
        right_size = _half_size(clusters, 2 * c + 1) * _to_surface(clusters, means[2 * c + 1], right)
        gains[at] = _ward(left_size, right_size, _square(left, right))
        for slot, rival in enumerate(clusters.rivals[c]):
            costs[at, slot] = _ward(sizes[c], sizes[rival], _square(centres[c], centres[rival]))


@kernel
def price_changes(clusters: Clusters, first: int, gains: Doubles, costs: Doubles) -> None:
    """Finds what splitting each cluster from `first` on would gain, and what merging it with each rival would cost."""
    room = np.zeros((2, clusters.means.shape[1]), np.float32)  # its padding counts in distances, and is never set
    _price(clusters, first, gains, costs, room)


@kernel
def follow_successors(halves: Labels, successors: Labels) -> None:
    """Renumbers the rows' halves in place; -1 stays."""
    for i in range(len(halves)):
        if halves[i] >= 0:
            halves[i] = successors[np.uint32(halves[i])]


@kernel
def pick_disjoint(firsts: Indices, seconds: Indices, is_taken: Mask, is_picked: Mask) -> None:
    """Goes through pairs in order, and picks each one whose two members are still free."""
    for at in range(len(firsts)):
        first, second = firsts[at], seconds[at]
        is_picked[at] = not (is_taken[first] or is_taken[second] or first == second)
        if is_picked[at]:
            is_taken[first] = is_taken[second] = True

"""Local search on a sample: Hartigan's moves go downhill, and relocating centres escapes the valley.

Hartigan's rule moves a row when that lowers the inertia, counting how both centres shift in response. Its
optima are a subset of Lloyd's, and far better ones when clusters are small or rows are wide.
"""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Labels
from clusterd.core.kernels.compiler import helper, inline, kernel
from clusterd.core.kernels.nearest import add_offset
from clusterd.core.kernels.seeds import PackedRows, Sites, add_site, new_sites
from clusterd.core.kernels.tiles import GROUP, group_distances, keep_two, pack_centre, squared_distance, tag_mask
from clusterd.core.kernels.vectors import LANES, fill, load, splat, store, store_tags

# A trial is given up when it trails the best by more than this many of its latest gains.
PATIENCE = 4.0
# The boldest trials multiply each centre's utility by an exponential draw to this power.
NOISE = 2.0
# A trial takes a further centre only if its utility is below this share of the mean.
SPARE = 0.5


class Partition(NamedTuple):
    """Centres are always the weighted means of their rows."""

    centres: Doubles
    mass: Doubles
    labels: Labels


class Rivals(NamedTuple):
    """The two clusters that are cheapest to join, for each row, as of the start of the last pass."""

    panel: Floats
    joining: Floats  # per cluster, mass / (mass + 1): the part of a newcomer's squared distance that it costs
    rivals: Labels  # (2, padded m)
    costs: Floats  # (2, padded m)


@helper
def _survey(sample: PackedRows, partition: Partition, survey: Rivals) -> None:
    panel, joining, mask = survey.panel, survey.joining, tag_mask(survey.panel)
    for c in range(len(partition.centres)):
        pack_centre(partition.centres[c], panel, c)
        joining[c] = (partition.mass[c] + 1e-6) / (partition.mass[c] + 1)
    for t in range(len(sample.tiles)):
        best = second = fill(load(joining, 0), np.inf)
        for first in range(0, len(panel), GROUP):
            distances = group_distances(sample.tiles[t], panel, first)
            for c in range(GROUP):
                best, second = keep_two(best, second, distances[c] * splat(joining[first + c]), mask, first + c)
        for rank, cost in enumerate((best, second)):
            store(survey.costs[rank], t * LANES, cost)
            store_tags(survey.rivals[rank], t * LANES, cost, mask)


@inline
def _change(sample: PackedRows, partition: Partition, i: int, to: int) -> float:
    """What moving row i would add to the inertia. The last row of a cluster saves nothing by leaving."""
    own, row, weight = partition.labels[i], sample.rows[i], np.float64(sample.weights[i])
    left = partition.mass[own] - weight
    leaving = partition.mass[own] / left if left > 1e-9 * weight else 0.0
    joining = partition.mass[to] / (partition.mass[to] + weight)
    centres = partition.centres
    return float(
        weight * (joining * squared_distance(row, centres[to]) - leaving * squared_distance(row, centres[own]))
    )


@inline
def _add(partition: Partition, c: int, row: Floats, weight: float) -> None:
    mass = partition.mass[c] + weight
    partition.mass[c] = mass if mass > 1e-9 * abs(weight) else 0.0
    centre, pull = partition.centres[c], weight / mass if partition.mass[c] else 0.0
    for j in range(len(row)):
        centre[j] += pull * (row[j] - centre[j])


@helper
def _move(sample: PackedRows, partition: Partition, i: int, to: int, only_downhill: bool) -> float:
    """Returns the change in inertia."""
    change = _change(sample, partition, i, to)
    if to == partition.labels[i] or (only_downhill and not change < 0):
        return 0.0
    _add(partition, partition.labels[i], sample.rows[i], -np.float64(sample.weights[i]))
    _add(partition, to, sample.rows[i], np.float64(sample.weights[i]))
    partition.labels[i] = to
    return change


@helper
def _hartigan_pass(sample: PackedRows, partition: Partition, survey: Rivals) -> float:
    """Returns the inertia gained. The survey only nominates moves; each is checked in float64."""
    _survey(sample, partition, survey)
    labels, mass, rivals, costs = partition.labels, partition.mass, survey.rivals, survey.costs
    gain = 0.0
    for i in range(len(labels)):
        own, weight = np.uint32(labels[i]), sample.weights[i]
        if rivals[0, i] != own:
            gain -= _move(sample, partition, i, rivals[0, i], True)
            continue
        # The survey priced a newcomer of weight 1.
        rival = mass[np.uint32(rivals[1, i])]
        if costs[1, i] * (rival + 1) * (mass[own] - weight) < costs[0, i] * (mass[own] + 1) * (rival + weight):
            gain -= _move(sample, partition, i, rivals[1, i], True)
    return gain


@helper
def _recount(sample: PackedRows, partition: Partition, sums: Doubles) -> float:
    """Makes the centres the exact means again; returns the exact inertia."""
    centres, mass, labels = partition
    sums[:], mass[:], inertia = 0.0, 0.0, 0.0
    for i in range(len(labels)):
        c, weight = np.uint32(labels[i]), np.float64(sample.weights[i])
        inertia += weight * add_offset(sample.rows[i], centres[c], weight, sums[c])
        mass[c] += weight
    for cluster in range(len(centres)):
        for j in range(centres.shape[1] if mass[cluster] else 0):
            centres[cluster, j] += sums[cluster, j] / mass[cluster]
            inertia -= sums[cluster, j] ** 2 / mass[cluster]
    return inertia


class Outlook(NamedTuple):
    """What the best partition says about where to take a centre from, and where to put it."""

    utility: Doubles  # (k,): what losing each centre would cost
    odds: Doubles  # (k,): the utility with noise; the lowest goes first
    fallback: Labels  # (m,): each row's next best cluster
    nearest: Floats  # (padded m,)


@helper
def _look_out(sample: PackedRows, partition: Partition, survey: Rivals, outlook: Outlook) -> None:
    outlook.utility[:] = 0.0
    for i, own in enumerate(partition.labels):
        near = max(survey.costs[0, i] / survey.joining[survey.rivals[0, i]], 0.0)
        rank = int(survey.rivals[0, i] == own)
        outlook.fallback[i], outlook.nearest[i] = survey.rivals[rank, i], near
        outlook.utility[own] += sample.weights[i] * max(survey.costs[rank, i] - near, 0.1 * near)


@helper
def _relocate(
    sample: PackedRows, partition: Partition, outlook: Outlook, sites: Sites, count: int, rng: np.random.Generator
) -> float:
    """Dissolves up to `count` clusters of little use and restarts them where rows are far from any centre."""
    odds, labels, change = outlook.odds, partition.labels, 0.0
    boldness = rng.random() if count == 1 else 0.0  # from trusting the estimates to nearly blind, so that trials differ
    spare = 0.0
    for c in range(len(odds)):
        spare += SPARE * outlook.utility[c] / len(odds)
        odds[c] = outlook.utility[c] * (-np.log(1 - rng.random())) ** (NOISE * boldness)
    for i in range(len(sites.nearest)):
        sites.nearest[i] = outlook.nearest[i]
    for taken in range(count):
        loser = 0
        for c in range(len(odds)):
            loser = c if odds[c] < odds[loser] else loser
        if taken and odds[loser] > spare:
            break
        odds[loser] = np.inf
        for i in range(len(labels)):
            if labels[i] == loser:
                heir = outlook.fallback[i]
                if heir == loser or odds[heir] == np.inf:
                    heir = _nearest_settled(sample.rows[i], partition.centres, odds)
                odds[heir] += sample.weights[i] * outlook.nearest[i]  # a cluster that takes rows in is needed
                change += _move(sample, partition, i, heir, False)
        site = add_site(sample, sites, rng, GROUP - int(boldness * GROUP), False)
        change += _move(sample, partition, site, loser, False)
    return change


@inline
def _nearest_settled(row: Floats, centres: Doubles, odds: Doubles) -> int:
    best, lowest = 0, np.inf
    for c in range(len(centres)):
        distance = squared_distance(row, centres[c])
        if distance < lowest and odds[c] < np.inf:
            best, lowest = c, distance
    return best


@helper
def _copy(source: Partition, target: Partition) -> None:
    for i in range(len(source.labels)):
        target.labels[i] = source.labels[i]
    for c in range(len(source.centres)):
        target.mass[c] = source.mass[c]
        for j in range(source.centres.shape[1]):
            target.centres[c, j] = source.centres[c, j]


@helper
def _descend(
    sample: PackedRows, partition: Partition, survey: Rivals, inertia: float, to_beat: float, tol: float, most: int
) -> tuple[float, int]:
    """Hartigan passes until they gain little or cannot catch up; returns the inertia and their number."""
    passes, gain = 0, np.inf
    while passes < most and gain > tol * inertia and inertia - to_beat < PATIENCE * gain:
        gain = _hartigan_pass(sample, partition, survey)
        inertia -= gain
        passes += 1
    return inertia, passes


@kernel
def improve(
    sample: PackedRows, best: Partition, panel: Floats, breadth: int, passes: int, tol: float, rng: np.random.Generator
) -> tuple[float, int, int]:
    """Searches for about so many passes; returns the best inertia, the breadth to go on with, and the passes.

    `breadth` is how many centres a trial relocates; it halves on failure. Negative labels ask for a start
    from the bare centres.
    """
    (k, d), padded, dtype = best.centres.shape, len(sample.weights), sample.rows.dtype
    survey = Rivals(
        panel, np.ones(len(panel) + LANES, dtype), np.empty((2, padded), np.int32), np.empty((2, padded), dtype)
    )
    outlook = Outlook(np.empty(k), np.empty(k), np.empty(padded, np.int32), np.zeros(padded, dtype))
    trial = Partition(np.empty((k, d)), np.empty(k), np.empty(len(best.labels), np.int32))
    sites, sums = new_sites(sample), np.empty((k, d))
    longest = (passes + 2) // 3  # so that a small allowance is not spent on a single descent
    if best.labels[0] < 0:
        best.mass[:] = 1.0
        _survey(sample, best, survey)
        for i in range(len(best.labels)):
            best.labels[i] = survey.rivals[0, i]
    lowest, spent = _descend(sample, best, survey, _recount(sample, best, sums), np.inf, tol, longest)
    _look_out(sample, best, survey, outlook)
    while spent < passes and lowest > 0:
        _copy(best, trial)
        inertia = lowest + _relocate(sample, trial, outlook, sites, breadth, rng)
        inertia, taken = _descend(sample, trial, survey, inertia, lowest, tol, longest)
        spent += taken + 1
        if inertia < lowest * (1 - 1e-9):
            inertia = _recount(sample, trial, sums)  # the running figure drifts
        if inertia < lowest * (1 - 1e-9):
            lowest = inertia
            _copy(trial, best)
            _look_out(sample, best, survey, outlook)
        else:
            breadth = (breadth + 1) // 2
    return _recount(sample, best, sums), breadth, spent

"""Greedy k-means++ (Arthur and Vassilvitskii): of a few rows drawn by squared distance, take the best."""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices
from clusterd.core.kernels.compiler import helper, inline, kernel
from clusterd.core.kernels.tiles import GROUP, group_distances, pack_centre
from clusterd.core.kernels.vectors import LANES, fill, fma, lane_sum, load, maximum, minimum, store


class PackedRows(NamedTuple):
    """Rows (m, d), centred and packed once for many passes, all in one precision."""

    rows: Floats
    weights: Floats  # padded with zeros to whole tiles
    tiles: Floats


class Sites(NamedTuple):
    """Room to compare GROUP rows as the site of a new centre."""

    nearest: Floats  # each row's squared distance to the centres so far
    trials: Floats  # (GROUP, padded m): the same, were each candidate added
    panel: Floats
    candidates: Indices
    cumulative: Doubles  # the weighted `nearest`, summed up to each tile


@kernel
def new_sites(sample: PackedRows) -> Sites:
    """Returns room to choose sites among the sample's rows."""
    padded, dtype = len(sample.weights), sample.rows.dtype
    return Sites(
        np.ones(padded, dtype),
        np.empty((GROUP, padded), dtype),
        np.empty((GROUP, sample.rows.shape[1] + 1), dtype),
        np.empty(GROUP, np.intp),
        np.empty(len(sample.tiles)),
    )


@inline
def _draw(sample: PackedRows, sites: Sites, share: float) -> int:
    """The row at this share of the total weighted squared distance."""
    target = share * sites.cumulative[-1]
    tile, end = 0, len(sites.cumulative) - 1
    while tile < end:
        half = (tile + end) // 2
        tile, end = (half + 1, end) if sites.cumulative[half] <= target else (tile, half)
    reached, row = sites.cumulative[tile - 1] if tile else 0.0, tile * LANES
    for i in range(tile * LANES, min((tile + 1) * LANES, len(sample.rows))):
        cost = sample.weights[i] * sites.nearest[i]
        if cost > 0 and reached <= target:
            row = i
        reached += cost
    return row


@helper
def add_site(sample: PackedRows, sites: Sites, rng: np.random.Generator, candidates: int, first: bool) -> int:
    """Picks the row that helps most as one more centre, and counts it in `sites.nearest`."""
    nearest, trials, weights = sites.nearest, sites.trials, sample.weights
    total = 0.0
    for t in range(len(sample.tiles)):
        total += lane_sum(load(nearest, t * LANES) * load(weights, t * LANES))
        sites.cumulative[t] = total
    for c in range(GROUP):
        sites.candidates[c] = _draw(sample, sites, rng.random()) if c < candidates else sites.candidates[0]
        pack_centre(sample.rows[sites.candidates[c]], sites.panel, c)
    zero = fill(load(nearest, 0), 0.0)
    for t in range(len(sample.tiles)):
        distances = group_distances(sample.tiles[t], sites.panel, 0)
        before = fill(zero, np.inf) if first else load(nearest, t * LANES)
        for c in range(GROUP):
            store(trials[c], t * LANES, minimum(maximum(distances[c], zero), before))
    best, lowest = 0, np.inf
    for c in range(candidates):
        costs = zero
        for at in range(0, len(weights), LANES):
            costs = fma(load(trials[c], at), load(weights, at), costs)
        if lane_sum(costs) < lowest:
            best, lowest = c, lane_sum(costs)
    for at in range(0, len(weights), LANES):
        store(nearest, at, load(trials[best], at))
    nearest[sites.candidates[best]] = 0
    return int(sites.candidates[best])


@kernel
def plus_plus(sample: PackedRows, chosen: Indices, rng: np.random.Generator) -> float:
    """Fills `chosen` with the rows to start from; returns their inertia."""
    sites = new_sites(sample)
    for c in range(len(chosen)):
        chosen[c] = add_site(sample, sites, rng, GROUP if c else 1, c == 0)
    inertia = 0.0
    for i in range(len(sample.rows)):
        inertia += sample.weights[i] * sites.nearest[i]
    return inertia

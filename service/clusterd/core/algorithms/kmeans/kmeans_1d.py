"""One feature needs no search: its best clusters are intervals, and those can be found exactly."""

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Points
from clusterd.core.kernels.kmeans_1d import best_cuts


def _moments(values: Floats, weights: Floats, starts: Indices) -> Doubles:
    """Weight, mean and inertia of the runs that begin at `starts`."""
    sizes = np.diff(starts, append=len(values))
    offsets = values - np.repeat(values[starts], sizes)
    mass = np.add.reduceat(weights, starts)
    sums = np.add.reduceat(weights * offsets, starts)
    inertia = np.add.reduceat(weights * offsets**2, starts) - sums**2 / mass
    return np.column_stack([mass, values[starts] + sums / mass, np.maximum(inertia, 0)])


def _allowed_cuts(values: Floats, most: int) -> Indices:
    """Between all distinct values; if those are too many, evenly by rank and at the widest gaps."""
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf))
    if len(starts) <= most:
        return starts
    gaps = np.diff(values[starts], prepend=-np.inf)
    widest = np.argpartition(gaps, -(most // 2))[-(most // 2) :]
    return starts[np.union1d(widest, np.linspace(0, len(starts) - 1, most // 2).astype(np.intp))]


def kmeans_1d(points: Points, k: int, cells: int) -> Doubles:
    """Returns optimal centres if k times the distinct values is within `cells`; else the best of that many cuts."""
    if points.weighted:
        order = np.argsort(points.rows[:, 0], kind="stable")
        values = points.rows[order, 0].astype(np.float64)
        weights = points.weights[order]
    else:
        values = np.sort(points.rows[:, 0]).astype(np.float64)
        weights = points.each_weight()
    starts = _allowed_cuts(values, max(cells // k, 4 * k))
    cuts = np.empty(k, np.intp)
    best_cuts(_moments(values, weights, starts), cuts)
    return _moments(values, weights, starts[cuts])[:, 1:2]

"""Equal rows: counting them, and merging them into weights."""

import math

import numpy as np

from clusterd.core.arrays import Floats, Labels, Points
from clusterd.core.kernels.distinct import group_rows


def count_distinct(rows: Floats, enough: int) -> int:
    """Returns the number of distinct rows, or `enough` if there are at least that many."""
    return group_rows(rows, np.empty(len(rows), np.int32), np.empty(enough - 1, np.intp))


def merge_duplicates(points: Points, rng: np.random.Generator) -> tuple[Points, Labels | slice]:
    """Returns distinct rows weighted by their copies, and where each row went; the rows as they are if few repeat."""
    probe = min(points.n, 6 * math.isqrt(points.n))
    # If each row had a single twin, this many of the probed rows would meet theirs.
    twins = probe**2 // (2 * points.n)
    probed = points.part(np.sort(rng.choice(points.n, probe, replace=False, shuffle=False)))
    if count_distinct(probed.rows, probe) > probe - max(twins, 1):
        return points, slice(None)
    return _merged(points, points.n * 3 // 4) or (points, slice(None))


def distinct_rows(rows: Floats) -> tuple[Points, Labels]:
    """Merges equal rows, however few there are. Gives them weighted by their copies, and where each row went."""
    merged = _merged(Points.of(rows), len(rows))
    assert merged is not None
    return merged


def _merged(points: Points, most: int) -> tuple[Points, Labels] | None:
    """None if there are more distinct rows than `most`."""
    groups, firsts = np.empty(points.n, np.int32), np.empty(most, np.intp)
    found = group_rows(points.rows, groups, firsts)
    if found > most:
        return None
    weights = np.bincount(groups, points.weights if points.weighted else None).astype(np.float64)
    return Points.of(points.rows.take(firsts[:found], axis=0), weights), groups

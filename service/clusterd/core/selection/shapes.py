"""Notices when k-means has cut across rings, spirals or moons."""

from collections.abc import Iterator

import numpy as np

from clusterd.core.arrays import Floats, Labels
from clusterd.core.assignment import squared_table
from clusterd.core.metrics.agreement import contingency
from clusterd.core.neighbours import Neighbours, connected_parts
from clusterd.core.run import Run

PROBE_ROWS, FEWEST_ROWS, MOST_FEATURES = 1000, 100, 8
# A column with fewer values, or with one so common, lays the rows out in strips, which are no shapes of their own.
FEWEST_VALUES, COMMON_VALUE = 25, 0.1
# With fewer, chance breaks a plain group into parts.
NEIGHBOURS = 10
# The sparsest rows are left out, since a few strays would bridge the gap between two shapes.
DENSEST = 0.9
LARGE_PART, MINORITY, MOST_ROWS = 0.15, 0.15, 0.8


def _makes_strips(column: Floats) -> bool:
    counts = np.unique(column, return_counts=True)[1]
    return len(counts) < FEWEST_VALUES or bool(counts.max() > COMMON_VALUE * len(column))


def _partings(probe: Floats) -> Iterator[Labels]:
    """Yields the connected parts of two neighbour graphs. Neither finds every shape."""
    near, distances = Neighbours(probe).nearest(probe, NEIGHBOURS + 1, Run())
    starts, ends, reach = np.repeat(np.arange(len(probe)), NEIGHBOURS + 1), near.ravel(), distances[:, -1]
    is_dense = reach <= np.sort(reach)[int(DENSEST * len(probe))]
    # Mutual neighbours hold a sparse shape together beside a dense one.
    is_mutual = distances.ravel() <= reach[ends]
    for kept in (is_dense[starts] & is_dense[ends], is_mutual):
        yield connected_parts(len(probe), starts[kept], ends[kept]).astype(np.int32)


def _cuts_across(parts: Labels, labels: Labels) -> bool:
    """Tells whether a large part is both divided and joined to another. A wrong k does only one of the two."""
    table = contingency(parts, labels)
    table = table[table.sum(axis=1) >= LARGE_PART * len(parts)]
    counts = (table >= MINORITY * table.sum(axis=1, keepdims=True)) & (table >= MINORITY * table.sum(axis=0))
    return bool((counts & (counts.sum(axis=1, keepdims=True) > 1) & (counts.sum(axis=0) > 1)).any())


def _are_entwined(probe: Floats, parts: Labels) -> bool:
    """Tells whether a centre for each large part would cut across them."""
    sizes = np.bincount(parts)
    large = np.flatnonzero(sizes >= LARGE_PART * len(parts))
    if len(large) < 2 or sizes[large].sum() < MOST_ROWS * len(parts):
        return False
    means = np.array([probe[parts == part].mean(axis=0) for part in large], np.float64)
    return _cuts_across(parts, squared_table(probe, means, Run()).argmin(axis=1).astype(np.int32))


def cuts_across_shapes(rows: Floats, labels: Labels, *, is_k_doubtful: bool) -> bool:
    """Tells whether the clusters cut across separate shapes. A doubtful k may be so high that they only chop them."""
    if len(rows) < FEWEST_ROWS or not 2 <= rows.shape[1] <= MOST_FEATURES:
        return False
    chosen = np.random.default_rng(0).choice(len(rows), min(len(rows), PROBE_ROWS), replace=False)
    probe = rows[chosen]
    if any(map(_makes_strips, probe.T)):
        return False
    return any(
        _cuts_across(parts, labels[chosen]) or (is_k_doubtful and _are_entwined(probe, parts))
        for parts in _partings(probe)
    )

"""Notices when k-means has cut across rings, spirals or moons."""

from collections.abc import Iterator

import numpy as np

from clusterd.core.arrays import Floats, Labels
from clusterd.core.assignment import squared_table
from clusterd.core.metrics.agreement import contingency
from clusterd.core.neighbours import Neighbours, connected_parts
from clusterd.core.run import Run

PROBE_ROWS, FEWEST_ROWS, MOST_FEATURES = 1000, 100, 8
# A column with fewer values lays the rows out in strips, which are no shapes of the data's own.
FEWEST_VALUES = 25
NEIGHBOURS = (5, 10)
# The sparsest rows are left out, since a few strays would bridge the gap between two shapes.
DENSEST = 0.9
LARGE_PART, MINORITY, MOST_ROWS = 0.15, 0.15, 0.8


def _partings(probe: Floats) -> Iterator[Labels]:
    """The connected parts of a few neighbour graphs. No one graph finds every shape."""
    near, distances = Neighbours(probe).nearest(probe, NEIGHBOURS[-1] + 1, Run())
    reach = distances[:, -1]
    is_dense = reach <= np.sort(reach)[int(DENSEST * len(probe))]
    for count in NEIGHBOURS:
        starts, ends = np.repeat(np.arange(len(probe)), count + 1), near[:, : count + 1].ravel()
        # Mutual neighbours hold a sparse shape together beside a dense one.
        is_mutual = distances[:, : count + 1].ravel() <= distances[ends, count]
        for kept in (is_dense[starts] & is_dense[ends], is_mutual):
            yield connected_parts(len(probe), starts[kept], ends[kept]).astype(np.int32)


def _cuts_across(parts: Labels, labels: Labels) -> bool:
    """Whether a large part is both divided and joined to another. Too many centres only divide, and too few join."""
    table = contingency(parts, labels)
    table = table[table.sum(axis=1) >= LARGE_PART * len(parts)]
    counts = (table >= MINORITY * table.sum(axis=1, keepdims=True)) & (table >= MINORITY * table.sum(axis=0))
    return bool((counts & (counts.sum(axis=1, keepdims=True) > 1) & (counts.sum(axis=0) > 1)).any())


def _are_entwined(probe: Floats, parts: Labels) -> bool:
    """Whether a centre for each large part would cut across them."""
    sizes = np.bincount(parts)
    large = np.flatnonzero(sizes >= LARGE_PART * len(parts))
    if len(large) < 2 or sizes[large].sum() < MOST_ROWS * len(parts):
        return False
    means = np.array([probe[parts == part].mean(axis=0) for part in large], np.float64)
    return _cuts_across(parts, squared_table(probe, means, Run()).argmin(axis=1).astype(np.int32))


def cuts_across_shapes(rows: Floats, labels: Labels, *, is_k_doubtful: bool) -> bool:
    """Where k was chosen without conviction, it may be so high that clusters only chop the shapes up."""
    if len(rows) < FEWEST_ROWS or not 2 <= rows.shape[1] <= MOST_FEATURES:
        return False
    chosen = np.random.default_rng(0).choice(len(rows), min(len(rows), PROBE_ROWS), replace=False)
    probe = rows[chosen]
    if np.count_nonzero(np.diff(np.sort(probe, axis=0), axis=0), axis=0).min() < FEWEST_VALUES:
        return False
    return any(
        _cuts_across(parts, labels[chosen]) or (is_k_doubtful and _are_entwined(probe, parts))
        for parts in _partings(probe)
    )

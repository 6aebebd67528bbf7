"""Notices when k-means has cut across rings, spirals or moons."""

import numpy as np

from service.core.agreement import contingency
from service.core.arrays import Floats, Indices, Labels
from service.core.neighbours import Neighbours
from service.core.run import Run

PROBE_ROWS, FEWEST_ROWS, MOST_FEATURES = 1000, 100, 8
# A column with fewer values lays the rows out in strips, which are no shapes of the data's own.
FEWEST_VALUES = 25
NEIGHBOURS = (5, 10)
# The sparsest rows are left out, since a few strays would bridge the gap between two shapes.
DENSEST = 0.9
LARGE_PART, MINORITY = 0.15, 0.15


def _parts(near: Indices, is_dense: np.typing.NDArray[np.bool_]) -> Labels:
    """The connected parts of the graph that joins each dense row to its dense neighbours."""
    starts = np.repeat(np.arange(len(near)), near.shape[1])
    ends = near.ravel()
    starts, ends = (side[is_dense[starts] & is_dense[ends]] for side in (starts, ends))
    roots = np.arange(len(near))
    while (roots[starts] != roots[ends]).any():
        np.minimum.at(roots, np.maximum(roots[starts], roots[ends]), np.minimum(roots[starts], roots[ends]))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return np.unique(roots, return_inverse=True)[1].astype(np.int32)


def cuts_across_shapes(rows: Floats, labels: Labels, rng: np.random.Generator) -> bool:
    """True if the rows form separate large parts, of which one is both divided and joined to another.

    Too many centres only divide blobs, and too few only join them.
    """
    if len(rows) < FEWEST_ROWS or not 2 <= rows.shape[1] <= MOST_FEATURES:
        return False
    chosen = rng.choice(len(rows), min(len(rows), PROBE_ROWS), replace=False)
    probe = rows[chosen]
    if np.count_nonzero(np.diff(np.sort(probe, axis=0), axis=0), axis=0).min() < FEWEST_VALUES:
        return False
    near, distances = Neighbours(probe).nearest(probe, NEIGHBOURS[-1] + 1, Run())
    is_dense = distances[:, -1] <= np.sort(distances[:, -1])[int(DENSEST * len(probe))]
    for count in NEIGHBOURS:
        table = contingency(_parts(near[:, : count + 1], is_dense), labels[chosen])
        table = table[table.sum(axis=1) >= LARGE_PART * len(probe)]
        counts = (table >= MINORITY * table.sum(axis=1, keepdims=True)) & (table >= MINORITY * table.sum(axis=0))
        if (counts & (counts.sum(axis=1, keepdims=True) > 1) & (counts.sum(axis=0) > 1)).any():
            return True
    return False

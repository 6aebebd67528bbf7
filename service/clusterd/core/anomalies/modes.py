"""Finds the modes of some rows: the groups of clusters that a real gap parts from each other."""

import numpy as np

from clusterd.core.arrays import Doubles, Indices, Labels, Mask, Points, lengths
from clusterd.core.assignment import assign, packed, tally
from clusterd.core.neighbours import Neighbours, connected_parts
from clusterd.core.run import Run

NEIGHBOURING_CLUSTERS = 8
# Two clusters are apart if their means differ by this many times the sum of their deviations along the line between
# them. The halves of a uniform strip, which is the hardest continuum, reach 1.7.
APART = 2.5
# So few rows have no normal of their own, unless most groups are that small.
FEWEST_MODE_ROWS, MOST_STRAYS = 5, 0.05


def _touching(points: Points, labels: Labels, means: Doubles) -> Indices:
    """(2, pairs): the neighbouring clusters that have no gap between them."""
    k = len(means)
    near = Neighbours(means).nearest(means, min(k, NEIGHBOURING_CLUSTERS + 1), Run())[0]
    pairs = np.unique(np.sort([np.repeat(np.arange(k), near.shape[1]), near.ravel()], axis=0), axis=1)
    lines = means[pairs[1]] - means[pairs[0]]

    deviations = np.zeros(len(lines))  # times the line's length
    for cluster, mean in enumerate(means):
        its_pairs = (pairs == cluster).any(axis=0)
        along = (points.rows[labels == cluster] - mean) @ lines[its_pairs].T
        deviations[its_pairs] += np.sqrt(np.square(along).sum(axis=0) / max(len(along) - 1, 1))
    return pairs[:, lengths(lines) ** 2 <= APART * deviations]


def find_modes(points: Points, labels: Labels, centres: Doubles) -> tuple[Labels, Mask]:
    """Returns each cluster's mode, and which clusters are strays.

    A stray is a few rows on their own, or a cluster without any of these rows. It takes the nearest mode.
    """
    unit = max(float(np.abs(points.rows).max()), 1e-300)
    points, centres = points.with_rows(points.rows.astype(np.float64) / unit), centres / unit
    present, places = np.unique(labels, return_inverse=True)
    labels = places.astype(np.int32)
    totals = tally(points, labels, centres[present], Run())
    groups = connected_parts(len(present), *_touching(points, labels, totals.means()))

    sizes = np.bincount(groups, totals.mass)
    is_stray = sizes < FEWEST_MODE_ROWS
    is_stray &= np.array([sizes[sizes <= size].sum() for size in sizes]) <= MOST_STRAYS * sizes.sum()
    settled = ~is_stray[groups]
    numbers = np.unique(groups[settled], return_inverse=True)[1].astype(np.int32)

    modes = numbers[assign(Points.of(centres).rows, packed(centres[present[settled]]), Run())[0]]
    modes[present[settled]] = numbers
    return modes, ~np.isin(np.arange(len(centres)), present[settled])

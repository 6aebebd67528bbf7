"""Merges neighbouring basins of density unless a valley parts them.

The rows of two basins are projected on the line through their means, where density can be estimated whatever the
number of features. Only the first, small basins are tested so: a large cluster has no one direction to its neighbour.
Two clusters are judged by the mean test along their border, so one vague basin between them does not chain them.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clusterd.core.arrays import Doubles, Floats, Indices, Labels, Points

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Density is estimated at these places from one mean to the other, with a Gaussian kernel of this width.
STATIONS, BANDWIDTH = np.linspace(0, 1, 9, dtype=np.float32), 0.16
# A valley is below this share of the lower end's density, by so many standard errors.
VALLEY_FLOOR, STANDARD_ERRORS = 0.8, 1.0
# A cluster with more of its links to one other is a part of that, whatever a projection shows. Among many features,
# some line parts any two small sets of rows.
MOST_SHARED = 0.15


class _Borders(NamedTuple):
    """Ordered pairs of clusters that have links, each cluster with itself included."""

    firsts: Indices
    seconds: Indices
    links: Doubles
    depths: Doubles  # of the valleys, in standard errors, summed over the links

    def between(self, owners: Indices) -> "_Borders":
        """Returns the borders that are left when each cluster becomes a part of its owner."""
        pairs, places = np.unique(owners[self.firsts] * len(owners) + owners[self.seconds], return_inverse=True)
        firsts, seconds = np.divmod(pairs, len(owners))
        links, depths = (np.bincount(places, values).astype(np.float64) for values in (self.links, self.depths))
        return _Borders(firsts, seconds, links, depths)


def members_of(labels: Labels) -> list[Indices]:
    """Returns the rows of each cluster, without the noise."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels + 1).cumsum())[1:-1]


def _valley_depths(rows: Floats, basins: Labels, firsts: Indices, seconds: Indices) -> Doubles:
    """Returns how deep the valley is between each pair of basins. The pairs are sorted, and come in both orders."""
    groups = members_of(basins)
    means = np.array([rows[members].mean(axis=0, dtype=np.float64) for members in groups], np.float32)
    counts, starts = np.empty((len(firsts), len(STATIONS))), np.searchsorted(firsts, np.arange(len(groups) + 1))
    for basin, members in enumerate(groups):
        pairs = slice(starts[basin], starts[basin + 1])
        lines = means[seconds[pairs]] - means[basin]
        places = (rows[members] - means[basin]) @ lines.T / np.maximum((lines**2).sum(axis=1), 1e-12)
        offsets = np.clip((places[..., None] - STATIONS) / BANDWIDTH, -10, 10)
        counts[pairs] = np.exp(-0.5 * offsets**2).sum(axis=0)

    counts = counts + counts[np.lexsort((firsts, seconds)), ::-1]
    ends, floors = np.minimum(counts[:, 0], counts[:, -1]), counts.min(axis=1)
    # A Poisson count under a Gaussian kernel has a variance of its mean over the root of 2.
    depths: Doubles = (VALLEY_FLOOR * ends - floors) / np.sqrt((ends + floors) / 2**0.5)
    return depths


def _borders(rows: Floats, basins: Labels, links: "csr_array") -> _Borders:
    """Counts the links between basins, in both directions, and measures their valleys."""
    count, (starts, ends) = int(basins.max()) + 1, links.nonzero()
    is_inside = (basins[starts] >= 0) & (basins[ends] >= 0)
    starts, ends = basins[starts[is_inside]].astype(np.intp), basins[ends[is_inside]].astype(np.intp)

    pairs, numbers = np.unique([starts * count + ends, ends * count + starts], return_counts=True)
    firsts, seconds = np.divmod(pairs, count)
    depths = _valley_depths(rows, basins, firsts, seconds)
    return _Borders(firsts, seconds, numbers.astype(np.float64), numbers * depths)


def _next_merges(borders: _Borders, masses: NDArray[Any], min_cluster_size: int) -> tuple[Indices, Indices]:
    """Returns pairs of clusters that should merge, and that are each other's most closely linked such pair."""
    firsts, seconds, links, depths = borders
    shares = links / np.bincount(firsts, links)[firsts]
    is_part = (depths < STANDARD_ERRORS * links) | (shares > MOST_SHARED) | (masses[firsts] < min_cluster_size)
    wanted = np.flatnonzero(is_part & (firsts != seconds))
    wanted = wanted[np.argsort(-shares[wanted], kind="stable")]

    pairs, ranks = np.array([firsts[wanted], seconds[wanted]]), np.arange(len(wanted))
    best = np.full(len(masses), len(wanted))
    np.minimum.at(best, pairs.ravel(), np.tile(ranks, 2))
    parts, wholes = pairs[:, (best[pairs] == ranks).all(axis=0)]
    return parts, wholes


def merge_basins(points: Points, basins: Labels, links: "csr_array", min_cluster_size: int) -> Labels:
    """Labels each row with one basin of its cluster, or -1. `links` is (n, n), and not 0 between neighbours.

    A cluster that is too small joins the one that it has most links with, and is noise if it has none.
    """
    borders, masses = _borders(points.rows, basins, links), np.bincount(basins + 1, points.each_weight())[1:]
    owners = np.arange(len(masses))
    while len((merges := _next_merges(borders, masses, min_cluster_size))[0]):
        step = np.arange(len(masses))
        step[merges[0]] = merges[1]
        owners, borders, masses = step[owners], borders.between(step), np.bincount(step, masses, len(masses))

    return np.append(np.where(masses[owners] >= min_cluster_size, owners, -1), -1).astype(np.int32)[basins]

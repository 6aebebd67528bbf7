"""How far apart clusters stand, in standard deviations along the line between their means."""

import numpy as np

from clusterd.core.arrays import Doubles, Labels, Points
from clusterd.core.assignment import squared_table
from clusterd.core.metrics.silhouette import ClusterMoments
from clusterd.core.run import Run

# Clusters of identical rows have no spread. They count as this far apart, so that the figure stays a number.
FARTHEST = 100.0


def separations(points: Points, labels: Labels, clusters: ClusterMoments) -> Doubles:
    """Returns each cluster's Ashman's D to the cluster that it is least apart from.

    Only the spread towards the other cluster counts, so the figure means the same in any number of features:
    the halves of one Gaussian have 2.6, and the halves of an even spread have 3.5.
    """
    mass, means, variances = clusters
    k, counts = len(means), np.bincount(labels, minlength=len(means))
    squared_gaps = squared_table(means, means, Run())
    freedom = np.maximum(counts - 1, 1)

    # spreads[a, b] is the variance of cluster a along the line to cluster b.
    spreads = np.zeros((k, k))
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1])
    directions = 1 / np.sqrt(np.where(squared_gaps > 0, squared_gaps, np.inf))
    for cluster in np.flatnonzero(counts):
        own = points.part(members[cluster])
        along = (own.rows - means[cluster]) @ ((means - means[cluster]) * directions[cluster, :, None]).T
        spreads[cluster] = own.each_weight() @ along**2 / mass[cluster] * counts[cluster] / freedom[cluster]

    # The means of few rows in many features lie apart by their own error, which is taken off.
    errors = variances / freedom
    signal = np.maximum(squared_gaps - errors - errors[:, None], 0)
    noise = np.maximum((spreads + spreads.T) / 2, signal / FARTHEST**2)
    apart = np.sqrt(np.divide(signal, noise, out=np.zeros((k, k)), where=noise > 0))
    apart[:, counts == 0] = FARTHEST
    np.fill_diagonal(apart, FARTHEST)
    least: Doubles = apart.min(axis=1)
    return least

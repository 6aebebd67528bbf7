"""How compact and how far apart clusters are. An undefined score is None."""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Labels, Points, frozen, lengths
from clusterd.core.assignment import tally
from clusterd.core.kernels.screen import Screen, worst_overlaps
from clusterd.core.metrics.silhouette import ClusterMoments, silhouette
from clusterd.core.run import Run, blocks


class Scores(NamedTuple):
    """The scores of one clustering."""

    silhouette: float | None = None
    silhouette_rows: int = 0
    davies_bouldin: float | None = None
    calinski_harabasz: float | None = None


def measure(points: Points, labels: Labels, means: Doubles, run: Run) -> tuple[ClusterMoments, Doubles]:
    """Returns the clusters' moments, and each one's mean distance to its mean."""
    totals = tally(points, labels, means, run)
    mass = np.maximum(totals.mass, np.finfo(float).tiny)
    variances = np.bincount(labels, points.weigh(totals.squared), len(means)) / mass
    spreads = np.bincount(labels, points.weigh(np.sqrt(totals.squared)), len(means)) / mass
    return ClusterMoments(totals.mass, means, variances), spreads


def davies_bouldin(means: Doubles, spreads: Doubles, run: Run) -> float:
    """Returns the mean, over the clusters, of the worst ratio of two clusters' spreads to the distance between them."""
    screen, worst, rows = Screen.of(means), np.empty(len(means)), frozen(means)
    singles = np.zeros(screen.tiles.facts.shape[1], np.float32)
    singles[: len(means)] = np.minimum(spreads * screen.frame.gain, 1e38)
    parts = blocks(len(means), means.size, most=8)
    run.map(lambda some: worst_overlaps(rows[some], some.start, screen, spreads, singles, worst[some]), parts)
    return float(worst.mean())


def calinski_harabasz(clusters: ClusterMoments, n: int) -> float | None:
    """Returns the variance between clusters over that within them, each per degree of freedom."""
    sizes, means, variances = clusters
    k, within = len(sizes), float(sizes @ variances)
    between = float(sizes @ lengths(means - np.average(means, axis=0, weights=sizes)) ** 2)
    score = between / within * (n - k) / (k - 1) if within else np.inf
    return score if np.isfinite(score) else None


def score(points: Points, labels: Labels, means: Doubles, rng: np.random.Generator, run: Run) -> Scores:
    """Scores a clustering. Every row counts once, as in scikit-learn, so `means` are unweighted."""
    if not 2 <= len(means) < points.n:
        return Scores()
    points = Points.of(points.rows)
    clusters, spreads = measure(points, labels, means, run)
    width, rows = silhouette(points, labels, clusters, rng, run)
    return Scores(width, rows, davies_bouldin(means, spreads, run), calinski_harabasz(clusters, points.n))

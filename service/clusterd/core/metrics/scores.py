"""How compact and how far apart clusters are. An undefined score is None."""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Labels, Points, lengths
from clusterd.core.assignment import squared_table, tally
from clusterd.core.metrics.silhouette import ClusterMoments, silhouette
from clusterd.core.run import Run

TABLE_ROWS = 512


class Scores(NamedTuple):
    silhouette: float | None = None
    silhouette_rows: int = 0
    davies_bouldin: float | None = None
    calinski_harabasz: float | None = None


def measure(points: Points, labels: Labels, means: Doubles, run: Run) -> tuple[ClusterMoments, Doubles]:
    """The clusters' facts, and each one's mean distance to its mean."""
    totals = tally(points, labels, means, run)
    mass = np.maximum(totals.mass, np.finfo(float).tiny)
    variances = np.bincount(labels, points.weigh(totals.squared), len(means)) / mass
    spreads = np.bincount(labels, points.weigh(np.sqrt(totals.squared)), len(means)) / mass
    return ClusterMoments(totals.mass, means, variances), spreads


def davies_bouldin(means: Doubles, spreads: Doubles, run: Run) -> float:
    worst = []
    for start in range(0, len(means), TABLE_ROWS):
        some = slice(start, start + TABLE_ROWS)
        gaps = np.sqrt(squared_table(means[some], means, run))
        worst.append(((spreads[some, None] + spreads) / np.where(gaps > 0, gaps, np.inf)).max(axis=1))
    return float(np.concatenate(worst).mean())


def calinski_harabasz(clusters: ClusterMoments, n: int) -> float | None:
    sizes, means, variances = clusters
    k, within = len(sizes), float(sizes @ variances)
    between = float(sizes @ lengths(means - np.average(means, axis=0, weights=sizes)) ** 2)
    score = between / within * (n - k) / (k - 1) if within else np.inf
    return score if np.isfinite(score) else None


def score(points: Points, labels: Labels, means: Doubles, rng: np.random.Generator, run: Run) -> Scores:
    """Every row counts once, as in scikit-learn. `means` are the unweighted means of the clusters."""
    if not 2 <= len(means) < points.n:
        return Scores()
    points = Points.of(points.rows)
    clusters, spreads = measure(points, labels, means, run)
    width, rows = silhouette(points, labels, clusters, rng, run)
    return Scores(width, rows, davies_bouldin(means, spreads, run), calinski_harabasz(clusters, points.n))

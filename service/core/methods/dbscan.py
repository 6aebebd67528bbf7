"""DBSCAN (Ester et al. 1996) without neighbour lists, so that memory stays linear however large eps is."""

import numpy as np

from service.core.arrays import Doubles, Points
from service.core.metrics import from_chord, to_chord
from service.core.neighbours import Neighbours
from service.core.run import Run
from service.core.spec import Found, Prototypes, Spec

CURVE_ROWS = 2000
MOST_CURVE_NEIGHBOURS = 1000
# Rows drawn evenly have k-distances up to about this many times their median, which is no knee.
EVEN_SPREAD = 1.6


def default_min_samples(points: Points) -> int:
    """Twice the features, as Sander et al. advise; more on large data, where chance clumps are many."""
    return min(max(4, min(2 * points.d, 20), 2 * int(np.log2(points.n)) - 12), max(2, points.n // 3))


def _knee(distances: Doubles) -> float:
    """Of the sorted k-distances: the point farthest below the line between their ends."""
    curve = np.sort(distances[distances > 0])
    if not len(curve):
        return 1.0
    curve = curve[: max(1, int(0.998 * len(curve)))]  # a few outliers would flatten the rest
    depths = np.linspace(curve[0], curve[-1], len(curve)) - curve
    return float(max(curve[depths.argmax()], EVEN_SPREAD * np.median(curve)))


def dbscan(points: Points, spec: Spec, rng: np.random.Generator, run: Run) -> Found:
    """A border row joins its nearest core row, where the original takes whichever it meets first."""
    neighbours = Neighbours(points.rows, spec.metric == "manhattan")
    min_samples = spec.min_samples or default_min_samples(points)
    eps = spec.eps
    if eps is None:
        probe = points.rows[rng.choice(points.n, min(points.n, CURVE_ROWS), replace=False)]
        count = min(max(min_samples, 2), points.n, MOST_CURVE_NEIGHBOURS)
        eps = float(from_chord(np.array(_knee(neighbours.nearest(probe, count, run)[1][:, -1])), spec.metric))
    radius = to_chord(eps, spec.metric)
    is_core = neighbours.are_dense(points.each_weight(), radius, min_samples, run.stage(0, 0.6))
    labels = np.full(points.n, -1, np.int32)
    cores = neighbours.order[is_core[neighbours.order]]
    if len(cores):
        tree = Neighbours(points.rows, spec.metric == "manhattan", cores)
        labels[cores] = tree.groups(radius)
        nearest = tree.nearest(points.rows[~is_core], 1, run, radius)[0][:, 0]
        labels[~is_core] = np.where(nearest < 0, -1, labels[nearest])
    prototypes = Prototypes(points.rows[cores].astype(np.float64), labels[cores], np.full(len(cores), radius))
    return Found(labels, prototypes=prototypes, choices={"eps": eps, "min_samples": min_samples})

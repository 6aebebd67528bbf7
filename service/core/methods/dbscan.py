"""DBSCAN (Ester et al. 1996) without neighbour lists, so that memory stays linear however large eps is."""

import numpy as np

from service.core.arrays import Doubles, Indices, Labels, Points
from service.core.metrics import from_chord, to_chord
from service.core.neighbours import Neighbours
from service.core.run import Run
from service.core.spec import Found, Prototypes, Spec

CURVE_ROWS = 2000
MOST_CURVE_NEIGHBOURS = 1000
# Rows drawn evenly have k-distances up to about this many times their median, which is no knee.
EVEN_SPREAD = 1.6
# Multiples of the knee that are tried, on so many rows. Clusters below a speck's share come and go by chance.
FACTORS, TRIAL_ROWS = [1.2**step for step in range(-1, 5)], 10_000
SPECK, LITTLE_NOISE = 0.002, 0.1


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


def _label(points: Points, tree: Neighbours, radius: float, min_samples: int, run: Run) -> tuple[Labels, Indices]:
    """With the core rows, in a tree's order. A border row joins its nearest, where the original takes any."""
    is_core = tree.are_dense(points.each_weight(), radius, min_samples, run.stage(0, 0.6))
    labels, cores = np.full(points.n, -1, np.int32), tree.order[is_core[tree.order]]
    if len(cores):
        core_tree = Neighbours(points.rows, tree.manhattan, cores)
        labels[cores] = core_tree.groups(radius, run)
        nearest = core_tree.nearest(points.rows[~is_core], 1, run, radius)[0][:, 0]
        labels[~is_core] = np.where(nearest < 0, -1, labels[nearest])
    return labels, cores


def _knee_radius(points: Points, tree: Neighbours, min_samples: int, rng: np.random.Generator, run: Run) -> float:
    probe = points.rows[rng.choice(points.n, min(points.n, CURVE_ROWS), replace=False)]
    count = min(max(min_samples, 2), points.n, MOST_CURVE_NEIGHBOURS)
    return _knee(tree.nearest(probe, count, run)[1][:, -1])


def _steady_factor(points: Points, tree: Neighbours, min_samples: int, rng: np.random.Generator, run: Run) -> float:
    """At the knee, shapes are often still in pieces. How much wider a radius first leaves the clusters as they were."""
    if points.n > TRIAL_ROWS:
        points = points.part(rng.choice(points.n, TRIAL_ROWS, replace=False))
        tree = Neighbours(points.rows, tree.manhattan)
    knee, before, steady = _knee_radius(points, tree, min_samples, rng, run), 0, []
    for factor in FACTORS:
        labels = _label(points, tree, factor * knee, min_samples, run)[0]
        count = int(np.count_nonzero(np.bincount(labels[labels >= 0]) >= SPECK * points.n))
        if count == before > 1:
            if np.mean(labels < 0) < LITTLE_NOISE:
                return factor
            steady.append(factor)
        before = count
    return steady[0] if steady else 1.0


def dbscan(points: Points, spec: Spec, rng: np.random.Generator, run: Run) -> Found:
    tree = Neighbours(points.rows, spec.metric == "manhattan", run=run)
    min_samples, eps = spec.min_samples or default_min_samples(points), spec.eps
    if eps is None:
        factor = _steady_factor(points, tree, min_samples, rng, run.stage(0, 0))
        eps = float(from_chord(np.array(factor * _knee_radius(points, tree, min_samples, rng, run)), spec.metric))
    radius = to_chord(eps, spec.metric)
    labels, cores = _label(points, tree, radius, min_samples, run)
    prototypes = Prototypes(points.rows[cores].astype(np.float64), labels[cores], np.full(len(cores), radius))
    return Found(labels, prototypes=prototypes, choices={"eps": eps, "min_samples": min_samples})

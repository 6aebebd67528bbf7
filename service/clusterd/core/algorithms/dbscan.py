"""DBSCAN (Ester et al. 1996) without neighbour lists, so that memory stays linear however large eps is."""

import numpy as np

from clusterd.core.algorithms.base import ALL_METRICS, Algorithm, FitResult
from clusterd.core.arrays import Doubles, Indices, Labels, Points
from clusterd.core.duplicates import distinct_rows
from clusterd.core.metrics.distances import from_chord, to_chord
from clusterd.core.neighbours import Neighbours
from clusterd.core.options import AlgorithmOptions
from clusterd.core.predictors.nearest_prototype import NearestPrototype, Prototypes
from clusterd.core.resolution import SLACK, Grid, Spread, repetitions, spread_if_coarse
from clusterd.core.run import Run

CURVE_ROWS = 2000
FIRST_ROWS = 16  # unless each of these has a copy, the table was not repeated
MOST_CURVE_NEIGHBOURS = 1000
# Rows drawn evenly have k-distances up to about this many times their median, which is no knee.
EVEN_SPREAD = 1.6
# Multiples of the knee that are tried, on so many rows. Clusters below a speck's share come and go by chance.
FACTORS, TRIAL_ROWS = [1.2**step for step in range(-1, 5)], 10_000
SPECK, LITTLE_NOISE = 0.002, 0.1
MOST_GROWTH = 4  # of min_samples among rounded rows; the time grows with it


def default_min_samples(points: Points) -> int:
    """Returns twice the features, as Sander et al. advise; more on large data, where chance clumps are many."""
    return min(max(4, min(2 * points.d, 20), 2 * int(np.log2(points.n)) - 12), max(2, points.n // 3))


def _knee(distances: Doubles) -> float:
    """Returns the point of the sorted k-distances that is farthest below the line between their ends."""
    curve = np.sort(distances[distances > 0])
    curve = curve[: max(1, int(0.998 * len(curve)))]  # a few outliers would flatten the rest
    depths = np.linspace(curve[0], curve[-1], len(curve)) - curve
    return float(max(curve[depths.argmax()], EVEN_SPREAD * np.median(curve)))


def _label(points: Points, tree: Neighbours, radius: float, min_samples: int, run: Run) -> tuple[Labels, Indices]:
    """Returns the labels, and the core rows in a tree's order. A border row joins its nearest core row."""
    is_core = tree.are_dense(points.each_weight(), radius, min_samples, run.stage(0, 0.6))
    labels, cores = np.full(points.n, -1, np.int32), tree.order[is_core[tree.order]]
    if len(cores):
        core_tree = Neighbours(points.rows, tree.manhattan, cores)
        labels[cores] = core_tree.groups(radius, run)
        # A row at the very radius is judged by its distance, as a prediction will judge it, and not by the square.
        nearest, distances = core_tree.nearest(points.rows[~is_core], 1, run, radius * SLACK)
        labels[~is_core] = np.where(distances[:, 0] > radius, -1, labels[nearest[:, 0]])
    return labels, cores


def _knee_radius(points: Points, tree: Neighbours, min_samples: int, rng: np.random.Generator, run: Run) -> float:
    probe = points.rows[rng.choice(points.n, min(points.n, CURVE_ROWS), replace=False)]
    count = min(max(min_samples, 2), points.n, MOST_CURVE_NEIGHBOURS)
    distances = tree.nearest(probe, count, run)[1][:, -1]
    if np.mean(distances > 0) >= LITTLE_NOISE:
        return _knee(distances) * (1 + 1e-9)  # the knee is some rows' very distance, which rounding must not decide

    # Nearly all rows lie in piles of copies. The few others say nothing of the piles, which are kept apart.
    piles = distinct_rows(probe[distances == 0])[0].rows
    if len(piles) == 1:
        return float(distances[distances > 0].min() / 2) if distances.any() else 1.0
    return float(Neighbours(piles, tree.manhattan).nearest(piles, 2, run)[1][:, 1].min() / 2) or 1.0


def _steady_factor(points: Points, tree: Neighbours, min_samples: int, rng: np.random.Generator, run: Run) -> float:
    """Returns the first multiple of the knee that leaves the clusters as they were; the knee often breaks shapes."""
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


def _default_radius(points: Points, tree: Neighbours, min_samples: int, rng: np.random.Generator, run: Run) -> float:
    factor = _steady_factor(points, tree, min_samples, rng, run.stage(0, 0))
    return factor * _knee_radius(points, tree, min_samples, rng, run)


def _defaults(
    points: Points, tree: Neighbours, options: AlgorithmOptions, rng: np.random.Generator, run: Run
) -> tuple[float, int]:
    """Chooses eps, and min_samples unless that is given. A repeated table is judged by one copy of it."""
    times = 1
    if not options.min_samples and not tree.nearest(points.rows[:FIRST_ROWS], 2, run)[1].any():
        distinct = distinct_rows(points.rows)[0]
        if (times := repetitions(distinct, Grid.of(distinct, options.metric))) > 1:
            points, tree = Points.of(distinct.rows), Neighbours(distinct.rows, tree.manhattan, run=run)

    min_samples = options.min_samples or default_min_samples(points)
    radius = _default_radius(points, tree, min_samples, rng, run)
    return float(from_chord(np.array(radius), options.metric)), times * min_samples


def _fit(points: Points, tree: Neighbours, options: AlgorithmOptions, rng: np.random.Generator, run: Run) -> FitResult:
    if options.eps is None:
        eps, min_samples = _defaults(points, tree, options, rng, run)
    else:
        eps, min_samples = options.eps, options.min_samples or default_min_samples(points)
    radius = to_chord(eps, options.metric)
    labels, cores = _label(points, tree, radius, min_samples, run)
    prototypes = Prototypes(points.rows[cores].astype(np.float64), labels[cores], np.full(len(cores), radius))
    return FitResult(
        labels,
        NearestPrototype.of(prototypes, points, labels, options.metric, run),
        choices={"eps": eps, "min_samples": min_samples},
    )


def _fit_spread(
    points: Points, spread: Spread, options: AlgorithmOptions, rng: np.random.Generator, run: Run
) -> FitResult:
    """Fits rounded rows as spread over their cells. Each cell then stands for new rows that are nearest to it."""
    tree = Neighbours(spread.points.rows, options.metric == "manhattan", run=run)
    min_samples = options.min_samples or default_min_samples(points)
    if not options.min_samples:
        # Density is judged over more of a step, and so by more rows, lest chance in one cell make a cluster.
        knee = _knee_radius(spread.points, tree, min_samples, rng, run)
        growth = (spread.grid.steps().min() / knee) ** 2
        min_samples = min(round(min_samples * np.clip(growth, 1, MOST_GROWTH)), max(2, points.n // 3))
    radius = _default_radius(spread.points, tree, min_samples, rng, run)
    votes = _label(spread.points, tree, radius, min_samples, run)[0]
    labels = spread.grid.by_majority(votes, spread.sources, 1 if points.weighted else min_samples)

    cells = np.empty((len(labels), points.d))
    cells[spread.places] = points.rows
    order, reach = Neighbours(cells, run=run).order, max(radius, spread.grid.diagonal(options.metric))
    prototypes = Prototypes(cells[order], labels[order], np.full(len(cells), reach))
    choices = {"eps": float(from_chord(np.array(radius), options.metric)), "min_samples": min_samples}
    labels = labels[spread.places]
    return FitResult(labels, NearestPrototype.of(prototypes, points, labels, options.metric, run), choices=choices)


def dbscan(points: Points, options: AlgorithmOptions, rng: np.random.Generator, run: Run) -> FitResult:
    """Finds clusters of rows within eps of each other. Without a given eps, rounded rows are spread first."""
    tree = Neighbours(points.rows, options.metric == "manhattan", run=run)
    neighbours = min(options.min_samples or default_min_samples(points), MOST_CURVE_NEIGHBOURS)
    if options.eps is None and (spread := spread_if_coarse(points, max(2, neighbours), options.metric, run, tree)):
        return _fit_spread(points, spread, options, rng, run)
    return _fit(points, tree, options, rng, run)


DBSCAN = Algorithm(
    name="dbscan",
    fit=dbscan,
    options=frozenset({"weights", "eps", "min_samples"}),
    metrics=ALL_METRICS,
    predictor=NearestPrototype,
    noise_remedy="Raise eps, lower min_samples, or use kmeans.",
)

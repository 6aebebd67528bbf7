"""HDBSCAN (Campello, Moulavi and Sander), on distinct rows, so that equal rows cannot get different labels.

Narrow rows get the exact method on a k-d tree. Wide rows get its relative on a graph, which `core.basins` describes.
"""

from typing import NamedTuple, Self

import numpy as np

from clusterd.core.algorithms.base import ALL_METRICS, Algorithm, FitResult
from clusterd.core.arrays import Doubles, Labels, Points
from clusterd.core.basins import basin_clusters, neighbours_needed
from clusterd.core.duplicates import distinct_rows
from clusterd.core.graph import WIDE_FEATURES, neighbour_graph
from clusterd.core.hierarchy import TIE, single_linkage, stable_clusters
from clusterd.core.metrics.distances import Metric
from clusterd.core.neighbours import Neighbours
from clusterd.core.options import AlgorithmOptions
from clusterd.core.predictors.nearest_prototype import NearestPrototype, Prototypes, PrototypeSearch
from clusterd.core.resolution import COARSE_SHARE, Grid, repetitions
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError

# Up to so many features, so many rows are fitted: a k-d tree slows towards quadratic time as rows get wider.
MOST_ROWS = {4: 2_000_000, 8: 300_000, 12: 60_000}
MOST_WIDE_ROWS = 20_000
FEWEST_PER_CLUSTER, SHARE_PER_CLUSTER = 5, 0.01
MOST_SAMPLES = 10
# Fewer distinct rows than these have too few neighbours to average over.
FEWEST_GRAPH_ROWS = 100


def _radius_holding(count: int, masses: Doubles, distances: Doubles) -> Doubles:
    """Finds how far each row's neighbours, nearest first, go until they weigh `count`; or else the last one."""
    short = np.count_nonzero(masses.cumsum(axis=1) < count, axis=1)
    radii: Doubles = distances[np.arange(len(distances)), np.minimum(short, distances.shape[1] - 1)]
    return radii


class _Density(NamedTuple):
    """Distinct rows and how dense each is. The arrays follow the order of the tree."""

    tree: Neighbours
    points: Points
    cores: Doubles
    reaches: Doubles  # the core distances, but at least as far as the next row

    @classmethod
    def of(cls, distinct: Points, min_samples: int, metric: Metric, run: Run) -> Self:
        tree = Neighbours(distinct.rows, metric == "manhattan", run=run)
        points, weights = distinct.part(tree.order), np.asarray(distinct.each_weight(), np.float64)
        has_copies = weights.max() > 1
        count = -(-min_samples // int(weights.min())) + has_copies
        near, distances = tree.nearest(points.rows, min(max(2, count), points.n), run)
        if not has_copies:
            return cls(tree, points, distances[:, min(min_samples, points.n) - 1].copy(), distances[:, -1].copy())

        # Copies of a row are not infinitely dense: they fill the space halfway to the rows around them.
        masses = weights[near]
        cores = _radius_holding(min_samples, masses, distances)
        masses[:, 0] = 0
        room = _radius_holding(min_samples, masses, distances) / 2
        cores = np.where(points.weights > 1, np.maximum(cores, room), cores)
        return cls(tree, points, cores, np.where(cores > 0, cores, distances[:, -1]))

    def clusters(self, min_cluster_size: int, run: Run) -> Labels:
        if self.points.n == 1:
            return np.full(1, -1, np.int32)
        edges = self.tree.spanning_edges(self.cores, run)
        weights = np.asarray(self.points.each_weight(), np.float64)
        labels, tied, births = stable_clusters(single_linkage(*edges, self.cores, weights), min_cluster_size)

        # A row that comes loose just as clusters part is tied between them, and plain distance decides.
        if len(tied):
            members = Neighbours(self.points.rows, self.tree.manhattan, np.flatnonzero(labels >= 0))
            nearest, distances = members.nearest(self.points.rows[tied], 1, run)
            labels[tied] = np.where(distances[:, 0] <= births * (1 + TIE), labels[nearest[:, 0]], -1)
        return labels


def _widest(labels: Labels, reaches: Doubles) -> Doubles:
    """Gives each row the widest reach in its cluster."""
    widest = np.zeros(labels.max() + 2)
    np.maximum.at(widest, labels, reaches)
    return widest[labels]


def _fit_on_tree(
    distinct: Points, grid: Grid, min_cluster_size: int, min_samples: int, metric: Metric, run: Run
) -> tuple[Prototypes, Labels]:
    """Returns the rows as prototypes, and their labels."""
    density = _Density.of(distinct, min_samples, metric, run)
    ranks = np.empty(distinct.n, np.intp)  # each row's place in the tree
    ranks[density.tree.order] = np.arange(distinct.n)
    grid = grid.coarser_than(density.cores[ranks], min_cluster_size)

    if grid.cells:
        spread_rows, sources = grid.spread()
        spread = _Density.of(Points.of(spread_rows), min_samples, metric, run)
        labels = spread.clusters(min_cluster_size, run.stage(0.2, 0.8))
        owners = grid.by_majority(labels, sources[spread.tree.order], min_cluster_size)[density.tree.order]
        reaches = np.maximum(density.reaches, grid.diagonal(metric))
    else:
        owners, reaches = density.clusters(min_cluster_size, run.stage(0.2, 0.8)), density.reaches

    return Prototypes(density.points.rows.astype(np.float64), owners, _widest(owners, reaches)), owners[ranks]


def _fit_on_graph(
    distinct: Points, grid: Grid, min_cluster_size: int, min_samples: int, rng: np.random.Generator, run: Run
) -> tuple[Prototypes, Labels] | None:
    """Returns wide rows as prototypes, and their labels; None if they are so rounded that they need spreading."""
    min_samples = min(-(-min_samples // int(distinct.weights.min())), distinct.n)
    graph = neighbour_graph(distinct.rows, min(neighbours_needed(min_samples), distinct.n), rng, run.stage(0, 0.5))
    cores = graph.distances[:, max(min_samples, 2) - 1]
    if grid.coarser_than(float(np.median(cores)), COARSE_SHARE * grid.copies.sum()).cells:
        return None

    labels = basin_clusters(distinct, graph, min_cluster_size, min_samples, run.stage(0.5, 0.8))
    order = np.argsort(labels, kind="stable")  # rows that lie together are searched quickest
    return Prototypes(distinct.rows[order].astype(np.float64), labels[order], _widest(labels, cores)[order]), labels


def hdbscan(points: Points, options: AlgorithmOptions, rng: np.random.Generator, run: Run) -> FitResult:
    """Finds clusters of any shape and number, and noise.

    A new row takes its nearest row's label, if it is within the widest core distance of that row's cluster.
    """
    if points.n < (needed := max(2, options.min_samples or min(options.min_cluster_size or 2, MOST_SAMPLES))):
        detail = f"hdbscan needs at least {needed} rows here, and has {points.n}. Lower min_samples."
        raise InvalidInputError("invalid_option", detail)

    n = min(points.n, next((rows for d, rows in MOST_ROWS.items() if points.d <= d), MOST_WIDE_ROWS))
    drawn = points.rows if n == points.n else points.rows[np.sort(rng.choice(points.n, n, replace=False))]
    distinct, places = distinct_rows(drawn)
    grid = Grid.of(distinct, options.metric)

    times = repetitions(distinct, grid)
    fewest = max(2, min(times * FEWEST_PER_CLUSTER, points.n // 3))
    size = options.min_cluster_size or max(fewest, int(SHARE_PER_CLUSTER * points.n))
    min_samples = options.min_samples or min(size, times * MOST_SAMPLES)
    choices = {"min_cluster_size": size, "min_samples": min_samples}

    run.require(32 * n * min_samples / times)
    drawn_size = max(2, round(size * n / points.n))
    is_wide = points.d >= WIDE_FEATURES and distinct.n >= FEWEST_GRAPH_ROWS and options.metric != "manhattan"
    on_graph = _fit_on_graph(distinct, grid, drawn_size, min_samples, rng, run) if is_wide else None
    prototypes, labels = on_graph or _fit_on_tree(distinct, grid, drawn_size, min_samples, options.metric, run)

    is_whole = n == points.n
    labels = labels[places] if is_whole else PrototypeSearch(prototypes, options.metric).label(points.rows, run)[0]
    predictor = NearestPrototype.of(prototypes, points, labels, options.metric, run)
    return FitResult(labels, predictor, choices=choices, fitted_rows=None if is_whole else n)


HDBSCAN = Algorithm(
    name="hdbscan",
    fit=hdbscan,
    options=frozenset({"min_samples", "min_cluster_size"}),
    metrics=ALL_METRICS,
    predictor=NearestPrototype,
    noise_remedy="Lower min_cluster_size or min_samples, or use kmeans.",
)

"""Spectral clustering (Ng, Jordan and Weiss) on a graph of landmarks (Chen and Cai).

Each row ties its few nearest landmarks together, so an edge is as strong as the rows between its ends are
many. Small data is its own landmarks. No one number of neighbours suits all shapes, so several are tried, and
the graph with the sharpest gap after its k-th eigenvalue is cut.
"""

from typing import NamedTuple

import numpy as np

from clusterd.core.algorithms.base import Algorithm, FitResult
from clusterd.core.algorithms.kmeans.variants import quick_kmeans
from clusterd.core.arrays import Doubles, Indices, Points, lengths
from clusterd.core.coreset import CoresetSampler
from clusterd.core.duplicates import count_distinct, merge_duplicates
from clusterd.core.neighbours import Neighbours, distance_table
from clusterd.core.options import AlgorithmOptions
from clusterd.core.predictors.nearest_prototype import NearestPrototype, Prototypes, PrototypeSearch
from clusterd.core.resolution import probe, spread_if_coarse
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError

# The graph is a dense matrix of at most this side, which bounds the eigensolver's time and memory.
WHOLE_ROWS, LANDMARKS = 1200, 800
MAX_K = 200
GRAPH_ROWS, SPREAD_ROWS = 100_000, 30_000
NEIGHBOURS = (3, 4, 6, 10, 16)
# The weight of an edge that joins separate parts of the graph, beside a mean degree of 1.
BRIDGE = 1e-4


class _Spectrum(NamedTuple):
    values: Doubles  # of the normalised Laplacian, rising from 0
    vectors: Doubles

    def eigengap(self, k: int) -> float:
        return float(1 - self.values[k - 1] / self.values[k]) if 1 < k < len(self.values) else 0.0


def _bridge(graph: Doubles, gaps: Doubles) -> None:
    """Joins each separate part to its nearest, weakly, until all are one: parts then merge by nearness and size."""
    from scipy.sparse.csgraph import connected_components

    while (found := connected_components(graph > 0, directed=False))[0] > 1:
        count, parts = found
        foreign = np.where(parts[:, None] == parts, np.inf, gaps)
        partners, reach = foreign.argmin(axis=1), foreign.min(axis=1)
        for part in range(count):
            member = np.where(parts == part, reach, np.inf).argmin()
            graph[member, partners[member]] = graph[partners[member], member] = BRIDGE


def _spectrum(near: Indices, distances: Doubles, weights: Doubles, gaps: Doubles, count: int) -> _Spectrum:
    from scipy import linalg, sparse

    ties = np.exp(-2 * (distances / (distances[:, -1:] + 1e-300)) ** 2)
    ties *= (np.sqrt(weights) / ties.sum(axis=1))[:, None]
    starts = np.arange(0, near.size + 1, near.shape[1])
    incidence = sparse.csr_array((ties.ravel(), near.ravel(), starts), (len(near), len(gaps)))
    graph = (incidence.T @ incidence).toarray()
    graph *= len(graph) / graph.sum()
    _bridge(graph, gaps)
    scale = graph.sum(axis=1) ** -0.5
    laplacian = np.eye(len(graph)) - graph * scale * scale[:, None]
    values, vectors = linalg.eigh(laplacian, subset_by_index=(0, min(count, len(graph)) - 1))
    return _Spectrum(np.maximum(values, 1e-14), vectors)


def _landmarks(sample: Points, rng: np.random.Generator, run: Run) -> Doubles:
    """Returns the graph's nodes, in the order of a search tree."""
    if count_distinct(sample.rows, WHOLE_ROWS + 1) <= WHOLE_ROWS:
        landmarks = np.unique(sample.rows, axis=0).astype(np.float64)
    else:
        landmarks = quick_kmeans(sample, LANDMARKS, "fast", rng, run).centres
    return landmarks[Neighbours(landmarks).order]


class Spectra:
    """The work that every k up to `most` shares."""

    def __init__(
        self,
        points: Points,
        most: int,
        options: AlgorithmOptions,
        rng: np.random.Generator,
        run: Run,
        *,
        spreads: bool = True,
    ) -> None:
        if most > MAX_K + 2:
            raise InvalidInputError(
                "invalid_option", f"k={most} is past the limit of {MAX_K} for spectral. Use kmeans."
            )
        self._points, self._options, self._rng = points, options, rng
        # The nearest neighbours of rounded rows may all share one step, which would make each step a cluster.
        spread = spread_if_coarse(probe(points, SPREAD_ROWS), NEIGHBOURS[-1], options.metric, run) if spreads else None
        self._is_spread = spread is not None
        sample = (
            spread.points if spread else CoresetSampler(merge_duplicates(points, rng)[0], rng, run).sample(GRAPH_ROWS)
        )
        self._landmarks = _landmarks(sample, rng, run.stage(0, 0.3))

        reach = min(NEIGHBOURS[-1], len(self._landmarks))
        near, distances = Neighbours(self._landmarks).nearest(sample.rows, reach, run)
        gaps = distance_table(self._landmarks, self._landmarks, False, run)
        weights = np.array(sample.each_weight(), np.float64)
        self._mass = np.bincount(near[:, 0], weights, len(gaps)) + 1e-9 * weights.mean()
        self._spectra = run.map(
            lambda count: _spectrum(near[:, :count], distances[:, :count], weights, gaps, most + 1), NEIGHBOURS
        )

    def cut(self, k: int, run: Run) -> FitResult:
        """Cuts the graph with the sharpest eigengap into k clusters."""
        spectrum = max(self._spectra, key=lambda spectrum: spectrum.eigengap(k))
        vectors = spectrum.vectors[:, :k]
        embedded = Points.of(vectors / np.maximum(lengths(vectors), 1e-300)[:, None], self._mass)
        solution = quick_kmeans(embedded, k, "balanced", self._rng, run)

        prototypes = Prototypes(self._landmarks, solution.labels, np.empty(0))
        labels = PrototypeSearch(prototypes, self._options.metric).label(self._points.rows, run)[0]
        if self._is_spread and not np.bincount(labels, minlength=k).all():  # a cluster was a mere corner of a cell
            return Spectra(self._points, k, self._options, self._rng, run, spreads=False).cut(k, run)
        predictor = NearestPrototype.of(prototypes, self._points, labels, self._options.metric, run)
        return FitResult(labels, predictor, solution.n_iter, solution.converged, eigengap=spectrum.eigengap(k))


def spectral(points: Points, options: AlgorithmOptions, rng: np.random.Generator, run: Run) -> FitResult:
    """Finds k clusters of any shape."""
    return Spectra(points, options.n_clusters, options, rng, run.stage(0, 0.9)).cut(
        options.n_clusters, run.stage(0.9, 1)
    )


SPECTRAL = Algorithm(
    name="spectral",
    fit=spectral,
    options=frozenset({"k", "weights"}),
    predictor=NearestPrototype,
    shared_fit=lambda points, most, options, rng, run: Spectra(points, most, options, rng, run).cut,
)

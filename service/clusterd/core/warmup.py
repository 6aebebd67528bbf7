"""Compiles every kernel, or loads it from the cache, so that no request has to."""

import fcntl
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from itertools import product

import numpy as np

from clusterd.core.algorithms.kmeans.kmeans_1d import kmeans_1d
from clusterd.core.algorithms.kmeans.lloyd import lloyd
from clusterd.core.algorithms.kmeans.minibatch import minibatch
from clusterd.core.algorithms.kmeans.online_clusters import OnlineClusters
from clusterd.core.algorithms.kmeans.search import Budget, climb
from clusterd.core.anomalies.detector import outlier_distances
from clusterd.core.arrays import Points
from clusterd.core.assignment import squared_table, tally
from clusterd.core.descent import Descent
from clusterd.core.duplicates import count_distinct
from clusterd.core.graph import warm_up_graph
from clusterd.core.hierarchy import single_linkage
from clusterd.core.kernels.compiler import CACHE_FOLDER
from clusterd.core.kernels.measure import Measures
from clusterd.core.kernels.medoids import swap_medoids
from clusterd.core.kernels.moments import measure_columns
from clusterd.core.kernels.quantised import Frame, new_strip, quantised
from clusterd.core.kernels.screen import Screen, screen_rows
from clusterd.core.kernels.tiles import panel_of
from clusterd.core.metrics.scores import davies_bouldin
from clusterd.core.metrics.silhouette import silhouettes
from clusterd.core.neighbours import Neighbours, distance_table
from clusterd.core.predictors.nearest_centre import NearestCentre
from clusterd.core.run import Run
from clusterd.core.seeding import Workspace

Precision = type[np.floating]
WarmUpStep = Callable[[Precision], None]
Groups = Mapping[str, Sequence[WarmUpStep]]
PRECISIONS: tuple[Precision, ...] = (np.float32, np.float64)
log = logging.getLogger(__name__)


def _points(precision: Precision) -> Points:
    return Points.of(np.random.default_rng(0).random((64, 2)).astype(precision))


def _predicting(precision: Precision) -> None:
    points, centres = _points(precision), np.eye(2)
    NearestCentre.of(centres, "euclidean").predict(points.rows, Run())
    squared_table(points.rows, centres, Run())
    count_distinct(points.rows, 2)
    measure_columns(points, np.empty((5, 2)))


def _iterating(precision: Precision) -> None:
    points, centres = _points(precision), np.eye(2)
    tally(points, lloyd(points, centres, Descent(2, 0), Run()).labels, centres, Run())
    minibatch(points, centres, 1, 1, Run())


def _searching(precision: Precision) -> None:
    workspace = Workspace.of(_points(precision), precision)
    rng = np.random.default_rng(0)
    climb(workspace, workspace.seed(2, "k-means++", rng)[0], Budget(4, 4, 0.0, 0.0), rng, Run())
    silhouettes(workspace, [np.arange(64, dtype=np.int32) % 2], Run())


def _on_a_line(precision: Precision) -> None:
    kmeans_1d(Points.of(np.arange(4, dtype=precision)[:, None]), 2, 100)


def _neighbouring(precision: Precision) -> None:
    rows = _points(precision).rows
    neighbours = Neighbours(rows)
    neighbours.nearest(rows, 2, Run())
    neighbours.are_dense(np.ones(len(rows)), 0.1, 2, Run())
    neighbours.groups(0.1, Run())
    neighbours.spanning_edges(np.zeros(len(rows)), Run())
    single_linkage(np.array([[0, 1]]), np.ones(1), np.zeros(2), np.ones(2))
    swap_medoids(distance_table(rows, rows, True, Run()), np.ones(len(rows)), np.arange(2), 1)


def _measuring(precision: Precision) -> None:
    measures = Measures(np.ones((1, 2)), np.ones(1), np.arange(2), np.ones((1, 2)), np.ones(1), np.ones(1))
    outlier_distances(_points(precision).rows, np.zeros(64, np.int32), measures, Run())


def _quantising(precision: Precision) -> None:
    rows = _points(precision).rows
    quantised(rows, Frame.around(rows))
    new_strip(Screen.of(np.eye(2)).tiles)


def _screening(precision: Precision) -> None:
    rows = _points(precision).rows
    screen_rows(rows, Screen.of(np.eye(2)), np.empty(len(rows), np.int32), np.empty(len(rows)))
    davies_bouldin(np.eye(2), np.ones(2), Run())


def _streaming(precision: Precision) -> None:
    rows = _points(precision).rows
    frame = Frame.around(rows)
    clusters = OnlineClusters(quantised(rows, frame), frame, np.eye(3, 2), Run(), is_spherical=False)
    clusters.move(clusters.choose(np.arange(len(rows)), np.ones(len(rows))), 1.0)
    clusters.regroup(2)


def _packing(precision: Precision) -> None:
    panel_of(np.eye(2), precision)


def _run(steps: Sequence[WarmUpStep]) -> None:
    for step, precision in product(steps, PRECISIONS):
        try:
            step(precision)
        except Exception:
            if CACHE_FOLDER is None:
                raise
            log.warning("The kernel cache in %s is damaged; compiling again.", CACHE_FOLDER)
            for cached in CACHE_FOLDER.rglob("*.nb[ic]"):
                cached.unlink(missing_ok=True)
            step(precision)


def _try(name: str, steps: Sequence[WarmUpStep]) -> bool:
    """False if another process is at it."""
    with (CACHE_FOLDER / f"{name}.lock").open("w") if CACHE_FOLDER else nullcontext() as lock:
        try:
            if lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        _run(steps)
    return True


def warm_up() -> None:
    """Processes that start together share the work: each takes whichever group is free, and loads the others."""
    for waiting in (SHARED, GROUPS):
        while waiting := {name: steps for name, steps in waiting.items() if not _try(name, steps)}:
            time.sleep(0.02)


# Two processes that cache one kernel at once can garble its index, so each kernel belongs to one group's lock.
SHARED: Groups = {"shared": [_packing], "bytes": [_quantising]}
GROUPS: Groups = {
    "search": [_searching],
    "passes": [_predicting, _iterating],
    "online": [_streaming],
    "screen": [_screening],
    "neighbours": [_neighbouring],
    "graph": [warm_up_graph],
    "line": [_on_a_line, _measuring],
}

"""Splits the cluster of most inertia in two until there are k, so that coarser levels come with the result."""

import heapq

import numpy as np

from clusterd.core.algorithms.base import Algorithm, FitResult
from clusterd.core.algorithms.kmeans.lloyd import lloyd
from clusterd.core.algorithms.kmeans.pipeline import kmeans
from clusterd.core.algorithms.kmeans.variants import plan_of, result_of
from clusterd.core.arrays import Points
from clusterd.core.assignment import tally
from clusterd.core.duplicates import count_distinct
from clusterd.core.options import AlgorithmOptions
from clusterd.core.run import Run


def bisecting(points: Points, options: AlgorithmOptions, rng: np.random.Generator, run: Run) -> FitResult:
    """Splits clusters until there are k, then settles them by Lloyd's iteration, which mends early cuts."""
    centres = np.repeat(points.rows[:1].astype(np.float64), options.n_clusters, axis=0)
    splits = np.empty(options.n_clusters - 1, np.intp)
    leaves = [(0.0, 0, np.arange(points.n))]

    for new in range(1, options.n_clusters):
        _, old, rows = heapq.heappop(leaves)
        while count_distinct((part := points.part(rows)).rows, 2) < 2:
            _, old, rows = heapq.heappop(leaves)
        done = 0.9 * new / options.n_clusters
        halves = kmeans(part, plan_of(part, options, 2), rng, run.stage(done, done))
        inertias = np.bincount(halves.labels, part.weigh(tally(part, halves.labels, halves.centres, run).squared))
        centres[[old, new]], splits[new - 1] = halves.centres, old
        for half, cluster in enumerate((old, new)):
            heapq.heappush(leaves, (-float(inertias[half]), cluster, rows[halves.labels == half]))

    plan = plan_of(points, options, options.n_clusters)
    return result_of(plan, lloyd(points, centres, plan.descent, run.stage(0.9, 1)), options.metric)._replace(
        splits=splits
    )


BISECTING = Algorithm(
    name="bisecting",
    fit=bisecting,
    options=frozenset({"k", "weights", "effort", "n_init", "max_iter", "tol", "time_limit"}),
)

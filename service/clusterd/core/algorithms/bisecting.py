"""Splits the cluster of most inertia in two until there are k, so that coarser levels come with the result."""

import heapq

import numpy as np

from clusterd.core.algorithms.base import FitResult, Spec
from clusterd.core.algorithms.kmeans.lloyd import lloyd
from clusterd.core.algorithms.kmeans.pipeline import kmeans
from clusterd.core.algorithms.kmeans.variants import found_by, plan_of
from clusterd.core.arrays import Points
from clusterd.core.assignment import tally
from clusterd.core.duplicates import count_distinct
from clusterd.core.run import Run


def bisecting(points: Points, spec: Spec, rng: np.random.Generator, run: Run) -> FitResult:
    """Lloyd's iteration then settles the leaves, which mends early cuts and puts each row with its nearest centre."""
    assert spec.k is not None
    centres = np.repeat(points.rows[:1].astype(np.float64), spec.k, axis=0)
    splits = np.empty(spec.k - 1, np.intp)
    leaves = [(0.0, 0, np.arange(points.n))]
    for new in range(1, spec.k):
        _, old, rows = heapq.heappop(leaves)
        while count_distinct((part := points.part(rows)).rows, 2) < 2:
            _, old, rows = heapq.heappop(leaves)
        done = 0.9 * new / spec.k
        halves = kmeans(part, plan_of(part, spec, 2), rng, run.stage(done, done))
        inertias = np.bincount(halves.labels, part.weigh(tally(part, halves.labels, halves.centres, run).squared))
        centres[[old, new]], splits[new - 1] = halves.centres, old
        for half, cluster in enumerate((old, new)):
            heapq.heappush(leaves, (-float(inertias[half]), cluster, rows[halves.labels == half]))
    plan = plan_of(points, spec, spec.k)
    return found_by(plan, lloyd(points, centres, plan.descent, run.stage(0.9, 1)), spec.metric)._replace(splits=splits)

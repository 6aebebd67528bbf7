"""The way into k-selection: settles the range of k, and which cells to judge by."""

import numpy as np

from clusterd.core.algorithms.base import Spec
from clusterd.core.arrays import Points
from clusterd.core.feasibility import feasible_ks
from clusterd.core.run import Run
from clusterd.core.selection.measured import select_by_measurements
from clusterd.core.selection.survey import LADDER, Selection, explore

USUAL_K_MAX, MAX_K = 10, 512


def select_k(
    points: Points, spec: Spec, k_min: int, k_max: int | None, rng: np.random.Generator, run: Run
) -> Selection:
    """Weights must be positive, and there must be at least `k_min` distinct rows."""
    feasible = feasible_ks(points.n, spec.min_size, spec.max_size, range(k_min, (k_max or MAX_K) + 1))
    ks = range(feasible.start, min(k_max or max(USUAL_K_MAX, feasible.start + 4), feasible[-1]) + 1)
    most = min(feasible[-1], LADDER[-1])
    if spec.measured:
        return select_by_measurements(points, spec, spec.measured, ks, most, rng, run)
    return explore(points, spec, ks, most, rng, run).selection

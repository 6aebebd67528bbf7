"""The way into k-selection: settles the range of k, and which cells to judge by."""

import numpy as np

from clusterd.core.algorithms.base import Estimator
from clusterd.core.arrays import Points
from clusterd.core.feasibility import feasible_ks, require_distinct
from clusterd.core.options import MAX_SWEEP_K
from clusterd.core.rescaling import RescaledData
from clusterd.core.run import Run, serial_blas
from clusterd.core.selection.measured import Measured, select_by_measurements
from clusterd.core.selection.survey import LADDER, Selection, explore

USUAL_K_MAX = 10


def select_k(points: Points, estimator: Estimator, run: Run, measured: Measured | None = None) -> Selection:
    """Sweeps k and recommends a value. With `measured`, it goes by those cells."""
    options = estimator.options
    k_min, k_max = options.k_min, options.k_max
    require_distinct(points, k_min, options.metric, "k_min")
    data = RescaledData.of(points)
    if measured and measured.rows is not None and data.active is not data.every:
        measured = measured._replace(rows=measured.rows[data.every.weights > 0])

    feasible = feasible_ks(data.active.n, options.min_size, options.max_size, range(k_min, (k_max or MAX_SWEEP_K) + 1))
    ks = range(feasible.start, min(k_max or max(USUAL_K_MAX, feasible.start + 4), feasible[-1]) + 1)
    most, rng = min(feasible[-1], LADDER[-1]), np.random.default_rng(options.seed)
    with serial_blas():
        if measured:
            selection = select_by_measurements(data.active, estimator, measured, ks, most, rng, run)
        else:
            selection = explore(data.active, estimator, ks, most, rng, run).selection()
    return selection._replace(scores=[row._replace(inertia=data.inertia(row.inertia)) for row in selection.scores])

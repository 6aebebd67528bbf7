"""Sweeps a range of k, and widens it while the evidence points higher."""

from typing import NamedTuple

import numpy as np

from service.core.arrays import Points
from service.core.run import Run
from service.core.selection.evidence import Evidence, Study, is_plain_kmeans
from service.core.selection.verdict import Verdict, higher_k, judge
from service.core.spec import Spec
from service.core.taming import feasible_ks

USUAL_K_MAX = 10
# Past the usual range these values are probed first; all are tried only up to just beyond the most promising.
LADDER = (13, 17, 22, 28, 36, 46, 60, 77, 100, 128)
# The range does not grow by itself to clusters of fewer distinct rows: it would only find the data's rounding.
FEWEST_ROWS_PER_CLUSTER = 6
MAX_K = 512


class Selection(NamedTuple):
    verdict: Verdict
    scores: list[Evidence]
    sampled_rows: int
    silhouette_rows: int


def select_k(
    points: Points, spec: Spec, k_min: int, k_max: int | None, rng: np.random.Generator, run: Run
) -> Selection:
    """Weights must be positive, and there must be at least `k_min` distinct rows."""
    feasible = feasible_ks(points.n, spec.min_size, spec.max_size, range(k_min, (k_max or MAX_K) + 1))
    k_min = feasible.start
    top = usual = min(k_max or max(USUAL_K_MAX, k_min + 4), feasible[-1])
    study = Study(points, spec, top + 2, rng, run)
    # With a centre for every row no score is defined.
    highest = max(min(k_min, study.distinct), min(study.distinct, points.n - 1))
    k_min = min(k_min, highest)

    def sweep(top: int, run: Run) -> list[Evidence]:
        """With neighbours beyond both ends, to see a knee there."""
        return study.examine(sorted({1, *range(max(1, k_min - 1), min(top + 2, highest) + 1)}), run)

    rows = sweep(top, run.stage(0, 0.3 if k_max is None else 1))
    ladder = [k for k in LADDER if top < k <= study.distinct // FEWEST_ROWS_PER_CLUSTER]
    if k_max is None and is_plain_kmeans(spec) and ladder and not run.expired:
        promising = higher_k([row for row in rows if row.k <= top], study.examine(ladder, run.stage(0.3, 0.6)))
        if promising:
            top = next((k for k in LADDER if k > promising), promising)
            rows = sweep(top, run.stage(0.6, 1))
    allowed = range(k_min, min(top, highest) + 1)
    return Selection(
        judge(rows, allowed, usual), [row for row in rows if row.k in allowed], study.sample.n, study.silhouette_rows
    )

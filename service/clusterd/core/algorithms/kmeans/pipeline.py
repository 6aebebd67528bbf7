"""The default k-means: search hard where that is cheap, then let ever more of the data correct the result.

    all rows -> distinct rows -> a narrow view of them -> a weighted sample: search here
    all rows <- Lloyd         <- mini-batches          <- best centres

Every step passes small or narrow data through unchanged. Work is counted, never timed, so a seed repeats.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clusterd.core.algorithms.kmeans.kmeans_1d import kmeans_1d
from clusterd.core.algorithms.kmeans.lloyd import Solution, lloyd
from clusterd.core.algorithms.kmeans.minibatch import minibatch
from clusterd.core.algorithms.kmeans.projection import narrow
from clusterd.core.algorithms.kmeans.search import Budget, search
from clusterd.core.arrays import Doubles, Points
from clusterd.core.assignment import row_work
from clusterd.core.coreset import CoresetSampler
from clusterd.core.descent import Descent
from clusterd.core.duplicates import merge_duplicates
from clusterd.core.options import EffortName
from clusterd.core.run import Run
from clusterd.core.seeding import Init, seed_centres


@dataclass(frozen=True)
class Effort:
    """Work is in multiply-adds, of which a core does about 5e7 a millisecond."""

    chains: int
    small_work: float  # a chain's allowance on small data, where the true optimum is within reach
    passes_per_centre: int  # more than this finds nothing new
    full_passes: float  # a chain's allowance on large data, in passes over all rows
    sample_per_centre: int
    sample_share: float
    epochs: float  # of mini-batches...
    steps: int  # ...in so many steps
    line_cells: int  # the size of the dynamic programme for one feature
    tol: float


EFFORTS: dict[EffortName, Effort] = {
    "fast": Effort(1, 2e7, 10, 0.05, 12, 1 / 512, 1.2, 16, 10**5, 1e-2),
    "balanced": Effort(2, 6e8, 100, 1, 24, 1 / 64, 3, 60, 10**6, 3e-4),
    "thorough": Effort(4, 2e10, 1500, 16, 256, 1 / 16, 20, 200, 5 * 10**7, 1e-6),
}
SEEDING_ROWS = 16_384
SMALL_ROWS, SMALL_CELLS = 1000, 20_000
# A sample is sized for this many centres more than it gets, so that it is never tiny.
SPARE_CENTRES = 80
MIN_PASSES = 8
# Relocating centres pays most in few dimensions; at this many, the allowance is twice that of wide rows.
NARROW = 16
# Data whose pass costs less than this gets more epochs in proportion.
CHEAP_PASS = 1.5e7
SLOW_CENTRES = 200
MOST_FREE_EPOCHS, FREE_EPOCH_WIDTH = 6, 2500


@dataclass(frozen=True)
class Plan:
    k: int
    init: Init
    n_init: int
    max_iter: int
    tol: float
    effort: Effort
    spherical: bool = False
    history: bool = False

    @property
    def descent(self) -> Descent:
        return Descent(self.max_iter, self.tol, self.spherical, self.history)


Solver = Callable[[Points, Plan, np.random.Generator, Run], Solution]


def default_tol(effort: Effort, n: int, d: int, k: int) -> float:
    """0 where a pass is nearly free: going on until nothing moves makes each centre the exact mean of its rows."""
    return 0.0 if 100 * n * row_work(d, k) < effort.small_work else effort.tol


def restarts(points: Points, plan: Plan, rng: np.random.Generator, run: Run) -> Solution:
    """The textbook: the best of `n_init` runs of Lloyd's iteration."""
    sampler, best = CoresetSampler(points, rng, run), None
    for start in range(plan.n_init):
        if best and run.expired:
            break
        centres = plan.init
        if isinstance(centres, str):
            centres = seed_centres(sampler.sample(max(SEEDING_ROWS, 16 * plan.k)), plan.k, centres, rng)
        solution = lloyd(points, centres, plan.descent, run.stage(start / plan.n_init, (start + 1) / plan.n_init))
        best = solution if best is None or solution.inertia < best.inertia else best
    assert best is not None
    return best


def kmeans(points: Points, plan: Plan, rng: np.random.Generator, run: Run) -> Solution:
    """Weights must be positive, and there must be at least k distinct rows."""
    distinct, copies = merge_duplicates(points, rng)
    if points.d == 1:
        centres = kmeans_1d(distinct, plan.k, plan.effort.line_cells)
    else:
        centres = _best_centres(distinct, plan, rng, run.stage(0, 0.8))
    solution = lloyd(distinct, centres, plan.descent, run.stage(0.8, 1))
    return solution._replace(labels=solution.labels[copies])


def _best_centres(points: Points, plan: Plan, rng: np.random.Generator, run: Run) -> Doubles:
    k, effort = plan.k, plan.effort
    sampler = CoresetSampler(points, rng, run)
    projection = narrow(sampler, k, rng, run) if isinstance(plan.init, str) else None
    view = projection.view if projection else points

    # Narrow rows are cheap, and there it takes more of them to see which regions deserve a centre.
    per_centre = effort.sample_per_centre * (k + max(SPARE_CENTRES, min(k * NARROW // points.d, points.n // 200)))
    sample = sampler.sample(max(per_centre, int(effort.sample_share * view.n)), view)
    centres = search(sample, k, plan.init, plan.n_init, _allowance(points, sample, plan), rng, run.stage(0, 0.5))
    if sample.n < view.n:
        steps = min(effort.steps, effort.steps // 3 + k)
        centres = minibatch(view, centres, _epochs(points, view, plan), steps, run.stage(0.5, 0.9))
    return projection.lift(centres, run) if projection else centres


def _epochs(points: Points, view: Points, plan: Plan) -> float:
    usual = plan.effort.epochs * (1 + CHEAP_PASS / (view.n * row_work(view.d, plan.k)))
    if points.d <= NARROW / 2:  # many centres in few features settle slowly
        return usual * (1 + min(plan.k / SLOW_CENTRES, 1))
    # Beside the last pass, which is at full width, epochs in a much narrower view cost next to nothing.
    return max(usual, min(MOST_FREE_EPOCHS, plan.k * points.d / view.d / FREE_EPOCH_WIDTH))


def _allowance(points: Points, sample: Points, plan: Plan) -> Budget:
    effort = plan.effort
    smallness = min(1, SMALL_ROWS / points.n, SMALL_CELLS / (points.n * sample.d))
    small = effort.small_work * smallness / (sample.n * row_work(sample.d, plan.k))
    large = effort.full_passes * (1 + NARROW / points.d) * points.n / sample.n
    passes = max(MIN_PASSES, min(int(small + large), effort.passes_per_centre * plan.k))
    # A centre in the wrong place costs about 1/k of the inertia. Fitting a sample closely would be wasted.
    return Budget(passes, 2 * passes + 8, max(0.7 / plan.k, 0.007), 1e-3 if sample.n < points.n else effort.tol / 10)

"""The default k-means: search hard where that is cheap, then let ever more of the data correct the result.

    all rows -> distinct rows -> a narrow view of them -> a weighted sample: search here
    all rows <- Lloyd         <- mini-batches          <- best centres

On wide rows that no narrow view shows well, and for very many centres, an online search in 8 bits takes the place
of the sample and the mini-batches.

Every step passes small or narrow data through unchanged. Work is counted, never timed, so a seed repeats.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from clusterd.core.algorithms.kmeans.kmeans_1d import kmeans_1d
from clusterd.core.algorithms.kmeans.lloyd import Solution, lloyd
from clusterd.core.algorithms.kmeans.minibatch import minibatch
from clusterd.core.algorithms.kmeans.online import Schedule, search_online
from clusterd.core.algorithms.kmeans.projection import is_low_rank, narrow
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
    online: Schedule
    online_work: float  # the online search wins where a pass costs at least this
    tol: float


EFFORTS: dict[EffortName, Effort] = {
    "fast": Effort(
        chains=1,
        small_work=2e7,
        passes_per_centre=10,
        full_passes=0.05,
        sample_per_centre=12,
        sample_share=1 / 512,
        epochs=1.2,
        steps=16,
        line_cells=10**5,
        online=Schedule(epochs=1, steps=12, surplus=0.3),
        online_work=1e9,
        tol=1e-2,
    ),
    "balanced": Effort(
        chains=2,
        small_work=6e8,
        passes_per_centre=100,
        full_passes=1,
        sample_per_centre=24,
        sample_share=1 / 64,
        epochs=3,
        steps=60,
        line_cells=10**6,
        online=Schedule(epochs=2.5, steps=32, surplus=1.3),
        online_work=5e7,
        tol=3e-4,
    ),
    "thorough": Effort(
        chains=4,
        small_work=2e10,
        passes_per_centre=1500,
        full_passes=16,
        sample_per_centre=256,
        sample_share=1 / 16,
        epochs=20,
        steps=200,
        line_cells=5 * 10**7,
        online=Schedule(epochs=16, steps=200, surplus=3),
        online_work=5e7,
        tol=1e-6,
    ),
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
# The online search wins from so many features and centres.
ONLINE_FEATURES, ONLINE_CENTRES = 64, 16
# In a narrow view it wins only with many centres, for a sample's search grows with k². Epochs there are cheap.
MANY_CENTRES, VIEW_EPOCHS = 512, 2.4
# Clusters of fewer rows than this get a looser tolerance.
FEW_ROWS, MOST_LOOSENING = 50, 20


@dataclass(frozen=True)
class Plan:
    """What a fit is asked for, with every default resolved."""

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
    """Returns the effort's tolerance; 0 where a pass is nearly free, so that each centre is its rows' exact mean."""
    if 100 * n * row_work(d, k) < effort.small_work:
        return 0.0
    # In a cluster of a few wide rows, a single row's move is a large step, and the last such steps cost whole passes.
    is_fine_grained = d >= ONLINE_FEATURES and k >= MANY_CENTRES
    return effort.tol * (int(np.clip((FEW_ROWS * k / n) ** 2, 1, MOST_LOOSENING)) if is_fine_grained else 1)


def restarts(points: Points, plan: Plan, rng: np.random.Generator, run: Run) -> Solution:
    """Returns the best of `n_init` runs of Lloyd's iteration, as the textbook has it."""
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
    """Searches for centres, and finishes with Lloyd's iteration. It needs positive weights and k distinct rows."""
    distinct, copies = merge_duplicates(points, rng)
    if points.d == 1:
        centres = kmeans_1d(distinct, plan.k, plan.effort.line_cells)
    else:
        centres = _best_centres(distinct, plan, rng, run.stage(0, 0.8))
    solution = lloyd(distinct, centres, plan.descent, run.stage(0.8, 1), is_searched=True)
    return solution._replace(labels=solution.labels[copies])


def _best_centres(points: Points, plan: Plan, rng: np.random.Generator, run: Run) -> Doubles:
    k, schedule = plan.k, plan.effort.online._replace(tol=plan.tol)
    is_wide = points.d >= ONLINE_FEATURES and k >= ONLINE_CENTRES and points.rows.size * k >= plan.effort.online_work
    is_full_rank = is_wide and not is_low_rank(points, k, rng)
    if is_full_rank and (centres := _online(points, plan, schedule, rng, run)) is not None:
        return centres

    sampler = CoresetSampler(points, rng, run)
    subspace = narrow(sampler, k, rng, run) if isinstance(plan.init, str) else None
    view, centres = subspace.view if subspace else points, None
    if is_wide and not is_full_rank and k >= MANY_CENTRES:
        longer = schedule._replace(epochs=schedule.epochs * VIEW_EPOCHS)
        centres = _online(view, replace(plan, spherical=plan.spherical and not subspace), longer, rng, run)
    if centres is None:
        centres = _from_sample(sampler, view, plan, rng, run)
    return subspace.lift(centres, run) if subspace else centres


def _online(points: Points, plan: Plan, schedule: Schedule, rng: np.random.Generator, run: Run) -> Doubles | None:
    """Returns None if 8 bits are too coarse. One search stands for the effort's chains; more starts repeat it."""
    best, lowest, repeats = None, np.inf, -(-plan.n_init // plan.effort.chains)
    for repeat in range(repeats):
        stage = run.stage(repeat / repeats, (repeat + 1) / repeats)
        if found := search_online(points, plan.k, plan.init, schedule, rng, stage, is_spherical=plan.spherical):
            best, lowest = found if found[1] <= lowest else (best, lowest)
        if not found or run.expired:
            break
    return best


def _from_sample(sampler: CoresetSampler, view: Points, plan: Plan, rng: np.random.Generator, run: Run) -> Doubles:
    """Searches a weighted sample of the view, and lets mini-batches of all its rows correct the result."""
    points, k, effort = sampler.points, plan.k, plan.effort

    # Narrow rows are cheap, and there it takes more of them to see which regions deserve a centre.
    per_centre = effort.sample_per_centre * (k + max(SPARE_CENTRES, min(k * NARROW // points.d, points.n // 200)))
    sample = sampler.sample(max(per_centre, int(effort.sample_share * view.n)), view)
    centres = search(sample, k, plan.init, plan.n_init, _allowance(points, sample, plan), rng, run.stage(0, 0.5))
    if sample.n == view.n:
        return centres
    steps = min(effort.steps, effort.steps // 3 + k)
    return minibatch(view, centres, _epochs(points, view, plan), steps, run.stage(0.5, 0.9))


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
    return Budget(
        passes=passes,
        most=2 * passes + 8,
        worthwhile=max(0.7 / plan.k, 0.007),
        tol=1e-3 if sample.n < points.n else effort.tol / 10,
    )

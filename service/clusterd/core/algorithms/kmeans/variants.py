"""The algorithms `kmeans` and `lloyd`, with trimming or size limits around either."""

from dataclasses import replace

import numpy as np

from clusterd.core.algorithms.base import Algorithm, FitResult, KMeansTraits, Size, pairwise_work
from clusterd.core.algorithms.kmeans.lloyd import Solution
from clusterd.core.algorithms.kmeans.pipeline import EFFORTS, Plan, Solver, default_tol, kmeans, restarts
from clusterd.core.algorithms.kmeans.size_limits import within_sizes
from clusterd.core.algorithms.kmeans.trimmed import trimmed
from clusterd.core.arrays import Points
from clusterd.core.assignment import squared_table
from clusterd.core.descent import Step
from clusterd.core.metrics.agreement import best_pairs
from clusterd.core.metrics.distances import Metric
from clusterd.core.options import AlgorithmOptions, EffortName
from clusterd.core.predictors.nearest_centre import NearestCentre
from clusterd.core.run import Run

LLOYD_STARTS = 10
# About how many passes over the rows one start makes, and how many fits a sweep over k is worth.
SEARCH_PASSES: dict[EffortName, int] = {"fast": 10, "balanced": 40, "thorough": 10**6}
LLOYD_PASSES, FITS_IN_SWEEP = 100, 10


def plan_of(points: Points, options: AlgorithmOptions, k: int) -> Plan:
    """Returns the plan of the default search for k clusters of these rows."""
    effort = EFFORTS[options.effort]
    return Plan(
        k=k,
        init=options.start,
        n_init=options.n_init or effort.chains,
        max_iter=options.max_iter,
        tol=default_tol(effort, points.n, points.d, k) if options.tol is None else options.tol,
        effort=effort,
        spherical=options.is_spherical,
        history=options.history,
    )


def quick_kmeans(points: Points, k: int, effort: EffortName, rng: np.random.Generator, run: Run) -> Solution:
    """Runs the default search with its default options, as one step of some other method."""
    return kmeans(points, plan_of(points, AlgorithmOptions(effort=effort), k), rng, run)


def result_of(plan: Plan, solution: Solution, metric: Metric) -> FitResult:
    """Returns a solution as what its algorithm found."""
    return FitResult(
        solution.labels,
        NearestCentre.of(solution.centres, metric),
        n_iter=solution.n_iter,
        converged=solution.converged,
        choices={"n_init": plan.n_init, "tol": plan.tol},
        trace=solution.trace,
    )


def _search_with_history(points: Points, plan: Plan, rng: np.random.Generator, run: Run) -> Solution:
    """A search has no one path to show. So its history is Lloyd's descent from the first start, then the result."""
    solution = kmeans(points, plan, rng, run)
    descent = restarts(points, replace(plan, n_init=1), rng.spawn(1)[0], run.stage(1, 1))

    order = best_pairs(-squared_table(solution.centres, descent.centres, run))[1]
    worse = [step for step in descent.trace if step.inertia > solution.inertia * (1 + 1e-9)]
    steps = [Step(inertia, centres if centres is None else centres[order]) for inertia, centres in worse]
    return solution._replace(trace=[*steps, Step(solution.inertia, solution.centres)])


def _constrained(
    solve: Solver, points: Points, plan: Plan, options: AlgorithmOptions, rng: np.random.Generator, run: Run
) -> FitResult:
    if options.trim:
        solution = trimmed(solve, points, plan, options.trim, rng, run)
    elif options.has_size_limits:
        solution = within_sizes(solve, points, plan, options.min_size or 1, options.max_size or points.n, rng, run)
    else:
        solution = solve(points, plan, rng, run)
    return result_of(plan, solution, options.metric)


def _fit_kmeans(points: Points, options: AlgorithmOptions, rng: np.random.Generator, run: Run) -> FitResult:
    needs_path = options.history and not (options.trim or options.has_size_limits)
    plan = plan_of(points, options, options.n_clusters)
    return _constrained(_search_with_history if needs_path else kmeans, points, plan, options, rng, run)


def _fit_lloyd(points: Points, options: AlgorithmOptions, rng: np.random.Generator, run: Run) -> FitResult:
    starts = options.n_init or (LLOYD_STARTS if isinstance(options.init, str) else 1)
    plan = replace(plan_of(points, options, options.n_clusters), n_init=starts, tol=options.tol or 0.0)
    return _constrained(restarts, points, plan, options, rng, run)


def _work(passes: float, size: Size, options: AlgorithmOptions) -> float:
    if options.trim or options.has_size_limits:
        return pairwise_work(size, options)
    return passes * size.n * (size.d + 20) * (size.k + 10)


def _kmeans_work(size: Size, options: AlgorithmOptions) -> float:
    fits = (options.n_init or 1) * (FITS_IN_SWEEP if size.sweeps_k else 1)
    return _work(SEARCH_PASSES[options.effort] * fits, size, options)


def _lloyd_work(size: Size, options: AlgorithmOptions) -> float:
    return _work(LLOYD_PASSES * (options.n_init or LLOYD_STARTS), size, options)


def _memory(size: Size, options: AlgorithmOptions) -> float:
    """Size limits keep a table of each row's cost in each cluster, for every start that is under way."""
    starts = min(size.threads, options.n_init or EFFORTS[options.effort].chains)
    return 32 * size.n * size.k * starts if options.has_size_limits else 0


_OPTIONS = frozenset(
    {"k", "weights", "init", "n_init", "max_iter", "tol", "time_limit", "trim", "min_size", "max_size", "history"}
)
KMEANS = Algorithm(
    name="kmeans",
    fit=_fit_kmeans,
    options=_OPTIONS | {"effort"},
    work=_kmeans_work,
    memory=_memory,
    kmeans=KMeansTraits(is_textbook=False, dask_tol=3e-4),
)
LLOYD = Algorithm(
    name="lloyd",
    fit=_fit_lloyd,
    options=_OPTIONS,
    work=_lloyd_work,
    memory=_memory,
    kmeans=KMeansTraits(is_textbook=True, dask_tol=0.0),
)

"""`kmeans` and `lloyd`, with trimming or size limits around either."""

from dataclasses import replace

import numpy as np

from clusterd.core.algorithms.base import FitResult, Spec
from clusterd.core.algorithms.kmeans.lloyd import Solution, Step
from clusterd.core.algorithms.kmeans.pipeline import EFFORTS, Plan, default_tol, kmeans, restarts
from clusterd.core.algorithms.kmeans.size_limits import within_sizes
from clusterd.core.algorithms.kmeans.trimmed import trimmed
from clusterd.core.arrays import Points
from clusterd.core.assignment import squared_table
from clusterd.core.metrics.agreement import best_pairs
from clusterd.core.metrics.distances import Metric
from clusterd.core.predictors.nearest_centre import NearestCentre
from clusterd.core.run import Run

LLOYD_STARTS = 10


def plan_of(points: Points, spec: Spec, k: int) -> Plan:
    effort = EFFORTS[spec.effort]
    if spec.algorithm == "lloyd":
        starts, tol = LLOYD_STARTS if isinstance(spec.init, str) else 1, 0.0
    else:
        starts, tol = effort.chains, default_tol(effort, points.n, points.d, k)
    tol = tol if spec.tol is None else spec.tol
    return Plan(k, spec.init, spec.n_init or starts, spec.max_iter, tol, effort, spec.is_spherical, spec.history)


def found_by(plan: Plan, solution: Solution, metric: Metric) -> FitResult:
    return FitResult(
        solution.labels,
        NearestCentre.of(solution.centres, metric),
        n_iter=solution.n_iter,
        converged=solution.converged,
        choices={"n_init": plan.n_init, "tol": plan.tol},
        trace=solution.trace,
    )


def _with_descent(points: Points, plan: Plan, solution: Solution, rng: np.random.Generator, run: Run) -> list[Step]:
    """A search has no one path to show. So a history is Lloyd's descent from the first start, then the result."""
    descent = restarts(points, replace(plan, n_init=1), rng, run)
    order = best_pairs(-squared_table(solution.centres, descent.centres, run))[1]
    worse = [step for step in descent.trace if step.inertia > solution.inertia * (1 + 1e-9)]
    steps = [Step(inertia, centres if centres is None else centres[order]) for inertia, centres in worse]
    return [*steps, Step(solution.inertia, solution.centres)]


def centroids(points: Points, spec: Spec, rng: np.random.Generator, run: Run) -> FitResult:
    assert spec.k is not None
    plan = plan_of(points, spec, spec.k)
    solve = restarts if spec.algorithm == "lloyd" else kmeans
    if spec.trim:
        solution = trimmed(solve, points, plan, spec.trim, rng, run)
    elif spec.is_sized:
        solution = within_sizes(solve, points, plan, spec.min_size or 1, spec.max_size or points.n, rng, run)
    else:
        solution = solve(points, plan, rng, run)
        if spec.history and solve is kmeans:
            solution = solution._replace(trace=_with_descent(points, plan, solution, rng.spawn(1)[0], run.stage(1, 1)))
    return found_by(plan, solution, spec.metric)

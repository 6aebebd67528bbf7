"""`kmeans` and `lloyd`, with trimming or size limits around either."""

from dataclasses import replace

import numpy as np

from service.core.agreement import best_pairs
from service.core.arrays import Points
from service.core.assignment import squared_table
from service.core.kmeans import EFFORTS, Plan, default_tol, kmeans, restarts
from service.core.lloyd import Solution, Step
from service.core.methods.sized import within_sizes
from service.core.methods.trimmed import trimmed
from service.core.run import Run
from service.core.spec import Found, Spec

LLOYD_STARTS = 10


def plan_of(points: Points, spec: Spec, k: int) -> Plan:
    effort, textbook = EFFORTS[spec.effort], spec.algorithm == "lloyd"
    n_init = spec.n_init or (effort.chains if not textbook else LLOYD_STARTS if isinstance(spec.init, str) else 1)
    tol = spec.tol if spec.tol is not None else 0.0 if textbook else default_tol(effort, points.n, points.d, k)
    return Plan(k, spec.init, n_init, spec.max_iter, tol, effort, spec.is_spherical, spec.history)


def _with_descent(points: Points, plan: Plan, solution: Solution, rng: np.random.Generator, run: Run) -> list[Step]:
    """A search has no one path to show. So a history is Lloyd's descent from the first start, then the result."""
    descent = restarts(points, replace(plan, n_init=1), rng, run)
    order = best_pairs(-squared_table(solution.centres, descent.centres, run))[1]
    steps = [
        Step(step.inertia, step.centres if step.centres is None else step.centres[order]) for step in descent.trace
    ]
    return [
        *(step for step in steps if step.inertia > solution.inertia * (1 + 1e-9)),
        Step(solution.inertia, solution.centres),
    ]


def centroids(points: Points, spec: Spec, rng: np.random.Generator, run: Run) -> Found:
    assert spec.k is not None
    plan = plan_of(points, spec, spec.k)
    solve = restarts if spec.algorithm == "lloyd" else kmeans
    if spec.trim:
        solution = trimmed(solve, points, plan, spec.trim, rng, run)
    elif spec.is_sized:
        solution = within_sizes(solve, points, plan, spec.min_size or 1, spec.max_size or points.n, rng, run)
    else:
        solution = solve(points, plan, rng, run)
    searched = spec.history and solve is kmeans and not (spec.trim or spec.is_sized)
    trace = _with_descent(points, plan, solution, rng.spawn(1)[0], run.stage(1, 1)) if searched else solution.trace
    return Found(
        solution.labels,
        solution.centres,
        None,
        solution.n_iter,
        solution.converged,
        {"n_init": plan.n_init, "tol": plan.tol},
        trace,
    )

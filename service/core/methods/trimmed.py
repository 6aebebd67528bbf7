"""Trimmed k-means (Cuesta-Albertos, Gordaliza and Matrán): the farthest rows do not pull on the centres."""

from dataclasses import replace

import numpy as np

from service.core.arrays import Doubles, Points
from service.core.assignment import assign, packed
from service.core.duplicates import count_distinct
from service.core.kmeans import Plan, Solver
from service.core.lloyd import Solution, lloyd
from service.core.run import Run
from service.errors import InvalidInputError

MOST_ROUNDS = 30


def _nearest(points: Points, centres: Doubles, trim: float, k: int, run: Run) -> tuple[Points, float]:
    """The rows that are left after trimming, and their inertia."""
    squared = assign(points.rows, packed(centres), run)[1]
    count = points.n - int(trim * points.n + 1e-9)
    kept = np.sort(np.argpartition(squared, count - 1)[:count])
    if count_distinct((nearest := points.part(kept)).rows, k) < k:
        raise InvalidInputError(
            "too_few_distinct_rows", f"Trimming leaves fewer distinct rows than k={k}. Lower trim or k."
        )
    return nearest, float(nearest.weigh(squared[kept]).sum())


def _concentrate(points: Points, solution: Solution, plan: Plan, trim: float, run: Run) -> Solution:
    """Trims and refits in turn. The inertia returned is that of the rows that are left."""
    before = np.inf
    for _ in range(MOST_ROUNDS):
        kept, inertia = _nearest(points, solution.centres, trim, plan.k, run)
        if inertia >= before * (1 - plan.tol) or run.expired:
            break
        solution, before = lloyd(kept, solution.centres, plan.descent, run.stage(0.5, 0.5)), inertia
    return solution._replace(inertia=inertia)


def trimmed(solve: Solver, points: Points, plan: Plan, trim: float, rng: np.random.Generator, run: Run) -> Solution:
    """An outlier with a centre of its own is never the farthest row, so a second start dissolves small clusters."""
    plain = solve(points, plan, rng, run.stage(0, 0.3))
    sizes = np.bincount(plain.labels)
    by_size = np.argsort(sizes)
    large = by_size[np.cumsum(sizes[by_size]) > trim * points.n]
    without_small = solve(_nearest(points, plain.centres[large], trim, plan.k, run)[0], plan, rng, run.stage(0.3, 0.6))
    tries = (
        _concentrate(points, start, replace(plan, history=False), trim, run.stage(0.6, 1))
        for start in (without_small, plain)
    )
    best = min(tries, key=lambda solution: solution.inertia)
    return best._replace(labels=assign(points.rows, packed(best.centres), run)[0])

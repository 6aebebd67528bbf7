"""Trimmed k-means (Cuesta-Albertos, Gordaliza and Matrán): the farthest rows do not pull on the centres."""

import numpy as np

from clusterd.core.algorithms.kmeans.lloyd import Solution, lloyd
from clusterd.core.algorithms.kmeans.pipeline import Plan, Solver
from clusterd.core.arrays import Doubles, Points
from clusterd.core.assignment import assign, packed
from clusterd.core.duplicates import count_distinct
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError

MOST_ROUNDS, MOST_RESTARTS = 30, 6
WORTHWHILE = 0.01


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
        solution = lloyd(kept, solution.centres, plan.descent, run)
        before = inertia
    return solution._replace(inertia=inertia)


def trimmed(solve: Solver, points: Points, plan: Plan, trim: float, rng: np.random.Generator, run: Run) -> Solution:
    """Fits the rows that are left when the farthest share `trim` is set aside.

    An outlier with a centre of its own is never the farthest row. So small clusters are dissolved, the rows
    are trimmed by the centres that are left, and the search starts again, for as long as that helps."""
    run = run.stage(0.5, 0.5)
    best = _concentrate(points, solve(points, plan, rng, run), plan, trim, run)
    for _ in range(MOST_RESTARTS):
        sizes = np.bincount(assign(points.rows, packed(best.centres), run)[0], minlength=plan.k)
        by_size = np.argsort(sizes)
        large = best._replace(centres=best.centres[by_size[np.cumsum(sizes[by_size]) > trim * points.n]])
        kept = _nearest(points, _concentrate(points, large, plan, trim, run).centres, trim, plan.k, run)[0]
        before = best.inertia
        again = _concentrate(points, solve(kept, plan, rng, run), plan, trim, run)
        best = again if again.inertia < before else best
        if again.inertia > before * (1 - WORTHWHILE) or run.expired:
            break
    return best._replace(labels=assign(points.rows, packed(best.centres), run)[0])

"""The way into the core: check the rows once, run an algorithm, and describe what it found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from service.core.agreement import best_pairs
from service.core.arrays import Doubles, Floats, Indices, Labels, Points
from service.core.assignment import assign, packed, squared_table, tally
from service.core.duplicates import count_distinct
from service.core.kmeans import EFFORTS, EffortName, Plan, default_tol, kmeans, restarts
from service.core.lloyd import Solution
from service.core.rule import Rule
from service.core.run import Run, serial_blas
from service.core.scores import Scores, score
from service.core.seeding import Init
from service.core.selection.select import Selection, select_k
from service.errors import InvalidInputError

Algorithm = Literal["kmeans", "lloyd"]
ALGORITHMS: dict[Algorithm, Callable[[Points, Plan, np.random.Generator, Run], Solution]] = {
    "kmeans": kmeans,
    "lloyd": restarts,
}
LLOYD_STARTS = 10
# Within 2 to the plus or minus this power, squares and their sums neither overflow nor vanish.
SAFE_EXPONENT = 40


@dataclass(frozen=True)
class Spec:
    """What to fit. None leaves a choice to the data; the result holds the spec with every choice made."""

    k: int | None = None
    algorithm: Algorithm = "kmeans"
    effort: EffortName = "balanced"
    init: Init = "k-means++"
    n_init: int | None = None
    max_iter: int = 300
    tol: float | None = None
    seed: int = 0
    time_limit: float | None = None
    measured: Sequence[int] | None = None  # the features that are neither categories nor flags, if some are


class Clustering(NamedTuple):
    """Clusters are in the order that callers see: by falling size, or in that of given centres."""

    spec: Spec
    rule: Rule
    centres: Doubles
    means: Doubles  # each row counted once
    sizes: Indices
    labels: Labels
    distances: Doubles
    inertia: float
    n_iter: int
    converged: bool
    scores: Scores
    selection: Selection | None


def _unit(values: Floats) -> float:
    """1, or for extreme values a power of two near the largest: dividing by that is exact."""
    if values.dtype == np.float32 or not values.size:
        return 1.0
    exponent = int(np.frexp(max(values.max(), -values.min()))[1])
    return 1.0 if -SAFE_EXPONENT < exponent < 5 * SAFE_EXPONENT else 2.0**exponent


class _Tamed(NamedTuple):
    """The rows in a safe range, and those of them that have weight."""

    every: Points
    active: Points
    unit: float
    weight_unit: float

    @classmethod
    def of(cls, points: Points) -> "_Tamed":
        unit, weight_unit = _unit(points.rows), _unit(points.weights)
        every = Points.of(points.rows if unit == 1 else points.rows / unit, points.weights / weight_unit)
        return cls(every, every.positive(), unit, weight_unit)

    def inertia(self, tamed: float) -> float:
        inertia = tamed * self.unit * self.weight_unit * self.unit
        if not np.isfinite(inertia):
            raise InvalidInputError(
                "values_too_large", "The values are too large: the inertia overflows. Scale the columns or the weights."
            )
        return inertia


def require_rows(n: int, k: int, option: str) -> None:
    if k > n:
        raise InvalidInputError(
            "k_exceeds_rows", f"{option}={k} exceeds the number of rows, {n}. Lower {option} or send more rows."
        )


def require_distinct(points: Points, k: int, option: str = "k") -> None:
    require_rows(points.n, k, option)
    active = points.positive()
    if (distinct := count_distinct(active.rows, k)) < k:
        kind = "distinct rows" if active is points else "distinct rows of positive weight"
        raise InvalidInputError(
            "too_few_distinct_rows",
            f"There are fewer {kind} than {option}: {distinct}, for {option}={k}. Lower {option}.",
        )


def _resolve(spec: Spec, points: Points, k: int, unit: float) -> tuple[Spec, Plan]:
    effort, textbook = EFFORTS[spec.effort], spec.algorithm == "lloyd"
    init = spec.init if isinstance(spec.init, str) else spec.init / unit
    n_init = spec.n_init or (effort.chains if not textbook else LLOYD_STARTS if isinstance(init, str) else 1)
    tol = spec.tol if spec.tol is not None else 0.0 if textbook else default_tol(effort, points.n, points.d, k)
    return replace(spec, k=k, n_init=n_init, tol=tol), Plan(k, init, n_init, spec.max_iter, tol, effort)


def _order(centres: Doubles, sizes: Indices, spec: Spec, plan: Plan, run: Run) -> Indices:
    """Which cluster comes first, second and so on."""
    if isinstance(plan.init, str):
        ties = centres.T[::-1] if len(np.unique(sizes)) < len(sizes) else ()
        return np.lexsort([*ties, -sizes])
    if spec.algorithm == "lloyd":
        return np.arange(plan.k)
    return best_pairs(-squared_table(plan.init, centres, run))[1]  # a search may have swapped centres


def _select(tamed: _Tamed, k_min: int, k_max: int | None, spec: Spec, run: Run) -> Selection:
    selection = select_k(tamed.active, spec.measured, k_min, k_max, np.random.default_rng(spec.seed), run)
    return selection._replace(scores=[row._replace(inertia=tamed.inertia(row.inertia)) for row in selection.scores])


def select(points: Points, spec: Spec, k_min: int, k_max: int | None, run: Run) -> Selection:
    require_distinct(points, k_min, "k_min")
    with serial_blas():
        return _select(_Tamed.of(points), k_min, k_max, spec, run.within(spec.time_limit))


def fit(points: Points, spec: Spec, run: Run) -> Clustering:
    """Rows must be finite, and weights not negative and not all zero."""
    with serial_blas():
        return _fit(_Tamed.of(points), spec, run.within(spec.time_limit))


def _fit(tamed: _Tamed, spec: Spec, run: Run) -> Clustering:
    every, active, unit, _ = tamed
    k, selection = spec.k, None
    if k is None and count_distinct(active.rows, 2) == 2:
        selection = _select(tamed, 2, None, spec, run.stage(0, 0.6))
        k, run = selection.verdict.k, run.stage(0.6, 1)
    require_distinct(every, k or 1)
    spec, plan = _resolve(spec, active, k or 1, unit)
    rng = np.random.default_rng(spec.seed)
    solution = ALGORITHMS[spec.algorithm](active, plan, rng, run.stage(0, 0.95))

    centres = solution.centres
    labels = solution.labels if active is every else assign(every.rows, packed(centres), run)[0]
    totals = tally(Points.of(every.rows), labels, centres, run)
    sizes, means = totals.mass.astype(np.intp), totals.means()
    order = _order(centres, sizes, spec, plan, run)
    ranks = np.argsort(order).astype(np.int32)
    return Clustering(
        spec=spec,
        rule=Rule(centres, ranks, unit),
        centres=centres[order] * unit,
        means=means[order] * unit,
        sizes=sizes[order],
        labels=ranks.take(labels),
        distances=np.sqrt(totals.squared) * unit,
        inertia=tamed.inertia(float(every.weigh(totals.squared).sum())),
        n_iter=solution.n_iter,
        converged=solution.converged,
        scores=score(every, labels, means, rng, run),
        selection=selection,
    )

"""Chooses k for a table by its measurements, since categories, flags and filled gaps make sharp groups of any rows."""

from typing import NamedTuple

import numpy as np

from clusterd.core.algorithms.base import Estimator
from clusterd.core.arrays import Labels, Mask, Points
from clusterd.core.assignment import tally
from clusterd.core.duplicates import count_distinct
from clusterd.core.run import Run
from clusterd.core.selection.survey import Selection, Survey, explore, survey
from clusterd.core.selection.verdict import Verdict, at_range_end, judge

# The share of rows without gaps below which those no longer stand for all.
FEWEST_COMPLETE = 0.3
# Groups still count as apart at this multiple of their own inertia, as measured on so many rows.
STILL_APART, COMPARED_ROWS = 1.25, 5000


class Measured(NamedTuple):
    """The cells that are measurements. Categories, flags and filled gaps all make sharp groups, which mean little."""

    columns: list[int]
    rows: Mask | None  # if not all
    share: float  # of the features


def _inertia(points: Points, labels: Labels) -> float:
    means = tally(points, labels, np.zeros((labels.max() + 1, points.d)), Run()).means()
    return float(points.weigh(tally(points, labels, means, Run()).squared).sum())


def _enough_to_part(guide: Survey, whole: Survey, points: Points, columns: list[int]) -> int:
    """Returns the least k at which a cut of whole rows keeps the guide's groups apart."""
    k, numbers = guide.verdict.k, points.with_rows(points.rows[:, columns])
    goal = STILL_APART * _inertia(numbers, guide.study.label(numbers.rows, k))
    ks = (row.k for row in whole.scores if row.k >= k)
    return next((more for more in ks if _inertia(numbers, whole.study.label(points.rows, more)) <= goal), k)


def _adopted(found: Verdict, k: int, basis: str, whole: Survey) -> Verdict:
    """Returns the verdict on the measurements as one on whole rows. It quotes no score, as theirs are not shown."""
    kind = "distinct groups." if found.structure == "strong" else "groups, though other values of k are defensible."
    reason, alternatives = f"Judged on {basis}, the rows form k={found.k} {kind}", found.alternatives
    if k > found.k:
        reason += f" Other cells split those groups, so it takes k={k} to keep them apart."
        alternatives = [found.k]

    scored = {row.k for row in whole.scores}
    return whole.verdict._replace(
        k=k,
        structure=found.structure,
        reason=reason + at_range_end(k, whole.rows, whole.allowed),
        alternatives=[other for other in alternatives if other in scored],
    )


def select_by_measurements(
    points: Points, estimator: Estimator, measured: Measured, ks: range, most: int, rng: np.random.Generator, run: Run
) -> Selection:
    """Looks for groups in the measurements. Where those are too few to go by, whole rows decide, within `ks`."""
    complete = points if measured.rows is None else points.part(np.flatnonzero(measured.rows))
    numbers = complete.with_rows(complete.rows[:, measured.columns])
    if numbers.d < min(2, points.d) or complete.n < FEWEST_COMPLETE * points.n or count_distinct(numbers.rows, 3) < 3:
        return survey(points, estimator, ks, (), rng, run).selection()

    unlimited = estimator.with_options(
        min_size=None, max_size=None, metric="euclidean" if estimator.options.is_spherical else estimator.options.metric
    )
    guide = explore(numbers, unlimited, ks, most, rng, run.stage(0, 0.6))
    found = guide.verdict
    basis = "the number columns" if numbers.d < points.d else "the complete rows"
    if found.structure == "none":
        whole = survey(points, estimator, ks, (), rng, run.stage(0.6, 1))
        if measured.share < 0.5 and whole.verdict.structure == "strong":  # a table mostly of categories
            return whole.selection()
        return whole.selection(judge(whole.rows, whole.allowed, continuum_in=basis))

    k, may_split = found.k, found.structure == "strong" and estimator.is_plain_kmeans
    # One k more than is needed shows that the range did not set the choice.
    beyond = range(max(ks[-1] + 1, k - 1), min(most, (2 * k if may_split else k) + 1) + 1)
    whole = survey(points, estimator, ks, beyond, rng, run.stage(0.6, 1))
    if all(row.k != k for row in whole.scores):
        return whole.selection()

    if may_split:
        some = complete.part(np.sort(rng.choice(complete.n, min(complete.n, COMPARED_ROWS), replace=False)))
        k = _enough_to_part(guide, whole, some, measured.columns)
    return whole.selection(_adopted(found, k, basis, whole))

"""Sweeps a range of k, and widens it while the evidence points higher."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clusterd.core.algorithms.base import Estimator
from clusterd.core.algorithms.kmeans.variants import KMEANS
from clusterd.core.arrays import Points
from clusterd.core.options import AlgorithmOptions
from clusterd.core.run import Run
from clusterd.core.selection.evidence import Evidence, Study
from clusterd.core.selection.verdict import APART, Verdict, judge

# Past the usual range these values are probed first; all are tried only up to just beyond the last elbow among them.
LADDER = (13, 17, 22, 28, 36, 46, 60, 77, 100, 128)
RUNG_RATIO, BEND = 1.3, 1.25
# The range does not grow by itself to clusters of fewer distinct rows: it would only find the data's rounding.
FEWEST_ROWS_PER_CLUSTER = 6


class Selection(NamedTuple):
    verdict: Verdict
    scores: list[Evidence]
    sampled_rows: int
    silhouette_rows: int


class Survey(NamedTuple):
    study: Study
    rows: list[Evidence]  # from k=1, and with the neighbours of `allowed`
    allowed: range

    @property
    def scores(self) -> list[Evidence]:
        return [row for row in self.rows if row.k in self.allowed]

    @property
    def verdict(self) -> Verdict:
        return judge(self.rows, self.allowed)

    def selection(self, verdict: Verdict | None = None) -> Selection:
        """Returns these scores with their own verdict, or with one reached otherwise."""
        return Selection(verdict or self.verdict, self.scores, self.study.sample.n, self.study.silhouette_rows)


def _top_of_range(study: Study, usual: int, run: Run) -> int:
    """Probes the ladder, and returns the rung after the last at which clusters stand apart and inertia bends."""
    rungs = [k for k in LADDER if usual < k <= study.distinct // FEWEST_ROWS_PER_CLUSTER]
    if not rungs:
        return usual
    ks = [round(usual / RUNG_RATIO), usual, *rungs, round(rungs[-1] * RUNG_RATIO)]
    bends = [row.k for row in study.probe(ks, run) if (row.separation or 0) >= APART and (row.elbow or 0) >= BEND]
    return next((k for k in LADDER if k > bends[-1]), bends[-1]) if bends else usual


def survey(
    points: Points, estimator: Estimator, ks: range, beyond: Sequence[int] | None, rng: np.random.Generator, run: Run
) -> Survey:
    """Sweeps `ks`, and the values `beyond` them. Where those are None, probes decide how far to go."""
    usual = ks[-1]
    study = Study(points, estimator, max([usual, *(beyond or ())]) + 2, rng, run)
    # With a centre for every row no score is defined.
    highest = max(min(ks.start, study.distinct), min(study.distinct, points.n - 1))
    lowest = min(ks.start, highest)

    def sweep(wanted: Sequence[int], run: Run) -> list[Evidence]:
        """Examines these k with their neighbours, to see an elbow at the ends."""
        near = {k + step for k in wanted for step in (-1, 0, 1, 2)}
        return study.examine(sorted(k for k in {1, *near} if 1 <= k <= highest), run)

    wanted = [*range(lowest, usual + 1), *(beyond or ())]
    rows = sweep(wanted, run.stage(0, 0.3 if beyond is None else 1))

    if beyond is None and not run.expired and (top := _top_of_range(study, usual, run.stage(0.3, 0.6))) > usual:
        wanted = list(range(lowest, top + 1))
        rows = sweep(wanted, run.stage(0.6, 1))
    return Survey(study, rows, range(lowest, min(max(wanted), highest) + 1))


def explore(points: Points, estimator: Estimator, ks: range, most: int, rng: np.random.Generator, run: Run) -> Survey:
    """Goes past `ks`, up to `most`, where the evidence points. Other methods cost too much to probe with."""
    if most <= ks[-1] or estimator.is_plain_kmeans:
        return survey(points, estimator, ks, None if most > ks[-1] else (), rng, run)
    kmeans = Estimator(KMEANS, AlgorithmOptions(metric=estimator.options.metric))
    scout = survey(points, kmeans, ks, None, rng, run.stage(0, 0.2)).verdict
    beyond = [k for k in range(scout.k - 1, scout.k + 2) if ks[-1] < k <= most and scout.structure != "none"]
    return survey(points, estimator, ks, beyond, rng, run.stage(0.2, 1))

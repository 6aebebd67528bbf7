"""k-means at many values of k on one sample, each starting from the last."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from clusterd.core.algorithms.kmeans.search import Budget, climb
from clusterd.core.arrays import Doubles, Labels, Points
from clusterd.core.assignment import assign, packed, row_work, squared_table
from clusterd.core.predictors.base import Predictor
from clusterd.core.predictors.nearest_centre import NearestCentre
from clusterd.core.run import Run
from clusterd.core.seeding import RESOLUTION, Workspace

FEWEST_PASSES, MOST_PASSES_PER_CENTRE = 8, 60
TOL = 1e-4


class Cut(NamedTuple):
    predictor: Predictor
    labels: Labels
    squared: Doubles  # each row's weighted squared distance to its centre
    eigengap: float | None = None

    @property
    def centres(self) -> Doubles:
        return self.predictor.centres

    @property
    def inertia(self) -> float:
        return float(self.squared.sum())


class Sweep:
    """`work` is what one value of k may cost, in multiply-adds."""

    def __init__(self, points: Points, work: float, rng: np.random.Generator) -> None:
        self.points, self._work, self._rng = points, work, rng
        self._workspace = Workspace.of(points, np.float32)
        self.cuts = {1: self._cut(np.average(points.rows.astype(np.float64), 0, points.each_weight())[None])}

    def solve(self, ks: Iterable[int], run: Run) -> None:
        for k in sorted(set(ks) - set(self.cuts)):
            self.cuts[k] = self._grow(self.cuts[max(known for known in self.cuts if known < k)], k, run)

    def reconsider(self, run: Run) -> None:
        """Goes back down, merging two clusters of each solution: one found late often mends those before it."""
        for k in sorted(self.cuts, reverse=True)[:-2]:
            if k - 1 in self.cuts and len(self.cuts[k].centres) == k:
                start, inertia = self._merge(self.cuts[k])
                if inertia < self.cuts[k - 1].inertia * (1 + 0.5 / k):
                    self.cuts[k - 1] = min(self.cuts[k - 1], self._climb(start, run), key=lambda cut: cut.inertia)

    def _cut(self, centres: Doubles) -> Cut:
        labels, squared = assign(self.points.rows, packed(centres), Run())
        return Cut(NearestCentre.of(centres, "euclidean"), labels, np.asarray(self.points.weigh(squared), np.float64))

    def _grow(self, below: Cut, k: int, run: Run) -> Cut:
        if below.inertia == 0:
            return below
        sites = self._rng.choice(self.points.n, k - len(below.centres), p=below.squared / below.inertia)
        return self._climb(np.concatenate([below.centres, self.points.rows[sites]]), run)

    def _merge(self, cut: Cut) -> tuple[Doubles, float]:
        """Joins the pair that costs least, by Ward's rule; returns the centres and their inertia."""
        mass = np.bincount(cut.labels, self.points.each_weight(), len(cut.centres)) + 1e-300
        costs = squared_table(cut.centres, cut.centres, Run()) / (1 / mass + 1 / mass[:, None])
        np.fill_diagonal(costs, np.inf)
        pair = list(np.unravel_index(costs.argmin(), costs.shape))
        joined = np.average(cut.centres[pair], 0, mass[pair])
        return np.vstack([np.delete(cut.centres, pair, axis=0), joined]), cut.inertia + float(costs.min())

    def _climb(self, start: Doubles, run: Run) -> Cut:
        k = len(start)
        passes = int(self._work / (self.points.n * row_work(self.points.d, k)))
        passes = max(FEWEST_PASSES, min(passes, MOST_PASSES_PER_CENTRE * k))
        allowance = Budget(passes, 3 * passes, 0.7 / k, TOL)
        centres, inertia = climb(self._workspace, start, allowance, self._rng, run)
        if inertia < RESOLUTION * self._workspace.total:
            self._workspace = Workspace.of(self.points, np.float64)
            centres = climb(self._workspace, start, allowance, self._rng, run)[0]
        return self._cut(centres)

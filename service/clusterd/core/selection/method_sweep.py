"""Any other method at many values of k, each fitted afresh."""

from collections.abc import Callable, Iterable

import numpy as np

from clusterd.core.algorithms.base import Estimator, FitResult
from clusterd.core.arrays import Points
from clusterd.core.assignment import tally
from clusterd.core.duplicates import count_distinct
from clusterd.core.run import Run
from clusterd.core.selection.sweep import Cut


class MethodSweep:
    """Fits each k up to `most`. `share` is the part of all rows that `points` are; size limits shrink with it."""

    def __init__(self, points: Points, estimator: Estimator, share: float, most: int, rng: np.random.Generator) -> None:
        self.points = points
        self._estimator = estimator
        self._share = share
        self._most = most
        self._rng = rng
        self._shared_fit: Callable[[int, Run], FitResult] | None = None
        self.cuts: dict[int, Cut] = {}

    def _fit(self, k: int, run: Run) -> FitResult:
        (algorithm, options), n = self._estimator, self.points.n
        if algorithm.shared_fit:
            self._shared_fit = self._shared_fit or algorithm.shared_fit(
                self.points, self._most, options, self._rng, run
            )
            return self._shared_fit(k, run)

        estimator = self._estimator.with_options(k=k)
        if options.has_size_limits:  # loosened as far as this k needs, since the k beside the range are swept too
            low = int((options.min_size or 0) * self._share)
            high = int(options.max_size * self._share + 1) if options.max_size else n
            limits = {"min_size": max(1, min(low, n // k)), "max_size": max(high, -(-n // k))}
            estimator = estimator.with_options(effort="fast", **limits)
        return estimator.fit(self.points, self._rng, run)

    def solve(self, ks: Iterable[int], run: Run) -> None:
        for k in sorted(set(ks) - set(self.cuts)):
            found = self._fit(count_distinct(self.points.rows, k), run)
            squared = self.points.weigh(tally(self.points, found.labels, found.predictor.centres, run).squared)
            self.cuts[k] = Cut(found.predictor, found.labels, np.asarray(squared, np.float64), found.eigengap)

    def reconsider(self, run: Run) -> None:
        """Does nothing, since these fits do not build on each other."""

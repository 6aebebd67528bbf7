"""Any other method at many values of k, each fitted afresh."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from clusterd.core.algorithms.base import FitResult, Spec
from clusterd.core.algorithms.registry import METHODS
from clusterd.core.algorithms.spectral import Spectra
from clusterd.core.arrays import Points
from clusterd.core.assignment import tally
from clusterd.core.duplicates import count_distinct
from clusterd.core.run import Run
from clusterd.core.selection.sweep import Cut


class MethodSweep:
    """`share` is the part of all rows that `points` are; size limits shrink with it. No k may exceed `most`."""

    def __init__(self, points: Points, spec: Spec, share: float, most: int, rng: np.random.Generator) -> None:
        self.points = points
        self._spec = spec
        self._share = share
        self._most = most
        self._rng = rng
        self._spectra: Spectra | None = None
        self.cuts: dict[int, Cut] = {}

    def _fit(self, k: int, run: Run) -> FitResult:
        spec, n = self._spec, self.points.n
        if spec.algorithm == "spectral":
            self._spectra = self._spectra or Spectra(self.points, self._most, spec, self._rng, run)
            return self._spectra.cut(k, run)
        if spec.is_sized:  # loosened as far as this k needs, since the curve also shows the k beside the range
            low = int((spec.min_size or 0) * self._share)
            high = int((spec.max_size or 0) * self._share + 1) if spec.max_size else n
            spec = replace(spec, effort="fast", min_size=max(1, min(low, n // k)), max_size=max(high, -(-n // k)))
        return METHODS[spec.algorithm](self.points, replace(spec, k=k), self._rng, run)

    def solve(self, ks: Iterable[int], run: Run) -> None:
        for k in sorted(set(ks) - set(self.cuts)):
            found = self._fit(count_distinct(self.points.rows, k), run)
            squared = self.points.weigh(tally(self.points, found.labels, found.predictor.centres, run).squared)
            self.cuts[k] = Cut(found.predictor, found.labels, np.asarray(squared, np.float64), found.eigengap)

    def reconsider(self, run: Run) -> None:
        """Fits do not build on each other, so there is nothing to go back for."""

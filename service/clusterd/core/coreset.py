"""A small weighted sample that stands in for all rows (a coreset, after Bachem, Lucic and Krause)."""

from functools import cached_property

import numpy as np

from clusterd.core.arrays import Floats, Indices, Points, middle
from clusterd.core.assignment import assign, packed, tally
from clusterd.core.run import Run
from clusterd.core.seeding import seed_centres

ROUGH_CENTRES, ROUGH_ROWS = 6, 256
# With this many features, a group that is far from some rough centres is far from the middle too.
WIDE = 64
# The share of the sample that goes to far rows. It finds small, distant groups that a plain draw would miss.
FAR_SHARE = 0.25


def draw(importance: Floats, size: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """Draws about `size` distinct rows in proportion to their importance. Returns them, and each one's chance."""
    cumulative = np.cumsum(importance)
    step = cumulative[-1] / size
    # One draw from each equal stretch, at a random place so that periodic rows do not alias.
    hits = np.searchsorted(cumulative, (np.arange(size) + rng.random(size)) * step, side="right")
    rows, counts = np.unique(np.minimum(hits, len(cumulative) - 1), return_counts=True)
    shares = importance[rows] / step
    return rows, np.where(shares >= 2, 1, shares / counts)


class CoresetSampler:
    """Draws weighted samples on which any centres have about their true inertia. Weights must be positive."""

    def __init__(self, points: Points, rng: np.random.Generator, run: Run) -> None:
        self.points, self.rng, self.run = points, rng, run

    @cached_property
    def _importance(self) -> Floats:
        points, rng = self.points, self.rng
        if points.d < WIDE:
            rough = seed_centres(points.part(rng.integers(points.n, size=ROUGH_ROWS)), ROUGH_CENTRES, "k-means++", rng)
            squared = assign(points.rows, packed(rough), self.run)[1]
        else:
            squared = tally(points, np.zeros(points.n, np.int32), middle(points.rows)[None], self.run).squared
        importance = points.weigh(squared)
        importance *= FAR_SHARE / (importance.sum() or 1)
        importance += (1 - FAR_SHARE) * (points.weights / points.weights.sum() if points.weighted else 1 / points.n)
        return importance

    def draw(self, size: int, view: Points | None = None) -> tuple[Indices, Points]:
        """Returns at most `size` row numbers, and those rows; from `view`, a projection, if that is given."""
        source = view or self.points
        if source.n <= size:
            return np.arange(source.n), source
        rows, chances = draw(self._importance, size, self.rng)
        sample = source.part(rows)
        return rows, Points.of(sample.rows, sample.weigh(1 / chances))

    def sample(self, size: int, view: Points | None = None) -> Points:
        """Returns the rows of a draw."""
        return self.draw(size, view)[1]

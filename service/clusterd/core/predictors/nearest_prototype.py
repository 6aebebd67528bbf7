"""A row joins the cluster of its nearest stored row, which follows clusters of any shape."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Labels, Points
from clusterd.core.assignment import tally, without_noise
from clusterd.core.metrics.distances import SPHERICAL, Metric, on_sphere
from clusterd.core.neighbours import Neighbours
from clusterd.core.predictors.base import Predictor
from clusterd.core.run import Run


class Prototypes(NamedTuple):
    """Rows in the order of a search tree, so that one needs no sorting and breaks ties as in the fit."""

    rows: Doubles
    owners: Labels  # each one's cluster by position, or -1
    reach: Doubles  # a row farther than this from its nearest prototype is noise; empty if none is

    def tree(self, metric: Metric) -> Neighbours:
        """Returns a search tree over the prototypes, of which there must be one."""
        return Neighbours(self.rows, metric == "manhattan", np.arange(len(self.rows)))

    def label(self, rows: Floats, tree: Neighbours, run: Run) -> tuple[Labels, Doubles]:
        """Returns each row's cluster by position, and the chord to its nearest prototype."""
        neighbours, distances = tree.nearest(rows, 1, run)
        found, chords = neighbours[:, 0], distances[:, 0]
        is_noise = chords > (self.reach[found] if len(self.reach) else np.inf)
        return np.where(is_noise, -1, self.owners[found]).astype(np.int32), chords


@dataclass(frozen=True)
class NearestPrototype(Predictor):
    """Its `centres` are only the clusters' means, and decide nothing."""

    is_compact = False

    prototypes: Prototypes  # divided by `unit`, as the centres are

    @classmethod
    def of(cls, prototypes: Prototypes, points: Points, labels: Labels, metric: Metric, run: Run) -> Self:
        """Returns a predictor for the clusters that these rows form, whose ids are their positions."""
        count = int(labels.max()) + 1
        points, labels = without_noise(points, labels)
        members = np.zeros(count, np.intp)
        members[labels] = np.arange(len(labels))

        anchors = points.rows[members].astype(np.float64)
        means = tally(points, labels, anchors, run).means()
        centres = on_sphere(means, anchors) if metric in SPHERICAL else means
        return cls(centres, np.arange(count, dtype=np.int32), metric, unit=1.0, prototypes=prototypes)

    @cached_property
    def _tree(self) -> Neighbours:
        return self.prototypes.tree(self.metric)

    def nearest(self, rows: Floats, run: Run) -> tuple[Labels, Doubles]:
        if not len(self.prototypes.rows):
            return np.full(len(rows), -1, np.int32), np.full(len(rows), np.inf)
        return self.prototypes.label(rows, self._tree, run)

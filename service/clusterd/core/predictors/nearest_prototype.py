"""A row joins the cluster of its nearest stored row, which follows clusters of any shape."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Labels, Points
from clusterd.core.assignment import tally, without_noise
from clusterd.core.graph import WIDE_FEATURES, CellIndex
from clusterd.core.hierarchy import TIE
from clusterd.core.metrics.distances import SPHERICAL, Metric, on_sphere
from clusterd.core.neighbours import Neighbours
from clusterd.core.predictors.base import Predictor
from clusterd.core.run import Run

CELL_PROTOTYPES = 1024


class Prototypes(NamedTuple):
    """Rows in the order in which they are searched, so that a search needs no sorting and breaks ties as in the fit."""

    rows: Doubles
    owners: Labels  # each one's cluster by position, or -1
    reach: Doubles  # a row farther than this from its nearest prototype is noise; empty if none is


class PrototypeSearch:
    """Labels rows by their nearest prototypes, of which there must be one."""

    def __init__(self, prototypes: Prototypes, metric: Metric) -> None:
        self._rows, self._owners, reach = prototypes
        self._reach = reach if len(reach) else np.full(len(self._rows), np.inf)
        self._is_manhattan = metric == "manhattan"

    @cached_property
    def _tree(self) -> Neighbours:
        return Neighbours(self._rows, self._is_manhattan, np.arange(len(self._rows)))

    @cached_property
    def _cells(self) -> CellIndex:
        count = len(self._rows)
        return CellIndex(self._rows, np.array_split(np.arange(count), -(-count // CELL_PROTOTYPES)), Run())

    def _nearest_in_tree(self, rows: Floats, run: Run) -> tuple[Indices, Doubles]:
        neighbours, distances = self._tree.nearest(rows, 1, run)
        return neighbours[:, 0], distances[:, 0]

    def _nearest_in_cells(self, rows: Floats, run: Run) -> tuple[Indices, Doubles]:
        """Leaves to the tree the rows that rounding decides: those tied between prototypes, or at the very reach."""
        neighbours, distances = self._cells.nearest(rows, 2, run)
        found, chords = neighbours[:, 0], distances[:, 0]
        is_tied = np.isclose(chords, distances[:, 1], TIE, 0) | np.isclose(chords, self._reach[found], TIE, 0)
        if is_tied.any():
            found[is_tied], chords[is_tied] = self._nearest_in_tree(rows[is_tied], run)
        return found, chords

    def label(self, rows: Floats, run: Run) -> tuple[Labels, Doubles]:
        """Returns each row's cluster by position, and the chord to its nearest prototype."""
        is_wide = rows.shape[1] >= WIDE_FEATURES and not self._is_manhattan
        found, chords = self._nearest_in_cells(rows, run) if is_wide else self._nearest_in_tree(rows, run)
        return np.where(chords > self._reach[found], -1, self._owners[found]).astype(np.int32), chords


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
    def _search(self) -> PrototypeSearch:
        return PrototypeSearch(self.prototypes, self.metric)

    def nearest(self, rows: Floats, run: Run) -> tuple[Labels, Doubles]:
        if not len(self.prototypes.rows):
            return np.full(len(rows), -1, np.int32), np.full(len(rows), np.inf)
        return self._search.label(rows, run)

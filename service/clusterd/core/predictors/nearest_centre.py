"""A row joins the cluster of its nearest centre."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Labels, frozen
from clusterd.core.assignment import PackedCentres, assign, packed
from clusterd.core.kernels.nearest import to_clusters
from clusterd.core.metrics.distances import SPHERICAL, Metric, from_chord
from clusterd.core.neighbours import Neighbours
from clusterd.core.predictors.base import Margins, Predictor, too_far
from clusterd.core.run import Run
from clusterd.errors import not_applicable


@dataclass(frozen=True)
class NearestCentre(Predictor):
    """The tiled kernel finds the centre, or under Manhattan distance a search tree."""

    is_compact = True

    @classmethod
    def of(cls, centres: Doubles, metric: Metric = "euclidean") -> Self:
        """Returns a predictor whose ids are the centres' positions."""
        return cls(centres, np.arange(len(centres), dtype=np.int32), metric, unit=1.0)

    @cached_property
    def _packed(self) -> PackedCentres:
        return packed(self.centres)

    @cached_property
    def _tree(self) -> Neighbours:
        return Neighbours(self.centres, manhattan=True)

    @property
    def row_work(self) -> float:
        return np.inf if self.metric == "manhattan" else self.centres.size

    def nearest(self, rows: Floats, run: Run) -> tuple[Labels, Doubles]:
        if self.metric == "manhattan":
            found, distances = self._tree.nearest(rows, 1, run)
            return found[:, 0].astype(np.int32), distances[:, 0]
        positions, squared = assign(frozen(rows), self._packed, run)
        return positions, np.sqrt(squared)

    def predict(self, rows: Floats, run: Run) -> tuple[Labels, Doubles]:
        """Returns ids and distances in two kernel calls, since a one-row predict spends its time on calls."""
        if self.metric == "manhattan":
            return super().predict(rows, run)
        labels, chords = assign(self.rescale(rows), self._packed, run)
        if (overflowed := to_clusters(labels, chords, self.ids, self.unit)) >= 0:
            raise too_far(overflowed)
        return labels, from_chord(chords, self.metric)

    def margins(self, rows: Floats, labels: Labels, run: Run) -> Margins:
        """Splits the lead in squared distance, or for cosine and Manhattan in distance."""
        if len(self.ids) < 2:
            raise not_applicable("explanations", "it has one cluster")
        if self.metric == "haversine":
            raise not_applicable("explanations", "km on a sphere do not split into latitude and longitude")

        ids = np.sort(self.ids)
        own, distances = ids.searchsorted(labels), self.all_distances(rows, run)
        distances[np.arange(len(own)), own] = np.inf
        rival = distances.argmin(axis=1)

        ours, theirs = (np.abs(rows - self.centres_by_id[which]) for which in (own, rival))
        parts = theirs - ours
        if self.metric != "manhattan":
            parts *= (theirs + ours) / (2 if self.metric == "cosine" else 1)
        return Margins(ids[rival], parts)

    def sql_cost(self, value: str, centre: str) -> str:
        if self.metric in SPHERICAL:  # the nearest centre has the largest product
            return f"(0 - {value} * {centre})"
        offset = f"({value} - {centre})"
        return f"abs{offset}" if self.metric == "manhattan" else f"{offset} * {offset}"

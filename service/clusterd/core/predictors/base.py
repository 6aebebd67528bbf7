"""How a fitted model labels a row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from clusterd.core.algorithms.base import Prototypes
from clusterd.core.arrays import Doubles, Floats, Labels, Points, frozen
from clusterd.core.assignment import assign, packed, tally
from clusterd.core.kernels.nearest import Centres, to_clusters
from clusterd.core.metrics.distances import SPHERICAL, Metric, from_chord
from clusterd.core.neighbours import Neighbours, distance_table
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError

CHUNK_ROWS = 4096


def distances_to(rows: Floats, centres: Doubles, labels: Labels, metric: Metric, run: Run) -> Doubles:
    """From each row to its centre, as a chord on the sphere; NaN for noise."""
    if not len(centres):
        return np.full(len(rows), np.nan)
    known = np.maximum(labels, 0)
    if metric == "manhattan":
        chunks = (slice(start, start + CHUNK_ROWS) for start in range(0, len(rows) or 1, CHUNK_ROWS))
        distances = np.concatenate([np.abs(rows[chunk] - centres[known[chunk]]).sum(axis=1) for chunk in chunks])
    else:
        distances = np.sqrt(tally(Points.of(rows), known, centres, run).squared)
    return np.where(labels < 0, np.nan, distances)


@dataclass(frozen=True)
class Predictor:
    """A row joins its nearest centre or, where there are prototypes, the cluster that they give it.

    Centres keep the order that they had in the fit, so that a tie falls the same way for ever.
    """

    centres: Doubles  # (k, d), divided by `unit`, as the prototypes are
    ids: Labels  # the id that callers know each centre by
    metric: Metric
    unit: float = 1.0
    prototypes: Prototypes | None = None

    @classmethod
    def of_centres(cls, centres: Doubles, metric: Metric) -> Self:
        return cls(centres, np.arange(len(centres), dtype=np.int32), metric)

    @classmethod
    def of_prototypes(cls, prototypes: Prototypes, metric: Metric) -> Self:
        """Enough for `nearest`, before the centres are known."""
        return cls(prototypes.rows[:0], prototypes.owners[:0], metric, prototypes=prototypes)

    @cached_property
    def _packed(self) -> Centres:
        return packed(self.centres)

    @cached_property
    def _tree(self) -> Neighbours:
        rows = self.prototypes.rows if self.prototypes else self.centres
        return Neighbours(rows, self.metric == "manhattan", np.arange(len(rows)) if self.prototypes else None)

    @cached_property
    def is_plain(self) -> bool:
        """Whether labelling is the tiled kernel and nothing more."""
        return self.prototypes is None and self.metric != "manhattan"

    @cached_property
    def centres_by_id(self) -> Doubles:
        return self.centres[np.argsort(self.ids)] * self.unit

    def rescaled(self, rows: Floats) -> Floats:
        if self.unit == 1:
            return frozen(rows)
        with np.errstate(over="ignore"):
            return frozen(rows.astype(np.float64) / self.unit)

    def nearest(self, rows: Floats, run: Run) -> tuple[Labels, Doubles]:
        """For tamed rows: each one's position among the centres or -1, and the chord to what decided that."""
        if self.is_plain:
            labels, squared = assign(frozen(rows), self._packed, run)
            return labels, np.sqrt(squared)
        if self.prototypes and not len(self.prototypes.rows):
            return np.full(len(rows), -1, np.int32), np.full(len(rows), np.inf)
        neighbours, distances = self._tree.nearest(rows, 1, run)
        found, chords = neighbours[:, 0], distances[:, 0]
        if self.prototypes is None:
            return found.astype(np.int32), chords
        _, owners, reach = self.prototypes
        return np.where(chords > (reach[found] if len(reach) else np.inf), -1, owners[found]).astype(np.int32), chords

    def ids_of(self, positions: Labels) -> Labels:
        return np.append(self.ids, np.int32(-1)).take(positions)

    def apply(self, rows: Floats, run: Run) -> tuple[Labels, Doubles]:
        """Each row's cluster id, and its distance to that cluster's centre; -1 and NaN for noise."""
        rows = self.rescaled(rows)
        if self.is_plain:
            labels, chords = assign(rows, self._packed, run)
            overflowed = to_clusters(labels, chords, self.ids, self.unit)
        else:
            positions = self.nearest(rows, run)[0]
            labels = self.ids_of(positions)
            chords = distances_to(rows, self.centres, positions, self.metric, run) * self.unit
            overflowed = int(np.isinf(chords).argmax()) if np.isinf(chords).any() else -1
        if overflowed >= 0:
            raise InvalidInputError(
                "values_too_large",
                f"Values too large: row {overflowed} is too far from the model's rows to measure. Check its units.",
            )
        return labels, from_chord(chords, self.metric) if self.metric in SPHERICAL else chords

    def all_distances(self, rows: Floats, run: Run) -> Doubles:
        """(rows, clusters), by rising id."""
        chords = distance_table(
            self.rescaled(rows), self.centres[np.argsort(self.ids)], self.metric == "manhattan", run
        )
        return from_chord(chords * self.unit, self.metric)

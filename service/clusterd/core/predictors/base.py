"""What every predictor does: label rows, and measure them against its clusters' centres."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Labels, Points, frozen
from clusterd.core.assignment import tally
from clusterd.core.metrics.distances import Metric, from_chord
from clusterd.core.neighbours import distance_table
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, not_applicable

CHUNK_ROWS = 4096


def distances_to(rows: Floats, centres: Doubles, labels: Labels, metric: Metric, run: Run) -> Doubles:
    """Returns the distance from each row to its centre, as a chord on the sphere; NaN for noise."""
    if not len(centres):
        return np.full(len(rows), np.nan)

    known = np.maximum(labels, 0)
    if metric == "manhattan":
        chunks = (slice(start, start + CHUNK_ROWS) for start in range(0, len(rows) or 1, CHUNK_ROWS))
        distances = np.concatenate([np.abs(rows[chunk] - centres[known[chunk]]).sum(axis=1) for chunk in chunks])
    else:
        distances = np.sqrt(tally(Points.of(rows), known, centres, run).squared)
    return np.where(labels < 0, np.nan, distances)


def too_far(row: int) -> InvalidInputError:
    """Returns the error for a row whose distance overflows."""
    detail = f"Values too large: row {row} is too far from the model's rows to measure. Check its units."
    return InvalidInputError("values_too_large", detail)


class Margins(NamedTuple):
    """Why each row is in its cluster and not in the next best."""

    runners_up: Labels  # (n,): cluster ids
    parts: Doubles  # (n, d): how much more the runner-up costs, column by column


@dataclass(frozen=True)
class Predictor(ABC):
    """Labels rows with a fitted model's clusters.

    A cluster's *position* is its place among `centres`, which keep the order that they had in the fit, so that a
    tie falls the same way for ever. Its *id* is what callers know it by.
    """

    # Whether each cluster lies around its centre, so that the centre says what is typical of it.
    is_compact: ClassVar[bool]

    centres: Doubles  # (k, d), divided by `unit`
    ids: Labels  # (k,)
    metric: Metric
    unit: float  # 1, unless the training rows were of extreme size

    @abstractmethod
    def nearest(self, rows: Floats, run: Run) -> tuple[Labels, Doubles]:
        """Returns each rescaled row's position, or -1 for noise, and the chord to whatever decided that."""

    def predict(self, rows: Floats, run: Run) -> tuple[Labels, Doubles]:
        """Returns each row's cluster id and its distance to that cluster's centre; -1 and NaN for noise."""
        rows = self.rescale(rows)
        positions = self.nearest(rows, run)[0]
        chords = distances_to(rows, self.centres, positions, self.metric, run) * self.unit
        if (has_overflowed := np.isinf(chords)).any():
            raise too_far(int(has_overflowed.argmax()))
        return self.ids_of(positions), from_chord(chords, self.metric)

    def all_distances(self, rows: Floats, run: Run) -> Doubles:
        """Returns the distance from each row to each centre, by rising id."""
        centres = self.centres[np.argsort(self.ids)]
        chords = distance_table(self.rescale(rows), centres, self.metric == "manhattan", run)
        return from_chord(chords * self.unit, self.metric)

    def margins(self, rows: Floats, labels: Labels, run: Run) -> Margins:
        """Splits each row's lead over its runner-up by column, or says why that has no meaning here."""
        raise not_applicable("explanations", "it does not label a row by a margin between centres")

    def sql_cost(self, value: str, centre: str) -> str:
        """Returns one column's part of the cost that a row's cluster minimises, or says why there is no formula."""
        raise not_applicable("SQL form", "it does not label a row by a formula. Use /predict, or export JSON")

    @property
    def row_work(self) -> float:
        """The multiply-adds that labelling one row takes; infinite where that depends on the row."""
        return np.inf

    @cached_property
    def centres_by_id(self) -> Doubles:
        """The centres by rising id, in the units of the prepared rows."""
        return self.centres[np.argsort(self.ids)] * self.unit

    def rescale(self, rows: Floats) -> Floats:
        """Returns prepared rows in the units of `centres`."""
        if self.unit == 1:
            return frozen(rows)
        with np.errstate(over="ignore"):
            return frozen(rows.astype(np.float64) / self.unit)

    def ids_of(self, positions: Labels) -> Labels:
        """Returns the ids of clusters that are given by position. Noise stays -1."""
        return np.append(self.ids, np.int32(-1)).take(positions)

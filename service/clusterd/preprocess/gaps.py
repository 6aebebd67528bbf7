"""Judges a row with missing cells by the cells that it has.

A prepared row is *completed* with the values of whichever centre is nearest in its other cells. The gaps then add
nothing to its distance from that centre and something to every other, so any predictor takes it as it takes the rest.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Mask
from clusterd.core.predictors.base import Predictor
from clusterd.core.predictors.nearest_prototype import NearestPrototype
from clusterd.core.run import Run

# Rows that lend their values: training rows before there are centres, and the prototypes of a model that has those.
MOST_NEIGHBOURS, MOST_PROTOTYPES = 200, 1000


def tie_margin(donors: Doubles) -> float:
    """Returns what each donor must beat the one before it by, so that rounding does not decide between equals."""
    return 1e-12 * float(np.square(donors - donors[0]).sum(axis=1).max())


def _evenly(rows: Indices, most: int) -> Indices:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.intp)]


class Gaps(NamedTuple):
    """The missing cells of some prepared rows."""

    rows: Indices  # those that have any
    missing: Mask  # (len(rows), d)

    def _complete_from(self, prepared: Floats, donors: Doubles, run: Run, *, manhattan: bool = False) -> None:
        origin = donors[0]  # measured from here, products do not cancel
        others, handicaps = (donors - origin).T, tie_margin(donors) * np.arange(len(donors))

        def fill(chunk: slice) -> None:
            rows, missing = prepared[self.rows[chunk]], self.missing[chunk]
            offsets, present = np.where(missing, 0, rows - origin), 1.0 - missing
            if manhattan:
                costs = np.column_stack([(np.abs(offsets - other) * present).sum(axis=1) for other in others.T])
            else:
                costs = np.hstack([present, offsets]) @ np.vstack([others**2, -2 * others])
            costs += handicaps
            prepared[self.rows[chunk]] = np.where(missing, donors[costs.argmin(axis=1)], rows)

        run.in_chunks(fill, len(self.rows), sum(donors.shape))

    def complete(self, prepared: Floats, predictor: Predictor, run: Run) -> None:
        """Fills the gaps, in place, from the nearest of the centres or prototypes that the predictor labels by."""
        donors = predictor.centres
        if isinstance(predictor, NearestPrototype):
            donors = predictor.prototypes.rows[
                _evenly(np.flatnonzero(predictor.prototypes.owners >= 0), MOST_PROTOTYPES)
            ]
        if len(donors):
            self._complete_from(prepared, donors * predictor.unit, run, manhattan=predictor.metric == "manhattan")

    def complete_from_neighbours(self, prepared: Floats, weights: Floats, run: Run) -> None:
        """Fills the gaps, in place, from a near row. A median would put the row between the groups, or in another."""
        counts = np.zeros(len(prepared), np.intp)
        counts[self.rows] = self.missing.sum(axis=1)
        candidates = np.flatnonzero(weights) if weights.any() else np.arange(len(prepared))
        fullest = candidates[counts[candidates] <= np.quantile(counts[candidates], 0.1)]
        chosen = _evenly(fullest, MOST_NEIGHBOURS)

        # Where a donor has a gap itself, it lends the mean of the cells that are there.
        rows = prepared[self.rows]
        lacking = np.where(self.missing, rows, 0).sum(axis=0)
        means = (prepared.sum(axis=0) - lacking) / np.maximum(len(prepared) - self.missing.sum(axis=0), 1)
        prepared[self.rows] = np.where(self.missing, means, rows)
        self._complete_from(prepared, prepared[chosen].astype(np.float64), run)

    def by_pattern(self, prepared: Floats, predictor: Predictor) -> Iterator[tuple[Indices, Floats, Predictor]]:
        """Yields the rows that lack the same cells: their places, and they and the predictor with 0 in those cells."""
        patterns, kinds, counts = np.unique(self.missing, axis=0, return_inverse=True, return_counts=True)
        grouped = np.split(self.rows[np.argsort(kinds, kind="stable")], np.cumsum(counts)[:-1])
        for missing, rows in zip(patterns, grouped, strict=True):
            yield rows, prepared[rows] * ~missing, replace(predictor, centres=predictor.centres * ~missing)

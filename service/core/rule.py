"""How a fitted model labels a row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.core.arrays import Doubles, Floats, Labels, frozen
from service.core.assignment import assign, packed, squared_table
from service.core.kernels.nearest import Centres, to_clusters
from service.core.run import Run
from service.errors import InvalidInputError


@dataclass(frozen=True)
class Rule:
    """A row joins the owner of its nearest prototype.

    Prototypes keep the order that they had in the fit, so that a tie falls the same way for ever.
    """

    prototypes: Doubles  # (m, d), divided by `unit`
    owners: Labels  # (m,): cluster ids
    unit: float

    @cached_property
    def _packed(self) -> Centres:
        return packed(self.prototypes)

    def _tamed(self, rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return rows.astype(np.float64) / self.unit

    def apply(self, rows: Floats, run: Run) -> tuple[Labels, Doubles]:
        """Each row's cluster, and its distance to that prototype."""
        labels, distances = assign(frozen(rows if self.unit == 1 else self._tamed(rows)), self._packed, run)
        if (row := to_clusters(labels, distances, self.owners, self.unit)) >= 0:
            raise InvalidInputError(
                "values_too_large",
                f"Values too large: row {row} is too far from the model's rows to measure. Check its units.",
            )
        return labels, distances

    def all_distances(self, rows: Floats, run: Run) -> Doubles:
        """(rows, clusters), in the clusters' order."""
        squares = squared_table(
            rows if self.unit == 1 else self._tamed(rows), self.prototypes[np.argsort(self.owners)], run
        )
        return np.sqrt(squares) * self.unit

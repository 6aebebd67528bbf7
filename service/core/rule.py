"""How a fitted model labels a row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from service.core.arrays import Doubles, Floats, Labels, frozen
from service.core.assignment import assign, packed, squared_table
from service.core.kernels.nearest import Centres
from service.core.run import Run


@dataclass(frozen=True)
class Rule:
    """A row joins the owner of its nearest prototype.

    Prototypes keep the order that they had in the fit, so that a tie falls the same way for ever.
    """

    prototypes: Doubles  # (m, d), divided by `unit`
    owners: Labels  # (m,)
    unit: float

    @cached_property
    def _packed(self) -> Centres:
        return packed(self.prototypes)

    def _tamed(self, rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return rows.astype(np.float64) / self.unit

    def apply(self, rows: Floats, run: Run) -> tuple[Labels, Doubles]:
        """Each row's cluster, and its distance to that prototype."""
        nearest, squared = assign(frozen(rows if self.unit == 1 else self._tamed(rows)), self._packed, run)
        distances = np.sqrt(squared, out=squared)
        return self.owners.take(nearest), distances if self.unit == 1 else distances * self.unit

    def all_distances(self, rows: Floats, run: Run) -> Doubles:
        """(rows, clusters), in the clusters' order."""
        squares = squared_table(
            rows if self.unit == 1 else self._tamed(rows), self.prototypes[np.argsort(self.owners)], run
        )
        return np.sqrt(squares) * self.unit

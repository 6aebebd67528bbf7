"""Passes over all rows: label them, and add them up by cluster."""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Labels, Points, frozen, middle
from clusterd.core.kernels.nearest import Centres, label_rows, tally_rows
from clusterd.core.kernels.pairs import fill_squared_table
from clusterd.core.kernels.tiles import panel_of
from clusterd.core.run import Run, blocks

# What a row and a centre cost beyond their features, in multiply-adds; and what a feature costs outside a tile.
ROW_OVERHEAD, CENTRE_OVERHEAD, SCALAR_COST = 200, 5, 16


def row_work(d: int, k: int) -> int:
    """The cost of labelling one row."""
    return k * (d + CENTRE_OVERHEAD) + SCALAR_COST * d + ROW_OVERHEAD


def packed(positions: Doubles) -> Centres:
    positions = np.array(positions, np.float64, order="C")
    origin = middle(positions)
    return Centres(positions, origin, panel_of(positions - origin, np.float32), panel_of(positions, np.float64))


def assign(rows: Floats, centres: Centres, run: Run) -> tuple[Labels, Doubles]:
    """Each row's nearest centre and its squared distance. `rows` must be `frozen`."""
    labels = np.empty(len(rows), np.int32)
    squared = np.empty(len(rows))
    k, d = centres.positions.shape
    if run.threads == 1:
        label_rows(rows, centres, labels, squared)
    else:
        run.map(lambda b: label_rows(rows[b], centres, labels[b], squared[b]), blocks(len(rows), row_work(d, k)))
    return labels, squared


class Tally(NamedTuple):
    """Clusters summed as offsets from an anchor near each, which keeps far-off data from cancelling."""

    anchors: Doubles  # (k, d)
    sums: Doubles  # (k, d)
    mass: Doubles  # (k,)
    squared: Doubles  # (n,): each row's squared distance to its anchor

    def means(self) -> Doubles:
        """An empty cluster stays at its anchor."""
        return self.anchors + self.sums / np.where(self.mass > 0, self.mass, np.inf)[:, None]


def tally(points: Points, labels: Labels, anchors: Doubles, run: Run) -> Tally:
    anchors = np.array(anchors, np.float64, order="C")
    k, squared = len(anchors), np.empty(points.n)

    def add_up(block: slice) -> tuple[Doubles, Doubles]:
        sums, mass = np.zeros(anchors.shape), np.zeros(k)
        tally_rows(points.part(block), labels[block], anchors, squared[block], sums, mass)
        return sums, mass

    # Each block has sums of its own, which must stay small beside its rows.
    parts = run.map(add_up, blocks(points.n, row_work(points.d, 0), most=min(16, points.n // (16 * k or 1))))
    sums, mass = parts[0]
    for more_sums, more_mass in parts[1:]:
        sums += more_sums
        mass += more_mass
    return Tally(anchors, sums, mass, squared)


def squared_table(rows: Floats, others: Doubles, run: Run) -> Doubles:
    """(rows, others): every squared distance, by differences in float64."""
    rows, others, table = frozen(rows), np.array(others, order="C"), np.empty((len(rows), len(others)))
    run.map(lambda b: fill_squared_table(rows[b], others, table[b]), blocks(len(rows), SCALAR_COST * others.size))
    return table


def without_noise(points: Points, labels: Labels) -> tuple[Points, Labels]:
    """Returns the rows that are in a cluster, and their labels."""
    if labels.min() >= 0:
        return points, labels
    rows = np.flatnonzero(labels >= 0)
    return points.part(rows), labels[rows]

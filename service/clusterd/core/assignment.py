"""Passes over all rows: label them, and add them up by cluster."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Labels, Points, frozen, middle
from clusterd.core.kernels.nearest import CHUNK, Centres, label_rows, tally_rows
from clusterd.core.kernels.pairs import fill_squared_table
from clusterd.core.kernels.products import HAS_BYTES
from clusterd.core.kernels.quantised import Frame, Quantised, empty_quantised, quantise_rows
from clusterd.core.kernels.screen import Screen, screen_rows
from clusterd.core.kernels.tiles import panel_of
from clusterd.core.run import Run, blocks

# What a row and a centre cost beyond their features, in multiply-adds; and what a feature costs outside a tile.
ROW_OVERHEAD, CENTRE_OVERHEAD, SCALAR_COST = 200, 5, 16
# From so many features, centres and cells of centres on, 8 bits save more than it costs to quantise a row.
SCREEN_FEATURES, SCREEN_CENTRES, SCREEN_CELLS = 64, 32, 12_000


def row_work(d: int, k: int) -> int:
    """Returns the cost of labelling one row, in multiply-adds."""
    return k * (d + CENTRE_OVERHEAD) + SCALAR_COST * d + ROW_OVERHEAD


def is_screened(d: int, k: int) -> bool:
    """Whether rows are labelled by way of 8 bits."""
    return HAS_BYTES and d >= SCREEN_FEATURES and k >= SCREEN_CENTRES and k * d >= SCREEN_CELLS


class PackedCentres:
    """Centres (k, d), and the forms in which kernels search them. Each is made when it is first needed."""

    def __init__(self, positions: Doubles) -> None:
        self.positions = positions
        self.is_screened = is_screened(*positions.shape[::-1])

    @cached_property
    def panels(self) -> Centres:
        positions, origin = self.positions, middle(self.positions)
        return Centres(positions, origin, panel_of(positions - origin, np.float32), panel_of(positions, np.float64))

    @cached_property
    def screen(self) -> Screen:
        return Screen.of(self.positions)


def packed(positions: Doubles) -> PackedCentres:
    """Returns a copy of the centres to label rows by."""
    return PackedCentres(np.array(positions, np.float64, order="C"))


def assign(rows: Floats, centres: PackedCentres, run: Run) -> tuple[Labels, Doubles]:
    """Returns each row's nearest centre, exactly, and its squared distance. `rows` must be `frozen`."""
    labels, squared = np.empty(len(rows), np.int32), np.empty(len(rows))
    if run.threads == 1 and not centres.is_screened:  # a one-row predict spends its time on calls
        label_rows(rows, centres.panels, labels, squared)
        return labels, squared

    def label(block: slice) -> None:
        label_rows(rows[block], centres.panels, labels[block], squared[block])

    def screen(block: slice) -> None:
        labels[block] = -1
        screen_rows(rows[block], centres.screen, labels[block], squared[block])
        unsettled = block.start + np.flatnonzero(labels[block] < 0)
        for start in range(0, len(unsettled), CHUNK):
            some = unsettled[start : start + CHUNK]
            found = np.empty(len(some), np.int32), np.empty(len(some))
            label_rows(frozen(rows[some]), centres.panels, *found)
            labels[some], squared[some] = found

    k, d = centres.positions.shape
    run.map(screen if centres.is_screened else label, blocks(len(rows), row_work(d, k), most=min(32, len(rows) // 48)))
    return labels, squared


def quantise(rows: Floats, frame: Frame, run: Run) -> Quantised:
    """Returns rows in 8 bits. They must be `frozen`."""
    codes, facts = result = empty_quantised(*rows.shape)
    parts = blocks(len(rows), SCALAR_COST * rows.shape[1], most=8)
    run.map(lambda b: quantise_rows(rows[b], frame, Quantised(codes[b], facts[b])), parts)
    return result


class Tally(NamedTuple):
    """Clusters summed as offsets from an anchor near each, which keeps far-off data from cancelling."""

    anchors: Doubles  # (k, d)
    sums: Doubles  # (k, d)
    mass: Doubles  # (k,)
    squared: Doubles  # (n,): each row's squared distance to its anchor

    def means(self) -> Doubles:
        """Returns the clusters' means. An empty cluster stays at its anchor."""
        return self.anchors + self.sums / np.where(self.mass > 0, self.mass, np.inf)[:, None]


def tally(points: Points, labels: Labels, anchors: Doubles, run: Run) -> Tally:
    """Adds up each cluster's rows, and measures each row against its cluster's anchor."""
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
    """Returns every squared distance (rows, others), by differences in float64."""
    rows, others, table = frozen(rows), np.array(others, order="C"), np.empty((len(rows), len(others)))
    run.map(lambda b: fill_squared_table(rows[b], others, table[b]), blocks(len(rows), SCALAR_COST * others.size))
    return table


def without_noise(points: Points, labels: Labels) -> tuple[Points, Labels]:
    """Returns the rows that are in a cluster, and their labels."""
    if labels.min() >= 0:
        return points, labels
    rows = np.flatnonzero(labels >= 0)
    return points.part(rows), labels[rows]

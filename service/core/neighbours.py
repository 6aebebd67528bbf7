"""Questions about nearby rows, answered in memory that grows only with the rows."""

import numpy as np

from service.core.arrays import Doubles, Floats, Indices
from service.core.assignment import SCALAR_COST, squared_table
from service.core.kernels.tree import (
    Tree,
    fill_manhattan_table,
    find_neighbours,
    link_within,
    sort_into_tree,
    weigh_neighbourhoods,
)
from service.core.run import Run, blocks

LEAF_ROWS = 16
QUERY_WORK = 20_000


def _doubles(rows: Floats) -> Doubles:
    return np.require(rows, np.float64, ["C", "W", "E"])


def _spans(n: int) -> Indices:
    levels = max(1, (n // LEAF_ROWS).bit_length())
    edges = [np.arange(2**level + 1) * n >> level for level in range(levels)]
    return np.concatenate([[[0, 0]], *(np.column_stack([cuts[:-1], cuts[1:]]) for cuts in edges)])


def distance_table(rows: Floats, others: Floats, manhattan: bool, run: Run) -> Doubles:
    """(rows, others): every distance."""
    if not manhattan:
        table = squared_table(rows, _doubles(others), run)
        return np.sqrt(table, out=table)
    mine = _doubles(rows)
    theirs = _doubles(others)
    table = np.empty((len(rows), len(others)))
    run.map(lambda b: fill_manhattan_table(mine[b], theirs, table[b]), blocks(len(rows), SCALAR_COST * others.size))
    return table


class Neighbours:
    """A search tree over at least one row. Answers number the rows as they were given."""

    def __init__(self, rows: Floats, manhattan: bool = False, order: Indices | None = None) -> None:
        """With `order`, the tree holds those rows, which are already in a tree's order."""
        spans = _spans(len(rows if order is None else order))
        if order is None:
            sort_into_tree(_doubles(rows), order := np.arange(len(rows)), spans)
        ordered = _doubles(rows.take(order, axis=0))
        boxes, leaves = [], len(spans) // 2
        for extreme in (np.minimum, np.maximum):
            levels = [extreme.reduceat(ordered, spans[leaves:, 0])]
            while len(levels[0]) > 1:
                levels.insert(0, extreme(levels[0][::2], levels[0][1::2]))
            boxes.append(np.concatenate([levels[0], *levels]))
        self.order = order
        self._tree = Tree(ordered, spans, boxes[0], boxes[1], manhattan)

    def _reduced(self, distance: float) -> float:
        return float(distance if self._tree.manhattan else distance * distance)

    def nearest(self, queries: Floats, count: int, run: Run, within: float = np.inf) -> tuple[Indices, Doubles]:
        """(queries, count): rows and their distances, nearest first; -1 and infinity where none is within reach."""
        doubles = _doubles(queries)
        found = np.full((len(queries), count), -1)
        lengths = np.full(found.shape, np.nextafter(self._reduced(within), np.inf))
        run.map(
            lambda b: find_neighbours(doubles[b], self._tree, found[b], lengths[b]),
            blocks(len(queries), QUERY_WORK * queries.shape[1]),
        )
        lengths[found < 0] = np.inf
        return np.where(found < 0, -1, self.order[found]), lengths if self._tree.manhattan else np.sqrt(lengths)

    def are_dense(self, weights: Floats, radius: float, enough: float, run: Run) -> np.typing.NDArray[np.bool_]:
        """Which rows have enough weight within the radius."""
        ordered = _doubles(weights[self.order])
        totals = np.empty(len(weights))
        leaves = len(self._tree.spans) // 2

        def weigh(some: slice) -> None:
            weigh_neighbourhoods(
                self._tree,
                ordered,
                leaves + some.start,
                leaves + some.stop,
                self._reduced(radius),
                float(enough),
                totals,
            )
            run.on_progress(some.stop / leaves)

        run.map(weigh, blocks(leaves, QUERY_WORK * LEAF_ROWS))
        dense = np.empty(len(weights), bool)
        dense[self.order] = totals >= enough
        return dense

    def groups(self, radius: float) -> Indices:
        """For the rows in `order`, the groups that steps within the radius connect, numbered from 0."""
        parents = np.arange(len(self.order))
        link_within(self._tree, self._reduced(radius), parents, np.zeros(len(self._tree.spans), np.intp))
        numbers: Indices = (np.cumsum(parents == np.arange(len(parents))) - 1)[parents]
        return numbers

"""Questions about nearby rows, answered in memory that grows only with the rows."""

from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Mask
from clusterd.core.assignment import SCALAR_COST, squared_table
from clusterd.core.kernels.spanning import Forest, shortest_edges
from clusterd.core.kernels.tree import (
    KDTree,
    fill_manhattan_table,
    find_neighbours,
    link_across,
    link_half,
    split_nodes,
    weigh_neighbourhoods,
)
from clusterd.core.run import Run, blocks

Array = TypeVar("Array", Doubles, Indices)

LEAF_ROWS = 16
QUERY_WORK, SPLIT_WORK = 20_000, 500


def _doubles(rows: Floats) -> Doubles:
    return np.require(rows, np.float64, ["C", "W", "E"])


def _spans(n: int) -> Indices:
    levels = max(min(n, 2), (n // LEAF_ROWS).bit_length())  # two rows or more make two halves
    edges = [np.arange(2**level + 1) * n >> level for level in range(levels)]
    return np.concatenate([[[0, 0]], *(np.column_stack([cuts[:-1], cuts[1:]]) for cuts in edges)])


def _tree_order(rows: Doubles, spans: Indices, run: Run) -> Indices:
    """Level by level, since the nodes of one share no rows."""
    order = np.arange(len(rows))
    for level in range(1, len(spans).bit_length() - 1):
        children = spans[2**level : 2 ** (level + 1)]
        parts = blocks(len(children) // 2, SPLIT_WORK * 2 * len(rows) / len(children), most=4)
        run.map(partial(split_nodes, rows, order), [children[2 * some.start : 2 * some.stop] for some in parts])
    return order


def _by_node(values: Array, spans: Indices, extreme: np.ufunc) -> Array:
    """The least or greatest of each node's rows."""
    levels: list[Any] = [extreme.reduceat(values, spans[len(spans) // 2 :, 0])]
    while len(levels[0]) > 1:
        levels.insert(0, extreme(levels[0][::2], levels[0][1::2]))
    return cast("Array", np.concatenate([levels[0], *levels]))


def distance_table(rows: Floats, others: Floats, manhattan: bool, run: Run) -> Doubles:
    """Returns the distance from every row to every one of the others, as (rows, others)."""
    if not manhattan:
        table = squared_table(rows, _doubles(others), run)
        return np.sqrt(table, out=table)

    mine = _doubles(rows)
    theirs = _doubles(others)
    table = np.empty((len(rows), len(others)))
    run.map(lambda b: fill_manhattan_table(mine[b], theirs, table[b]), blocks(len(rows), SCALAR_COST * others.size))
    return table


def connected_parts(n: int, starts: Indices, ends: Indices) -> Indices:
    """Returns the connected component of each of n nodes, numbered from 0 in the order of their first nodes.

    On the small graphs of a typical fit this is two to seven times as quick as SciPy's, whose import also takes 0.15 s.
    """
    roots = np.arange(n)
    while (roots[starts] != roots[ends]).any():
        np.minimum.at(roots, np.maximum(roots[starts], roots[ends]), np.minimum(roots[starts], roots[ends]))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return _numbered(roots)


def _numbered(roots: Indices) -> Indices:
    numbers: Indices = (np.cumsum(roots == np.arange(len(roots))) - 1)[roots]
    return numbers


class Neighbours:
    """Searches a k-d tree of at least one row. Answers number the rows as they were given."""

    def __init__(
        self, rows: Floats, manhattan: bool = False, order: Indices | None = None, run: Run | None = None
    ) -> None:
        """With `order`, the tree holds those rows, which are already in a tree's order."""
        spans = _spans(len(rows if order is None else order))
        if order is None:
            order = _tree_order(_doubles(rows), spans, run or Run())
        ordered = _doubles(rows.take(order, axis=0))
        lows, highs = (_by_node(ordered, spans, extreme) for extreme in (np.minimum, np.maximum))
        self.order, self.manhattan = order, manhattan
        self._tree = KDTree(ordered, spans, lows, highs, manhattan)

    def _reduced(self, distance: float) -> float:
        return float(distance if self.manhattan else distance * distance)

    def nearest(self, queries: Floats, count: int, run: Run, within: float = np.inf) -> tuple[Indices, Doubles]:
        """Returns each query's nearest rows and their distances, as (queries, count), nearest first.

        Where no further row is within reach, they hold -1 and infinity.
        """
        doubles = _doubles(queries)
        found = np.full((len(queries), count), -1)
        lengths = np.full(found.shape, np.nextafter(self._reduced(within), np.inf))
        run.map(
            lambda b: find_neighbours(doubles[b], self._tree, found[b], lengths[b]),
            blocks(len(queries), QUERY_WORK * queries.shape[1]),
        )
        lengths[found < 0] = np.inf
        return np.where(found < 0, -1, self.order[found]), lengths if self.manhattan else np.sqrt(lengths)

    def are_dense(self, weights: Floats, radius: float, enough: float, run: Run) -> Mask:
        """Returns which rows have enough weight within the radius."""
        ordered, totals = _doubles(weights[self.order]), np.empty(len(weights))
        leaves, reach = len(self._tree.spans) // 2, self._reduced(radius)

        def weigh(some: slice) -> None:
            first, end = leaves + some.start, leaves + some.stop
            weigh_neighbourhoods(self._tree, ordered, first, end, reach, float(enough), totals)
            run.on_progress(some.stop / leaves)

        run.map(weigh, blocks(leaves, QUERY_WORK * LEAF_ROWS))
        dense = np.empty(len(weights), bool)
        dense[self.order] = totals >= enough
        return dense

    def groups(self, radius: float, run: Run) -> Indices:
        """Returns, for the rows in `order`, the groups that steps within the radius connect, numbered from 0."""
        parents, whole = np.arange(len(self.order)), np.zeros(len(self._tree.spans), np.intp)
        reach = self._reduced(radius)
        if len(parents) > 1:
            run.map(lambda half: link_half(self._tree, half, reach, parents, whole), (2, 3))
            link_across(self._tree, reach, parents, whole)
        return _numbered(parents)

    def _shortest_edges(self, forest: Forest, count: int, run: Run) -> tuple[Indices, Doubles]:
        leaves = len(self._tree.spans) // 2

        def search(some: slice) -> tuple[Indices, Doubles]:
            ends, lengths = np.zeros((count, 2), np.intp), np.full(count, np.inf)
            shortest_edges(self._tree, forest, leaves + some.start, leaves + some.stop, ends, lengths)
            return ends, lengths

        ends, lengths = map(np.array, zip(*run.map(search, blocks(leaves, QUERY_WORK * LEAF_ROWS, 8)), strict=True))
        best = lengths.argmin(axis=0), np.arange(count)
        return ends[best], lengths[best]

    def spanning_edges(self, cores: Doubles, run: Run) -> tuple[Indices, Doubles]:
        """Returns the (edges, 2) of a minimum spanning tree and their lengths, with perhaps a few more where they tie.

        No edge counts as shorter than the `cores` of its ends. Those, and the ends, follow `order`.
        """
        spans, cores = self._tree.spans, cores if self.manhattan else cores**2
        floors, node_cores = cores.copy(), _by_node(cores, spans, np.minimum)

        parts, count, rounds = np.arange(len(cores)), len(cores), []
        while count > 1:
            lowest, highest = (_by_node(parts, spans, extreme) for extreme in (np.minimum, np.maximum))
            forest = Forest(cores, parts, floors, node_cores, np.where(lowest == highest, lowest, -1))
            rounds.append(self._shortest_edges(forest, count, run))
            parts = connected_parts(count, *parts[rounds[-1][0]].T)[parts]
            count = int(parts.max()) + 1
            run.on_progress(1 - np.log(count) / np.log(len(cores)))

        ends, lengths = map(np.concatenate, zip(*rounds, strict=True))
        return ends, lengths if self.manhattan else np.sqrt(lengths)

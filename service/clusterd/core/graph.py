"""Nearest neighbours among wide rows, where a k-d tree would measure every pair.

    graph = neighbour_graph(rows, 15, rng, run)
    graph.neighbours[i], graph.distances[i]     # row i's 15 nearest rows, itself first

The rows are cut into cells by k-means, as in an inverted file. Each row searches its own cell and those whose centres
are nearly as close, and a sample that searches every cell shows how close that must be. Distances are Euclidean and
exact. Unit vectors have the same neighbours by cosine, which `from_chord` gives.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Points, frozen, middle
from clusterd.core.assignment import assign, packed, tally
from clusterd.core.kernels.graph import Cell, search_cell
from clusterd.core.run import Run, blocks, serial_blas

# From so many features on, cells are quicker than a k-d tree.
WIDE_FEATURES = 50
CELL_ROWS, TRAINING_ROWS_PER_CELL, LLOYD_STEPS = 256, 48, 3
# The share of true neighbours that is aimed at, as so many rows show it.
RECALL, SAMPLE_ROWS = 0.975, 256
# A row is measured against at most so many others on average, which keeps the time near-linear.
MOST_CANDIDATES = 24_000
BLOCK_ROWS = 4096


class Graph(NamedTuple):
    """Each row's nearest rows and their distances, both (n, k), nearest first."""

    neighbours: Indices
    distances: Doubles


class _Lists(NamedTuple):
    """Each query's nearest rows so far."""

    queries: Floats
    found: Indices
    squares: Doubles

    @classmethod
    def empty(cls, queries: Floats, count: int) -> Self:
        return cls(queries, np.full((len(queries), count), -1), np.full((len(queries), count), np.inf))

    def search(self, ids: Indices, rows: Floats, cell: Cell) -> None:
        search_cell(self.queries, ids, rows, cell, self.found, self.squares)

    def graph(self) -> Graph:
        return Graph(self.found, np.sqrt(self.squares))


class CellIndex:
    """Rows in cells, for exact searches. They are quickest where each group's rows lie together."""

    def __init__(self, rows: Floats, groups: list[Indices], run: Run) -> None:
        self.rows = frozen(rows)
        self.cells = run.map(lambda members: Cell.of(self.rows, members), groups)

    def nearest(self, queries: Floats, count: int, run: Run) -> Graph:
        """Returns each query's nearest rows, exactly; -1 and infinity where the rows run out."""
        lists = _Lists.empty(frozen(np.asarray(queries, self.rows.dtype)), count)

        def search(block: slice) -> None:
            ids = np.arange(block.start, block.stop)
            for cell in self.cells:
                lists.search(ids, self.rows, cell)
            run.on_progress(block.stop / max(len(queries), 1))

        run.map(search, blocks(len(queries), self.rows.size, most=len(queries) // 96))
        return lists.graph()


def _partition(rows: Floats, rng: np.random.Generator, run: Run) -> tuple[Doubles, Indices]:
    """Returns the centres of the cells, none of which is empty, and each row's cell."""
    count = max(1, min(len(rows) // CELL_ROWS, math.isqrt(len(rows))))
    sample = Points.of(rows).part(rng.choice(len(rows), min(len(rows), TRAINING_ROWS_PER_CELL * count), replace=False))
    centres = sample.rows[:count].astype(np.float64)
    for _ in range(LLOYD_STEPS):
        centres = tally(sample, assign(sample.rows, packed(centres), run)[0], centres, run).means()

    used, homes = np.unique(assign(rows, packed(centres), run)[0], return_inverse=True)
    return centres[used], homes


class _InvertedFile:
    """The search for every row's neighbours, cell by cell."""

    def __init__(self, rows: Floats, count: int, rng: np.random.Generator, run: Run) -> None:
        centres, self.homes = _partition(rows, rng, run)
        self.origin = middle(centres)
        self.centres = centres - self.origin
        self.sizes, self.order = np.bincount(self.homes), np.argsort(self.homes, kind="stable")
        self.index = CellIndex(rows, np.split(self.order, self.sizes.cumsum()[:-1]), run)
        self.rows, self.lists = rows, _Lists.empty(rows, count)

    def search_home(self, cell: Cell) -> None:
        self.lists.search(cell.members, self.rows, cell)

    def detours(self, ids: Indices) -> Doubles:
        """Returns (ids, cells): how much farther each centre is than the row's own, beside its neighbourhood's size.

        A row that is still short of neighbours has no detour to any cell.
        """
        squares = (self.rows[ids] - self.origin) @ (-2 * self.centres.T) + (self.centres**2).sum(axis=1)
        squares -= squares[np.arange(len(ids)), self.homes[ids], None]
        with np.errstate(over="ignore"):
            detours: Doubles = np.maximum(squares, 0, out=squares) / np.maximum(self.lists.squares[ids, -1:], 1e-300)
        return detours

    def longest_detour(self, sample: Indices, run: Run) -> float:
        """Returns the detour within which the sample finds RECALL of its neighbours, unless that costs too much."""
        detours = self.detours(sample)
        truth = self.index.nearest(self.rows[sample], self.lists.found.shape[1], run).neighbours
        needed = np.quantile(np.take_along_axis(detours, self.homes[truth], axis=1), RECALL, method="higher")

        order = np.argsort(detours, axis=None)
        candidates = self.sizes[order % len(self.sizes)].cumsum() / len(sample)
        return float(min(needed, detours.flat[order[np.searchsorted(candidates[:-1], MOST_CANDIDATES)]]))

    def search_around(self, ids: Indices, longest_detour: float) -> None:
        is_visited = self.detours(ids) <= longest_detour
        is_visited[np.arange(len(ids)), self.homes[ids]] = False
        for cell, visitors in zip(self.index.cells, is_visited.T.copy(), strict=True):
            if visitors.any():
                self.lists.search(ids[visitors], self.rows, cell)


def neighbour_graph(rows: Floats, count: int, rng: np.random.Generator, run: Run) -> Graph:
    """Returns each row's `count` nearest rows, of which it misses a few in a hundred. `count` is at most the rows.

    A row is its own nearest, unless it has a copy. One generator gives one graph at any number of threads.
    """
    n = len(rows)
    run.require(24 * n * count + rows.nbytes)
    with serial_blas():
        file = _InvertedFile(frozen(rows), count, rng, run)
        run.map(file.search_home, file.index.cells)
        detour = file.longest_detour(rng.choice(n, min(n, SAMPLE_ROWS), replace=False), run.stage(0.1, 0.1))

        def search(block: slice) -> None:
            file.search_around(file.order[block], detour)
            run.on_progress(0.1 + 0.9 * block.stop / n)

        run.map(search, blocks(n, rows.size / 16, most=max(8, 2 * n // BLOCK_ROWS)))
    return file.lists.graph()


def warm_up_graph(precision: type[np.floating]) -> None:
    """Compiles the search within a cell."""
    rows = np.eye(2, dtype=precision)
    CellIndex(rows, [np.arange(2)], Run()).nearest(rows, 1, Run())

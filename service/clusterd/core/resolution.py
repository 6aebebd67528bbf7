"""Rows that were recorded in steps, such as whole years or tenths of a degree.

Such a row stands for a cell, somewhere in which the true row lies. The empty space between two steps is no gap in
the data, and the pile on a step is no peak, so methods that go by density see the rows spread over their cells.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clusterd.core.arrays import Doubles, Floats, Indices, Labels, Points
from clusterd.core.duplicates import distinct_rows
from clusterd.core.metrics.distances import Metric, from_degrees, to_degrees
from clusterd.core.neighbours import Neighbours
from clusterd.core.run import Run

# Values this close, as a share of the column's largest, are one value that was computed in two ways.
SAME_VALUE = 1e-12
# A logarithm stretches the first step of a count to less than this many times the second.
MOST_STRETCH = 3
# Equal steps differ by less than this factor after scaling, even in float32.
SLACK = 1.001
PROBE_ROWS, PROBE_QUERIES = 10_000, 200
COARSE_SHARE = 0.1  # of the rows; under a logarithm, only some have wide steps
# Fewer distinct rows than these, each with many copies, are piles. More are a table that was repeated.
MOST_PILES = 30


class Scale(NamedTuple):
    """The values that one column was recorded at, and the cells around them."""

    levels: Doubles
    lows: Doubles
    widths: Doubles

    def cells_of(self, values: Doubles) -> tuple[Doubles, Doubles]:
        """Gives each value's cell, by its lower end and its width. A value off the scale was recorded exactly."""
        at = np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, values)
        is_on = np.abs(values - self.levels[at]) <= 1e-3 * self.widths[at]
        return np.where(is_on, self.lows[at], values), np.where(is_on, self.widths[at], 0)


def _steps(gaps: Doubles) -> Doubles:
    """Narrows each gap to what is usual around it, since a wider one has empty steps in it."""
    inner = np.median(sliding_window_view(np.pad(gaps, 2, "edge"), 5), axis=1)
    for end, next_in in ((0, 1), (-1, -2)):
        if inner[end] > MOST_STRETCH * gaps[next_in]:
            inner[end] = gaps[next_in]
    steps: Doubles = np.median(sliding_window_view(np.pad(np.minimum(gaps, inner), 2, "edge"), 5), axis=1)
    return steps


def _scale(values: Doubles, weights: Floats) -> Scale | None:
    """Finds the scale of one column of distinct rows, unless its values are exact."""
    ordered = np.sort(values)
    is_new = np.diff(ordered, prepend=-np.inf) > SAME_VALUE * max(-ordered[0], ordered[-1])
    if is_new.all() and weights.max() == 1:
        return None
    levels = ordered[is_new]
    places = np.searchsorted(levels, values, "right") - 1
    masses, sharers = np.bincount(places, weights), np.bincount(places)
    repeats = masses > 1
    if masses[repeats].sum() < masses.sum() / 2:
        return None
    levels, masses, sharers = levels[repeats], masses[repeats], sharers[repeats]

    # Two values are a flag. Three are codes, unless they thin out to both sides as a measurement does.
    if len(levels) < 3 or (len(levels) == 3 and masses[1] < masses.sum() / 2):
        return None

    # Copies of whole rows repeat values too. Rounding shows in different rows that share one, or in regular gaps.
    gaps = np.diff(levels)
    is_shared = masses[sharers > 1].sum() > masses.sum() / 2
    is_even = np.mean(gaps < SLACK * gaps.min()) > 0.5
    is_logged = len(gaps) > 5 and np.mean(np.diff(gaps) < 0) > 0.75
    if not (is_shared or is_even or is_logged):
        return None

    halves = np.pad(_steps(gaps), 1, "edge") / 2
    return Scale(levels, levels - halves[:-1], halves[:-1] + halves[1:])


def _even_shares(n: int, d: int) -> Doubles:
    """Gives (n, d) numbers in [0, 1), any run of which covers the cube evenly, and its first side most evenly.

    They are the multiples of the metallic means: the golden ratio and its kin, which no fraction comes close to.
    """
    orders = np.array([1, 2, 3, *range(5, d + 2)][:d])  # the fourth mean is the cube of the first
    shares: Doubles = (0.5 + np.outer(np.arange(n), (orders + np.sqrt(orders**2 + 4)) / 2)) % 1
    return shares


class Grid(NamedTuple):
    """The columns of some distinct rows that were recorded in steps. Places are rounded in degrees."""

    values: Doubles
    copies: Indices
    cells: dict[int, tuple[Doubles, Doubles]]  # by column: each row's lower end and width
    is_globe: bool

    @classmethod
    def of(cls, distinct: Points, metric: Metric) -> Self:
        """The rows' weights count their copies."""
        values, is_globe = np.asarray(distinct.rows, np.float64), metric == "haversine"
        values, weights = to_degrees(values) if is_globe else values, distinct.each_weight()
        columns = values.T[:0] if metric == "cosine" else values.T  # scaling rows to length 1 leaves no steps
        scales = {j: _scale(column, weights) for j, column in enumerate(columns)}
        cells = {j: scale.cells_of(values[:, j]) for j, scale in scales.items() if scale}
        return cls(values, weights.astype(np.intp), cells, is_globe)

    def _as_lengths(self, widths: Doubles) -> Doubles:
        return np.radians(widths) if self.is_globe else widths

    def coarser_than(self, radii: Doubles | float, fewest_rows: float) -> Self:
        """Keeps the columns whose step is wider than the neighbourhoods of so many rows, and could thus part them."""
        return self._replace(
            cells={
                j: (lows, widths)
                for j, (lows, widths) in self.cells.items()
                if self.copies[self._as_lengths(widths) > SLACK * radii].sum() >= fewest_rows
            }
        )

    def steps(self) -> Doubles:
        """Gives each column's typical step."""
        widths = [np.median(np.repeat(widths, self.copies)) for _, widths in self.cells.values()]
        return self._as_lengths(np.array(widths))

    def diagonal(self, metric: Metric) -> float:
        """Measures a typical cell from corner to corner, which is how far off a touching cell can be."""
        return SLACK * float(np.linalg.norm(self.steps(), 1 if metric == "manhattan" else 2))

    def spread(self) -> tuple[Doubles, Indices]:
        """Spreads the copies evenly over their cells, whatever the rows' order. Also gives the row of each copy."""
        exact = [j for j in range(self.values.shape[1]) if j not in self.cells]
        order = np.lexsort(self.values.T[[*exact, *self.cells]])
        sources = np.repeat(order, self.copies[order])

        rows, shares = self.values[sources], _even_shares(len(sources), len(self.cells))
        widest_first = sorted(self.cells.items(), key=lambda cell: -np.median(cell[1][1]))
        for (j, (lows, widths)), share in zip(widest_first, shares.T, strict=True):
            rows[:, j] = lows[sources] + share * widths[sources]
        return from_degrees(rows) if self.is_globe else rows, sources

    def by_majority(self, labels: Labels, sources: Indices, fewest_rows: int) -> Labels:
        """Gives each row the label that most of its spread copies got. A cluster left too small is noise."""
        width = int(labels.max()) + 2
        pairs, votes = np.unique(sources * width + labels + 1, return_counts=True)
        rows, choices = np.divmod(pairs[np.lexsort((votes, pairs // width))], width)
        winners = choices[np.diff(rows, append=-1) != 0]

        is_kept = np.bincount(winners, self.copies, width) >= fewest_rows
        is_kept[0] = False
        kept: Labels = np.where(is_kept, np.cumsum(is_kept) - 1, -1)[winners].astype(np.int32)
        return kept


def repetitions(distinct: Points, grid: Grid) -> int:
    """Counts how often every row is there, as after a join. Such copies tell nothing more about density."""
    return 1 if grid.cells or distinct.n <= MOST_PILES else int(grid.copies.min())


def probe(points: Points, count: int) -> Points:
    """Draws rows without using up the fit's random numbers."""
    if points.n <= count:
        return points
    return points.part(np.random.default_rng(0).choice(points.n, count, replace=False))


class Spread(NamedTuple):
    points: Points  # over their cells
    grid: Grid
    sources: Indices  # each spread row's row of the grid
    places: Labels  # each given row's


def spread_if_coarse(
    points: Points, neighbours: int, metric: Metric, run: Run, tree: Neighbours | None = None
) -> Spread | None:
    """Spreads the rows if some column's step is wider than a typical row's neighbourhood."""
    probed = Grid.of(distinct_rows(probe(points, PROBE_ROWS).rows)[0], metric)
    if not probed.cells:
        return None
    tree = tree or Neighbours(points.rows, metric == "manhattan", run=run)
    radius = np.median(tree.nearest(probe(points, PROBE_QUERIES).rows, min(neighbours, points.n), run)[1][:, -1])
    if not probed.coarser_than(float(radius), COARSE_SHARE * probed.copies.sum()).cells:
        return None

    distinct, places = distinct_rows(points.rows)
    grid = Grid.of(distinct, metric).coarser_than(float(radius), COARSE_SHARE * points.n)
    if not grid.cells:
        return None

    rows, sources = grid.spread()
    weights = (np.bincount(places, points.weights) / grid.copies)[sources] if points.weighted else None
    return Spread(Points.of(rows, weights), grid, sources, places)

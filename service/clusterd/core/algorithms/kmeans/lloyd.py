"""Lloyd's iteration, exactly as the textbook has it in float64, at a fraction of its work."""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Labels, Points, lengths
from clusterd.core.assignment import Tally, assign, is_screened, packed, row_work, tally
from clusterd.core.descent import Descent, Step, StepResult, descend
from clusterd.core.kernels.bounds import FARTHEST, Bounds, Motion, move_rows, relabel_block
from clusterd.core.kernels.nearest import ROUNDING
from clusterd.core.kernels.tiles import aligned
from clusterd.core.kernels.vectors import LANES, SHORT_INFINITY
from clusterd.core.metrics.distances import on_sphere
from clusterd.core.run import Run, blocks
from clusterd.errors import InvalidInputError

# Below these, a row's bound for each centre costs more to read than its distances cost to compute.
TABLE_MIN_FEATURES, TABLE_MIN_CENTRES = 64, 32
TABLE_SPARE_BYTES = 96 * 2**20
RECOUNT_FALL = 1e-5
# After a search, a descent to this tolerance takes so few steps that bounds would not repay their making.
LOOSE_TOL = 1e-4


class Solution(NamedTuple):
    """Every row carries the label of its nearest centre, and every centre has rows."""

    centres: Doubles
    labels: Labels
    inertia: float
    n_iter: int
    converged: bool
    trace: list[Step]


def _table_fits(points: Points, k: int) -> bool:
    return 2 * points.n * -(-k // LANES) * LANES <= points.rows.nbytes + TABLE_SPARE_BYTES


class _BoundedLabelling:
    """Labels that follow moving centres, with the bounds that spare most rows a look."""

    def __init__(self, points: Points, centres: Doubles, run: Run) -> None:
        n, (k, d) = points.n, centres.shape
        width = -(-k // LANES) * LANES
        n_wide = n if d >= TABLE_MIN_FEATURES and k >= TABLE_MIN_CENTRES and _table_fits(points, k) else 0
        table = aligned((n_wide, width), np.uint16)
        table[:, k:] = SHORT_INFINITY
        self.labels = np.zeros(n, np.int32)
        state = Bounds(self.labels, np.zeros(n, np.float32), np.empty(n_wide), table, np.empty((n, 2), np.int32))
        self.blocks = [
            (points.part(block), Bounds._make(array[block] for array in state))
            for block in blocks(n, row_work(d, k) / 8, most=max(2, 2 * run.threads))
        ]
        self.centres, self.travel = centres, np.zeros(width)
        self.precision, self.run = points.rows.dtype, run
        self._follow(np.zeros(k), fresh=True)

    def move_to(self, centres: Doubles) -> int:
        """Returns the number of rows whose label changed."""
        steps, self.centres = lengths(centres - self.centres), centres
        return self._follow(steps, fresh=False)

    def _follow(self, steps: Doubles, *, fresh: bool) -> int:
        self.travel[: len(steps)] += steps
        rounded = self.centres.astype(self.precision)
        with np.errstate(over="ignore"):
            motion = Motion(
                shrink=((steps + steps.max()) * (1 + ROUNDING)).astype(np.float32),
                travel_below=np.minimum(self.travel * (1 - ROUNDING), FARTHEST).astype(np.float32),
                travel_above=(self.travel * (1 + ROUNDING)).astype(np.float32),
                rounded=rounded,
                blur=lengths(self.centres) * float(np.finfo(self.precision).eps),
            )
        centres = packed(self.centres).panels
        self.moves = self.run.map(lambda b: relabel_block(b[0].rows, centres, b[1], motion, fresh), self.blocks)
        return sum(self.moves)

    def carry_moves(self, totals: Tally) -> float:
        """Applies the last moves to the running totals, in row order; returns the inertia that they save."""
        saved = np.zeros(1)
        for (points, bounds), count in zip(self.blocks, self.moves, strict=True):
            saved += move_rows(
                points, bounds.labels, bounds.moved[:count], self.centres, totals.anchors, totals.sums, totals.mass
            )
        return float(saved[0])


class _FreshLabelling:
    """Labels that are found anew after every move of the centres."""

    def __init__(self, points: Points, centres: Doubles, run: Run) -> None:
        self._points, self._run = points, run
        self.centres, self.labels = centres, assign(points.rows, packed(centres), run)[0]

    def move_to(self, centres: Doubles) -> int:
        """Returns the number of rows whose label changed."""
        before, self.centres = self.labels, centres
        self.labels = assign(self._points.rows, packed(centres), self._run)[0]
        moved = np.flatnonzero(self.labels != before).astype(np.int32)
        self._moved = np.column_stack([moved, before[moved]])
        return len(moved)

    def carry_moves(self, totals: Tally) -> float:
        """Applies the last moves to the running totals, in row order; returns the inertia that they save."""
        return move_rows(self._points, self.labels, self._moved, self.centres, totals.anchors, totals.sums, totals.mass)


_Labelling = _BoundedLabelling | _FreshLabelling


def _count(points: Points, labelling: _Labelling, run: Run) -> tuple[Tally, float]:
    """Totals and inertia from scratch, after giving each empty cluster the farthest row that is left."""
    while True:
        totals = tally(points, labelling.labels, labelling.centres, run)
        empty = np.flatnonzero(totals.mass == 0)
        if not len(empty):
            return totals, float(points.weigh(totals.squared).sum())
        reach = totals.squared * (points.each_weight() > 0)
        farthest = np.argsort(-reach, kind="stable")[: len(empty)]
        if reach[farthest[0]] == 0:
            raise InvalidInputError(
                "too_few_distinct_rows",
                f"There are fewer distinct rows than k={len(totals.mass)}: some differ by too little, "
                "beside the largest values, to be told apart. Lower k, or scale the columns.",
            )
        centres = labelling.centres.copy()
        centres[empty] = points.rows[farthest]
        labelling.move_to(centres)


class _Totals:
    """Each cluster's sums, and the inertia, kept up to date from the rows that move.

    A running total carries the rounding of the largest value that it has held. So whatever has fallen far below
    its peak is counted again.
    """

    def __init__(self, points: Points, labelling: _Labelling, run: Run) -> None:
        self._points, self._labelling, self._run = points, labelling, run
        self._peak_lengths = np.zeros(len(labelling.centres))
        self._recount()

    def _recount(self) -> None:
        self._tally, self.inertia = _count(self._points, self._labelling, self._run)
        self._peak_inertia, self._peak_mass = self.inertia, self._tally.mass.copy()

    def means(self) -> Doubles:
        means = self._tally.means()
        if (lengths(means) < RECOUNT_FALL * self._peak_lengths).any():  # a huge row has left a cluster of small ones
            self._tally = tally(self._points, self._labelling.labels, means, self._run)
            means = self._tally.means()
            self._peak_lengths[:] = 0
        np.maximum(self._peak_lengths, lengths(means), out=self._peak_lengths)
        return means

    def excess(self, means: Doubles, centres: Doubles) -> float:
        """How much more inertia these centres have than the means."""
        return float(self._tally.mass @ lengths(means - centres) ** 2)

    def follow(self, saved: float) -> bool:
        """Takes in a step of the centres that `saved` so much, and the moves after it. True if it counted again."""
        self.inertia -= saved + self._labelling.carry_moves(self._tally)
        mass = self._tally.mass
        np.maximum(self._peak_mass, mass, out=self._peak_mass)
        has_fallen = self._peak_inertia > 0 and self.inertia < RECOUNT_FALL * self._peak_inertia
        if is_worn := has_fallen or bool((mass < RECOUNT_FALL * self._peak_mass).any()):
            self._recount()
        return is_worn


class _LocalStepper:
    """Lloyd's steps over rows in this process. The centres stay if moving would gain under `least_gain` of inertia."""

    def __init__(
        self, points: Points, labelling: _Labelling, least_gain: float, run: Run, *, is_spherical: bool
    ) -> None:
        self.labelling, self._least_gain = labelling, least_gain
        self._totals = _Totals(points, labelling, run)
        self._is_spherical = is_spherical

    @property
    def centres(self) -> Doubles:
        return self.labelling.centres

    @property
    def inertia(self) -> float:
        return self._totals.inertia

    def step(self) -> StepResult:
        centres = means = self._totals.means()
        saved = self._totals.excess(means, self.centres)
        if self._is_spherical:
            centres = on_sphere(means, self.centres)
            saved -= self._totals.excess(means, centres)
        if self._least_gain and saved <= self._least_gain * self.inertia:
            return StepResult(changed_labels=True)  # some might have, so this does not count as a further iteration

        moved = self.labelling.move_to(centres)
        was_recounted = self._totals.follow(saved)  # which may have moved an empty cluster's centre
        return StepResult(changed_labels=moved > 0, is_comparable=not was_recounted)


def lloyd(points: Points, start: Doubles, descent: Descent, run: Run, *, is_searched: bool = False) -> Solution:
    """Runs Lloyd's iteration from these centres. `is_searched` says that they are close to an optimum already."""
    start, (k, d) = np.array(start, np.float64, order="C"), start.shape
    run.require(points.rows.nbytes + 200 * k * d)
    if descent.spherical:
        start = on_sphere(start, points.rows[:1].astype(np.float64))

    # On wide rows one pass is a large part of a whole fit, so none is spent on learning that it gains nothing.
    is_brief = is_searched and is_screened(d, k) and (descent.tol >= LOOSE_TOL or not _table_fits(points, k))
    labelling = (_FreshLabelling if is_brief else _BoundedLabelling)(points, start, run)
    stepper = _LocalStepper(points, labelling, descent.tol if is_brief else 0.0, run, is_spherical=descent.spherical)
    ending = descend(stepper, descent, run)
    return Solution(stepper.centres, labelling.labels, stepper.inertia, *ending)

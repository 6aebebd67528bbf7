"""Scores rows as anomalies, also where the training rows hold some.

A row's outlier distance is its distance to the nearest fifth of the rows of its own mode, in that mode's units.
A group of anomalies is too small to supply that fifth, so its rows stay far from normal however alike they are.
Thresholds come from the training rows, each measured as if it were fresh.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clusterd.core.algorithms.kmeans.variants import quick_kmeans
from clusterd.core.arrays import Doubles, Floats, Labels, Points, frozen
from clusterd.core.assignment import SCALAR_COST, tally
from clusterd.core.duplicates import count_distinct
from clusterd.core.kernels.measure import Measures, measure_rows
from clusterd.core.run import Run, blocks

# Thresholds are stored for these shares of rows beyond them.
TAILS = np.geomspace(1e-6, 0.5, 40)
# A mode has a threshold of its own if this many of its rows lie beyond it. Else it borrows the shape of all.
OWN_TAIL_ROWS = 5
REACH = 0.2
PROTOTYPES_IN_REACH, MOST_PROTOTYPES = 6, 256
# No prototype is a single row, so an export gives none away.
ROWS_PER_PROTOTYPE, FEWEST_ROWS = 8, 3
# A column's unit is the deviation that this share of rows stays within, which anomalies do not inflate.
USUAL_SHARE = 0.9
# A mode's own units outweigh those of all modes once it has this many rows.
PRIOR_ROWS = 10
FOLDS = 8
# A mode is rare if it has under this share of the rows of a typical one.
RARE = 1 / 3


@dataclass(frozen=True)
class Detector:
    """What judges a row against its mode. Without `measures`, its outlier distance is that to its centre."""

    modes: Labels  # of each cluster by rising id; a model with noise has one mode, and one entry more
    shares: Doubles  # (modes,): of all rows
    thresholds: Doubles  # (modes, TAILS)
    measures: Measures | None

    def cutoffs(self, contamination: float) -> "Cutoffs":
        """Returns what each mode's rows are held against at this contamination."""
        place = np.interp(np.log(contamination), np.log(TAILS), np.arange(len(TAILS)))
        below = min(int(place), len(TAILS) - 2)
        distances = self.thresholds[:, below : below + 2] @ [below + 1 - place, place - below]

        typical = _column_quantiles(self.shares[:, None], self.shares, 0.5)[0]
        commonness = np.minimum(self.shares / (RARE * typical), 1) ** 2
        rising = np.sort(self.shares)
        with_rarer = np.cumsum(rising)[rising.searchsorted(self.shares, "right") - 1]
        floors = np.where(commonness < 1, np.maximum(1 - commonness, contamination / with_rarer), 0)
        return Cutoffs(distances, floors if floors.any() else None)


class Cutoffs(NamedTuple):
    """What each mode's rows are held against, at one contamination."""

    distances: Doubles
    floors: Doubles | None  # the least score in a rare mode; above 1 if the contamination covers all of it

    def scores(self, modes: Labels, distances: Doubles) -> Doubles:
        """Returns each row's score; above 1 it is an anomaly."""
        ratios = distances / self.distances.take(modes)
        if self.floors is None:
            return ratios
        floors = self.floors.take(modes)
        lifted: Doubles = floors + np.maximum(1 - floors, 0) * np.minimum(ratios, 1)
        return np.maximum(ratios, lifted)


def outlier_distances(rows: Floats, modes: Labels, measures: Measures, run: Run) -> Doubles:
    """Returns each row's distance to the nearest rows of its mode."""
    rows, distances = frozen(rows), np.empty(len(rows))
    parts = blocks(len(rows), SCALAR_COST * measures.prototypes.size / len(measures.reaches))
    run.map(lambda some: measure_rows(rows[some], modes[some], measures, distances[some]), parts)
    return distances


def _column_quantiles(columns: Floats, weights: Floats, share: float) -> Doubles:
    """Each column's weighted quantile. NumPy's own takes the columns one by one."""
    order = np.argsort(columns, axis=0)
    ranks = np.count_nonzero(np.cumsum(weights[order], axis=0) < share * weights.sum(), axis=0)
    each = np.arange(columns.shape[1])
    return np.asarray(columns[order[ranks, each], each], np.float64)


def _usual_deviations(deviations: Doubles, weights: Floats) -> Doubles:
    """Where nearly all rows have one value, half of what the others deviate by; 0 for a constant column."""
    usual = _column_quantiles(deviations, weights, USUAL_SHARE)
    return np.where(usual > 0, usual, deviations.sum(axis=0) / np.maximum(2 * np.count_nonzero(deviations, axis=0), 1))


def _spare_units(rows: Floats, *, is_isotropic: bool) -> Doubles:
    """For columns that do not vary within any mode: a part of their range, or if they have none, of the others'."""
    spans = np.ptp(rows.astype(np.float64), axis=0) / 4
    if not spans.any():
        return np.full(len(spans), 1e-9 * float(np.abs(rows).max()))
    return np.full(len(spans), spans.max()) if is_isotropic else np.where(spans > 0, spans, np.median(spans[spans > 0]))


class _Plan(NamedTuple):
    """What the measures of all rows and of each fold have in common."""

    reaches: Doubles
    spare_units: Doubles
    is_isotropic: bool


def _units(points: Points, modes: Labels, plan: _Plan) -> Doubles:
    """(modes, d): how far each column usually strays within each mode."""
    rows, weights = points.rows.astype(np.float64), points.each_weight()
    members = [np.flatnonzero(modes == mode) for mode in range(len(plan.reaches))]
    deviations = np.empty(rows.shape)
    for some in members:
        deviations[some] = np.abs(rows[some] - _column_quantiles(rows[some], weights[some], 0.5))
    if plan.is_isotropic:
        deviations[:] = deviations.max(axis=1, keepdims=True)

    pooled = _usual_deviations(deviations, weights)
    pooled = np.where(pooled > 0, pooled, plan.spare_units)
    own = np.array([_usual_deviations(deviations[some], weights[some]) for some in members])
    trust = np.array([[len(some) / (len(some) + PRIOR_ROWS)] for some in members])
    units: Doubles = np.where(own > 0, own, pooled) ** trust * pooled ** (1 - trust)
    return np.maximum(units, 1e-150)


def _summary(points: Points, reach: float, rng: np.random.Generator) -> tuple[Doubles, Doubles, Doubles]:
    """Returns prototypes of one mode's rows, with their shares and variances."""
    wanted = min(int(PROTOTYPES_IN_REACH / reach), MOST_PROTOTYPES, points.n // ROWS_PER_PROTOTYPE)
    labels, anchors = np.zeros(points.n, np.int32), points.rows[:1].astype(np.float64)
    if wanted > 1 and (count := count_distinct(points.rows, wanted)) > 1:
        anchors, labels, *_ = quick_kmeans(points, count, "fast", rng, Run())

    means = tally(points, labels, anchors, Run()).means()
    totals = tally(points, labels, means, Run())
    variances = np.bincount(labels, points.weigh(totals.squared)) / totals.mass
    kept = np.bincount(labels) >= min(FEWEST_ROWS, points.n)
    return means[kept], totals.mass[kept] / totals.mass[kept].sum(), variances[kept]


def _measures(points: Points, modes: Labels, plan: _Plan) -> Measures:
    """Every mode must have a row."""
    factors, reaches = 1 / _units(points, modes, plan), plan.reaches
    scaled = points.with_rows(np.clip(points.rows * factors[modes], -1e100, 1e100))
    rng = np.random.default_rng(0)
    summaries = [_summary(scaled.part(np.flatnonzero(modes == m)), reach, rng) for m, reach in enumerate(reaches)]
    starts = np.cumsum([0, *(len(prototypes) for prototypes, _, _ in summaries)])
    return Measures(factors, reaches, starts, *map(np.concatenate, zip(*summaries, strict=True)))


def _held_out(points: Points, modes: Labels, plan: _Plan, run: Run) -> Doubles:
    """Returns each row's outlier distance under measures that were made without it."""
    folds = np.empty(points.n, np.intp)
    folds[np.argsort(modes + np.random.default_rng(0).random(points.n))] = np.arange(points.n) % FOLDS
    is_alone = np.bincount(modes)[modes] == 1
    distances = np.empty(points.n)

    def measure(fold: int) -> None:
        others, held = np.flatnonzero((folds != fold) | is_alone), folds == fold
        measures = _measures(points.part(others), modes[others], plan)
        distances[held] = outlier_distances(points.rows[held], modes[held], measures, Run())

    run.map(measure, range(min(FOLDS, points.n)))
    return distances


def _tail_quantiles(values: Doubles, weights: Floats) -> Doubles:
    """What a fresh value exceeds with each chance in TAILS; past the largest value, by an exponential tail."""
    order = np.argsort(-values)
    falling, weights = values[order], weights[order]
    chances = np.cumsum(weights) / (weights.sum() + weights.mean())
    top = falling[: max(2, len(values) // 20)]
    beyond = (top - top[-1]).mean() * np.maximum(0, np.log(chances[0] / TAILS))
    quantiles: Doubles = np.interp(TAILS, chances, falling) + beyond
    return quantiles


def _thresholds(distances: Doubles, weights: Floats, modes: Labels) -> Doubles:
    """(modes, TAILS). Distances are in their mode's units, so a small mode can borrow the tail of all."""
    table = np.tile(_tail_quantiles(distances, weights), (modes.max() + 1, 1))
    for mode, count in enumerate(np.bincount(modes)):
        if (own := count * TAILS >= OWN_TAIL_ROWS).any():
            table[mode, own] = _tail_quantiles(distances[modes == mode], weights[modes == mode])[own]
    # Identical rows have no spread; then any real distance is strange. Equal distances are never beyond.
    return np.maximum.accumulate(np.maximum(table, 1e-3)[:, ::-1], axis=1)[:, ::-1].copy() * (1 + 1e-6)


class Calibration(NamedTuple):
    """A detector, and what it makes of rows like its training rows."""

    detector: Detector
    modes: Labels
    distances: Doubles
    weights: Floats


def calibrate(
    points: Points, clusters: Labels, modes: Labels, reaches: Doubles, run: Run, *, is_isotropic: bool
) -> Calibration:
    """Fits a detector to rows whose cluster c belongs to modes[c]."""
    row_modes, weights = modes[clusters], points.each_weight()
    plan = _Plan(reaches, _spare_units(points.rows, is_isotropic=is_isotropic), is_isotropic)
    measures, distances = _measures(points, row_modes, plan), _held_out(points, row_modes, plan, run)
    shares = np.bincount(row_modes, weights) / weights.sum()
    detector = Detector(modes, shares, _thresholds(distances, weights, row_modes), measures)
    return Calibration(detector, row_modes, distances, weights)

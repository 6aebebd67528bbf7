"""Clusters prepared rows, with the care that a table's missing cells and stray rows need."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from clusterd.core.algorithms.base import Estimator, FitResult
from clusterd.core.arrays import Indices, Points, lengths
from clusterd.core.assignment import tally
from clusterd.core.descent import Step
from clusterd.core.fitting import Clustering, fit, measure_result
from clusterd.core.rescaling import RescaledData
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, notice
from clusterd.preprocess.gaps import Gaps
from clusterd.preprocess.tails import most_strays
from clusterd.preprocess.training import PreparedData

# Stray rows are under this share of an even split, and this many times as far from other clusters as their own rows.
STRAY_OF_EVEN, STRAY_REACH = 0.15, 1.5
MOST_REFITS, MOST_STEPS = 3, 50


def _stray_rows(data: PreparedData, clustering: Clustering) -> Indices:
    """Returns the rows of the clusters that hold nothing but a few rows far from all others."""
    points, labels, centres = data.points, clustering.labels, clustering.centres
    few = min(most_strays(points.n), STRAY_OF_EVEN * points.n / len(centres))
    sizes = clustering.sizes
    if points.weighted:  # a heavy row stands for many
        sizes = np.bincount(labels, np.ceil(points.weights / np.median(points.positive().weights)), len(centres))
    is_tiny = sizes <= few
    if not is_tiny.any() or is_tiny.all():
        return np.empty(0, np.intp)

    has_weight = points.each_weight() > 0
    reach = STRAY_REACH * lengths(points.rows - centres[labels])[has_weight & ~is_tiny[labels]].max()
    far = [at for at in np.flatnonzero(is_tiny) if 0 < reach < lengths(centres[~is_tiny] - centres[at]).min()]
    return np.flatnonzero(np.isin(labels, far) & has_weight)


def _without_strays(data: PreparedData, rows: Indices) -> PreparedData:
    weights = data.points.each_weight().copy()
    weights[rows] = 0
    message = (
        f"{len(rows)} row(s) lie so far from all others that they would hold a cluster of their own: "
        f"{data.named_rows(rows)}. They join the nearest cluster, and count in neither its centre nor the inertia. "
        "Check them, or set skew to none to take them as they are."
    )
    notices = [*data.notices, notice("stray_rows", message, "skew")]
    return data._replace(points=Points.of(data.points.rows, weights), notices=notices)


def _lloyd_on_present_cells(points: Points, gaps: Gaps, result: FitResult, steps: int, run: Run) -> FitResult:
    """Moves each centre to the mean of the cells that its rows have, until no row changes cluster."""
    rows, weights = np.array(points.rows), points.each_weight()[gaps.rows]
    predictor, labels, k = result.predictor, result.labels, len(result.predictor.ids)
    gaps.complete(rows, predictor, run)
    for step in range(steps):
        before, labels = labels, predictor.nearest(rows, run)[0]
        totals = tally(points.with_rows(rows), labels, predictor.centres, run)
        if not totals.mass.all():
            return result
        if step and np.array_equal(before, labels):
            break

        # A completed cell equals its centre's, and so adds nothing to the sums.
        absent = [np.bincount(labels[gaps.rows], weights * missing, k) for missing in gaps.missing.T]
        mass = totals.mass[:, None] - np.column_stack(absent)
        has_cells = mass > 1e-9 * totals.mass[:, None]
        predictor = replace(predictor, centres=predictor.centres + totals.sums / np.where(has_cells, mass, np.inf))
        gaps.complete(rows, predictor, run)

    inertia = float(points.weigh(totals.squared).sum())
    last = [Step(inertia, None if step.centres is None else predictor.centres) for step in result.trace[-1:]]
    return result._replace(labels=predictor.nearest(rows, run)[0], predictor=predictor, trace=[*result.trace, *last])


def settle_gaps(
    data: PreparedData, clustering: Clustering, estimator: Estimator, run: Run, *, moves_centres: bool
) -> tuple[PreparedData, Clustering]:
    """Completes and labels the rows that have gaps as `/predict` will. So far they had a neighbour's values."""
    gaps, options, result = data.preprocessor.gaps(data.filled), estimator.options, clustering.result
    if gaps is None:
        return data, clustering
    if moves_centres and estimator.is_plain_kmeans and result.converged and clustering.predictor.unit == 1:
        result = _lloyd_on_present_cells(data.points, gaps, result, min(MOST_STEPS, options.max_iter), run)

    predictor = replace(result.predictor, unit=clustering.predictor.unit)
    rows, labels = np.array(data.points.rows), result.labels.copy()
    if options.has_size_limits:  # a row stays where the limits put it
        rows[gaps.rows] = np.where(gaps.missing, clustering.centres[labels[gaps.rows]], rows[gaps.rows])
    else:
        gaps.complete(rows, predictor, run)
        labels[gaps.rows] = predictor.nearest(predictor.rescale(rows[gaps.rows]), run)[0]
    if len(np.unique(labels[labels >= 0])) < len(np.unique(result.labels[result.labels >= 0])):
        return data, clustering  # a cluster must keep some row

    completed = RescaledData.of(data.points.with_rows(rows))
    result = result._replace(labels=labels[completed.every.each_weight() > 0], medoids=None)
    settled = measure_result(completed, result, np.random.default_rng(options.seed), run)
    return data._replace(points=data.points.with_rows(rows)), settled._replace(
        result=settled.result._replace(medoids=clustering.result.medoids),
        choices=clustering.choices,
        selection=clustering.selection,
    )


def fit_prepared(data: PreparedData, estimator: Estimator, run: Run) -> tuple[PreparedData, Clustering]:
    """Clusters the rows, and returns them as they were clustered in the end."""
    options = estimator.options
    measured = None if options.fixed_k else data.measured()
    clustering = fit(data.points, estimator, run, measured)

    # A row can be far out in all its cells together and in none alone, so limits on the columns are not enough.
    is_free = isinstance(options.start, str) and not options.has_size_limits
    can_refit = is_free and "weights" in estimator.algorithm.options and clustering.predictor.is_compact
    for _ in range(MOST_REFITS if can_refit and data.skew_columns is not None else 0):
        if not len(strays := _stray_rows(data, clustering)):
            break
        with suppress(InvalidInputError):  # the other rows may be too few for k
            lighter = _without_strays(data, strays)
            data, clustering = lighter, fit(lighter.points, estimator, run.stage(1, 1), measured)
    return settle_gaps(data, clustering, estimator, run.stage(1, 1), moves_centres=True)

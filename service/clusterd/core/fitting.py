"""The way into the core: checks the rows once, runs an algorithm, and measures what it found."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clusterd.core.algorithms.base import Estimator, FitResult
from clusterd.core.arrays import Doubles, Indices, Labels, Points
from clusterd.core.assignment import squared_table, tally, without_noise
from clusterd.core.duplicates import count_distinct
from clusterd.core.feasibility import feasible_ks, require_distinct
from clusterd.core.metrics.agreement import best_pairs
from clusterd.core.metrics.distances import costs, from_chord
from clusterd.core.metrics.scores import Scores, score
from clusterd.core.predictors.base import Predictor, distances_to
from clusterd.core.rescaling import RescaledData
from clusterd.core.run import Run, serial_blas
from clusterd.core.selection.measured import Measured
from clusterd.core.selection.select import select_k
from clusterd.core.selection.survey import Selection
from clusterd.errors import InvalidInputError


class Clustering(NamedTuple):
    """Clustered rows, measured in their prepared units. Clusters have positions here, and no ids yet."""

    result: FitResult
    predictor: Predictor
    choices: dict[str, Any]  # the options that were left to the rows, as they were resolved
    means: Doubles  # each row counted once
    sizes: Indices
    labels: Labels
    distances: Doubles
    inertia: float
    scores: Scores
    selection: Selection | None = None

    @property
    def centres(self) -> Doubles:
        """The centres by position, in prepared units."""
        return self.predictor.centres * self.predictor.unit


def fit(points: Points, estimator: Estimator, run: Run, measured: Measured | None = None) -> Clustering:
    """Clusters the rows, after choosing k if that is left to them. With `measured`, it chooses by those cells.

    Rows must be finite, and weights not negative and not all zero.
    """
    options, data = estimator.options, RescaledData.of(points)
    run = run.within(options.time_limit)
    if options.has_size_limits and data.active.n < points.n:
        detail = "Size limits count rows, so every row needs a positive weight. Remove those of weight 0."
        raise InvalidInputError("invalid_weights", detail)

    selection = None
    if estimator.algorithm.takes_k:
        if options.fixed_k is None and (options.k_min > 2 or count_distinct(data.active.rows, 2) == 2):
            selection, run = select_k(points, estimator, run.stage(0, 0.6), measured), run.stage(0.6, 1)
        k = selection.verdict.k if selection else options.fixed_k or 1
        require_distinct(data.every, k, options.metric)
        feasible_ks(points.n, options.min_size, options.max_size, range(k, k + 1))
        estimator = estimator.with_options(k=k)

    rng = np.random.default_rng(options.seed)
    with serial_blas():
        result = data.rescale_options(estimator).fit(data.active, rng, run.stage(0, 0.95))
        return measure_result(data, result, rng, run)._replace(selection=selection)


def _with_weightless_rows(data: RescaledData, result: FitResult, run: Run) -> FitResult:
    """Labels the rows of weight 0 too, which the algorithm did not see."""
    if data.active is data.every:
        return result
    weighed = np.flatnonzero(data.every.weights)
    labels = result.predictor.nearest(data.every.rows, run)[0]
    labels[weighed] = result.labels
    return result._replace(labels=labels, medoids=None if result.medoids is None else weighed[result.medoids])


def measure_result(data: RescaledData, result: FitResult, rng: np.random.Generator, run: Run) -> Clustering:
    """Measures what an algorithm found: sizes, means, distances, inertia and scores."""
    result = _with_weightless_rows(data, result, run)
    every, unit, centres, metric = data.every, data.unit, result.predictor.centres, result.predictor.metric
    members, positions = without_noise(Points.of(every.rows), result.labels)
    totals = tally(members, positions, centres, run)
    means = totals.means()

    # The tally has measured each row already, unless some are noise or the distance is not the straight one.
    is_tallied = members.n == every.n and metric != "manhattan"
    chords = np.sqrt(totals.squared) if is_tallied else distances_to(every.rows, centres, result.labels, metric, run)
    distances = from_chord(chords, metric)
    row_costs = totals.squared if is_tallied and metric == "euclidean" else np.nan_to_num(costs(distances, metric))

    present = totals.mass > 0  # a sample of a larger dataset may miss a cluster
    positions = positions if present.all() else (np.cumsum(present, dtype=np.int32) - 1)[positions]
    choices = {name: value * unit if name == "eps" else value for name, value in result.choices.items()}
    return Clustering(
        result=result,
        predictor=replace(result.predictor, unit=unit),
        choices={"k": len(centres), **choices},
        means=means * unit,
        sizes=totals.mass.astype(np.intp),
        labels=result.labels,
        distances=distances if unit == 1 else distances * unit,
        inertia=data.inertia(float(every.weigh(row_costs).sum())),
        scores=score(members, positions, means[present], rng, run),
    )


def _by_size(sizes: Indices, centres: Doubles) -> Indices:
    """Orders clusters by falling size, and equal ones by their centres' coordinates, of which the first mostly do."""
    keys = np.column_stack([-sizes, centres[:, :1]])
    if len(np.unique(keys, axis=0)) < len(keys):
        keys = np.column_stack([-sizes, centres])
    return np.lexsort(keys.T[::-1])


def default_ids(clustering: Clustering, estimator: Estimator, run: Run) -> Labels:
    """Numbers the clusters from 0: by falling size with ties by centre, or in the order of given centres."""
    start, centres, traits = estimator.options.start, clustering.centres, estimator.algorithm.kmeans
    if isinstance(start, str):
        order = _by_size(clustering.sizes, centres)
    elif traits and traits.is_textbook:
        order = np.arange(len(centres))
    else:  # a search may have swapped centres
        reach = max(np.abs(start).max(), np.abs(centres).max(), 1e-300)
        order = best_pairs(-squared_table(start / reach, centres / reach, run))[1]
    return np.argsort(order).astype(np.int32)

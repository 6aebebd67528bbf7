"""The way into the core: check the rows once, run an algorithm, and describe what it found."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clusterd.core.algorithms.base import DENSITY, FitResult, Spec
from clusterd.core.algorithms.registry import METHODS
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
from clusterd.core.selection.select import select_k
from clusterd.core.selection.survey import Selection
from clusterd.errors import InvalidInputError


class Clustering(NamedTuple):
    """Clusters are in the order that callers see, by falling size or as given; `found` is in the method's own."""

    spec: Spec  # with every choice made
    found: FitResult
    predictor: Predictor
    means: Doubles  # each row counted once
    sizes: Indices
    labels: Labels
    distances: Doubles
    inertia: float
    scores: Scores
    selection: Selection | None

    @property
    def centres(self) -> Doubles:
        return self.predictor.centres_by_id


def _select(rescaled: RescaledData, spec: Spec, k_min: int, k_max: int | None, run: Run) -> Selection:
    selection = select_k(rescaled.active, rescaled.spec(spec), k_min, k_max, np.random.default_rng(spec.seed), run)
    return selection._replace(scores=[row._replace(inertia=rescaled.inertia(row.inertia)) for row in selection.scores])


def select(points: Points, spec: Spec, k_min: int, k_max: int | None, run: Run) -> Selection:
    require_distinct(points, k_min, spec.metric, "k_min")
    with serial_blas():
        return _select(RescaledData.of(points), spec, k_min, k_max, run.within(spec.time_limit))


def fit(points: Points, spec: Spec, run: Run) -> Clustering:
    """Rows must be finite, and weights not negative and not all zero."""
    rescaled = RescaledData.of(points)
    run = run.within(spec.time_limit)
    selection = None
    if spec.is_sized and rescaled.active.n < points.n:
        raise InvalidInputError(
            "invalid_weights", "Size limits count rows, so every row needs a positive weight. Remove those of weight 0."
        )
    with serial_blas():
        if spec.k is None and spec.algorithm not in DENSITY:
            if count_distinct(rescaled.active.rows, 2) == 2:
                selection = _select(rescaled, spec, 2, None, run.stage(0, 0.6))
                run = run.stage(0.6, 1)
            spec = replace(spec, k=selection.verdict.k if selection else 1)
        if spec.k is not None:
            require_distinct(rescaled.every, spec.k, spec.metric)
            feasible_ks(points.n, spec.min_size, spec.max_size, range(spec.k, spec.k + 1))
        rng = np.random.default_rng(spec.seed)
        found = METHODS[spec.algorithm](rescaled.active, rescaled.spec(spec), rng, run.stage(0, 0.95))
        return describe(rescaled, spec, found, selection, rng, run)


def _order(centres: Doubles, sizes: Indices, spec: Spec, run: Run) -> Indices:
    """Which cluster comes first, second and so on."""
    if isinstance(spec.init, str):
        is_tied = np.bincount(places := np.unique(sizes, return_inverse=True)[1])[places] > 1
        keys = [(-size, centres[c].tolist() if is_tied[c] else []) for c, size in enumerate(sizes.tolist())]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)
    if spec.algorithm == "lloyd":
        return np.arange(len(centres))
    return best_pairs(-squared_table(spec.init, centres, run))[1]  # a search may have swapped centres


def describe(
    rescaled: RescaledData,
    spec: Spec,
    found: FitResult,
    selection: Selection | None,
    rng: np.random.Generator,
    run: Run,
    all_sizes: Indices | None = None,
) -> Clustering:
    """With `all_sizes`, the rows are a sample of clusters of those sizes."""
    every, active, unit, _ = rescaled
    predictor = replace(found.predictor, unit=unit)
    centres = predictor.centres
    labels = found.labels
    if active is not every:
        weighed = np.flatnonzero(every.weights)
        labels = predictor.nearest(every.rows, run)[0]
        labels[weighed] = found.labels
        found = found._replace(medoids=None if found.medoids is None else weighed[found.medoids])
    members, positions = without_noise(Points.of(every.rows), labels)
    totals = tally(members, positions, centres, run)
    sizes = totals.mass.astype(np.intp) if all_sizes is None else all_sizes
    means = totals.means()
    is_tallied = members.n == every.n and spec.metric != "manhattan"
    chords = np.sqrt(totals.squared) if is_tallied else distances_to(every.rows, centres, labels, spec.metric, run)
    distances = from_chord(chords, spec.metric)
    is_summed = is_tallied and not spec.is_spherical
    squares = totals.squared if is_summed else np.nan_to_num(costs(distances, spec.metric))
    present = totals.mass > 0
    positions = positions if present.all() else (np.cumsum(present, dtype=np.int32) - 1)[positions]
    order = _order(centres, sizes, rescaled.spec(spec), run)
    predictor = replace(predictor, ids=np.argsort(order).astype(np.int32))
    choices = {name: value * unit if name == "eps" else value for name, value in found.choices.items()}
    return Clustering(
        spec=replace(spec, **choices),
        found=found,
        predictor=predictor,
        means=means[order] * unit,
        sizes=sizes[order],
        labels=predictor.ids_of(labels),
        distances=distances if unit == 1 else distances * unit,
        inertia=rescaled.inertia(float(every.weigh(squares).sum())),
        scores=score(members, positions, means[present], rng, run),
        selection=selection,
    )

"""k-medoids: centres are rows, and the cost is the sum of distances, not of their squares.

Small data is solved whole. Large data is solved on a sample, and the medoids are then swapped against the
most central rows of each cluster, judged on all rows or as many as the table holds.
"""

import numpy as np

from clusterd.core.algorithms.base import ALL_METRICS, Algorithm, FitResult
from clusterd.core.arrays import Doubles, Floats, Indices, Points
from clusterd.core.assignment import tally
from clusterd.core.coreset import CoresetSampler
from clusterd.core.duplicates import merge_duplicates
from clusterd.core.kernels.medoids import swap_medoids
from clusterd.core.metrics.distances import from_chord
from clusterd.core.neighbours import distance_table
from clusterd.core.options import AlgorithmOptions
from clusterd.core.predictors.base import distances_to
from clusterd.core.predictors.nearest_centre import NearestCentre
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError

WHOLE_ROWS, ROWS_PER_MEDOID = 3200, 4
MAX_K = 1000
TABLE_CELLS = 2**24
CENTRAL_ROWS, RANDOM_ROWS = 16, 400
STARTS, ROUNDS = 4, 3


def _table(candidates: Floats, judges: Points, options: AlgorithmOptions, run: Run) -> tuple[Doubles, Doubles]:
    """Returns every distance as (candidates, judges), and the judges' weights."""
    chords = distance_table(candidates, judges.rows, options.metric == "manhattan", run)
    return from_chord(chords, options.metric), np.array(judges.each_weight(), np.float64)


def _search(
    table: Doubles, weights: Doubles, k: int, most_passes: int, rng: np.random.Generator
) -> tuple[float, Indices, int, bool]:
    """Returns the cost, the medoids, the passes and whether they settled, from a start drawn as in k-means++."""
    medoids, nearest = np.empty(k, np.intp), np.ones(len(weights))
    for m in range(k):
        odds = weights * nearest
        medoids[m] = rng.choice(len(odds), p=odds / odds.sum() if odds.any() else None)
        nearest = np.minimum(nearest, table[medoids[m]]) if m else table[medoids[m]]
    passes, settled = _swap(table, weights, medoids, most_passes)
    return float(weights @ table[medoids].min(axis=0)), medoids, passes, settled


def _swap(table: Doubles, weights: Doubles, medoids: Indices, most_passes: int) -> tuple[int, bool]:
    if len(medoids) > 1:
        return swap_medoids(table, weights, medoids, most_passes)
    medoids[0] = (table @ weights).argmin()
    return 1, True


def _central_rows(points: Points, medoids: Indices, options: AlgorithmOptions, run: Run) -> Indices:
    """Returns each cluster's rows nearest to its geometric median, and those nearest to its medoid."""
    centres = points.rows[medoids].astype(np.float64)
    labels, to_medoid = NearestCentre.of(centres, options.metric).nearest(points.rows, run)
    for _ in range(3):  # Weiszfeld's iteration, damped so that it can leave the medoid
        gaps = np.sqrt(tally(points, labels, centres, run).squared)
        pulls = points.each_weight() / (gaps + 0.1 * gaps.mean() + 1e-300)
        centres = tally(Points.of(points.rows, pulls), labels, centres, run).means()
    chosen = []
    for gaps in (distances_to(points.rows, centres, labels, options.metric, run), to_medoid):
        order = np.argsort(labels + gaps / (1.01 * gaps.max() + 1e-300))
        chosen.append(order[np.arange(points.n) - np.searchsorted(labels[order], labels[order]) < CENTRAL_ROWS])
    return np.concatenate(chosen)


def kmedoids(every: Points, options: AlgorithmOptions, rng: np.random.Generator, run: Run) -> FitResult:
    """Finds the k rows from which the sum of distances to all rows is least."""
    k, starts = options.n_clusters, options.n_init or STARTS
    if k > MAX_K:
        raise InvalidInputError("invalid_option", f"k={k} is past the limit of {MAX_K} for kmedoids. Use kmeans.")

    points, copies = merge_duplicates(every, rng)
    sampler = CoresetSampler(points, rng, run)
    ids, sample = sampler.draw(max(WHOLE_ROWS, ROWS_PER_MEDOID * k))
    table, weights = _table(sample.rows, sample, options, run)
    tries = run.map(lambda own_rng: _search(table, weights, k, options.max_iter, own_rng), rng.spawn(starts))
    _, chosen, passes, settled = min(tries, key=lambda found: found[0])
    medoids = ids[chosen]

    for done in range(ROUNDS * (sample.n < points.n)):
        run.on_progress((done + 1) / (ROUNDS + 1))
        drawn = rng.integers(points.n, size=RANDOM_ROWS)
        candidates = np.unique(np.concatenate([medoids, drawn, _central_rows(points, medoids, options, run)]))
        judges = sampler.sample(max(TABLE_CELLS // len(candidates), ROWS_PER_MEDOID * k))
        chosen = np.searchsorted(candidates, medoids)
        more, settled = _swap(*_table(points.rows[candidates], judges, options, run), chosen, options.max_iter)
        before, medoids = medoids, candidates[chosen]
        passes += more
        if (before == medoids).all() or run.expired:
            break

    centres = points.rows[medoids].astype(np.float64)
    rows = medoids if isinstance(copies, slice) else np.unique(copies, return_index=True)[1][medoids]
    predictor = NearestCentre.of(centres, options.metric)
    labels = predictor.nearest(every.rows, run)[0]
    return FitResult(labels, predictor, n_iter=passes, converged=settled, choices={"n_init": starts}, medoids=rows)


KMEDOIDS = Algorithm(
    name="kmedoids",
    fit=kmedoids,
    options=frozenset({"k", "weights", "n_init", "max_iter", "time_limit"}),
    metrics=ALL_METRICS,
)

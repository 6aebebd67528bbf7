"""Makes of a clustering the model that is stored."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterd.core.arrays import Doubles, Indices, Labels, Points
from clusterd.core.assignment import tally, without_noise
from clusterd.core.fitting import Clustering
from clusterd.core.metrics.silhouette import sample_by_cluster
from clusterd.core.options import AlgorithmOptions
from clusterd.core.run import Run
from clusterd.model.model import ExcludedSummary, Model, TrainingData, pack_ids
from clusterd.preprocess.encoding import Encoded
from clusterd.preprocess.imputation import count_missing, without_fills
from clusterd.preprocess.training import PreparedData
from clusterd.tables.rows import Rows, take
from clusterd.tables.writers import among_all

SAMPLE_ROWS, SAMPLE_BYTES = 5000, 2 * 2**20


@dataclass(frozen=True)
class Fitted:
    """The caller's rows as they came, prepared, and clustered."""

    rows: Rows
    data: PreparedData
    clustering: Clustering

    @cached_property
    def sampled(self) -> Indices:
        """Which of the prepared rows the model keeps: some of every cluster."""
        points, rng = self.data.points, np.random.default_rng(0)
        size = min(SAMPLE_ROWS, max(1, SAMPLE_BYTES // points.rows[0].nbytes))
        if points.n <= size:
            return np.arange(points.n)
        strata = self.clustering.labels + 1
        chosen = sample_by_cluster(strata, np.bincount(strata).astype(np.float64), size, rng)
        return np.sort(rng.permutation(chosen)[:size])

    @cached_property
    def sample(self) -> Encoded:
        """Those rows, encoded but not scaled."""
        return self.data.preprocessor.encode(take(self.rows, self.data.positions(self.sampled)), Run())


def _encoded_means(fitted: Fitted, run: Run) -> Doubles:
    """Means pass back through a linear scaling, and places have theirs on the sphere; others are taken anew."""
    preprocessor, clustering = fitted.data.preprocessor, fitted.clustering
    means = preprocessor.unprepare(clustering.means)
    if preprocessor.metric == "haversine":
        return means

    if not preprocessor.is_linear or (fitted.data.filled and preprocessor.skips_missing):
        encoded = Points.of(preprocessor.encode(fitted.rows, run).matrix)
        means = tally(*without_noise(encoded, clustering.labels), means, run).means()
    if not fitted.data.filled:
        return means
    missing = count_missing(fitted.data.filled, clustering.labels, means.shape)
    return without_fills(means, missing / clustering.sizes[:, None], preprocessor)


def _excluded_summary(fitted: Fitted, order: Indices) -> ExcludedSummary | None:
    if fitted.data.excluded is None:
        return None
    (encoders, matrix), labels = fitted.data.excluded, fitted.clustering.labels
    means = np.empty((len(order), matrix.shape[1]))
    for at, values in enumerate(matrix.T):
        counts = (labels >= 0) & ~np.isnan(values)
        sums, sizes = (np.bincount(labels[counts], weights, len(order)) for weights in (values[counts], None))
        means[:, at] = np.divide(sums, sizes, out=np.full(len(order), np.nan), where=sizes > 0)
    return ExcludedSummary(encoders, means[order], matrix[fitted.sampled])


def _trace(clustering: Clustering, order: Indices, *, is_trimmed: bool) -> tuple[Doubles, Doubles]:
    """Inertias and centres in the model's units: squared chords are scaled so that the last is its inertia."""
    trace, predictor = clustering.result.trace, clustering.predictor
    inertias = np.array([step.inertia for step in trace])
    if len(trace) and inertias[-1] > 0 and not is_trimmed:
        inertias *= clustering.inertia / inertias[-1]
    frames = [step.centres[order] * predictor.unit for step in trace if step.centres is not None]
    return inertias, np.array(frames).reshape(len(frames), *predictor.centres.shape)


def assemble(
    fitted: Fitted, ids: Labels, algorithm: str, options: AlgorithmOptions, contamination: float, run: Run
) -> Model:
    """Returns the model in which the cluster at position c is known as ids[c]."""
    data, clustering, n = fitted.data, fitted.clustering, len(fitted.rows)
    predictor, order = replace(clustering.predictor, ids=ids), np.argsort(ids)

    distances = clustering.distances
    # float32 rows have no more precision to give, so their distances take half the room.
    if data.points.rows.dtype == np.float32 and np.fmax.reduce(distances) < np.finfo(np.float32).max:
        distances = distances.astype(np.float32)

    inertias, history = _trace(clustering, order, is_trimmed=options.trim > 0)
    training_data = TrainingData(
        labels=among_all(predictor.ids_of(clustering.labels), data.kept, n),
        distances=among_all(distances, data.kept, n),
        packed_ids=pack_ids(data.ids),
        sample_rows=data.positions(fitted.sampled),
        sample=fitted.sample.matrix,
        sample_missing=dict(fitted.sample.filled),
        inertias=inertias,
        history=history,
        excluded=_excluded_summary(fitted, order),
    )
    return Model(
        algorithm=algorithm,
        preprocessor=data.preprocessor,
        predictor=predictor,
        sizes=clustering.sizes[order],
        means=_encoded_means(fitted, run)[order],
        next_id=int(ids.max(initial=-1)) + 1,
        contamination=contamination,
        follows_predictor=not options.has_size_limits,
        detector=None,
        training_data=training_data,
    )

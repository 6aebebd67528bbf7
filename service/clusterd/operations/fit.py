"""Carries out a job: stored rows and options in, a result to record out. It runs in a worker process."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import orjson

from clusterd.core.arrays import Doubles, Indices, Labels, Points
from clusterd.core.assignment import tally, without_noise
from clusterd.core.fitting import Clustering, fit
from clusterd.core.metrics.silhouette import sample_by_cluster
from clusterd.core.run import Run, serial_blas
from clusterd.insight.lineage import inherit, renumber
from clusterd.model.model import Model, TrainingData, pack_ids
from clusterd.model.stored import write_model
from clusterd.operations.fit_report import Fitted, model_document
from clusterd.operations.planning import recipe_of, spec_of
from clusterd.operations.refit import option_changes
from clusterd.operations.select_k import recommend_k
from clusterd.preprocess.imputation import count_missing, without_fills
from clusterd.preprocess.training import PreparedData, prepare_training
from clusterd.schemas.options import FitOptions, JobOptions, SelectOptions
from clusterd.schemas.replies import ModelDocument, cluster_names, summary_of, to_json
from clusterd.storage import artifacts
from clusterd.storage.artifacts import load_model
from clusterd.storage.blobs import Blobs
from clusterd.storage.results import ModelHead, NewModel, Result
from clusterd.storage.row_files import StoredRows
from clusterd.storage.row_source import RowSource
from clusterd.tables.rows import take
from clusterd.tables.writers import among_all

SAMPLE_ROWS, SAMPLE_BYTES = 5000, 2 * 2**20


class Previous(NamedTuple):
    """The model that a refit follows."""

    head: ModelHead
    document: bytes


class JobSpec(NamedTuple):
    """A job, with all that it needs from the database."""

    kind: str
    options: str
    rows: StoredRows
    previous: Previous | None
    dask_address: str | None


def store_model(document: ModelDocument, model: Model, blobs: Blobs) -> NewModel:
    artifact = artifacts.save(blobs, write_model(model))
    label_keys = [key for _, key, *_ in model.training_data.label_files] if model.training_data else []
    return NewModel(
        document["id"], summary_of(document), cluster_names(document), artifact, to_json(document), label_keys
    )


def _finish(
    options: FitOptions, fitted: Fitted, model: Model, previous: Previous | None, blobs: Blobs, run: Run
) -> NewModel:
    changes = None
    if previous:
        old = load_model(blobs, previous.head.artifact)
        ids, changes = inherit(previous.head.id, old, model, run)
        model, fitted = renumbered(model, fitted, ids, old.next_id)
    document = model_document(options, fitted, model, previous.head.cluster_names if previous else {})
    if previous and changes:
        changes["options"] = option_changes(orjson.loads(previous.document), document)
        document["changes"] = changes
    stored = store_model(document, model, blobs)
    return stored if options.dataset_id else stored._replace(labels=model.require_training_data().labels)


def _locally(options: JobOptions, order: JobSpec, blobs: Blobs, run: Run) -> Result:
    rows = RowSource(order.rows).load(blobs)
    training = prepare_training(rows, recipe_of(options), run)
    if isinstance(options, SelectOptions):
        return recommend_k(options, training, training.points, len(rows), run)
    fitted = Fitted(rows, training, fit(training.points, spec_of(options, training, run), run.stage(0.02, 0.98)))
    return _finish(options, fitted, assemble(fitted, options.contamination, run), order.previous, blobs, run)


def _on_dask(options: JobOptions, order: JobSpec, blobs: Blobs, run: Run) -> Result:
    from clusterd.jobs.dask.kmeans import DaskKMeans, connected  # Dask is optional

    with connected(order.dask_address or "") as client:
        spread = DaskKMeans(client, order.rows, recipe_of(options), options.seed, blobs, run)
        training = spread.training
        if isinstance(options, SelectOptions):
            return recommend_k(options, training, spread.summary(), spread.n, run)
        fitted = Fitted(spread.rows, training, spread.fit(spec_of(options, training, run), run))
    model = spread.completed(assemble(fitted, options.contamination, run))
    return _finish(options, fitted, model, order.previous, blobs, run)


def execute(order: JobSpec, blobs: Blobs, run: Run) -> Result:
    options = (FitOptions if order.kind == "fit" else SelectOptions).model_validate_json(order.options)
    with serial_blas():
        return (_on_dask if options.engine == "dask" else _locally)(options, order, blobs, run)


def _encoded_means(fitted: Fitted, run: Run) -> Doubles:
    """Means pass back through a linear scaling, and places have theirs on the sphere; others are taken anew."""
    preprocessor, clustering = fitted.training.preprocessor, fitted.clustering
    means = preprocessor.unprepare(clustering.means)
    if preprocessor.metric == "haversine":
        return means
    if not preprocessor.is_linear:
        encoded = Points.of(preprocessor.encode(fitted.rows, run).matrix)
        means = tally(*without_noise(encoded, clustering.labels), means, run).means()
    if not fitted.training.filled:
        return means
    gaps = count_missing(fitted.training.filled, clustering.labels, means.shape)
    return without_fills(means, gaps / clustering.sizes[:, None], preprocessor)


def _sample_rows(training: PreparedData, clustering: Clustering) -> Indices:
    n, rng = training.points.n, np.random.default_rng(0)
    size = min(SAMPLE_ROWS, max(1, SAMPLE_BYTES // training.points.rows[0].nbytes))
    if n <= size:
        return np.arange(n)
    sizes = np.bincount(clustering.labels + 1).astype(np.float64)
    return np.sort(rng.permutation(sample_by_cluster(clustering.labels + 1, sizes, size, rng))[:size])


def _trace(clustering: Clustering) -> tuple[Doubles, Doubles]:
    """Inertias and centres in the model's units: squared chords are scaled so that the last is its inertia."""
    trace, predictor = clustering.found.trace, clustering.predictor
    inertias = np.array([step.inertia for step in trace])
    if len(trace) and inertias[-1] > 0 and not clustering.spec.trim:
        inertias *= clustering.inertia / inertias[-1]
    frames = [step.centres[np.argsort(predictor.ids)] * predictor.unit for step in trace if step.centres is not None]
    return inertias, np.array(frames).reshape(len(frames), *predictor.centres.shape)


def _training_data(fitted: Fitted, run: Run) -> TrainingData:
    rows, training, clustering = fitted
    distances = clustering.distances
    # float32 rows have no more precision to give, so their distances take half the room.
    if training.points.rows.dtype == np.float32 and np.fmax.reduce(distances) < np.finfo(np.float32).max:
        distances = distances.astype(np.float32)
    chosen = training.positions(_sample_rows(training, clustering))
    sample = training.preprocessor.encode(take(rows, chosen), run)
    inertias, history = _trace(clustering)
    return TrainingData(
        labels=among_all(clustering.labels, training.kept, len(rows)),
        distances=among_all(distances, training.kept, len(rows)),
        packed_ids=pack_ids(training.ids),
        sample_rows=chosen,
        sample=sample.matrix,
        sample_missing=dict(sample.filled),
        inertias=inertias,
        history=history,
    )


def assemble(fitted: Fitted, contamination: float, run: Run) -> Model:
    clustering = fitted.clustering
    return Model(
        algorithm=clustering.spec.algorithm,
        preprocessor=fitted.training.preprocessor,
        predictor=clustering.predictor,
        sizes=clustering.sizes,
        means=_encoded_means(fitted, run),
        next_id=len(clustering.sizes),
        contamination=contamination,
        follows_predictor=not clustering.spec.is_sized,
        detector=None,
        training_data=_training_data(fitted, run),
    )


def renumbered(model: Model, fitted: Fitted, ids: Labels, next_id: int) -> tuple[Model, Fitted]:
    """With cluster c known as ids[c]. The clustering's labels stay positions, now among the ids as they rise."""
    order, training_data, clustering = np.argsort(ids), model.require_training_data(), fitted.clustering
    predictor, sizes = replace(model.predictor, ids=ids[model.predictor.ids]), model.sizes[order]
    training_data = replace(
        training_data, labels=renumber(training_data.labels, ids), history=training_data.history[:, order]
    )
    next_id = max(next_id, int(ids.max(initial=-1)) + 1)
    model = replace(
        model, predictor=predictor, sizes=sizes, means=model.means[order], next_id=next_id, training_data=training_data
    )
    positions = renumber(clustering.labels, np.argsort(order).astype(np.int32))
    clustering = clustering._replace(predictor=predictor, sizes=sizes, means=clustering.means[order], labels=positions)
    return model, fitted._replace(clustering=clustering)

"""Fits a model: prepares the rows, clusters them, numbers the clusters, and stores the result."""

from dataclasses import replace

import orjson

from clusterd.core.arrays import Labels
from clusterd.core.fitting import default_ids
from clusterd.core.run import Run
from clusterd.core.selection.select import USUAL_K_MAX
from clusterd.insight.lineage import inherit_ids
from clusterd.jobs.kinds import JobKind, JobPlan, JobSpec, Outcome, PreviousModel
from clusterd.model.assembly import Fitted, assemble
from clusterd.model.model import Model
from clusterd.model.refinement import fit_prepared, settle_gaps
from clusterd.model.stored import write_model
from clusterd.operations.fit_report import model_document
from clusterd.operations.planning import estimator_for, plan_clustering, prepared_rows
from clusterd.operations.refit import inherit_options, option_changes
from clusterd.schemas.options import FitOptions
from clusterd.schemas.replies import ModelDocument, cluster_names, summary_of, to_json
from clusterd.settings import Settings
from clusterd.storage import artifacts
from clusterd.storage.blobs import Blobs
from clusterd.storage.catalog import Catalog
from clusterd.storage.queries import Record
from clusterd.storage.results import NewModel
from clusterd.storage.row_source import RowSource


def store_model(document: ModelDocument, model: Model, blobs: Blobs) -> NewModel:
    """Writes the model's artifact, and returns what the database must record of it."""
    return NewModel(
        id=document["id"],
        summary=summary_of(document),
        cluster_names=cluster_names(document),
        artifact=artifacts.save(blobs, write_model(model)),
        document=to_json(document),
        label_keys=[key for _, key, *_ in model.training_data.label_files] if model.training_data else [],
    )


def _plan(options: FitOptions, source: RowSource, catalog: Catalog, settings: Settings) -> JobPlan[FitOptions]:
    previous_id = None
    if options.previous_model:  # an alias is resolved now, so that the job does not depend on when it runs
        previous = orjson.loads(catalog.model_document(options.previous_model))
        options, previous_id = inherit_options(options, previous, source.stored["columns"]), previous["id"]

    ks = range(options.fixed_k or 1, (options.fixed_k or options.k_max or max(USUAL_K_MAX, options.k_min)) + 1)
    return plan_clustering(options, source, catalog.blobs, settings, ks, "k")._replace(previous_model_id=previous_id)


def _fit_locally(options: FitOptions, spec: JobSpec, blobs: Blobs, run: Run) -> tuple[ModelDocument, Model]:
    rows, data = prepared_rows(options, spec, blobs, run)
    estimator = estimator_for(options, data, run)
    fitted = Fitted(rows, *fit_prepared(data, estimator, run.stage(0.02, 0.98)))

    ids = default_ids(fitted.clustering, estimator, run)
    if spec.previous:
        return _following(spec.previous, options, fitted, ids, blobs, run)
    model = assemble(fitted, ids, options.algorithm, options, options.contamination, run)
    return model_document(options, fitted, model, names={}), model


def _following(
    previous: PreviousModel, options: FitOptions, fitted: Fitted, ranks: Labels, blobs: Blobs, run: Run
) -> tuple[ModelDocument, Model]:
    """Finishes a refit, whose clusters take the ids and names of those that they match."""
    old = artifacts.load_model(blobs, previous.head.artifact)
    ids, changes = inherit_ids(previous.head.id, old, fitted, ranks, run)
    model = assemble(fitted, ids, options.algorithm, options, options.contamination, run)

    document = model_document(options, fitted, model, previous.head.cluster_names)
    changes["options"] = option_changes(orjson.loads(previous.document), document)
    document["changes"] = changes
    return document, replace(model, next_id=max(model.next_id, old.next_id))


def _fit_on_dask(options: FitOptions, spec: JobSpec, blobs: Blobs, run: Run) -> tuple[ModelDocument, Model]:
    from clusterd.jobs.dask.kmeans import DaskKMeans  # Dask is optional

    with DaskKMeans.connected(spec, options, blobs, run) as engine:
        estimator = estimator_for(options, engine.data, run)
        clustering = engine.fit(estimator, run)
        ids = default_ids(clustering, estimator, run)
        parts = engine.label(replace(clustering.predictor, ids=ids))

    data, of_sample = settle_gaps(engine.data, clustering, estimator, run, moves_centres=False)
    inertia = sum(part.inertia for part in parts)
    fitted = Fitted(engine.rows, data, of_sample._replace(sizes=clustering.sizes, inertia=inertia))
    model = engine.completed(assemble(fitted, ids, options.algorithm, options, options.contamination, run), parts)
    return model_document(options, fitted, model, names={}), model


def _run(options: FitOptions, spec: JobSpec, blobs: Blobs, run: Run) -> NewModel:
    document, model = (_fit_on_dask if options.engine == "dask" else _fit_locally)(options, spec, blobs, run)
    stored = store_model(document, model, blobs)
    return stored if options.dataset_id else stored._replace(labels=model.require_training_data().labels)


def _read(catalog: Catalog, job: Record) -> Outcome:
    """Labels come with the model only if the request brought the rows."""
    document = catalog.model_document(job.result_id)
    if job.dataset_id:
        return Outcome(job.result_id, document)
    model = artifacts.load_model(catalog.blobs, catalog.model_head(job.result_id).artifact)
    return Outcome(job.result_id, document, model.require_training_data().labels)


FIT = JobKind("fit", "/models", FitOptions, plan=_plan, run=_run, read=_read)

"""Carries out a job: stored rows and options in, a result to record out. It runs in a worker process."""

from typing import NamedTuple

import orjson

from clusterd.core.arrays import Points
from clusterd.core.fitting import fit, select
from clusterd.core.run import Run, serial_blas
from clusterd.insight.lineage import inherit
from clusterd.insight.model import Model
from clusterd.insight.stored import write_model
from clusterd.jobs.assembly import Fitted, assemble, renumbered
from clusterd.jobs.choices import recipe_of, spec_of
from clusterd.jobs.documents import ModelDocument, cluster_names, summary_of, to_json
from clusterd.jobs.intake import Source
from clusterd.jobs.options import FitOptions, JobOptions, SelectOptions
from clusterd.jobs.refitting import option_changes
from clusterd.jobs.reporting import model_document, selection_document
from clusterd.storage import artifacts
from clusterd.storage.artifacts import load_model
from clusterd.storage.blobs import Blobs
from clusterd.storage.results import ModelHead, NewModel, NewSelection, Result
from clusterd.storage.row_files import StoredRows
from clusterd.tables.training import Training, prepare_training


class Previous(NamedTuple):
    """The model that a refit follows."""

    head: ModelHead
    document: bytes


class Order(NamedTuple):
    """A job, with all that it needs from the database."""

    kind: str
    options: str
    rows: StoredRows
    previous: Previous | None
    dask_address: str | None


def store_model(document: ModelDocument, model: Model, blobs: Blobs) -> NewModel:
    artifact = artifacts.save(blobs, write_model(model))
    label_keys = [key for _, key, *_ in model.seen.label_files] if model.seen else []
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
    return stored if options.dataset_id else stored._replace(labels=model.training().labels)


def select_k(options: SelectOptions, training: Training, points: Points, n_rows: int, run: Run) -> NewSelection:
    selection = select(points, spec_of(options, training, run), options.k_min, options.k_max, run.stage(0.02, 1))
    document = selection_document(options, training, selection, n_rows)
    return NewSelection(document["id"], to_json(document))


def _locally(options: JobOptions, order: Order, blobs: Blobs, run: Run) -> Result:
    rows = Source(order.rows).load(blobs)
    training = prepare_training(rows, recipe_of(options), run)
    if isinstance(options, SelectOptions):
        return select_k(options, training, training.points, len(rows), run)
    fitted = Fitted(rows, training, fit(training.points, spec_of(options, training, run), run.stage(0.02, 0.98)))
    return _finish(options, fitted, assemble(fitted, options.contamination, run), order.previous, blobs, run)


def _on_dask(options: JobOptions, order: Order, blobs: Blobs, run: Run) -> Result:
    from clusterd.jobs.spread import Spread, connected  # Dask is optional

    with connected(order.dask_address or "") as client:
        spread = Spread(client, order.rows, recipe_of(options), options.seed, blobs, run)
        training = spread.training
        if isinstance(options, SelectOptions):
            return select_k(options, training, spread.summary(), spread.n, run)
        fitted = Fitted(spread.rows, training, spread.fit(spec_of(options, training, run), run))
    model = spread.completed(assemble(fitted, options.contamination, run))
    return _finish(options, fitted, model, order.previous, blobs, run)


def execute(order: Order, blobs: Blobs, run: Run) -> Result:
    options = (FitOptions if order.kind == "fit" else SelectOptions).model_validate_json(order.options)
    with serial_blas():
        return (_on_dask if options.engine == "dask" else _locally)(options, order, blobs, run)

"""Carries out a job: stored rows and options in, a result to record out. It runs in a worker process."""

from dataclasses import fields, replace
from typing import Any, NamedTuple, cast

import numpy as np

from service.core.arrays import Points
from service.core.fitting import Clustering, fit, select
from service.core.run import Run, serial_blas
from service.core.seeding import Init
from service.core.spec import Spec
from service.errors import InvalidInputError
from service.insight.lineage import inherit
from service.insight.model import Model
from service.jobs.assembly import assemble, model_document, renumbered
from service.jobs.documents import ByMethod, KScores, SelectionDocument, cluster_names, summary_of, to_json
from service.jobs.findings import recommendation
from service.jobs.intake import Source
from service.jobs.labels import count_rows
from service.jobs.options import ClusteringOptions, FileOptions, FitOptions, SelectOptions
from service.storage import artifacts
from service.storage.artifacts import ArtifactRef
from service.storage.blobs import Blobs
from service.storage.ids import new_id, timestamp
from service.storage.results import ModelHead, NewModel, NewSelection, Result
from service.storage.row_files import StoredRows
from service.tables.rows import Rows
from service.tables.training import Recipe, Training, prepare_training

# Shown by the model in other places, or as long as the rows.
UNLISTED_OPTIONS = {"weights", "truth", "name", *FileOptions.model_fields}


class Order(NamedTuple):
    """A job, with all that it needs from the database."""

    kind: str
    options: str
    rows: StoredRows
    previous: ModelHead | None
    dask_address: str | None


def load_model(blobs: Blobs, artifact: ArtifactRef) -> Model:
    return Model.from_plain(artifacts.load(blobs, artifact))


def _shared(options: ClusteringOptions, record: type[Recipe] | type[Spec]) -> dict[str, Any]:
    return {
        field.name: getattr(options, field.name) for field in fields(record) if field.name in type(options).model_fields
    }


def recipe_of(options: ClusteringOptions) -> Recipe:
    return Recipe(**_shared(options, Recipe))


def start_of(options: ClusteringOptions, training: Training, run: Run) -> Init:
    """Given centres are in the caller's units, so they are prepared like rows."""
    centres, preparation = options.centres(), training.preparation
    if centres is None:
        return cast("Init", options.init)
    if centres.shape[1] != len(preparation.features) or any(feature.levels for feature in preparation.features):
        raise InvalidInputError(
            "invalid_option",
            f"init has {centres.shape[1]} value(s) a centre. "
            f"It needs a number for each of the {len(preparation.features)} feature(s), and no categories.",
        )
    return np.asarray(replace(preparation, precision="float64").transform(centres, run), np.float64)


def _spec_of(options: ClusteringOptions, k: int | None, training: Training, run: Run) -> Spec:
    return replace(
        Spec(**_shared(options, Spec)), k=k, init=start_of(options, training, run), measured=training.measured
    )


def _resolved(options: ClusteringOptions, training: Training, **choices: object) -> dict[str, Any]:
    """Each option that applies, as it was given or chosen."""
    preparation = training.preparation
    chosen = {"scale": training.scale, "missing": preparation.missing, "id_column": preparation.id_column} | choices
    return {
        name: chosen.get(name, value)
        for name, value in options
        if name not in UNLISTED_OPTIONS and options.applies(name)
    }


def _stored(
    options: FitOptions,
    rows: Rows,
    training: Training,
    clustering: Clustering,
    model: Model,
    previous: ModelHead | None,
    blobs: Blobs,
    run: Run,
) -> NewModel:
    changes, seen = None, model.training()
    if previous:
        old = load_model(blobs, previous.artifact)
        ids, changes = inherit(previous.id, old, model, run)
        model, clustering = renumbered(model, clustering, ids, old.next_id)
    choices = {name: getattr(clustering.spec, name) for name in ("k", *clustering.found.choices)}
    resolved = _resolved(options, training, engine="dask" if seen.label_files else "local", **choices)
    document = model_document(
        options.name, resolved, rows, training, clustering, model, previous.cluster_names if previous else {}
    )
    document["n_rows"] = count_rows(seen)
    if changes:
        document["changes"] = changes
    artifact = artifacts.save(blobs, model.to_plain())
    return NewModel(
        document["id"],
        summary_of(document),
        cluster_names(document),
        artifact,
        to_json(document),
        [file[1] for file in seen.label_files],
        None if options.dataset_id else model.training().labels,
    )


def fit_model(options: FitOptions, rows: Rows, previous: ModelHead | None, blobs: Blobs, run: Run) -> NewModel:
    training = prepare_training(rows, recipe_of(options), run)
    clustering = fit(training.points, _spec_of(options, options.fixed_k, training, run), run.stage(0.02, 0.98))
    return _stored(
        options,
        rows,
        training,
        clustering,
        assemble(rows, training, clustering, options.contamination, run),
        previous,
        blobs,
        run,
    )


def select_k(options: SelectOptions, training: Training, points: Points, n_rows: int, run: Run) -> NewSelection:
    selection = select(points, _spec_of(options, None, training, run), options.k_min, options.k_max, run.stage(0.02, 1))
    document = SelectionDocument(
        id=new_id("selection"),
        name=options.name,
        created_at=timestamp(),
        **recommendation(selection),
        by_method=cast("ByMethod", selection.verdict.by_method),
        scores=[
            cast("KScores", {key: getattr(row, key) for key in KScores.__annotations__}) for row in selection.scores
        ],
        n_rows=n_rows,
        sampled_rows=selection.sampled_rows,
        silhouette_rows=selection.silhouette_rows,
        features=training.preparation.names,
        ignored=training.ignored,
        options=_resolved(options, training, k_max=selection.scores[-1].k),
        warnings=training.notices,
    )
    return NewSelection(document["id"], to_json(document))


def _on_dask(options: FitOptions | SelectOptions, order: Order, blobs: Blobs, run: Run) -> Result:
    from service.jobs.spread import Spread, connected  # Dask is optional

    with connected(order.dask_address or "") as client:
        spread = Spread(client, order.rows, recipe_of(options), options.seed, blobs, run)
        rows, training = spread.rows, spread.training
        if isinstance(options, SelectOptions):
            return select_k(options, training, spread.summary(), spread.n, run)
        clustering = spread.fit(_spec_of(options, options.fixed_k, training, run), run)
    model = spread.completed(assemble(rows, training, clustering, options.contamination, run))
    return _stored(options, rows, training, clustering, model, order.previous, blobs, run)


def execute(order: Order, blobs: Blobs, run: Run) -> Result:
    options = (
        FitOptions.model_validate_json(order.options)
        if order.kind == "fit"
        else SelectOptions.model_validate_json(order.options)
    )
    with serial_blas():
        if options.engine == "dask":
            return _on_dask(options, order, blobs, run)
        rows = Source(order.rows).load(blobs)
        if isinstance(options, FitOptions):
            return fit_model(options, rows, order.previous, blobs, run)
        training = prepare_training(rows, recipe_of(options), run)
        return select_k(options, training, training.points, len(rows), run)

"""Carries out a job: stored rows and options in, a result to record out. It runs in a worker process."""

from dataclasses import fields, replace
from typing import Any, cast

import numpy as np
import orjson

from service.core.arrays import Doubles, Points
from service.core.assignment import tally
from service.core.fitting import Clustering, Spec, fit, select
from service.core.run import Run, serial_blas
from service.core.seeding import Init
from service.errors import InvalidInputError
from service.jobs.documents import ByMethod, Cluster, KScores, Metrics, ModelDocument, SelectionDocument, summary_of
from service.jobs.findings import evaluation, fit_notices, recommendation
from service.jobs.intake import Source
from service.jobs.model import Model, Seen, pack_ids
from service.jobs.options import ClusteringOptions, FileOptions, FitOptions, SelectOptions
from service.storage import artifacts
from service.storage.blobs import Blobs
from service.storage.ids import new_id, timestamp
from service.storage.results import NewModel, NewSelection, Result
from service.storage.row_files import StoredRows
from service.tables.output import among_all, row_ids
from service.tables.rows import Rows, take
from service.tables.training import Recipe, Training, prepare_training

SAMPLE_ROWS, SAMPLE_BYTES = 5000, 2 * 2**20
# Shown by the model in other places, or as long as the rows.
UNLISTED_OPTIONS = {"weights", "truth", "name", *FileOptions.model_fields}


def recipe_of(options: ClusteringOptions) -> Recipe:
    return Recipe(**{field.name: getattr(options, field.name) for field in fields(Recipe)})


def start_of(options: ClusteringOptions, training: Training, run: Run) -> Init:
    """Given centres are in the caller's units, so they are prepared like rows."""
    centres, preparation = options.centres(), training.preparation
    if centres is None:
        return cast("Init", options.init)
    if centres.shape[1] != len(preparation.features) or any(feature.levels for feature in preparation.features):
        raise InvalidInputError(
            "invalid_option",
            f"init has {centres.shape[1]} value(s) a centre. It needs a number for each of the {len(preparation.features)} feature(s), and no categories.",
        )
    return np.asarray(preparation.transform(centres, run), np.float64)


def _spec_of(options: ClusteringOptions, k: int | None, training: Training, run: Run) -> Spec:
    shared = {
        field.name: getattr(options, field.name) for field in fields(Spec) if field.name in type(options).model_fields
    }
    return replace(Spec(**shared), k=k, init=start_of(options, training, run), measured=training.measured)


def _resolved(options: ClusteringOptions, training: Training, **choices: object) -> dict[str, Any]:
    preparation = training.preparation
    made = {"scale": training.scale, "missing": preparation.missing, "id_column": preparation.id_column}
    return options.model_dump(exclude=UNLISTED_OPTIONS) | made | choices


def _encoded_means(rows: Rows, training: Training, clustering: Clustering, run: Run) -> Doubles:
    """Means pass back through a linear scaling; otherwise they are taken anew."""
    preparation = training.preparation
    means = preparation.scaling.invert(clustering.means)
    if preparation.is_linear:
        return means
    return tally(Points.of(preparation.encode(rows, run).matrix), clustering.labels, means, run).means()


def _seen(rows: Rows, training: Training, clustering: Clustering, run: Run) -> Seen:
    points, n, kept = training.points, len(rows), training.kept
    size = min(points.n, SAMPLE_ROWS, max(1, SAMPLE_BYTES // points.rows[0].nbytes))
    chosen = np.sort(np.random.default_rng(0).choice(points.n, size, replace=False))
    chosen = chosen if kept is None else kept[chosen]
    sample = training.preparation.encode(take(rows, chosen), run).matrix
    # float32 rows have no more precision to give, so their distances take half the room.
    compact = points.rows.dtype == np.float32 and clustering.distances.max() < np.finfo(np.float32).max
    distances = clustering.distances.astype(np.float32) if compact else clustering.distances
    ids = pack_ids(training.ids if training.ids is None else row_ids(training.ids))
    return Seen(among_all(clustering.labels, kept, n), among_all(distances, kept, n), ids, chosen, sample)


def _document(options: FitOptions, n_rows: int, training: Training, clustering: Clustering) -> ModelDocument:
    spec, scores = clustering.spec, clustering.scores
    centres = training.preparation.in_user_units(clustering.centres)
    document = ModelDocument(
        id=new_id("model"),
        name=options.name,
        created_at=timestamp(),
        algorithm=spec.algorithm,
        k=len(centres),
        n_rows=n_rows,
        features=training.preparation.names,
        ignored=training.ignored,
        options=_resolved(options, training, k=spec.k, n_init=spec.n_init, tol=spec.tol),
        clusters=[
            Cluster(id=c, name=None, size=int(size), center=centre)
            for c, (size, centre) in enumerate(zip(clustering.sizes, centres, strict=True))
        ],
        inertia=clustering.inertia,
        n_iter=clustering.n_iter,
        converged=clustering.converged,
        metrics=Metrics(
            silhouette=scores.silhouette,
            silhouette_rows=scores.silhouette_rows,
            silhouette_sampled=0 < scores.silhouette_rows < int(clustering.sizes.sum()),
            davies_bouldin=scores.davies_bouldin,
            calinski_harabasz=scores.calinski_harabasz,
        ),
        warnings=[*training.notices, *fit_notices(training, clustering)],
    )
    if training.truth is not None:
        document["evaluation"] = evaluation(training.truth, clustering)
    if clustering.selection:
        document["k_selection"] = recommendation(clustering.selection)
    return document


def fit_model(options: FitOptions, rows: Rows, blobs: Blobs, run: Run) -> NewModel:
    training = prepare_training(rows, recipe_of(options), run)
    clustering = fit(training.points, _spec_of(options, options.fixed_k, training, run), run.stage(0.02, 0.98))
    model = Model(
        algorithm=options.algorithm,
        preparation=training.preparation,
        rule=clustering.rule,
        cluster_ids=np.arange(len(clustering.centres), dtype=np.int32),
        centres=clustering.centres,
        sizes=clustering.sizes,
        means=_encoded_means(rows, training, clustering, run),
        seen=_seen(rows, training, clustering, run),
    )
    document = _document(options, len(rows), training, clustering)
    return NewModel(
        document["id"], summary_of(document), {}, artifacts.save(blobs, model.to_plain()), orjson.dumps(document)
    )


def select_k(options: SelectOptions, rows: Rows, run: Run) -> NewSelection:
    training = prepare_training(rows, recipe_of(options), run)
    selection = select(
        training.points, _spec_of(options, None, training, run), options.k_min, options.k_max, run.stage(0.02, 1)
    )
    document = SelectionDocument(
        id=new_id("selection"),
        name=options.name,
        created_at=timestamp(),
        **recommendation(selection),
        by_method=cast("ByMethod", selection.verdict.by_method),
        scores=[
            cast("KScores", {key: getattr(row, key) for key in KScores.__annotations__}) for row in selection.scores
        ],
        n_rows=len(rows),
        sampled_rows=selection.sampled_rows,
        silhouette_rows=selection.silhouette_rows,
        features=training.preparation.names,
        ignored=training.ignored,
        options=_resolved(options, training, k_max=selection.scores[-1].k),
        warnings=training.notices,
    )
    return NewSelection(document["id"], orjson.dumps(document))


def execute(kind: str, options: str, stored: StoredRows, blobs: Blobs, run: Run) -> Result:
    rows = Source(stored).load(blobs)
    with serial_blas():
        if kind == "fit":
            return fit_model(FitOptions.model_validate_json(options), rows, blobs, run)
        return select_k(SelectOptions.model_validate_json(options), rows, run)

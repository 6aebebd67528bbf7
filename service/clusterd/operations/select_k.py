"""Recommends a number of clusters."""

from typing import cast

from clusterd.core.arrays import Points
from clusterd.core.run import Run
from clusterd.core.selection.select import USUAL_K_MAX, select_k
from clusterd.core.selection.survey import Selection
from clusterd.jobs.kinds import JobKind, JobPlan, JobSpec, Outcome
from clusterd.operations.planning import plan_clustering, prepared_rows, resolved_options
from clusterd.preprocess.training import PreparedData
from clusterd.schemas.options import SelectOptions
from clusterd.schemas.replies import ByMethod, KScores, Recommendation, SelectionDocument, to_json
from clusterd.settings import Settings
from clusterd.storage.blobs import Blobs
from clusterd.storage.catalog import Catalog
from clusterd.storage.ids import new_id, timestamp
from clusterd.storage.queries import Record
from clusterd.storage.results import NewSelection
from clusterd.storage.row_source import RowSource


def recommendation(selection: Selection) -> Recommendation:
    """Returns the verdict as a caller sees it, with the scores that its reason quotes."""
    verdict = selection.verdict
    scores = [{key: getattr(row, key) for key in KScores.__annotations__} for row in selection.scores]
    return Recommendation(
        recommended_k=verdict.k,
        structure=verdict.structure,
        reason=verdict.reason,
        alternatives=verdict.alternatives,
        scores=cast("list[KScores]", scores),
    )


def recommend_k(options: SelectOptions, data: PreparedData, points: Points, n_rows: int, run: Run) -> NewSelection:
    """Sweeps k over `points`, which are the prepared rows or a weighted summary of all `n_rows`."""
    sweep = run.stage(0.02, 1).within(options.time_limit)
    selection = select_k(points, options.estimator, sweep, data.measured())

    resolved = resolved_options(options, data, k_max=selection.scores[-1].k)
    resolved.pop("history", None)
    document = SelectionDocument(
        id=new_id("selection"),
        name=options.name,
        created_at=timestamp(),
        **recommendation(selection),
        by_method=cast("ByMethod", selection.verdict.by_method),
        n_rows=n_rows,
        sampled_rows=selection.sampled_rows,
        silhouette_rows=selection.silhouette_rows,
        features=data.preprocessor.names,
        ignored=data.ignored,
        options=resolved,
        warnings=data.notices,
    )
    return NewSelection(document["id"], to_json(document))


def _plan(options: SelectOptions, source: RowSource, catalog: Catalog, settings: Settings) -> JobPlan[SelectOptions]:
    ks = range(options.k_min, (options.k_max or max(USUAL_K_MAX, options.k_min)) + 1)
    return plan_clustering(options, source, catalog.blobs, settings, ks, "k_min")


def _run(options: SelectOptions, spec: JobSpec, blobs: Blobs, run: Run) -> NewSelection:
    if options.engine == "dask":
        from clusterd.jobs.dask.kmeans import DaskKMeans  # Dask is optional

        with DaskKMeans.connected(spec, options, blobs, run) as engine:
            return recommend_k(options, engine.data, engine.summary(), engine.n, run)

    rows, data = prepared_rows(options, spec, blobs, run)
    return recommend_k(options, data, data.points, len(rows), run)


def _read(catalog: Catalog, job: Record) -> Outcome:
    return Outcome(job.result_id, catalog.selection_document(job.result_id))


SELECT_K = JobKind("k-selection", "/k-selection", SelectOptions, plan=_plan, run=_run, read=_read)

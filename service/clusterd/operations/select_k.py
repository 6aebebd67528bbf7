"""Recommends a number of clusters."""

from typing import cast

from clusterd.core.arrays import Points
from clusterd.core.fitting import select
from clusterd.core.run import Run
from clusterd.core.selection.survey import Selection
from clusterd.operations.planning import resolved, spec_of
from clusterd.preprocess.training import PreparedData
from clusterd.schemas.options import SelectOptions
from clusterd.schemas.replies import ByMethod, KScores, Recommendation, SelectionDocument, to_json
from clusterd.storage.ids import new_id, timestamp
from clusterd.storage.results import NewSelection


def selection_document(
    options: SelectOptions, training: PreparedData, selection: Selection, n: int
) -> SelectionDocument:
    scores = [{key: getattr(row, key) for key in KScores.__annotations__} for row in selection.scores]
    return SelectionDocument(
        id=new_id("selection"),
        name=options.name,
        created_at=timestamp(),
        **recommendation(selection),
        by_method=cast("ByMethod", selection.verdict.by_method),
        scores=cast("list[KScores]", scores),
        n_rows=n,
        sampled_rows=selection.sampled_rows,
        silhouette_rows=selection.silhouette_rows,
        features=training.preprocessor.names,
        ignored=training.ignored,
        options=resolved(options, training, k_max=selection.scores[-1].k),
        warnings=training.notices,
    )


def recommendation(selection: Selection) -> Recommendation:
    verdict = selection.verdict
    return Recommendation(
        recommended_k=verdict.k, structure=verdict.structure, reason=verdict.reason, alternatives=verdict.alternatives
    )


def recommend_k(options: SelectOptions, training: PreparedData, points: Points, n_rows: int, run: Run) -> NewSelection:
    selection = select(points, spec_of(options, training, run), options.k_min, options.k_max, run.stage(0.02, 1))
    document = selection_document(options, training, selection, n_rows)
    return NewSelection(document["id"], to_json(document))

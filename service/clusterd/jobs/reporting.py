"""The documents that describe a fitted model and a k-selection."""

from typing import cast

import numpy as np

from clusterd.core.arrays import Indices
from clusterd.core.fitting import Clustering
from clusterd.core.run import Run
from clusterd.core.selection.survey import Selection
from clusterd.core.spec import DENSITY
from clusterd.insight.model import Model
from clusterd.jobs.assembly import Fitted
from clusterd.jobs.choices import resolved
from clusterd.jobs.documents import ByMethod, Cluster, KScores, Metrics, ModelDocument, SelectionDocument, TreeNode
from clusterd.jobs.findings import evaluation, fit_notices, recommendation
from clusterd.jobs.labels import count_rows
from clusterd.jobs.options import FitOptions, SelectOptions
from clusterd.storage.ids import new_id, timestamp
from clusterd.tables.rows import take
from clusterd.tables.training import Training


def clusters_of(model: Model, names: dict[int, str]) -> list[Cluster]:
    rows = zip(
        model.cluster_ids.tolist(),
        model.sizes.tolist(),
        model.preparation.in_user_units(model.rule.centres_by_id),
        strict=True,
    )
    return [Cluster(id=cluster, name=names.get(cluster), size=size, center=centre) for cluster, size, centre in rows]


def _tree(model: Model, splits: Indices) -> list[TreeNode]:
    """Split i makes nodes 2i + 1 and 2i + 2, so the first 2j - 1 nodes are the tree for j clusters."""
    count = 2 * len(splits) + 1
    parents: list[int | None] = [None] * count
    children: list[list[int]] = [[] for _ in range(count)]
    leaf_of = {0: 0}
    for new, old in enumerate(splits.tolist(), start=1):
        parent, left, right = leaf_of[old], 2 * new - 1, 2 * new
        parents[left] = parents[right] = parent
        children[parent] = [left, right]
        leaf_of |= {old: left, new: right}
    members = {node: [int(model.rule.ids[position])] for position, node in leaf_of.items()}
    for node in reversed(range(count)):
        if children[node]:
            members[node] = sorted(cluster for child in children[node] for cluster in members[child])

    def described(node: int) -> TreeNode:
        places = model.cluster_ids.searchsorted(members[node])
        centre = np.average(model.rule.centres_by_id[places], 0, model.sizes[places])
        return TreeNode(
            id=node,
            parent=parents[node],
            children=children[node],
            clusters=members[node],
            size=int(model.sizes[places].sum()),
            center=model.preparation.in_user_units(centre[None])[0],
        )

    return [described(node) for node in range(count)]


def _add_medoids(document: ModelDocument, fitted: Fitted, medoids: Indices) -> None:
    """Their centres are the rows' own values, not those values scaled and scaled back."""
    rows, training, clustering = fitted
    positions = training.positions(medoids[np.argsort(clustering.rule.ids)])
    centres = training.preparation.decode(training.preparation.encode(take(rows, positions), Run()).matrix)
    described = zip(document["clusters"], centres, positions.tolist(), training.ids_at(positions), strict=True)
    for cluster, centre, position, row_id in described:
        cluster.update({"center": centre, "medoid_row": position, "medoid_id": row_id})
    document["cost"] = float(training.points.weigh(clustering.distances).sum())


def _metrics(clustering: Clustering) -> Metrics:
    scores = clustering.scores
    return Metrics(
        silhouette=scores.silhouette,
        silhouette_rows=scores.silhouette_rows,
        silhouette_sampled=0 < scores.silhouette_rows < int(clustering.sizes.sum()),
        davies_bouldin=scores.davies_bouldin,
        calinski_harabasz=scores.calinski_harabasz,
    )


def model_document(options: FitOptions, fitted: Fitted, model: Model, names: dict[int, str]) -> ModelDocument:
    _, training, clustering = fitted
    found = clustering.found
    choices = {name: getattr(clustering.spec, name) for name in ("k", *found.choices)}
    document = ModelDocument(
        id=new_id("model"),
        name=options.name,
        created_at=timestamp(),
        algorithm=model.algorithm,
        k=len(model.sizes),
        n_rows=count_rows(model.training()),
        features=training.preparation.names,
        ignored=training.ignored,
        options=resolved(options, training, **choices),
        options_given=options.given,
        clusters=clusters_of(model, names),
        inertia=clustering.inertia,
        n_iter=found.n_iter,
        converged=found.converged,
        metrics=_metrics(clustering),
        warnings=[*training.notices, *fit_notices(training, clustering)],
    )
    if model.algorithm in DENSITY:
        document["n_noise"] = training.points.n - int(model.sizes.sum())
    if found.medoids is not None:
        _add_medoids(document, fitted, found.medoids)
    if found.splits is not None:
        document["tree"] = _tree(model, found.splits)
    if training.truth is not None:
        document["evaluation"] = evaluation(training.truth, clustering)
    if clustering.selection:
        document["k_selection"] = recommendation(clustering.selection)
    return document


def selection_document(options: SelectOptions, training: Training, selection: Selection, n: int) -> SelectionDocument:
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
        features=training.preparation.names,
        ignored=training.ignored,
        options=resolved(options, training, k_max=selection.scores[-1].k),
        warnings=training.notices,
    )

"""Makes of a clustering the model that is stored and the document that describes it."""

from dataclasses import replace
from typing import Any

import numpy as np

from service.core.arrays import Doubles, Indices, Labels, Points
from service.core.assignment import tally
from service.core.fitting import Clustering, clustered
from service.core.run import Run
from service.core.silhouette import sample_by_cluster
from service.insight.lineage import renumber
from service.insight.model import Model, Seen, pack_ids
from service.jobs.documents import Cluster, Metrics, ModelDocument, TreeNode
from service.jobs.findings import evaluation, fit_notices, recommendation
from service.storage.ids import new_id, timestamp
from service.tables.output import among_all, row_ids
from service.tables.rows import Rows, take
from service.tables.training import Training

SAMPLE_ROWS, SAMPLE_BYTES = 5000, 2 * 2**20


def _encoded_means(rows: Rows, training: Training, clustering: Clustering, run: Run) -> Doubles:
    """Means pass back through a linear scaling, and places have theirs on the sphere; others are taken anew."""
    preparation = training.preparation
    means = preparation.unprepare(clustering.means)
    if preparation.is_linear or preparation.metric == "haversine":
        return means
    return tally(*clustered(Points.of(preparation.encode(rows, run).matrix), clustering.labels), means, run).means()


def _sample_rows(training: Training, clustering: Clustering) -> Indices:
    n, rng = training.points.n, np.random.default_rng(0)
    size = min(SAMPLE_ROWS, max(1, SAMPLE_BYTES // training.points.rows[0].nbytes))
    if n <= size:
        return np.arange(n)
    sizes = np.bincount(clustering.labels + 1).astype(np.float64)
    return np.sort(rng.permutation(sample_by_cluster(clustering.labels + 1, sizes, size, rng))[:size])


def _trace(clustering: Clustering) -> tuple[Doubles, Doubles]:
    """Inertias and centres in the model's units: squared chords are scaled so that the last is its inertia."""
    trace, rule = clustering.found.trace, clustering.rule
    inertias = np.array([step.inertia for step in trace])
    if len(trace) and inertias[-1] > 0 and not clustering.spec.trim:
        inertias *= clustering.inertia / inertias[-1]
    frames = [step.centres[np.argsort(rule.ids)] * rule.unit for step in trace if step.centres is not None]
    return inertias, np.array(frames).reshape(len(frames), *rule.centres.shape)


def assemble(rows: Rows, training: Training, clustering: Clustering, contamination: float, run: Run) -> Model:
    n = len(rows)
    kept = training.kept
    distances = clustering.distances
    chosen = _sample_rows(training, clustering)
    chosen = chosen if kept is None else kept[chosen]
    # float32 rows have no more precision to give, so their distances take half the room.
    if training.points.rows.dtype == np.float32 and np.fmax.reduce(distances) < np.finfo(np.float32).max:
        distances = distances.astype(np.float32)
    ids = training.ids if training.ids is None else row_ids(training.ids)
    sample = training.preparation.encode(take(rows, chosen), run).matrix
    return Model(
        algorithm=clustering.spec.algorithm,
        preparation=training.preparation,
        rule=clustering.rule,
        sizes=clustering.sizes,
        means=_encoded_means(rows, training, clustering, run),
        next_id=len(clustering.sizes),
        contamination=contamination,
        follows_rule=not clustering.spec.is_sized,
        thresholds=None,
        seen=Seen(
            among_all(clustering.labels, kept, n),
            among_all(distances, kept, n),
            pack_ids(ids),
            chosen,
            sample,
            *_trace(clustering),
        ),
    )


def renumbered(model: Model, clustering: Clustering, ids: Labels, next_id: int) -> tuple[Model, Clustering]:
    """With cluster c known as ids[c]. The clustering's labels stay positions, now among the ids as they rise."""
    order, seen = np.argsort(ids), model.training()
    rule = replace(model.rule, ids=ids[model.rule.ids])
    sizes = model.sizes[order]
    seen = replace(seen, labels=renumber(seen.labels, ids), history=seen.history[:, order])
    model = replace(
        model,
        rule=rule,
        sizes=sizes,
        means=model.means[order],
        next_id=max(next_id, int(ids.max(initial=-1)) + 1),
        seen=seen,
    )
    positions = renumber(clustering.labels, np.argsort(order).astype(np.int32))
    return model, clustering._replace(rule=rule, sizes=sizes, means=clustering.means[order], labels=positions)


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
    parents: list[int | None] = [None]
    leaf_of = {0: 0}
    for new, old in enumerate(splits.tolist(), start=1):
        parents += [leaf_of[old]] * 2
        leaf_of |= {old: 2 * new - 1, new: 2 * new}
    members: list[list[int]] = [[] for _ in parents]
    for position, node in leaf_of.items():
        members[node] = [int(model.rule.ids[position])]
    nodes: list[TreeNode] = []
    for node in reversed(range(len(parents))):
        parent = parents[node]
        places = model.cluster_ids.searchsorted(members[node])
        centre = np.average(model.rule.centres_by_id[places], 0, model.sizes[places])
        children = (
            [child for child in range(node + 1, len(parents)) if parents[child] == node] if len(places) > 1 else []
        )
        centres = model.preparation.in_user_units(centre[None])
        nodes.append(
            TreeNode(
                id=node,
                parent=parent,
                children=children,
                clusters=sorted(members[node]),
                size=int(model.sizes[places].sum()),
                center=centres[0],
            )
        )
        if parent is not None:
            members[parent] += members[node]
    return nodes[::-1]


def _add_medoids(
    document: ModelDocument, training: Training, clustering: Clustering, rows: Rows, medoids: Indices
) -> None:
    """Their centres are the rows' own values, not those values scaled and scaled back."""
    ordered = medoids[np.argsort(clustering.rule.ids)]
    ordered = ordered if training.kept is None else training.kept[ordered]
    ids = ordered.tolist() if training.ids is None else row_ids(training.ids)[ordered].to_list()
    centres = training.preparation.decode(training.preparation.encode(take(rows, ordered), Run()).matrix)
    for cluster, row, row_id, centre in zip(document["clusters"], ordered.tolist(), ids, centres, strict=True):
        cluster.update({"center": centre, "medoid_row": row, "medoid_id": row_id})
    document["cost"] = float(training.points.weigh(clustering.distances).sum())


def model_document(
    name: str | None,
    options: dict[str, Any],
    rows: Rows,
    training: Training,
    clustering: Clustering,
    model: Model,
    names: dict[int, str],
) -> ModelDocument:
    found, scores = clustering.found, clustering.scores
    document = ModelDocument(
        id=new_id("model"),
        name=name,
        created_at=timestamp(),
        algorithm=model.algorithm,
        k=len(model.sizes),
        n_rows=len(rows),
        features=training.preparation.names,
        ignored=training.ignored,
        options=options,
        clusters=clusters_of(model, names),
        inertia=clustering.inertia,
        n_iter=found.n_iter,
        converged=found.converged,
        metrics=Metrics(silhouette_sampled=0 < scores.silhouette_rows < int(model.sizes.sum()), **scores._asdict()),  # type: ignore[typeddict-item]
        warnings=[*training.notices, *fit_notices(training, clustering)],
    )
    if model.algorithm in ("dbscan", "hdbscan"):
        document["n_noise"] = training.points.n - int(model.sizes.sum())
    if found.medoids is not None:
        _add_medoids(document, training, clustering, rows, found.medoids)
    if found.splits is not None:
        document["tree"] = _tree(model, found.splits)
    if training.truth is not None:
        document["evaluation"] = evaluation(training.truth, clustering)
    if clustering.selection:
        document["k_selection"] = recommendation(clustering.selection)
    return document

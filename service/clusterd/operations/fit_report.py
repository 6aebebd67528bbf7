"""The documents that describe a fitted model and a k-selection."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from clusterd.core.algorithms.base import DENSITY
from clusterd.core.arrays import Indices, lengths
from clusterd.core.fitting import Clustering
from clusterd.core.metrics.agreement import compare
from clusterd.core.metrics.distances import to_chord
from clusterd.core.run import Run
from clusterd.core.selection.shapes import cuts_across_shapes
from clusterd.errors import InvalidInputError, Notice, listed, notice, quoted
from clusterd.model.model import Model
from clusterd.operations.fit_report import Fitted
from clusterd.operations.labels import count_rows
from clusterd.operations.planning import resolved
from clusterd.operations.select_k import recommendation
from clusterd.preprocess.training import PreparedData
from clusterd.schemas.options import FitOptions
from clusterd.schemas.replies import Cluster, Evaluation, Metrics, ModelDocument, TreeNode
from clusterd.storage.ids import new_id, timestamp
from clusterd.tables.rows import Rows, take
from clusterd.tables.writers import row_ids

MOST_CONFUSION_CELLS = 4_000_000
# A cluster is a few extreme rows if it has under this share of an even split, and of all rows...
TINY_OF_EVEN, TINY_OF_ALL = 0.1, 0.02
# ...and lies this many times farther from the middle than the ordinary rows typically do.
EXTREME = 4.0


def clusters_of(model: Model, names: dict[int, str]) -> list[Cluster]:
    rows = zip(
        model.cluster_ids.tolist(),
        model.sizes.tolist(),
        model.preprocessor.in_user_units(model.predictor.centres_by_id),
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
    members = {node: [int(model.predictor.ids[position])] for position, node in leaf_of.items()}
    for node in reversed(range(count)):
        if children[node]:
            members[node] = sorted(cluster for child in children[node] for cluster in members[child])

    def described(node: int) -> TreeNode:
        places = model.cluster_ids.searchsorted(members[node])
        centre = np.average(model.predictor.centres_by_id[places], 0, model.sizes[places])
        return TreeNode(
            id=node,
            parent=parents[node],
            children=children[node],
            clusters=members[node],
            size=int(model.sizes[places].sum()),
            center=model.preprocessor.in_user_units(centre[None])[0],
        )

    return [described(node) for node in range(count)]


def _add_medoids(document: ModelDocument, fitted: Fitted, medoids: Indices) -> None:
    """Their centres are the rows' own values, not those values scaled and scaled back."""
    rows, training, clustering = fitted
    positions = training.positions(medoids[np.argsort(clustering.predictor.ids)])
    centres = training.preprocessor.decode(training.preprocessor.encode(take(rows, positions), Run()).matrix)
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
        n_rows=count_rows(model.require_training_data()),
        features=training.preprocessor.names,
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


def evaluation(truth: pl.Series, clustering: Clustering) -> Evaluation:
    """Over the rows whose class is known."""
    known, k = truth.is_not_null().to_numpy(), len(clustering.centres)
    truth = row_ids(truth.drop_nulls())
    classes = truth.unique().sort()
    if not 0 < len(classes) * (k + 1) <= MOST_CONFUSION_CELLS:
        raise InvalidInputError(
            "invalid_option",
            f"truth has {len(classes)} distinct classes. "
            "Give a class that several rows share, not a measurement or an id.",
        )
    found = compare(classes.search_sorted(truth).to_numpy().astype(np.int32), clustering.labels[known], k)
    names = classes.to_list()
    return Evaluation(
        classes=[names[at] for at in found.order],
        confusion_matrix=found.confusion.tolist(),
        cluster_classes=[names[at] if at >= 0 else None for at in found.matches],
        accuracy=found.accuracy,
        ari=found.ari,
        nmi=found.nmi,
        n_rows=len(truth),
    )


def _outlier_notices(training: PreparedData, clustering: Clustering) -> Iterator[Notice]:
    sizes, n = clustering.sizes, training.points.n
    tiny = sizes <= max(min(TINY_OF_EVEN / max(len(sizes), 1), TINY_OF_ALL) * n, n >= 10 * len(sizes))
    if not tiny.any() or tiny.all():
        return
    offsets = clustering.centres - np.average(clustering.centres[~tiny], 0, sizes[~tiny])
    probe = slice(None, None, n // 10_000 + 1)
    within = to_chord(float(np.median(clustering.distances[probe])), clustering.spec.metric)
    between = np.average(lengths(offsets[~tiny]), weights=sizes[~tiny])
    extreme = np.flatnonzero(tiny & (lengths(offsets) > EXTREME * np.hypot(within, between)))
    if not len(extreme):
        return
    rows = training.positions(np.flatnonzero(np.isin(clustering.labels, extreme)))
    preprocessor, culprit = training.preprocessor, "their place"
    if preprocessor.metric != "haversine":
        culprit = quoted(preprocessor.names[int(preprocessor.by_feature(offsets[extreme] ** 2).sum(axis=0).argmax())])
    message = (
        f"{len(rows)} extreme row(s) hold {len(extreme)} cluster(s) of their own: "
        f"{'rows' if training.ids is None else 'ids'} {listed(training.ids_at(rows))}, "
        f"mostly through {culprit}. If that is not wanted, correct them, set trim to "
        f"{max(0.01, np.ceil(100 * len(rows) / n) / 100):g}, or list the column in log_columns."
    )
    yield notice("outlier_cluster", message, "trim")


def fit_notices(training: PreparedData, clustering: Clustering) -> Iterator[Notice]:
    spec, found = clustering.spec, clustering.found
    verdict = clustering.selection and clustering.selection.verdict
    is_k_doubtful = bool(verdict and verdict.structure != "strong")
    if verdict and is_k_doubtful:
        yield notice("no_structure" if verdict.structure == "none" else "weak_structure", verdict.reason)
    if not found.converged:
        limit = "max_iter" if found.n_iter >= spec.max_iter or spec.time_limit is None else "time_limit"
        message = f"The fit reached {limit} while rows were still changing cluster. Raise it for a better result."
        yield notice("not_converged", message, limit)
    if found.fitted_rows:
        message = f"{spec.algorithm} ran on {found.fitted_rows} rows drawn at random"
        yield notice("fitted_on_sample", f"{message}; the others took their nearest row's label.")
    if spec.algorithm in DENSITY and (noise := 1 - clustering.sizes.sum() / training.points.n) > 0.5:
        remedy = "Raise eps" if spec.algorithm == "dbscan" else "Lower min_cluster_size"
        yield notice("mostly_noise", f"{noise:.0%} of the rows are noise. {remedy}, lower min_samples, or use kmeans.")
    if found.predictor.is_compact:
        yield from _outlier_notices(training, clustering)
    is_free_kmeans = spec.algorithm in ("kmeans", "lloyd") and not spec.is_sized
    if is_free_kmeans and cuts_across_shapes(training.points.rows, clustering.labels, is_k_doubtful=is_k_doubtful):
        yield notice(
            "not_compact",
            "These clusters cut across separate shapes, such as rings, moons or long bands. "
            "Try algorithm spectral, or hdbscan if k is unknown.",
        )


class Fitted(NamedTuple):
    """The caller's rows, as they came, prepared, and clustered."""

    rows: Rows
    training: PreparedData
    clustering: Clustering

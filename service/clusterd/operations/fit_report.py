"""The document that describes a fitted model, with what its caller should be warned of."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from clusterd.core.algorithms.base import Estimator
from clusterd.core.arrays import Indices, Labels, lengths
from clusterd.core.fitting import Clustering
from clusterd.core.metrics.agreement import compare
from clusterd.core.metrics.distances import to_chord
from clusterd.core.run import Run
from clusterd.core.selection.shapes import cuts_across_shapes
from clusterd.errors import InvalidInputError, Notice, listed, notice, quoted
from clusterd.model.assembly import Fitted
from clusterd.model.model import Model
from clusterd.operations.labels import count_rows
from clusterd.operations.planning import resolved_options
from clusterd.operations.select_k import recommendation
from clusterd.preprocess.training import PreparedData
from clusterd.schemas.options import FitOptions
from clusterd.schemas.replies import Cluster, Evaluation, Metrics, ModelDocument, TreeNode
from clusterd.storage.ids import new_id, timestamp
from clusterd.tables.rows import take
from clusterd.tables.writers import row_ids

MOST_CONFUSION_CELLS = 4_000_000
# A cluster is a few extreme rows if it has under this share of an even split, and of all rows...
TINY_OF_EVEN, TINY_OF_ALL = 0.1, 0.02
# ...and lies this many times farther from the middle than the ordinary rows typically do.
EXTREME = 4.0


def clusters_of(model: Model, names: dict[int, str]) -> list[Cluster]:
    """Returns the model's clusters by rising id, with their centres in the caller's units."""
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
    rows, data, clustering = fitted.rows, fitted.data, fitted.clustering
    positions = data.positions(medoids)
    centres = data.preprocessor.decode(data.preprocessor.encode(take(rows, positions), Run()).matrix)
    described = zip(document["clusters"], centres, positions.tolist(), data.ids_at(positions), strict=True)
    for cluster, centre, position, row_id in described:
        cluster.update({"center": centre, "medoid_row": position, "medoid_id": row_id})
    document["cost"] = float(data.points.weigh(clustering.distances).sum())


def _metrics(clustering: Clustering) -> Metrics:
    scores = clustering.scores
    return Metrics(
        silhouette=scores.silhouette,
        silhouette_rows=scores.silhouette_rows,
        silhouette_sampled=0 < scores.silhouette_rows < int(clustering.sizes.sum()),
        davies_bouldin=scores.davies_bouldin,
        calinski_harabasz=scores.calinski_harabasz,
    )


def _evaluation(truth: pl.Series, labels: Labels, ids: Labels) -> Evaluation:
    """Compares clusters, given by position, with the classes of the rows that have one."""
    known, k = truth.is_not_null().to_numpy(), len(ids)
    truth = row_ids(truth.drop_nulls())
    classes = truth.unique().sort()
    if not 0 < len(classes) * (k + 1) <= MOST_CONFUSION_CELLS:
        raise InvalidInputError(
            "invalid_option",
            f"truth has {len(classes)} distinct classes. "
            "Give a class that several rows share, not a measurement or an id.",
        )

    by_rising_id = np.append(np.argsort(np.argsort(ids)), -1).astype(np.int32)[labels[known]]
    found = compare(classes.search_sorted(truth).to_numpy().astype(np.int32), by_rising_id, k)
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


def _outlier_notices(data: PreparedData, clustering: Clustering) -> Iterator[Notice]:
    sizes, n = clustering.sizes, data.points.n
    tiny = sizes <= max(min(TINY_OF_EVEN / max(len(sizes), 1), TINY_OF_ALL) * n, n >= 10 * len(sizes))
    if not tiny.any() or tiny.all():
        return
    offsets = clustering.centres - np.average(clustering.centres[~tiny], 0, sizes[~tiny])
    probe = slice(None, None, n // 10_000 + 1)
    within = to_chord(float(np.median(clustering.distances[probe])), clustering.predictor.metric)
    between = np.average(lengths(offsets[~tiny]), weights=sizes[~tiny])
    extreme = np.flatnonzero(tiny & (lengths(offsets) > EXTREME * np.hypot(within, between)))
    if not len(extreme):
        return
    rows = data.positions(np.flatnonzero(np.isin(clustering.labels, extreme)))
    preprocessor, culprit = data.preprocessor, "their place"
    if preprocessor.metric != "haversine":
        culprit = quoted(preprocessor.names[int(preprocessor.by_feature(offsets[extreme] ** 2).sum(axis=0).argmax())])
    message = (
        f"{len(rows)} extreme row(s) hold {len(extreme)} cluster(s) of their own: "
        f"{'rows' if data.ids is None else 'ids'} {listed(data.ids_at(rows))}, "
        f"mostly through {culprit}. If that is not wanted, correct them, set trim to "
        f"{max(0.01, np.ceil(100 * len(rows) / n) / 100):g}, or list the column in log_columns."
    )
    yield notice("outlier_cluster", message, "trim")


def _fit_notices(data: PreparedData, clustering: Clustering, estimator: Estimator) -> Iterator[Notice]:
    (algorithm, options), result = estimator, clustering.result
    if not result.converged:
        limit = "max_iter" if result.n_iter >= options.max_iter or options.time_limit is None else "time_limit"
        message = f"The fit reached {limit} while rows were still changing cluster. Raise it for a better result."
        yield notice("not_converged", message, limit)
    if result.fitted_rows:
        message = f"{algorithm.name} ran on {result.fitted_rows} rows drawn at random"
        yield notice("fitted_on_sample", f"{message}; the others took their nearest row's label.")
    if algorithm.noise_remedy and (noise := 1 - clustering.sizes.sum() / data.points.n) > 0.5:
        yield notice("mostly_noise", f"{noise:.0%} of the rows are noise. {algorithm.noise_remedy}")

    if clustering.predictor.is_compact:
        yield from _outlier_notices(data, clustering)
    is_free_kmeans = algorithm.kmeans and not options.has_size_limits
    is_k_doubtful = clustering.selection is not None and clustering.selection.verdict.structure != "strong"
    if is_free_kmeans and cuts_across_shapes(data.points.rows, clustering.labels, is_k_doubtful=is_k_doubtful):
        message = "These clusters cut across separate shapes, such as rings, moons or long bands."
        yield notice("not_compact", f"{message} Try algorithm spectral, or hdbscan if k is unknown.", "algorithm")


def model_document(options: FitOptions, fitted: Fitted, model: Model, names: dict[int, str]) -> ModelDocument:
    """Describes a model that has just been fitted, whose clusters have these names."""
    data, clustering, result = fitted.data, fitted.clustering, fitted.clustering.result
    document = ModelDocument(
        id=new_id("model"),
        name=options.name,
        created_at=timestamp(),
        algorithm=model.algorithm,
        k=len(model.sizes),
        n_rows=count_rows(model.require_training_data()),
        features=data.preprocessor.names,
        ignored=data.ignored,
        options=resolved_options(options, data, **clustering.choices),
        options_given=options.given,
        clusters=clusters_of(model, names),
        inertia=clustering.inertia,
        n_iter=result.n_iter,
        converged=result.converged,
        metrics=_metrics(clustering),
        warnings=[*data.notices, *_fit_notices(data, clustering, options.estimator)],
    )

    if options.estimator.algorithm.noise_remedy:
        document["n_noise"] = data.points.n - int(model.sizes.sum())
    if result.medoids is not None:
        _add_medoids(document, fitted, result.medoids[np.argsort(model.predictor.ids)])
    if result.splits is not None:
        document["tree"] = _tree(model, result.splits)
    if data.truth is not None:
        document["evaluation"] = _evaluation(data.truth, clustering.labels, model.predictor.ids)
    if clustering.selection:
        document["k_selection"] = recommendation(clustering.selection)
    return document

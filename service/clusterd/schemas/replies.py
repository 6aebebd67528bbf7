"""The replies that jobs produce. They are plain dicts at run time, and schemas in OpenAPI."""

from typing import Any, NotRequired

import orjson
from typing_extensions import TypedDict

from clusterd.core.selection.verdict import Structure
from clusterd.errors import Notice
from clusterd.insight.explanations import Explanation
from clusterd.insight.lineage import Changes
from clusterd.preprocess.features import Ignored


class Cluster(TypedDict):
    """`center` follows `features`, in your units; for a category it is the commonest level."""

    id: int
    name: str | None
    size: int
    center: list[float | str]
    medoid_row: NotRequired[int]
    medoid_id: NotRequired[str | int | float | None]


class TreeNode(TypedDict):
    """The first 2j - 1 nodes are the tree of j clusters. `clusters` are the final ones below a node."""

    id: int
    parent: int | None
    children: list[int]
    clusters: list[int]
    size: int
    center: list[float | str]


class Metrics(TypedDict):
    """An undefined score is null. The silhouette is exact when `silhouette_rows` is all of the clustered rows."""

    silhouette: float | None
    silhouette_rows: int
    silhouette_sampled: bool
    davies_bouldin: float | None
    calinski_harabasz: float | None


class Evaluation(TypedDict):
    """`confusion_matrix` has a row for each of `classes` and a column for each cluster, matches on the diagonal."""

    classes: list[str | int | float]
    confusion_matrix: list[list[int]]
    cluster_classes: list[str | int | float | None]
    accuracy: float
    ari: float
    nmi: float
    n_rows: int


class KScores(TypedDict):
    """The scores of one k; an undefined one is null.

    `separation` is the standard deviations between the median cluster and its neighbour, and `least_separation`
    between the closest two. `elbow` is how many times faster inertia falls up to this k than after it.
    `smallest_share` is the smallest cluster's share of the rows. `eigengap` is for spectral.
    """

    k: int
    inertia: float
    silhouette: float | None
    calinski_harabasz: float | None
    davies_bouldin: float | None
    gap: float
    gap_error: float
    stability: float | None
    separation: NotRequired[float | None]
    least_separation: NotRequired[float | None]
    elbow: NotRequired[float | None]
    smallest_share: NotRequired[float]
    eigengap: NotRequired[float | None]


class Recommendation(TypedDict):
    """`structure` is `none` where the rows are a continuum. Any figure in `reason` is in `scores`."""

    recommended_k: int
    structure: Structure
    reason: str
    alternatives: list[int]
    scores: NotRequired[list[KScores]]


class ModelSummary(TypedDict):
    id: str
    name: str | None
    created_at: str
    algorithm: str
    k: int
    n_rows: int
    inertia: float


class ModelDocument(ModelSummary):
    """`labels` come with a fit of rows that were in the request; otherwise see /models/{id}/labels.

    `options` are as resolved, and `options_given` names those that were not left to the rows.
    `n_noise` is for the density methods, `cost` (the sum of distances) for kmedoids, and `tree` for bisecting.
    """

    features: list[str]
    ignored: list[Ignored]
    options: dict[str, Any]
    options_given: NotRequired[list[str]]
    clusters: list[Cluster]
    n_iter: int
    converged: bool
    metrics: Metrics
    warnings: list[Notice]
    n_noise: NotRequired[int]
    cost: NotRequired[float]
    tree: NotRequired[list[TreeNode]]
    changes: NotRequired[Changes]
    evaluation: NotRequired[Evaluation]
    k_selection: NotRequired[Recommendation]
    labels: NotRequired[list[int | None]]


class ByMethod(TypedDict):
    elbow: int | None
    silhouette: int | None
    calinski_harabasz: int | None
    davies_bouldin: int | None
    gap: int | None
    stability: int | None


class SelectionDocument(Recommendation):
    """Scores rest on `sampled_rows`, weighted to stand for all; silhouettes on `silhouette_rows`."""

    id: str
    name: str | None
    created_at: str
    by_method: ByMethod
    n_rows: int
    sampled_rows: int
    silhouette_rows: int
    features: list[str]
    ignored: list[Ignored]
    options: dict[str, Any]
    warnings: list[Notice]


class Prediction(TypedDict):
    """A label is null for a row that was dropped. The other fields are those asked for in `include`."""

    model_id: str
    labels: list[int | None]
    distances: list[float | None]
    warnings: list[Notice]
    ids: NotRequired[list[str | int | float | None]]
    names: NotRequired[list[str | None]]
    anomaly_scores: NotRequired[list[float | None]]
    anomalies: NotRequired[list[bool]]
    explanation: NotRequired[list[Explanation | None]]
    all_distances: NotRequired[list[list[float | None]]]


def summary_of(document: ModelDocument) -> dict[str, Any]:
    """Returns the part of a model's document that a list shows."""
    return {key: value for key, value in document.items() if key in ModelSummary.__annotations__}


def cluster_names(document: ModelDocument) -> dict[int, str]:
    """Returns the names that people gave to a model's clusters, by id."""
    return {cluster["id"]: cluster["name"] for cluster in document["clusters"] if cluster["name"]}


def to_json(document: object) -> bytes:
    """Arrays are written directly; NaN becomes null."""
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)

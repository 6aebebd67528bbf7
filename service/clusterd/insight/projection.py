"""A model in two dimensions, its centres' path there, and the colour that each cluster has everywhere."""

from collections.abc import Callable
from typing import Literal, NamedTuple, NotRequired

import numpy as np
from typing_extensions import TypedDict

from clusterd.core.arrays import Doubles, Floats
from clusterd.core.metrics.distances import to_degrees
from clusterd.errors import InvalidInputError, not_applicable
from clusterd.model.model import Model

Method = Literal["pca", "tsne"]

# Okabe and Ito's hues and some of Paul Tol's, which stay apart under each kind of colour blindness.
HUES = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933", "#882255", "#44aa99"]
# Later clusters repeat the hues lighter and darker; pictures also write each cluster's id on it.
SHADES = [0, 0.45, -0.4, 0.22, -0.2]
NOISE_COLOUR = "#b0b0b0"
TSNE_ROWS, TSNE_FEATURES = 1500, 50


def colour_of(cluster: int) -> str:
    """Returns the colour that a cluster has in every picture."""
    if cluster < 0:
        return NOISE_COLOUR
    hue = bytes.fromhex(HUES[cluster % len(HUES)][1:])
    shade = SHADES[cluster // len(HUES) % len(SHADES)]
    return "#" + bytes(round(channel + shade * (255 - channel if shade > 0 else channel)) for channel in hue).hex()


class Centre(TypedDict):
    id: int
    name: str | None
    color: str
    point: list[float]


class Projection(TypedDict):
    """`points`, `labels`, `rows` and `ids` run in parallel. If `sampled`, small clusters have more than their share."""

    model_id: str
    method: Method
    axes: list[str]
    sampled: bool
    points: list[list[float]]
    labels: list[int]
    rows: list[int]
    ids: list[str | int | float | None]
    centers: list[Centre]
    explained_variance: NotRequired[list[float]]


class Iteration(TypedDict):
    """`centers` are in your units, by rising id, and `points` are their places in the PCA projection."""

    iteration: int
    inertia: float
    centers: list[list[float | str]]
    points: list[list[float]]


class History(TypedDict):
    model_id: str
    cluster_ids: list[int]
    iterations: list[Iteration]


class Plane(NamedTuple):
    """A view of prepared rows: how to place them, the axes' titles, and each axis's share of the variance."""

    place: Callable[[Floats], Doubles]
    axes: list[str]
    shares: list[float]


def principal_plane(model: Model, count: int = 2) -> Plane:
    """Returns the sample's strongest directions; for places the map, cut open on the side away from them."""
    rows = model.sample.prepared.astype(np.float64)
    weights = model.sample.weights
    origin = np.average(rows, 0, weights)
    if model.predictor.metric == "haversine":
        middle = to_degrees(origin[None])[0, 1]

        def on_map(prepared: Floats) -> Doubles:
            latitude, longitude = to_degrees(prepared.astype(np.float64)).T
            return np.column_stack([(longitude - middle + 180) % 360 + middle - 180, latitude])

        return Plane(on_map, model.preprocessor.names[::-1], [])
    offsets = (rows - origin) * np.sqrt(weights)[:, None]
    _, strengths, axes = np.linalg.svd(offsets / (np.abs(offsets).max() or 1), full_matrices=False)
    axes = np.pad(axes[:count], [(0, max(0, 2 - len(axes))), (0, 0)])
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]  # the same way up every time
    shares = np.append(strengths**2 / ((strengths**2).sum() or 1), 0)[:2].tolist()
    titles = [f"PC{at + 1} ({share:.0%})" for at, share in enumerate(shares)]
    return Plane(lambda prepared: (prepared - origin) @ axes.T, titles, shares)


def _tsne(model: Model, rows_and_centres: Floats, n: int) -> Doubles:
    """t-SNE cannot place new points, so the centres are embedded along with the rows."""
    from sklearn.manifold import TSNE

    if n < 5:
        raise InvalidInputError("not_applicable", f"t-SNE needs at least 5 rows, and this model has {n}. Use pca.")
    together = principal_plane(model, TSNE_FEATURES).place(rows_and_centres)
    together /= np.abs(together).max() or 1
    method = TSNE(
        perplexity=min(30, (len(together) - 1) / 3),
        init="pca" if together.any() else "random",
        max_iter=500,
        random_state=0,
    )
    return np.asarray(method.fit_transform(together), np.float64)


def projection(model_id: str, model: Model, names: dict[int, str], method: Method, limit: int) -> Projection:
    """Places up to `limit` of the kept rows, and the centres, in two dimensions."""
    sample = model.sample
    training_data = model.require_training_data()
    plane = principal_plane(model)
    count = min(limit, TSNE_ROWS) if method == "tsne" else limit
    some = np.sort(np.random.default_rng(0).permutation(len(sample.rows))[:count])
    together = np.vstack([sample.prepared[some], model.predictor.centres_by_id])
    placed = _tsne(model, together, len(some)) if method == "tsne" else plane.place(together)
    centres = zip(model.cluster_ids.tolist(), placed[len(some) :].tolist(), strict=True)
    document = Projection(
        model_id=model_id,
        method=method,
        axes=["t-SNE 1", "t-SNE 2"] if method == "tsne" else plane.axes,
        sampled=not sample.is_whole or len(some) < len(sample.rows),
        points=placed[: len(some)].tolist(),
        labels=sample.labels[some].tolist(),
        rows=training_data.places(sample.rows[some]),
        ids=training_data.names(sample.rows[some]),
        centers=[
            Centre(id=cluster, name=names.get(cluster), color=colour_of(cluster), point=point)
            for cluster, point in centres
        ],
    )
    if method == "pca" and plane.shares:
        document["explained_variance"] = plane.shares
    return document


def inertias_of(model: Model) -> Doubles:
    """Returns the inertia at each iteration, or says why the model has none."""
    if not len(inertias := model.require_training_data().inertias):
        raise not_applicable("iterations", f"{model.algorithm} does not move centres step by step")
    return inertias


def history(model_id: str, model: Model) -> History:
    """Returns the centres and the inertia at each iteration."""
    inertias, frames = inertias_of(model), model.require_training_data().history
    if not len(frames):
        raise not_applicable("history", "it was fitted without history set to true, which kmeans and lloyd take")
    place = principal_plane(model).place
    units = model.preprocessor.in_user_units
    steps = [
        Iteration(iteration=at, inertia=float(inertia), centers=units(centres), points=place(centres).tolist())
        for at, (inertia, centres) in enumerate(zip(inertias, frames, strict=False))
    ]
    return History(model_id=model_id, cluster_ids=model.cluster_ids.tolist(), iterations=steps)

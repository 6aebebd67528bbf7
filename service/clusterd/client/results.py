"""What the client returns. `document` is always the server's whole reply."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Document = dict[str, Any]
DROPPED = -2


def as_labels(labels: list[int | None]) -> NDArray[np.int32]:
    """Returns a reply's labels as an array, in which noise is -1 and a row that was dropped -2."""
    return np.nan_to_num(np.array(labels, np.float64), nan=DROPPED).astype(np.int32)


@dataclass(frozen=True, eq=False)
class _Result:
    document: Document = field(repr=False)

    @classmethod
    def of(cls, document: Document, **parts: Any) -> Self:
        named = {one.name: document.get(one.name) for one in fields(cls)}
        return cls(**named | {"document": document} | parts)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Cluster(_Result):
    id: int
    name: str | None
    size: int
    center: list[float | str]


@dataclass(frozen=True, eq=False)
class Model(_Result):
    """`labels` are those of the training rows. They come with a fit; `Client.labels` gives them for any model.

    `changes` compares the model with its `previous_model`, and is None if it had none.
    """

    id: str
    name: str | None
    algorithm: str
    k: int
    n_rows: int
    inertia: float
    features: list[str] = field(repr=False)
    clusters: list[Cluster] = field(repr=False)
    metrics: dict[str, float | None] = field(repr=False)
    warnings: list[dict[str, str]]
    labels: NDArray[np.int32] | None = field(repr=False)
    changes: Document | None = field(repr=False)

    @property
    def centers(self) -> NDArray[Any]:
        """(k, features); of objects if some features are categories."""
        centres = [cluster.center for cluster in self.clusters]
        has_levels = any(isinstance(value, str) for row in centres[:1] for value in row)
        return np.array(centres, object if has_levels else np.float64)


@dataclass(frozen=True, eq=False)
class Prediction(_Result):
    """`ids` are there if the rows have the model's id column, and the fields after it if `include` asked for them."""

    model_id: str
    labels: NDArray[np.int32]
    distances: NDArray[np.float64]
    warnings: list[dict[str, str]]
    ids: list[str | int | float | None] | None = field(repr=False)
    names: list[str | None] | None = field(repr=False)
    anomalies: NDArray[np.bool_] | None = field(repr=False)
    anomaly_scores: NDArray[np.float64] | None = field(repr=False)
    all_distances: NDArray[np.float64] | None = field(repr=False)


@dataclass(frozen=True, eq=False)
class Selection(_Result):
    id: str
    recommended_k: int
    structure: str
    reason: str
    alternatives: list[int]
    by_method: dict[str, int | None] = field(repr=False)
    scores: list[dict[str, float | None]] = field(repr=False)
    warnings: list[dict[str, str]]


@dataclass(frozen=True, eq=False)
class Dataset(_Result):
    id: str
    n_rows: int
    columns: list[Document] = field(repr=False)

"""What is asked of an algorithm, and what it hands back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from clusterd.core.algorithms.kmeans.lloyd import Step
from clusterd.core.algorithms.kmeans.pipeline import EffortName
from clusterd.core.arrays import Indices, Labels, Mask
from clusterd.core.metrics.distances import SPHERICAL, Metric
from clusterd.core.predictors.base import Predictor
from clusterd.core.seeding import Init

Algorithm = Literal["kmeans", "lloyd", "bisecting", "kmedoids", "dbscan", "hdbscan", "spectral"]
DENSITY: tuple[Algorithm, ...] = ("dbscan", "hdbscan")


class Measured(NamedTuple):
    """The cells that are measurements. Categories, flags and filled gaps all make sharp groups, which mean little."""

    columns: list[int]
    rows: Mask | None  # if not all
    share: float  # of the features


@dataclass(frozen=True)
class Spec:
    """None leaves a choice to the data."""

    k: int | None = None
    algorithm: Algorithm = "kmeans"
    metric: Metric = "euclidean"
    effort: EffortName = "balanced"
    init: Init = "k-means++"
    n_init: int | None = None
    max_iter: int = 300
    tol: float | None = None
    seed: int = 0
    time_limit: float | None = None
    trim: float = 0
    min_size: int | None = None
    max_size: int | None = None
    eps: float | None = None
    min_samples: int | None = None
    min_cluster_size: int | None = None
    history: bool = False
    measured: Measured | None = None  # for choosing k

    @property
    def is_spherical(self) -> bool:
        return self.metric in SPHERICAL

    @property
    def is_sized(self) -> bool:
        return self.min_size is not None or self.max_size is not None


class FitResult(NamedTuple):
    """What an algorithm found. Labels are positions among the predictor's centres, and -1 is noise."""

    labels: Labels
    predictor: Predictor
    n_iter: int = 1
    converged: bool = True
    choices: Mapping[str, Any] = MappingProxyType({})  # the options that it resolved
    trace: Sequence[Step] = ()
    medoids: Indices | None = None
    splits: Indices | None = None  # split i cut cluster i + 1 off from cluster splits[i]
    fitted_rows: int | None = None  # if it saw only so many, and its rule labelled the rest
    eigengap: float | None = None  # its own measure, up to 1, of how well k suits the rows

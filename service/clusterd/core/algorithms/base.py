"""What the rest of the service knows of an algorithm, so that nothing else need know its name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, get_args

import numpy as np

from clusterd.core.arrays import Indices, Labels, Points
from clusterd.core.descent import Step
from clusterd.core.metrics.distances import Metric
from clusterd.core.options import AlgorithmOptions
from clusterd.core.predictors.base import Predictor
from clusterd.core.predictors.nearest_centre import NearestCentre
from clusterd.core.run import Run

ALL_METRICS: tuple[Metric, ...] = get_args(Metric)
# Those that follow from the straight distance between prepared rows.
CHORD_METRICS: tuple[Metric, ...] = ("euclidean", "cosine", "haversine")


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
    fitted_rows: int | None = None  # if it saw only so many, and its predictor labelled the rest
    eigengap: float | None = None  # its own measure, up to 1, of how well k suits the rows


class Size(NamedTuple):
    """How large a fit is."""

    n: int
    d: int
    k: int  # the highest that it may try
    sweeps_k: bool = False
    threads: int = 1


def pairwise_work(size: Size, options: AlgorithmOptions) -> float:
    """Estimates the multiply-adds of a method that may compare every row with every other."""
    starts = max(1, (options.n_init or 1) / 10) * (1000 if options.effort == "thorough" else 1)
    return 100 * size.n**2 * max(size.d, 200) * starts


# Weights are positive, k has been chosen, and there are at least k distinct rows.
Fit = Callable[[Points, AlgorithmOptions, np.random.Generator, Run], FitResult]
# Does the work that every k up to a highest one shares, and returns what fits each.
SharedFit = Callable[[Points, int, AlgorithmOptions, np.random.Generator, Run], Callable[[int, Run], FitResult]]


class KMeansTraits(NamedTuple):
    """Of an algorithm that minimises inertia. A sweep over k can stand in for it, and Dask can finish it."""

    # Whether its clusters are just where Lloyd's iteration leads, each from the given centre of its number.
    is_textbook: bool
    dask_tol: float  # a pass over the parts is too dear for the default of a local fit


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """A clustering method. Its module defines one of these, and `registry` lists it."""

    name: str
    fit: Fit
    options: frozenset[str]  # that it takes beside `metric` and `seed`; `weights` if it weighs rows
    metrics: tuple[Metric, ...] = CHORD_METRICS
    predictor: type[Predictor] = NearestCentre
    work: Callable[[Size, AlgorithmOptions], float] = pairwise_work  # in multiply-adds
    memory: Callable[[Size, AlgorithmOptions], float] = lambda size, options: 0  # in bytes, beside the rows
    shared_fit: SharedFit | None = None  # for a sweep over k, where that is quicker than fitting each afresh
    kmeans: KMeansTraits | None = None
    noise_remedy: str | None = None  # if it can call rows noise: what to do when that is most of them

    @property
    def takes_k(self) -> bool:
        """Whether it is told the number of clusters, and does not find its own."""
        return "k" in self.options


class Estimator(NamedTuple):
    """An algorithm with its options."""

    algorithm: Algorithm
    options: AlgorithmOptions

    @property
    def is_plain_kmeans(self) -> bool:
        """Whether it minimises the inertia of all rows, without trimming or size limits."""
        return self.algorithm.kmeans is not None and not (self.options.trim or self.options.has_size_limits)

    def with_options(self, **changes: object) -> "Estimator":
        """Returns the same algorithm with some options replaced."""
        return Estimator(self.algorithm, self.options.model_copy(update=changes))

    def fit(self, points: Points, rng: np.random.Generator, run: Run) -> FitResult:
        """Runs the algorithm, unless it would not fit in memory."""
        size = Size(points.n, points.d, self.options.fixed_k or 1, threads=run.threads)
        run.require(self.algorithm.memory(size, self.options))
        return self.algorithm.fit(points, self.options, rng, run)

"""What can be known about a fit before it is queued: whether it can work at all, and how large it is."""

from dataclasses import fields, replace
from typing import Any, Literal, cast

import numpy as np

from clusterd.core.algorithms.base import Spec
from clusterd.core.feasibility import feasible_ks, require_distinct, require_rows
from clusterd.core.run import Run
from clusterd.core.seeding import Init
from clusterd.errors import InvalidInputError
from clusterd.preprocess.options import PreprocessOptions
from clusterd.preprocess.training import PreparedData, check_weights, prepare_training
from clusterd.schemas.options import ClusteringOptions, FileOptions, FitOptions, JobOptions
from clusterd.settings import Settings
from clusterd.storage.blobs import Blobs
from clusterd.storage.queue import Lane
from clusterd.storage.row_source import RowSource

# Up to here, preparing the rows once more just to check them takes a few milliseconds.
CHECKED_CELLS = 100_000
# Multiply-adds of a job that ends within about a tenth of a second.
SMALL_WORK = 5e9
SMALL_ROWS = 500
LOCAL_ONLY = ("weights", "truth", "truth_column", "trim", "min_size", "max_size", "previous_model")
PASSES = {"fast": 10, "balanced": 40, "thorough": 10**6}
# Shown by the model in other places, or as long as the rows.
UNLISTED_OPTIONS = {"weights", "truth", "name", *FileOptions.model_fields}


def check(options: JobOptions, source: RowSource, blobs: Blobs) -> None:
    option, least_k = ("k", options.fixed_k or 1) if isinstance(options, FitOptions) else ("k_min", options.k_min)
    recipe = recipe_of(options).resolved(source.stored["columns"])
    for name, values in (("weights", options.weights), ("truth", options.truth)):
        if values is not None and len(values) != source.n:
            raise InvalidInputError(
                "invalid_option", f"{name} has {len(values)} values for {source.n} rows. Give one for each row."
            )
    if options.weights is not None:
        check_weights(np.array(options.weights), "weights")
    require_rows(source.n, least_k, option)
    if source.cells <= CHECKED_CELLS:
        training = prepare_training(source.load(blobs), recipe, Run())
        start_of(options, training, Run())
        require_distinct(training.points, least_k, options.metric, option)
        if isinstance(options, FitOptions) and options.fixed_k:
            feasible_ks(training.points.n, options.min_size, options.max_size, range(least_k, least_k + 1))


def memory_needed(source: RowSource) -> int:
    """The rows, a prepared copy, bounds, and a few numbers a row. Steps that need more ask for it themselves."""
    return 3 * source.stored["bytes"] + 80 * source.n


def _beyond_dask(options: JobOptions) -> str | None:
    if options.dataset_id is None or options.algorithm not in ("kmeans", "lloyd"):
        return "takes kmeans or lloyd, on a dataset_id"
    return next((f"does not take {name}" for name in LOCAL_ONLY if vars(options).get(name)), None)


def engine_of(options: JobOptions, source: RowSource, settings: Settings) -> Literal["local", "dask"]:
    """Refuses a job that fits nowhere."""
    obstacle = _beyond_dask(options) if settings.dask_address else "needs CLUSTERD_DASK_ADDRESS to be set"
    if options.engine == "dask" and obstacle:
        raise InvalidInputError("invalid_option", f"engine dask {obstacle}. Use engine local.")
    is_too_large = memory_needed(source) > settings.job_bytes
    if options.engine == "dask" or (options.engine == "auto" and is_too_large and not obstacle):
        return "dask"
    Run(memory=settings.job_bytes).require(memory_needed(source))
    return "local"


def _passes(options: JobOptions, chooses_k: bool) -> int:
    """About how many passes over the rows k-means makes."""
    if options.algorithm == "lloyd":
        return 100 * (options.n_init or 10)
    return PASSES[options.effort] * (options.n_init or 1) * (10 if chooses_k else 1)


def lane_of(options: JobOptions, source: RowSource) -> Lane:
    if options.engine == "dask":
        return "large"
    k = options.fixed_k if isinstance(options, FitOptions) else None
    if options.algorithm in ("kmeans", "lloyd") and not (options.trim or options.min_size or options.max_size):
        highest_k = k or vars(options).get("k_max") or 10
        is_small = _passes(options, not k) * (source.cells + 20 * source.n) * (10 + highest_k) < SMALL_WORK
    else:
        is_brief = (options.n_init or 1) <= 10 and options.effort != "thorough"
        is_small = is_brief and source.n <= SMALL_ROWS and source.cells <= CHECKED_CELLS
    return "small" if is_small else "large"


def _shared(options: ClusteringOptions, record: type[PreprocessOptions] | type[Spec]) -> dict[str, Any]:
    names = {field.name for field in fields(record)}
    return {name: value for name, value in options if name in names}


def recipe_of(options: ClusteringOptions) -> PreprocessOptions:
    return PreprocessOptions(**_shared(options, PreprocessOptions))


def start_of(options: ClusteringOptions, training: PreparedData, run: Run) -> Init:
    """Given centres are in the caller's units, so they are prepared like rows."""
    centres, preprocessor = options.centres(), training.preprocessor
    if centres is None:
        return cast("Init", options.init)
    if centres.shape[1] != len(preprocessor.features) or any(feature.levels for feature in preprocessor.features):
        raise InvalidInputError(
            "invalid_option",
            f"init has {centres.shape[1]} value(s) a centre. "
            f"It needs a number for each of the {len(preprocessor.features)} feature(s), and no categories.",
        )
    return np.asarray(replace(preprocessor, precision="float64").transform(centres, run), np.float64)


def spec_of(options: ClusteringOptions, training: PreparedData, run: Run) -> Spec:
    k = options.fixed_k if isinstance(options, FitOptions) else None
    chosen: dict[str, Any] = {
        "k": k,
        "init": start_of(options, training, run),
        "measured": None if k else training.measured(),
    }
    return Spec(**_shared(options, Spec) | chosen)


def resolved(options: ClusteringOptions, training: PreparedData, **choices: object) -> dict[str, Any]:
    """Each option that applies, as it was given or chosen."""
    preprocessor = training.preprocessor
    chosen = {"scale": training.scale, "missing": preprocessor.missing, "id_column": preprocessor.id_column} | choices
    return {
        name: chosen.get(name, value)
        for name, value in options
        if name not in UNLISTED_OPTIONS and options.applies(name)
    }

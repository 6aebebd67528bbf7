"""What can be known about a fit before it is queued: whether it can work at all, and how large it is."""

from typing import Literal

import numpy as np

from service.core.run import Run
from service.core.taming import feasible_ks, require_distinct, require_rows
from service.errors import InvalidInputError
from service.jobs.execute import recipe_of, start_of
from service.jobs.intake import Source
from service.jobs.options import FitOptions, SelectOptions
from service.settings import Settings
from service.storage.blobs import Blobs
from service.storage.queue import Lane
from service.tables.training import check_weights, prepare_training

# Up to here, preparing the rows once more just to check them takes a few milliseconds.
CHECKED_CELLS = 100_000
# Multiply-adds of a job that ends within about a tenth of a second.
SMALL_WORK = 5e9
SMALL_ROWS = 500
PASSES = {"fast": 10, "balanced": 40}


def check(options: FitOptions | SelectOptions, source: Source, blobs: Blobs) -> None:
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
    if isinstance(options, FitOptions) and options.fixed_k and options.missing != "drop":
        feasible_ks(source.n, options.min_size, options.max_size, range(least_k, least_k + 1))
    if source.cells <= CHECKED_CELLS:
        training = prepare_training(source.load(blobs), recipe, Run())
        start_of(options, training, Run())
        require_distinct(training.points, least_k, option)


def memory_needed(source: Source) -> int:
    """The rows, a prepared copy, bounds, and a few numbers a row. Steps that need more ask for it themselves."""
    return 3 * source.stored["bytes"] + 80 * source.n


def _beyond_dask(options: FitOptions | SelectOptions) -> str | None:
    if options.dataset_id is None or options.algorithm not in ("kmeans", "lloyd"):
        return "takes kmeans or lloyd, on a dataset_id"
    unsupported = [
        name
        for name in ("weights", "truth", "truth_column", "trim", "min_size", "max_size", "previous_model")
        if vars(options).get(name)
    ]
    return f"does not take {unsupported[0]}" if unsupported else None


def engine_of(options: FitOptions | SelectOptions, source: Source, settings: Settings) -> Literal["local", "dask"]:
    """Refuses a job that fits nowhere."""
    obstacle = _beyond_dask(options) if settings.dask_address else "needs CLUSTERD_DASK_ADDRESS to be set"
    if options.engine == "dask" and obstacle:
        raise InvalidInputError("invalid_option", f"engine dask {obstacle}. Use engine local.")
    is_too_large = memory_needed(source) > settings.job_bytes
    if options.engine == "dask" or (options.engine == "auto" and is_too_large and not obstacle):
        return "dask"
    Run(memory=settings.job_bytes).require(memory_needed(source))
    return "local"


def lane_of(options: FitOptions | SelectOptions, source: Source) -> Lane:
    if options.engine == "dask":
        return "large"
    k = options.fixed_k if isinstance(options, FitOptions) else options.k_max
    if options.algorithm not in ("kmeans", "lloyd") or options.trim or options.min_size or options.max_size:
        return (
            "small"
            if source.n <= SMALL_ROWS
            and source.cells <= CHECKED_CELLS
            and (options.n_init or 1) <= 10
            and options.effort in PASSES
            else "large"
        )
    if options.algorithm == "kmeans" and options.effort in PASSES:
        passes = PASSES[options.effort] * (options.n_init or 1) * (1 if isinstance(options, FitOptions) and k else 10)
    else:
        passes = 100 * (options.n_init or 10) * (1 if options.algorithm == "lloyd" else 1000)
    return "small" if passes * (source.cells + 20 * source.n) * (10 + (k or 10)) < SMALL_WORK else "large"

"""What a fit and a k-selection share: the checks before the queue, their cost, and their prepared rows."""

from dataclasses import replace
from typing import Any, Literal, TypeVar

import numpy as np

from clusterd.core.algorithms.base import Estimator, Size
from clusterd.core.arrays import Points
from clusterd.core.feasibility import feasible_ks, require_distinct, require_rows
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError
from clusterd.jobs.kinds import JobPlan, JobSpec
from clusterd.preprocess.training import PreparedData, check_weights, prepare_training
from clusterd.schemas.options import ClusteringOptions
from clusterd.settings import Settings
from clusterd.storage.blobs import Blobs
from clusterd.storage.row_source import RowSource
from clusterd.tables.readers.options import FileOptions
from clusterd.tables.rows import Rows

Options = TypeVar("Options", bound=ClusteringOptions)

# So few cells are prepared before the queue, in a few milliseconds, so that every fault in them is refused at once.
CHECKED_CELLS = 100_000
HEAD_START_BYTES = 2**21
LOCAL_ONLY = ("weights", "truth", "truth_column", "trim", "min_size", "max_size", "previous_model")
# Shown by the model in other places, or as long as the rows.
UNLISTED_OPTIONS = {"weights", "truth", "name", *FileOptions.model_fields}


def estimator_for(options: ClusteringOptions, data: PreparedData, run: Run) -> Estimator:
    """Returns the request's estimator. Given centres are in the caller's units, so they are prepared like rows."""
    centres, preprocessor = options.start, data.preprocessor
    if isinstance(centres, str):
        return options.estimator
    if centres.shape[1] != len(preprocessor.features) or not preprocessor.reads_numbers:
        raise InvalidInputError(
            "invalid_option",
            f"init has {centres.shape[1]} value(s) a centre. "
            f"It needs a number for each of the {len(preprocessor.features)} feature(s), and no categories.",
            "init",
        )
    prepared = replace(preprocessor, precision="float64").transform(centres, run)
    return options.estimator.with_options(init=prepared.tolist())


def _check_options(options: ClusteringOptions, source: RowSource) -> None:
    """Refuses options that do not suit the rows' columns or their number."""
    options.resolved(source.stored["columns"])
    for name, values in (("weights", options.weights), ("truth", options.truth)):
        if values is not None and len(values) != source.n:
            detail = f"{name} has {len(values)} values for {source.n} rows. Give one for each row."
            raise InvalidInputError("invalid_option", detail, name)
    if options.weights is not None:
        check_weights(np.array(options.weights), "weights")


def _check_rows(options: ClusteringOptions, rows: Rows, least_k: int, k_option: str) -> PreparedData:
    """Prepares the rows, and refuses them if the clusters that are asked for cannot be had."""
    data = prepare_training(rows, options, Run())
    estimator_for(options, data, Run())
    require_distinct(data.points, least_k, options.metric, k_option)
    if k := options.fixed_k:
        feasible_ks(data.points.n, options.min_size, options.max_size, range(k, k + 1))
    return data


def _dask_obstacle(options: ClusteringOptions, settings: Settings) -> str | None:
    if not settings.dask_address:
        return "needs CLUSTERD_DASK_ADDRESS to be set"
    if options.dataset_id is None:
        return "takes rows only as a dataset_id"
    if options.estimator.algorithm.kmeans is None:
        return f"does not run {options.algorithm}"
    return next((f"does not take {name}" for name in LOCAL_ONLY if name in options.given), None)


def _engine(options: ClusteringOptions, source: RowSource, settings: Settings) -> Literal["local", "dask"]:
    """Chooses where the job runs, and refuses one that fits nowhere."""
    obstacle = _dask_obstacle(options, settings)
    if options.engine == "dask" and obstacle:
        raise InvalidInputError("invalid_option", f"engine dask {obstacle}. Use engine local.", "engine")

    # The rows, a prepared copy, bounds, and a few numbers a row. Steps that need more ask for it themselves.
    memory = 3 * source.stored["bytes"] + 80 * source.n
    if options.engine == "dask" or (options.engine == "auto" and memory > settings.job_bytes and not obstacle):
        return "dask"
    Run(memory=settings.job_bytes).require(memory)
    return "local"


def _with_known_ids(options: Options, source: RowSource) -> Options:
    """Makes the column that rows were aggregated by their id, unless the request has another id or a use for it."""
    known = source.stored.get("id_column")
    named = options.resolved(source.stored["columns"]) if known else options
    if not known or named.id_column or known in (named.weight_column, named.truth_column, *(named.features or ())):
        return options
    return options.model_copy(update={"id_column": known})


def plan_clustering(
    options: Options, source: RowSource, blobs: Blobs, settings: Settings, ks: range, k_option: str
) -> JobPlan[Options]:
    """Checks a job that tries these values of k, of which `k_option` sets the least, and estimates its work."""
    options = _with_known_ids(options, source).model_copy(update={"engine": _engine(options, source, settings)})
    _check_options(options, source)
    require_rows(source.n, ks.start, k_option)

    head_start = None
    if source.cells <= CHECKED_CELLS:
        data = _check_rows(options, source.load(blobs), ks.start, k_option)
        head_start = data if data.points.rows.nbytes <= HEAD_START_BYTES else None

    size = Size(source.n, len(source.stored["columns"]), ks[-1], sweeps_k=options.fixed_k is None)
    work = np.inf if options.engine == "dask" else options.estimator.algorithm.work(size, options)
    return JobPlan(options, work, head_start=head_start)


def prepared_rows(options: ClusteringOptions, spec: JobSpec, blobs: Blobs, run: Run) -> tuple[Rows, PreparedData]:
    """Loads a job's rows, and prepares them unless checking them has done that."""
    source = RowSource(spec.rows)
    rows = source.load(blobs)
    if isinstance(data := spec.head_start, PreparedData):
        return rows, data._replace(points=Points.of(*data.points))  # unpickled arrays must be frozen again
    with source.citing_lines():
        return rows, prepare_training(rows, options, run)


def resolved_options(options: ClusteringOptions, data: PreparedData, **choices: object) -> dict[str, Any]:
    """Returns each option that applies, as it was given or chosen."""
    preprocessor = data.preprocessor
    chosen = {"scale": data.scale, "missing": preprocessor.missing, "id_column": preprocessor.id_column} | choices
    chosen |= {"skew": options.skew_for(named=preprocessor.named), "skew_columns": data.skew_columns}
    return {
        name: chosen.get(name, value)
        for name, value in options
        if name not in UNLISTED_OPTIONS and options.applies(name)
    }

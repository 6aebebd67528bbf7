"""What the queue and the pool know of a kind of job. Each operation that runs as one defines its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from clusterd.core.arrays import Labels
from clusterd.core.run import Run, serial_blas
from clusterd.schemas.options import RowsOptions
from clusterd.settings import Settings
from clusterd.storage.blobs import Blobs
from clusterd.storage.catalog import Catalog
from clusterd.storage.queries import Record
from clusterd.storage.results import ModelHead, Result
from clusterd.storage.row_files import StoredRows
from clusterd.storage.row_source import RowSource

Options = TypeVar("Options", bound=RowsOptions)


class JobPlan(NamedTuple, Generic[Options]):
    """Holds what is known of a job before it is queued."""

    options: Options  # as it will run
    work: float  # about how many multiply-adds it takes
    previous_model_id: str | None = None  # which cannot be deleted until the job ends
    head_start: object = None  # what checking the job has computed already


class PreviousModel(NamedTuple):
    """The model that a job follows."""

    head: ModelHead
    document: bytes


class JobSpec(NamedTuple):
    """Holds a job with all that it needs from the database, which a worker never touches."""

    options: str  # as JSON
    rows: StoredRows
    previous: PreviousModel | None
    dask_address: str | None
    head_start: object  # the plan's, if this process planned the job; else None


class Outcome(NamedTuple):
    """Holds the answer for a caller who waited."""

    id: str
    document: bytes
    labels: Labels | None = None


@dataclass(frozen=True)
class JobKind(Generic[Options]):
    """Defines one kind of job, from its request to its result. The functions must pickle."""

    name: str
    route: str  # where its results are read
    options: type[Options]
    plan: Callable[[Options, RowSource, Catalog, Settings], JobPlan[Options]]  # refuses what cannot work
    run: Callable[[Options, JobSpec, Blobs, Run], Result]
    read: Callable[[Catalog, Record], Outcome]  # the result of a job that has succeeded

    def execute(self, spec: JobSpec, blobs: Blobs, run: Run) -> Result:
        """Carries the job out, in a worker process."""
        with serial_blas():
            return self.run(self.options.model_validate_json(spec.options), spec, blobs, run)

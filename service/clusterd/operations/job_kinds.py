"""Every operation that runs as a job, by the name that the queue knows it by."""

from typing import Any

from clusterd.jobs.kinds import JobKind
from clusterd.operations.aggregate import AGGREGATE
from clusterd.operations.fit import FIT
from clusterd.operations.select_k import SELECT_K

JOB_KINDS: dict[str, JobKind[Any]] = {kind.name: kind for kind in (FIT, SELECT_K, AGGREGATE)}

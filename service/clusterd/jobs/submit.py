"""Checks a job, stores its rows, and puts it in the queue."""

import hashlib
from typing import Any, NamedTuple

import orjson

from clusterd.errors import UnavailableError
from clusterd.jobs.kinds import JobKind
from clusterd.jobs.pool import Pool
from clusterd.schemas.options import RowsOptions
from clusterd.settings import Settings
from clusterd.storage.queue import Lane, NewJob
from clusterd.storage.row_source import RowSource
from clusterd.storage.store import Store

# The multiply-adds of a job that ends within about a tenth of a second.
SMALL_WORK = 5e9


class Submission(NamedTuple):
    """A request for a job."""

    id: str
    tenant: str
    kind: JobKind[Any]
    options: RowsOptions
    source: RowSource
    idempotency_key: str | None
    # After a power cut nobody can ask again for a job whose id was never given out, so that one needs no fsync.
    durable: bool


def _fingerprint(submission: Submission, filed: RowSource) -> str:
    """What makes two requests the same. A dataset that has grown has other files."""
    options = submission.options.model_dump(mode="json", exclude_unset=True)
    request = [submission.kind.name, options, filed.digest(), filed.stored["keys"]]
    return hashlib.sha256(orjson.dumps(request, option=orjson.OPT_SORT_KEYS)).hexdigest()


def submit(submission: Submission, store: Store, pool: Pool, settings: Settings) -> str:
    """Queues the job. Returns its id, which is an earlier job's if this repeats its idempotency key."""
    job_id, tenant, kind, request, source, key, durable = submission
    plan = kind.plan(request, source, store.catalog(tenant), settings)
    lane: Lane = "small" if plan.work <= SMALL_WORK else "large"
    with source.in_file(store.blobs) as filed:
        fingerprint = key and _fingerprint(submission, filed)
        rows = filed.kept(store.blobs, durably=durable)

    job = NewJob(
        id=job_id,
        tenant=tenant,
        kind=kind.name,
        lane=lane,
        options=plan.options.model_dump_json(exclude_unset=True),
        rows=rows,
        dataset_id=request.dataset_id,
        previous_model_id=plan.previous_model_id,
        idempotency_key=key,
        fingerprint=fingerprint,
    )
    pool.keep_head_start(job_id, plan.head_start)
    accepted = None
    try:
        accepted = store.queue.submit(job, durably=durable)
    except UnavailableError:
        accepted = job_id  # the commit may have landed; if not, the sweep takes the rows
        raise
    finally:
        if accepted != job_id and not request.dataset_id:
            store.blobs.delete(rows["keys"])

    pool.wake(lane)
    return accepted

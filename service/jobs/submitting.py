"""Checks a fit or a k-selection, stores its rows, and puts it in the queue."""

import hashlib
from typing import NamedTuple

from service.errors import UnavailableError
from service.jobs.checks import check, engine_of, lane_of
from service.jobs.intake import Source
from service.jobs.options import FitOptions, JobOptions
from service.settings import Settings
from service.storage.queue import Kind, Lane, NewJob
from service.storage.store import Store


class Submission(NamedTuple):
    id: str
    tenant: str
    options: JobOptions
    source: Source
    idempotency_key: str | None
    # After a power cut nobody can ask again for a job whose id was never given out, so that one needs no fsync.
    durable: bool


def _previous_id(submission: Submission, store: Store) -> str | None:
    """An alias is resolved now, so that the job does not depend on when it runs."""
    options = submission.options
    if not (isinstance(options, FitOptions) and options.previous_model):
        return None
    return store.catalog(submission.tenant).model_head(options.previous_model).id


def submit(submission: Submission, store: Store, settings: Settings) -> tuple[str, Lane]:
    """The job's id, which is an earlier job's if this repeats its idempotency key, and its lane."""
    job_id, tenant, options, source, key, durable = submission
    options = options.model_copy(update={"engine": engine_of(options, source, settings)})
    check(options, source, store.blobs)
    previous_id = _previous_id(submission, store)
    kind: Kind = "fit" if isinstance(options, FitOptions) else "k-selection"
    text = options.model_dump_json(exclude_unset=True)
    with source.in_file(store.blobs) as filed:
        fingerprint = key and hashlib.sha256(f"{kind}{text}{filed.digest()}".encode()).hexdigest()
        rows = filed.kept(store.blobs, durably=durable)
    lane = lane_of(options, source)
    job = NewJob(job_id, tenant, kind, lane, text, rows, options.dataset_id, previous_id, key, fingerprint)
    accepted = None
    try:
        accepted = store.queue.submit(job, durably=durable)
    except UnavailableError:
        accepted = job_id  # the commit may have landed; if not, the sweep takes the rows
        raise
    finally:
        if accepted != job_id and not options.dataset_id:
            store.blobs.delete(rows["keys"])
    return accepted, lane

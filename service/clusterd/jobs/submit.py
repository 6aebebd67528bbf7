"""Checks a fit or a k-selection, stores its rows, and puts it in the queue."""

import hashlib
from typing import NamedTuple

import orjson

from clusterd.errors import UnavailableError
from clusterd.operations.planning import check, engine_of, lane_of
from clusterd.operations.refit import inherit_options
from clusterd.schemas.options import FitOptions, JobOptions
from clusterd.settings import Settings
from clusterd.storage.queue import Kind, Lane, NewJob
from clusterd.storage.row_source import RowSource
from clusterd.storage.store import Store


class Submission(NamedTuple):
    id: str
    tenant: str
    options: JobOptions
    source: RowSource
    idempotency_key: str | None
    # After a power cut nobody can ask again for a job whose id was never given out, so that one needs no fsync.
    durable: bool


def _with_inherited(submission: Submission, store: Store) -> tuple[JobOptions, str | None]:
    """The options and the previous model's id. An alias is resolved now, so the job does not depend on when it runs."""
    options = submission.options
    if not (isinstance(options, FitOptions) and options.previous_model):
        return options, None
    previous = orjson.loads(store.catalog(submission.tenant).model_document(options.previous_model))
    return inherit_options(options, previous, submission.source.stored["columns"]), previous["id"]


def _fingerprint(kind: Kind, request: JobOptions, source: RowSource) -> str:
    """What makes two requests the same. A dataset that has grown has other files."""
    rows = source.digest() + "".join(source.stored["keys"])
    return hashlib.sha256(f"{kind}{request.model_dump_json(exclude_unset=True)}{rows}".encode()).hexdigest()


def submit(submission: Submission, store: Store, settings: Settings) -> tuple[str, Lane]:
    """The job's id, which is an earlier job's if this repeats its idempotency key, and its lane."""
    job_id, tenant, request, source, key, durable = submission
    options, previous_id = _with_inherited(submission, store)
    engine = {"engine": engine_of(options, source, settings)}
    options = options.model_copy(update=engine)
    check(options, source, store.blobs)
    kind: Kind = "fit" if isinstance(options, FitOptions) else "k-selection"
    text = options.model_dump_json(exclude_unset=True)
    with source.in_file(store.blobs) as filed:
        fingerprint = key and _fingerprint(kind, request.model_copy(update=engine), filed)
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

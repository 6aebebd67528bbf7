"""Turns a request into a job, and waits for it as the caller prefers."""

import asyncio
import math
import re
import time
from typing import NamedTuple

from fastapi import Request, Response

from clusterd import errors
from clusterd.api.job_documents import error_of, job_document
from clusterd.api.job_notifier import Ending
from clusterd.api.replies import json_reply
from clusterd.api.rows import rows_from
from clusterd.api.services import catalog_of, services_of, tenant_of
from clusterd.core.arrays import Labels
from clusterd.jobs.submit import Submission, submit
from clusterd.schemas.options import JobOptions
from clusterd.storage.artifacts import load_model
from clusterd.storage.catalog import Catalog
from clusterd.storage.ids import new_id
from clusterd.storage.queries import Record
from clusterd.storage.queue import UNFINISHED
from clusterd.storage.results import NewModel, Result

# How soon the end of a job that ran on another replica is noticed.
POLL_SECONDS = 0.1
_WAIT = re.compile(r'(?:^|[,;\s])wait\s*=\s*"?(\d{1,9}(?:\.\d+)?)')


class Preferences(NamedTuple):
    wait_seconds: float  # seconds
    idempotency_key: str | None

    @classmethod
    def of(cls, request: Request) -> "Preferences":
        prefer = ",".join(request.headers.getlist("prefer")).lower()
        key = request.headers.get("idempotency-key") or None
        if key and len(key) > 255:
            raise errors.InvalidInputError("invalid_option", "Idempotency-Key may have at most 255 characters.")
        wait = _WAIT.search(prefer)
        unstated = 0 if "respond-async" in prefer else math.inf
        return cls(float(wait[1]) if wait else unstated, key)

    @property
    def may_return_later(self) -> bool:
        return self.wait_seconds < math.inf or self.idempotency_key is not None


async def _caller_left(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _wait(request: Request, job_id: str, ending: Ending, preferences: Preferences) -> Record | Result:
    services = services_of(request)
    tenant = tenant_of(request)
    deadline = time.monotonic() + preferences.wait_seconds
    if not preferences.wait_seconds:
        return await asyncio.to_thread(services.store.queue.get, tenant, job_id)
    left = asyncio.ensure_future(_caller_left(request))
    try:
        while True:
            await ending.within(min(POLL_SECONDS, deadline - time.monotonic()))
            if ending.result:
                return ending.result
            try:
                job = await asyncio.to_thread(services.store.queue.get, tenant, job_id)
            except errors.UnavailableError:
                if left.done() or time.monotonic() >= deadline:
                    raise
                continue
            if left.done() and preferences.idempotency_key is None:
                return await asyncio.to_thread(services.store.queue.cancel, tenant, job_id)
            if job.status not in UNFINISHED or left.done() or time.monotonic() >= deadline or services.is_closing:
                return job
    finally:
        left.cancel()


class Done(NamedTuple):
    """`labels` are there for a fit of rows that came in the request."""

    id: str
    document: bytes
    labels: Labels | None


def _read_back(catalog: Catalog, job: Record) -> Done:
    if job.kind != "fit":
        return Done(job.result_id, catalog.selection_document(job.result_id), None)
    model = None if job.dataset_id else load_model(catalog.blobs, catalog.model_head(job.result_id).artifact)
    return Done(
        job.result_id, catalog.model_document(job.result_id), model.require_training_data().labels if model else None
    )


async def _submit(request: Request, job_id: str, model: type[JobOptions], preferences: Preferences) -> str:
    services = services_of(request)
    async with rows_from(request, model) as (options, source):
        key, durable = preferences.idempotency_key, preferences.may_return_later
        submission = Submission(job_id, tenant_of(request), options, source, key, durable)
        job_id, lane = await asyncio.to_thread(submit, submission, services.store, services.settings)
    services.pool.wake(lane)
    return job_id


async def run_job(request: Request, model: type[JobOptions]) -> Done | Response:
    """The job's result, or else the 202 to answer with."""
    services = services_of(request)
    preferences, job_id = Preferences.of(request), new_id("job")
    with services.notifier.watch(job_id) as ending:
        job_id = request.scope["job_id"] = await _submit(request, job_id, model, preferences)
        job = await _wait(request, job_id, ending, preferences)
    if isinstance(job, Result):
        return Done(job.id, job.document, job.labels if isinstance(job, NewModel) else None)
    if job.status in UNFINISHED or not preferences.wait_seconds:
        return json_reply(job_document(job), 202, {"Location": f"/jobs/{job.id}", "Retry-After": "1"})
    if job.status == "cancelled":
        raise errors.ConflictError(
            "job_cancelled",
            f"Job {job.id} was cancelled. Send the request again, with a new Idempotency-Key if it had one.",
        )
    if job.error:
        raise error_of(job)
    return await asyncio.to_thread(_read_back, catalog_of(request), job)

"""Turns a request into a job, and waits for it as the caller prefers."""

import asyncio
import math
import re
import time
from typing import Any, NamedTuple

from fastapi import Request, Response

from clusterd import errors
from clusterd.api.job_documents import error_of, job_document
from clusterd.api.job_notifier import JobEnd
from clusterd.api.replies import json_reply
from clusterd.api.rows import rows_from
from clusterd.api.services import catalog_of, services_of, tenant_of
from clusterd.jobs.kinds import JobKind, Outcome
from clusterd.jobs.submit import Submission, submit
from clusterd.storage.ids import new_id
from clusterd.storage.queries import Record
from clusterd.storage.queue import UNFINISHED
from clusterd.storage.results import NewModel, Result

# How soon the end of a job that ran on another replica is noticed.
POLL_SECONDS = 0.1
_WAIT = re.compile(r'(?:^|[,;\s])wait\s*=\s*"?(\d{1,9}(?:\.\d+)?)')


class Preferences(NamedTuple):
    """Says how long a caller will wait for a job, and under which key it may ask again."""

    wait_seconds: float
    idempotency_key: str | None

    @classmethod
    def of(cls, request: Request) -> "Preferences":
        """Reads the Prefer and Idempotency-Key headers."""
        prefer = ",".join(request.headers.getlist("prefer")).lower()
        key = request.headers.get("idempotency-key") or None
        if key and len(key) > 255:
            raise errors.InvalidInputError("invalid_option", "Idempotency-Key may have at most 255 characters.")
        wait = _WAIT.search(prefer)
        unstated = 0 if "respond-async" in prefer else math.inf
        return cls(float(wait[1]) if wait else unstated, key)

    @property
    def may_return_later(self) -> bool:
        """Returns whether the caller may come back for the job, which must then outlive a power cut."""
        return self.wait_seconds < math.inf or self.idempotency_key is not None


async def _disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _wait(request: Request, job_id: str, job_end: JobEnd, preferences: Preferences) -> Record | Result:
    services = services_of(request)
    tenant = tenant_of(request)
    deadline = time.monotonic() + preferences.wait_seconds
    if not preferences.wait_seconds:
        return await asyncio.to_thread(services.store.queue.get, tenant, job_id)

    left = asyncio.ensure_future(_disconnected(request))
    try:
        while True:
            await job_end.within(min(POLL_SECONDS, deadline - time.monotonic()))
            if job_end.result:
                return job_end.result

            try:
                job = await asyncio.to_thread(services.store.queue.get, tenant, job_id)
            except errors.UnavailableError:
                if left.done() or time.monotonic() >= deadline:
                    raise
                continue

            if left.done() and preferences.idempotency_key is None:
                return await asyncio.to_thread(services.store.queue.cancel, tenant, job_id)
            if job.status not in UNFINISHED or left.done() or time.monotonic() >= deadline or services.is_drained:
                return job
    finally:
        left.cancel()


async def _submit(request: Request, job_id: str, kind: JobKind[Any], preferences: Preferences) -> str:
    services = services_of(request)
    async with rows_from(request, kind.options, as_job=True) as (options, source):
        key, durable = preferences.idempotency_key, preferences.may_return_later
        submission = Submission(job_id, tenant_of(request), kind, options, source, key, durable)
        return await asyncio.to_thread(submit, submission, services.store, services.pool, services.settings)


async def run_job(request: Request, kind: JobKind[Any]) -> Outcome | Response:
    """Runs the request as a job. Returns its result, or else the 202 to answer with."""
    services = services_of(request)
    preferences, job_id = Preferences.of(request), new_id("job")
    with services.notifier.watch(job_id) as job_end:
        job_id = request.scope["job_id"] = await _submit(request, job_id, kind, preferences)
        job = await _wait(request, job_id, job_end, preferences)

    if isinstance(job, Result):
        return Outcome(job.id, job.document, job.labels if isinstance(job, NewModel) else None)
    if job.status in UNFINISHED or not preferences.wait_seconds:
        return json_reply(job_document(job), 202, {"Location": f"/jobs/{job.id}", "Retry-After": "1"})
    if job.status == "cancelled":
        raise errors.ConflictError(
            "job_cancelled",
            f"Job {job.id} was cancelled. Send the request again, with a new Idempotency-Key if it had one.",
        )
    if job.error:
        raise error_of(job)
    return await asyncio.to_thread(kind.read, catalog_of(request), job)

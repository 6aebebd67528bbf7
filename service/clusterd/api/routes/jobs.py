"""Following and cancelling jobs."""

import asyncio
import time
from collections.abc import AsyncIterator

from fastapi import APIRouter, Request, Response
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event

from clusterd.api.job_documents import Job, job_document
from clusterd.api.problems import declared
from clusterd.api.replies import Cursor, Limit, Page, json_reply
from clusterd.api.services import Services, services_of, tenant_of
from clusterd.api.waiting import POLL_SECONDS
from clusterd.errors import ClusterdError
from clusterd.schemas.replies import to_json
from clusterd.storage.queries import Record
from clusterd.storage.queue import UNFINISHED, Status

router = APIRouter(prefix="/jobs", tags=["jobs"])

KEEPALIVE_SECONDS = 15
EVENT = {"type": "object", "properties": {"data": {"type": "string", "description": "A Job, as JSON."}}}


@router.get("", response_model=Page[Job])
def list_jobs(request: Request, status: Status | None = None, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """List jobs, newest first."""
    records, following = services_of(request).store.queue.page(tenant_of(request), status, limit, cursor)
    return json_reply(Page(items=list(map(job_document, records)), next=following))


@router.get("/{job_id}", response_model=Job, responses=declared(404))
def get_job(job_id: str, request: Request) -> Response:
    """Read a job's status and progress."""
    job = services_of(request).store.queue.get(tenant_of(request), job_id)
    return json_reply(job_document(job), headers={"Retry-After": "1"} if job.status in UNFINISHED else None)


@router.post("/{job_id}/cancel", response_model=Job, responses=declared(404))
def cancel_job(job_id: str, request: Request) -> Response:
    """Cancel a job. One that has ended stays as it is, and the reply says how it ended."""
    return json_reply(job_document(services_of(request).store.queue.cancel(tenant_of(request), job_id)))


async def _events(services: Services, job: Record) -> AsyncIterator[bytes]:
    sent, sent_at = None, 0.0
    with services.notifier.watch(job.id) as ended:
        while True:
            if (document := job_document(job)) != sent or time.monotonic() > sent_at + KEEPALIVE_SECONDS:
                yield KEEPALIVE_COMMENT if document == sent else format_sse_event(data_str=to_json(document).decode())
                sent, sent_at = document, time.monotonic()
            if job.status not in UNFINISHED or services.is_drained:
                return
            try:
                await ended.within(POLL_SECONDS)
                job = await asyncio.to_thread(services.store.queue.get, job.tenant, job.id)
            except ClusterdError:  # the stream ends early, and its reader asks again
                return


@router.get(
    "/{job_id}/events",
    response_class=Response,
    responses={200: {"content": {"text/event-stream": {"schema": EVENT}}}} | declared(404),
)
async def follow_job(job_id: str, request: Request) -> Response:
    """Server-sent events: the job as JSON each time that it changes, until it has ended."""
    services = services_of(request)
    job = await asyncio.to_thread(services.store.queue.get, tenant_of(request), job_id)
    return EventSourceResponse(_events(services, job), headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})

"""Turns a request into a job, and waits for it as the caller prefers."""

import asyncio
import hashlib
import math
import re
import time
from contextlib import suppress
from typing import NamedTuple, NotRequired

from fastapi import Request, Response
from typing_extensions import TypedDict

from service import errors
from service.api.endings import Ending
from service.api.problems import Problem, problem_of
from service.api.replies import json_reply
from service.api.rows import Intake
from service.api.services import catalog_of, services_of, tenant_of
from service.core.arrays import Labels
from service.jobs.checks import check, engine_of, lane_of
from service.jobs.execute import load_model
from service.jobs.options import FitOptions, SelectOptions
from service.storage.catalog import Catalog, Record
from service.storage.ids import new_id, timestamp
from service.storage.queue import UNFINISHED, Kind, NewJob, Status
from service.storage.results import NewModel, Result

# How soon the end of a job that ran on another replica is noticed.
POLL_SECONDS = 0.1
ROUTES: dict[Kind, str] = {"fit": "/models", "k-selection": "/k-selection"}
_WAIT = re.compile(r'(?:^|[,;\s])wait\s*=\s*"?(\d{1,9}(?:\.\d+)?)')


class Job(TypedDict):
    """`progress` runs from 0 to 1. A job that has ended has `result_url` or, if it failed, `error`."""

    id: str
    kind: Kind
    status: Status
    progress: float
    created_at: str
    finished_at: str | None
    result_url: NotRequired[str]
    error: NotRequired[Problem]


def _error_of(job: Record) -> errors.ClusterdError:
    return errors.KINDS[job.error["kind"]](job.error["code"], job.error["detail"])


def job_document(job: Record) -> Job:
    finished_at = job.finished_at and timestamp(job.finished_at)
    document = Job(
        id=job.id,
        kind=job.kind,
        status=job.status,
        progress=round(job.progress, 4),
        created_at=timestamp(job.created_at),
        finished_at=finished_at,
    )
    if job.result_id:
        document["result_url"] = f"{ROUTES[job.kind]}/{job.result_id}"
    if job.error:
        document["error"] = problem_of(_error_of(job))
    return document


class Wishes(NamedTuple):
    patience: float  # seconds
    idempotency_key: str | None

    @classmethod
    def of(cls, request: Request) -> "Wishes":
        prefer = ",".join(request.headers.getlist("prefer")).lower()
        key = request.headers.get("idempotency-key") or None
        if key and len(key) > 255:
            raise errors.InvalidInputError("invalid_option", "Idempotency-Key may have at most 255 characters.")
        wait = _WAIT.search(prefer)
        return cls(float(wait[1]) if wait else 0 if "respond-async" in prefer else math.inf, key)

    @property
    def may_return_later(self) -> bool:
        return self.patience < math.inf or self.idempotency_key is not None


def _submit(job_id: str, kind: Kind, intake: Intake[FitOptions] | Intake[SelectOptions], wishes: Wishes) -> str:
    options, services = intake.options, intake.services
    blobs, tenant = services.store.blobs, tenant_of(intake.request)
    options = options.model_copy(update={"engine": engine_of(options, intake.source, services.settings)})
    check(options, intake.source, blobs)
    previous = isinstance(options, FitOptions) and options.previous_model
    previous_id = services.store.catalog(tenant).model_head(previous).id if previous else None
    intake.use(intake.source.drafted(blobs))
    text = options.model_dump_json(exclude_unset=True)
    lane = lane_of(options, intake.source)
    fingerprint = (
        wishes.idempotency_key and hashlib.sha256(f"{kind}{text}{intake.source.digest()}".encode()).hexdigest()
    )
    # After a power cut nobody can ask again for a job whose id was never given out, so it needs no fsync.
    rows = intake.source.kept(blobs, durably=wishes.may_return_later)
    accepted = None
    try:
        accepted = services.store.queue.submit(
            NewJob(
                job_id,
                tenant,
                kind,
                lane,
                text,
                rows,
                options.dataset_id,
                previous_id,
                wishes.idempotency_key,
                fingerprint,
            ),
            durably=wishes.may_return_later,
        )
    except errors.UnavailableError:
        accepted = job_id  # the commit may have landed; if not, the sweep takes the rows
        raise
    finally:
        if accepted != job_id and not options.dataset_id:
            blobs.delete(rows["keys"])
    services.pool.wake(lane)
    return accepted


async def _caller_left(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def pause(ending: Ending, seconds: float) -> None:
    """Until the job has ended here, or so many seconds have passed."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await ending.wait()
    ending.clear()


async def _wait(request: Request, job_id: str, ending: Ending, wishes: Wishes) -> Record | Result:
    services = services_of(request)
    tenant = tenant_of(request)
    deadline = time.monotonic() + wishes.patience
    left = asyncio.ensure_future(_caller_left(request))
    try:
        while True:
            await pause(ending, min(POLL_SECONDS, deadline - time.monotonic()))
            if ending.result:
                return ending.result
            try:
                job = await asyncio.to_thread(services.store.queue.get, tenant, job_id)
            except errors.UnavailableError:
                if left.done() or time.monotonic() >= deadline:
                    raise
                continue
            if left.done() and wishes.idempotency_key is None:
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
    return Done(job.result_id, catalog.model_document(job.result_id), model.training().labels if model else None)


async def run_job(request: Request, kind: Kind, model: type[FitOptions] | type[SelectOptions]) -> Done | Response:
    """The job's result, or else the 202 to answer with."""
    services = services_of(request)
    wishes = Wishes.of(request)
    job_id = new_id("job")
    with services.endings.watch(job_id) as ending:
        async with Intake(request, model) as intake:
            job_id = request.scope["job_id"] = await asyncio.to_thread(_submit, job_id, kind, intake, wishes)  # type: ignore[arg-type]
        if wishes.patience:
            job = await _wait(request, job_id, ending, wishes)
        else:
            job = await asyncio.to_thread(services.store.queue.get, tenant_of(request), job_id)
    if isinstance(job, Result):
        return Done(job.id, job.document, job.labels if isinstance(job, NewModel) else None)
    if job.status in UNFINISHED or not wishes.patience:
        return json_reply(job_document(job), 202, {"Location": f"/jobs/{job.id}", "Retry-After": "1"})
    if job.status == "cancelled":
        raise errors.ConflictError(
            "job_cancelled",
            f"Job {job.id} was cancelled. Send the request again, with a new Idempotency-Key if it had one.",
        )
    if job.error:
        raise _error_of(job)
    return await asyncio.to_thread(_read_back, catalog_of(request), job)

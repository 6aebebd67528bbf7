"""A job as callers see it."""

from typing import NotRequired

from typing_extensions import TypedDict

from clusterd import errors
from clusterd.api.problems import Problem, problem_of
from clusterd.operations.job_kinds import JOB_KINDS
from clusterd.storage.ids import timestamp
from clusterd.storage.queries import Record
from clusterd.storage.queue import Status


class Job(TypedDict):
    """A job's state. `progress` runs from 0 to 1. A job that has ended has `result_url` or, if it failed, `error`."""

    id: str
    kind: str
    status: Status
    progress: float
    created_at: str
    finished_at: str | None
    result_url: NotRequired[str]
    error: NotRequired[Problem]


def error_of(job: Record) -> errors.ClusterdError:
    """Returns the error that a failed job recorded."""
    return errors.KINDS[job.error["kind"]](job.error["code"], job.error["detail"], job.error.get("option"))


def job_document(job: Record) -> Job:
    """Returns a job's record as callers see it."""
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
        document["result_url"] = f"{JOB_KINDS[job.kind].route}/{job.result_id}"
    if job.error:
        document["error"] = problem_of(error_of(job))
    return document

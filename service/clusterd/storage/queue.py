"""The jobs table as a queue. Each change of state is one guarded statement.

    queued -> running -> succeeded | failed        cancelled: from queued or running
       ^---------'  a worker died or left; the third death fails the job

A claim raises the attempt number, and every later write must match it. So a worker that comes back after
its lease has lapsed changes nothing.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import sqlalchemy as sa

from clusterd.errors import BusyError, ClusterdError, InternalError, InvalidInputError
from clusterd.storage.blobs import Blobs
from clusterd.storage.catalog import insert_result
from clusterd.storage.database import Database
from clusterd.storage.queries import Page, Record, one, page
from clusterd.storage.results import Result
from clusterd.storage.row_files import StoredRows
from clusterd.storage.schema import datasets, jobs

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Lane = Literal["small", "large"]

UNFINISHED: tuple[Status, ...] = ("queued", "running")
MAX_CRASHES = 3
CRASHED = InternalError(
    "job_crashed",
    f"The job's worker died {MAX_CRASHES} times, most likely for lack of memory. "
    "Send fewer rows, or give the server more.",
)


class NewJob(NamedTuple):
    """Holds a job that is about to be queued."""

    id: str
    tenant: str
    kind: str
    lane: Lane
    options: str
    rows: StoredRows
    dataset_id: str | None
    previous_model_id: str | None
    idempotency_key: str | None
    fingerprint: str | None


class Claim(NamedTuple):
    """Holds one attempt at a job, by the worker that has its lease."""

    id: str
    attempt: int
    tenant: str
    kind: str
    options: str
    rows: StoredRows
    owns_rows: bool
    previous_model_id: str | None

    @property
    def fence(self) -> dict[str, object]:
        """Returns the parameters that let a write through only while this attempt holds the job."""
        return {"job": self.id, "claim": self.attempt}


_VISIBLE = [column for column in jobs.c if column.name not in ("rows", "options")]
# Statements on a small fit's path are built once: building one takes longer than running it.
# It scans the unfinished jobs, which are few; an index on the tenant would lead it through all finished ones.
_UNFINISHED_COUNT = sa.select(sa.func.count().filter(jobs.c.tenant == sa.bindparam("owner"))).where(
    jobs.c.status.in_(UNFINISHED)
)
_OLDEST = (
    sa.select(jobs.c.id)
    .where(jobs.c.status == "queued", jobs.c.lane == sa.bindparam("in_lane"))
    .order_by(jobs.c.id)
    .limit(1)
)
_CLAIM = (
    jobs.update()
    .where(jobs.c.id == _OLDEST.with_for_update(skip_locked=True).scalar_subquery(), jobs.c.status == "queued")
    .values(status="running", attempt=jobs.c.attempt + 1, progress=0)
    .returning(*(jobs.c[name] for name in Claim._fields))
)
_FENCED = jobs.update().where(
    jobs.c.id == sa.bindparam("job"), jobs.c.attempt == sa.bindparam("claim"), jobs.c.status == "running"
)
_GET = sa.select(*_VISIBLE).where(jobs.c.id == sa.bindparam("job"), jobs.c.tenant == sa.bindparam("owner"))


def _ending(status: Status, error: ClusterdError | None = None) -> dict[str, Any]:
    problem = error and {
        "kind": type(error).__name__,
        "code": error.code,
        "detail": error.detail,
        "option": error.option,
    }
    return {"status": status, "finished_at": time.time(), "error": problem, "rows": None, "options": None}


@dataclass(frozen=True)
class Queue:
    """Queues jobs, leases them to workers and records how they end."""

    database: Database
    blobs: Blobs
    max_unfinished: int
    lease_seconds: float

    def submit(self, job: NewJob, *, durably: bool = True) -> str:
        """Returns the job's id, which is an earlier job's if this repeats its idempotency key."""
        fresh = {"status": "queued", "progress": 0, "created_at": time.time(), "attempt": 0, "crashes": 0}
        try:
            with self.database.writing(durably=durably) as connection:
                if earlier := self._repeated(connection, job):
                    return earlier
                if connection.execute(_UNFINISHED_COUNT, {"owner": job.tenant}).scalar_one() >= self.max_unfinished:
                    raise BusyError(
                        "queue_full",
                        f"{self.max_unfinished} of your jobs are waiting or running, which is the limit. "
                        "Try again when some have ended.",
                    )

                if job.dataset_id:  # holds off a delete, which refuses once this job is there
                    held = sa.select(datasets.c.id).where(datasets.c.id == job.dataset_id).with_for_update(read=True)
                    one(connection, held, "dataset", job.dataset_id)
                connection.execute(jobs.insert(), job._asdict() | fresh | {"owns_rows": not job.dataset_id})
        except sa.exc.IntegrityError:  # another replica took the same key at the same moment
            return self.submit(job)
        return job.id

    @staticmethod
    def _repeated(connection: sa.Connection, job: NewJob) -> str | None:
        if job.idempotency_key is None:
            return None
        same_key = (jobs.c.tenant == job.tenant) & (jobs.c.idempotency_key == job.idempotency_key)
        earlier = connection.execute(sa.select(jobs.c.id, jobs.c.fingerprint, jobs.c.error).where(same_key)).first()
        if earlier and earlier.fingerprint != job.fingerprint:
            raise InvalidInputError(
                "idempotency_key_reused",
                "This Idempotency-Key was used for another request. Use a new key for each different one.",
            )

        # Only a fault of the request is sure to recur. After a full disk or a crash, asking again tries again.
        if earlier and earlier.error and earlier.error["kind"] != InvalidInputError.__name__:
            connection.execute(jobs.update().where(jobs.c.id == earlier.id).values(idempotency_key=None))
            return None
        return str(earlier.id) if earlier else None

    def get(self, tenant: str, job_id: str) -> Record:
        """Returns one of a tenant's jobs."""
        with self.database.reading() as connection:
            return one(connection, _GET, "job", job_id, {"job": job_id, "owner": tenant})

    def page(self, tenant: str, status: Status | None, limit: int, cursor: str | None) -> Page:
        """Returns a page of a tenant's jobs, newest first."""
        query = sa.select(*_VISIBLE).where(jobs.c.tenant == tenant)
        return page(self.database, query.where(jobs.c.status == status) if status else query, jobs.c.id, limit, cursor)

    def counts(self) -> dict[Status, int]:
        """Counts all tenants' jobs by status."""
        with self.database.reading() as connection:
            counted = connection.execute(sa.select(jobs.c.status, sa.func.count()).group_by(jobs.c.status)).all()
        return dict.fromkeys(get_args(Status), 0) | {row[0]: row[1] for row in counted}

    def _lease(self) -> dict[str, float]:
        return {"lease_until": time.time() + self.lease_seconds}

    def claim(self, lane: Lane) -> Claim | None:
        """Leases the oldest queued job of a lane, if there is one."""
        with self.database.writing(durably=False) as connection:
            claimed = connection.execute(_CLAIM, {"in_lane": lane, **self._lease()}).first()
        return Claim(*claimed) if claimed else None

    def heartbeat(self, claim: Claim, progress: float) -> bool:
        """Renews the lease. False if the job was cancelled, or is no longer this worker's."""
        with self.database.writing(durably=False) as connection:
            return bool(connection.execute(_FENCED, {**claim.fence, **self._lease(), "progress": progress}).rowcount)

    def finish(self, claim: Claim, outcome: Result | ClusterdError) -> bool:
        """Records the result and the job's end together. False if the job is no longer this worker's."""
        if isinstance(outcome, ClusterdError):
            ending = _ending("failed", outcome)
        else:
            ending = _ending("succeeded") | {"progress": 1, "result_id": outcome.id}

        with self.database.writing() as connection:
            is_ours = bool(connection.execute(_FENCED, claim.fence | ending).rowcount)
            if is_ours and not isinstance(outcome, ClusterdError):
                insert_result(connection, claim.tenant, outcome)

        if is_ours and claim.owns_rows:
            self.blobs.delete(claim.rows["keys"])
        return is_ours

    def cancel(self, tenant: str, job_id: str) -> Record:
        """Cancels a job, unless it has ended. The worker of a running one learns of it at its next heartbeat."""
        self.get(tenant, job_id)
        self._end((jobs.c.id == job_id) & jobs.c.status.in_(UNFINISHED), _ending("cancelled"))
        return self.get(tenant, job_id)

    def release(self, claim: Claim, *, crashed: bool) -> None:
        """Puts a claimed job back in the queue, or fails it if its workers have crashed too often."""
        is_ours = (jobs.c.id == claim.id) & (jobs.c.attempt == claim.attempt) & (jobs.c.status == "running")
        self._requeue(is_ours, crashed=crashed)

    def reclaim(self, lapsed_before: float) -> None:
        """Takes back the jobs of workers that have stopped renewing their leases."""
        self._requeue((jobs.c.status == "running") & (jobs.c.lease_until < lapsed_before), crashed=True)

    def _requeue(self, which: sa.ColumnElement[bool], *, crashed: bool) -> None:
        crashes = jobs.c.crashes + int(crashed)
        requeue = jobs.update().where(which, crashes < MAX_CRASHES).values(status="queued", progress=0, crashes=crashes)
        with self.database.writing() as connection:
            connection.execute(requeue)
        self._end(which & (crashes >= MAX_CRASHES), _ending("failed", CRASHED))

    def _end(self, which: sa.ColumnElement[bool], ending: dict[str, Any]) -> None:
        locked = sa.select(jobs.c.id, jobs.c.rows, jobs.c.owns_rows).where(which).with_for_update()
        with self.database.writing() as connection:
            ended: Sequence[Record] = connection.execute(locked).all()
            connection.execute(jobs.update().where(jobs.c.id.in_([job.id for job in ended])).values(ending))
        self.blobs.delete(key for job in ended if job.owns_rows for key in job.rows["keys"])

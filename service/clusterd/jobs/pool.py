"""Moves jobs from the queue through worker processes: a thread for each, and one that keeps house."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from cachetools import TTLCache

from clusterd import logs
from clusterd.errors import ClusterdError, UnavailableError, explained, unexpected
from clusterd.jobs.kinds import JobKind, JobSpec, PreviousModel
from clusterd.jobs.worker import StoppedError, Worker, WorkerDiedError
from clusterd.jobs.worker_set import WorkerSet
from clusterd.settings import Settings
from clusterd.storage.queue import Claim, Lane
from clusterd.storage.results import NewDataset, NewModel, Result
from clusterd.storage.store import Store

log = logging.getLogger(__name__)

# How soon a job from another replica is noticed; our own wake a thread at once.
POLL_SECONDS = 0.25
SWEEP_SECONDS = 600
# A job that waits longer, or behind more, does its small preparation again.
MAX_HEAD_STARTS, HEAD_START_SECONDS = 32, 5


class Pool:
    """Claims jobs from the queue, runs them in the workers and records how they end.

    `on_end` is called with a job's id when this pool is done with it, and its result if that was recorded.
    """

    def __init__(
        self,
        store: Store,
        worker_set: WorkerSet,
        settings: Settings,
        kinds: Mapping[str, JobKind[Any]],
        on_end: Callable[[str, Result | None], None] = lambda *_: None,
    ) -> None:
        self._store = store
        self._settings = settings
        self._kinds = kinds
        self._on_end = on_end

        self._head_starts: TTLCache[str, object] = TTLCache(MAX_HEAD_STARTS, HEAD_START_SECONDS)
        self._head_starts_lock = threading.Lock()

        self._lanes: dict[Lane, list[Worker]] = {"small": worker_set.small, "large": worker_set.large}
        self._wake = {worker: threading.Event() for workers in self._lanes.values() for worker in workers}
        self._busy: set[Worker] = set()
        self._closing, self._drain_deadline = threading.Event(), float("inf")

        slots: list[Callable[[], None]] = [
            partial(self._serve, lane, worker) for lane, workers in self._lanes.items() for worker in workers
        ]
        self._threads = [threading.Thread(target=target, daemon=True) for target in [*slots, self._do_housekeeping]]

    def start(self) -> None:
        """Starts taking jobs."""
        for thread in self._threads:
            thread.start()
        # Not joined: a large file would hold up the exit, and the next start takes up what is left.
        threading.Thread(target=self._add_checksums, daemon=True).start()

    def keep_head_start(self, job_id: str, head_start: object) -> None:
        """Keeps what planning a job has computed, for the worker, in case this pool is the one to claim the job."""
        if head_start is not None:
            with self._head_starts_lock:
                self._head_starts[job_id] = head_start

    def wake(self, lane: Lane) -> None:
        """Tells the first idle worker of a lane that a job has come."""
        for worker in self._lanes[lane]:
            self._wake[worker].set()
            if worker not in self._busy:
                return

    def stop(self, grace_seconds: float) -> None:
        """Takes no more jobs. Those that do not end within the grace go back to the queue, for whoever is next."""
        self._drain_deadline = min(self._drain_deadline, time.monotonic() + grace_seconds)
        self._closing.set()

    def join(self) -> None:
        """Waits, after `stop`, until every running job has ended or gone back to the queue."""
        for event in self._wake.values():
            event.set()
        for thread in self._threads:
            thread.join()

    def _serve(self, lane: Lane, worker: Worker) -> None:
        ahead = self._lanes[lane][: self._lanes[lane].index(worker)]
        while not self._closing.is_set():
            self._wake[worker].clear()
            try:
                # A worker gets a job only when it is warm, and is started only when those ahead of it are busy.
                if self._busy.issuperset(ahead):
                    worker.warm_up(lambda _: not self._closing.is_set())
                    if claim := self._store.queue.claim(lane):
                        self._run_job(claim, worker)
                        continue
            except (StoppedError, UnavailableError):
                pass
            except Exception:
                worker.kill()  # it may still be at work, and its answer would be taken for the next job's
                log.exception("The %s lane could not take or record a job; it will try again.", lane)
            self._wake[worker].wait(POLL_SECONDS)

    def _run_job(self, claim: Claim, worker: Worker) -> None:
        self._busy.add(worker)
        started, result = time.monotonic(), None
        try:
            with logs.context(job_id=claim.id):
                ending, result = self._attempt(claim, worker)
                seconds = round(time.monotonic() - started, 3)
                fields = {"kind": claim.kind, "attempt": claim.attempt, "seconds": seconds}
                log.info("Job %s", ending, extra={"fields": fields})
        finally:
            self._busy.discard(worker)
            self._on_end(claim.id, result)

    def _spec_of(self, claim: Claim) -> JobSpec:
        catalog = self._store.catalog(claim.tenant)
        previous = None
        if model_id := claim.previous_model_id:
            previous = PreviousModel(catalog.model_head(model_id), catalog.model_document(model_id))
        with self._head_starts_lock:
            head_start = self._head_starts.pop(claim.id, None)
        return JobSpec(claim.options, claim.rows, previous, self._settings.dask_address, head_start)

    def _attempt(self, claim: Claim, worker: Worker) -> tuple[str, Result | None]:
        """How it ended, in a word for the log, and its result if that was recorded."""
        try:
            job = partial(self._kinds[claim.kind].execute, self._spec_of(claim), self._store.blobs)
            result = worker.call(job, partial(self._heartbeat, claim))
        except WorkerDiedError:
            self._store.queue.release(claim, crashed=True)
            return "crashed", None
        except StoppedError:
            self._store.queue.release(claim, crashed=False)
            return "stopped", None
        except ClusterdError as error:
            if error.code in ("database_unavailable", "storage_unavailable"):
                return "postponed", None  # its lease will lapse, and it will be claimed again
            return self._fail(claim, self._store.diagnose(error)), None

        try:
            recorded = self._finish(claim, result)
        except OSError as error:  # no room for the result's row; deleting its file makes room to say so
            self._discard(result)
            return self._fail(claim, explained(error) or unexpected()), None
        if recorded is False:
            self._discard(result)
        return ("succeeded", result) if recorded else ("lost", None)

    def _fail(self, claim: Claim, error: ClusterdError) -> str:
        return "failed" if self._finish(claim, error) else "lost"

    def _discard(self, result: Result) -> None:
        if isinstance(result, NewModel):
            self._store.blobs.delete([result.artifact.key, *result.label_keys])
        elif isinstance(result, NewDataset):
            self._store.blobs.delete(result.rows["keys"])

    def _finish(self, claim: Claim, outcome: Result | ClusterdError) -> bool | None:
        """Waits out a database that is restarting. None if it is not known whether the result was recorded."""
        in_doubt = False
        while not in_doubt or time.monotonic() < self._drain_deadline:
            try:
                return self._store.queue.finish(claim, outcome) or (None if in_doubt else False)
            except UnavailableError:
                in_doubt = True  # the commit may have landed, with only its answer lost
                time.sleep(POLL_SECONDS)
        return None

    def _heartbeat(self, claim: Claim, progress: float) -> bool:
        try:
            return time.monotonic() < self._drain_deadline and self._store.queue.heartbeat(claim, progress)
        except (UnavailableError, OSError):
            return True  # the work is still good, and fencing protects the result

    def _add_checksums(self) -> None:
        try:
            self._store.add_checksums(self._closing)
        except Exception:
            log.exception("Some datasets could not be given checksums; the next start will try again.")

    def _do_housekeeping(self) -> None:
        next_sweep = time.monotonic()
        while not self._closing.wait(self._settings.lease_seconds / 4):
            try:
                with self._head_starts_lock:
                    self._head_starts.expire()
                self._store.queue.reclaim(time.time())
                if time.monotonic() >= next_sweep:
                    self._store.sweep(self._settings.job_retention_seconds)
                    next_sweep = time.monotonic() + min(SWEEP_SECONDS, self._settings.job_retention_seconds)
            except Exception:
                log.exception("Housekeeping failed; it will run again.")

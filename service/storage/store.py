"""Opens the database and the files that the settings name, and keeps them tidy."""

import fcntl
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from service.errors import UnavailableError
from service.settings import Settings
from service.storage.blobs import Blobs, blobs_of
from service.storage.catalog import Catalog
from service.storage.database import Database
from service.storage.queue import Queue
from service.storage.schema import datasets, jobs, models

# A file is written before the row that names it, so a young one without a row may still get one.
ORPHAN_SECONDS = 3600


@dataclass(frozen=True)
class Store:
    database: Database
    blobs: Blobs
    queue: Queue

    def catalog(self, tenant: str) -> Catalog:
        return Catalog(self.database, self.blobs, tenant)

    def named_keys(self) -> set[str]:
        """Every file that a row names."""
        with self.database.reading() as connection:
            # Jobs first: one that ends meanwhile has made its model by the time that models are read.
            stored = [
                *connection.scalars(sa.select(jobs.c.rows).where(jobs.c.rows.is_not(None))),
                *connection.scalars(sa.select(datasets.c.rows)),
            ]
            return {
                *(key for rows in stored for key in rows["keys"]),
                *connection.scalars(sa.select(models.c.artifact_key)),
            }

    def sweep(self, job_seconds: float, orphan_seconds: float = ORPHAN_SECONDS) -> None:
        """Removes jobs that ended long ago, and files that a crash left behind."""
        now = time.time()
        with self.database.writing() as connection:
            connection.execute(jobs.delete().where(jobs.c.finished_at < now - job_seconds))
        self.blobs.delete_drafts_before(now - orphan_seconds)
        # A key names the database that it was written for, so a wrong or new database never sweeps another's files.
        old = {key for key in self.blobs.keys_before(now - orphan_seconds) if key.startswith(self.blobs.prefix)}
        self.blobs.delete(old - self.named_keys())


@contextmanager
def _sole_use(settings: Settings) -> Iterator[None]:
    with (settings.data_dir / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UnavailableError(
                "data_dir_in_use",
                f"Another clusterd is using {settings.data_dir}. Stop it, or choose another --data-dir.",
            ) from None
        yield


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        database = Database(settings.database_url or f"sqlite:///{settings.data_dir.absolute() / 'clusterd.sqlite3'}")
        if database.is_embedded:
            stack.enter_context(_sole_use(settings))
        stack.callback(database.engine.dispose)
        database.migrate()
        blobs = blobs_of(settings, database.identity())
        blobs.create()
        store = Store(database, blobs, Queue(database, blobs, settings.max_queued_jobs, settings.lease_seconds))
        if database.is_embedded:  # nobody else is here, so whatever was under way has died
            store.queue.reclaim(math.inf)
            store.sweep(settings.job_retention_seconds, orphan_seconds=0)
        yield store

"""Opens the database and the files that the settings name, and keeps them tidy."""

import fcntl
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from service.errors import NotFoundError, UnavailableError
from service.settings import Settings
from service.storage.blobs import Blobs, blobs_of
from service.storage.catalog import Catalog, keys_of
from service.storage.database import Database
from service.storage.queue import Queue
from service.storage.schema import datasets, jobs, models

# A file is written before the row that names it, so a young one without a row may still get one.
ORPHAN_SECONDS = 6 * 3600
DATABASE_FILE = "clusterd.sqlite3"


@dataclass(frozen=True)
class Store:
    database: Database
    blobs: Blobs
    queue: Queue

    def catalog(self, tenant: str) -> Catalog:
        return Catalog(self.database, self.blobs, tenant)

    def named_keys(self) -> set[str]:
        """Every file that a row names."""
        # Jobs first: one that ends meanwhile has made its model by the time that models are read.
        queries: dict[sa.Table, sa.Executable] = {
            jobs: sa.select(jobs.c.rows, jobs.c.owns_rows).where(jobs.c.rows.is_not(None)),
            datasets: sa.select(datasets.c.rows),
            models: sa.select(models.c.artifact_key, models.c.label_keys),
        }
        with self.database.reading() as connection:
            return {
                key
                for table, query in queries.items()
                for record in connection.execute(query)
                for key in keys_of(table, record)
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
        self.database.forget_deleted()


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
def open_store(settings: Settings, *, beside_server: bool = False) -> Iterator[Store]:
    """`beside_server` is for reading a store that may be in use: nothing is locked, migrated or swept."""
    file = settings.data_dir.absolute() / DATABASE_FILE
    if beside_server and not (settings.database_url or file.exists()):
        raise NotFoundError("no_data", f"There is no clusterd data in {settings.data_dir}. Check --data-dir.")
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        database = Database(settings.database_url or sa.URL.create("sqlite", database=str(file)))
        stack.callback(database.engine.dispose)
        is_alone = database.is_embedded and not beside_server
        if is_alone:
            stack.enter_context(_sole_use(settings))
        if not beside_server:
            database.migrate()
        blobs = blobs_of(settings, database.identity())
        blobs.create()
        store = Store(database, blobs, Queue(database, blobs, settings.max_queued_jobs, settings.lease_seconds))
        if is_alone:  # so whatever was under way has died
            store.queue.reclaim(math.inf)
            store.sweep(settings.job_retention_seconds, ORPHAN_SECONDS if settings.blob_url else 0)
        yield store

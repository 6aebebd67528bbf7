"""Opens the database and the files that the settings name, and keeps them tidy."""

import fcntl
import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa

from clusterd.errors import ClusterdError, InternalError, InvalidInputError, NotFoundError, UnavailableError
from clusterd.settings import Settings
from clusterd.storage.blobs import Blobs, DamagedFileError
from clusterd.storage.catalog import ARTIFACT_COLUMNS, Catalog, keys_of
from clusterd.storage.checksums import checksum_of
from clusterd.storage.database import Database
from clusterd.storage.queries import Record
from clusterd.storage.queue import Queue
from clusterd.storage.row_files import checksum_for
from clusterd.storage.schema import datasets, jobs, models

# A file is written before the row that names it, so a young one without a row may still get one.
ORPHAN_SECONDS = 6 * 3600
DATABASE_FILE = "clusterd.sqlite3"
UNFINISHED_BACKUP_FILE = "backup.unfinished"


def file_owners(connection: sa.Connection) -> Iterator[tuple[sa.Table, Record]]:
    """Yields every row that may own files, with the columns that describe those."""
    # Jobs first: one that ends meanwhile has made its model by the time that models are read.
    queries: dict[sa.Table, sa.Executable] = {
        jobs: sa.select(jobs.c.id, jobs.c.rows, jobs.c.owns_rows).where(jobs.c.rows.is_not(None)),
        datasets: sa.select(datasets.c.id, datasets.c.rows),
        models: sa.select(models.c.id, *ARTIFACT_COLUMNS, models.c.label_keys),
    }
    for table, query in queries.items():
        for record in connection.execute(query):
            yield table, record


@dataclass(frozen=True)
class Store:
    """Joins the database, the files and the queue of one installation."""

    database: Database
    blobs: Blobs
    queue: Queue

    def catalog(self, tenant: str) -> Catalog:
        """Returns one tenant's view of what is stored."""
        return Catalog(self.database, self.blobs, tenant)

    def named_keys(self) -> set[str]:
        """Returns the key of every file that a row names."""
        with self.database.reading() as connection:
            return {key for owner in file_owners(connection) for key in keys_of(*owner)}

    def diagnose(self, error: ClusterdError) -> ClusterdError:
        """Returns the error as its caller should hear it: a file that no row names was deleted, and is not damaged."""
        if not isinstance(error, DamagedFileError):
            return error
        if error.key in self.named_keys():
            return InternalError(error.code, error.detail)
        what = "model" if error.code == "artifact_damaged" else "dataset"
        return NotFoundError(f"{what}_not_found", f"The {what} was deleted while this request waited. Use another.")

    def add_checksums(self, stop: threading.Event) -> None:
        """Gives each dataset's file that has no checksum that of its present content."""
        with self.database.reading() as connection:
            records = connection.execute(sa.select(datasets.c.id, datasets.c.rows)).all()
        for dataset_id, rows in records:
            for key in rows["keys"]:
                if checksum_for(rows, key) is None and not stop.is_set():
                    with suppress(FileNotFoundError), self.blobs.local(key) as path:
                        self._record_checksum(dataset_id, key, checksum_of(path))

    def _record_checksum(self, dataset_id: str, key: str, checksum: str) -> None:
        is_dataset = datasets.c.id == dataset_id
        with self.database.writing() as connection:
            if rows := connection.scalar(sa.select(datasets.c.rows).where(is_dataset).with_for_update()):
                rows["checksums"] = {key: checksum} | rows.get("checksums", {})
                connection.execute(datasets.update().where(is_dataset).values(rows=rows))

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


def blobs_of(settings: Settings, prefix: str) -> Blobs:
    """Returns the file store that the settings name."""
    folder, url = settings.data_dir.absolute(), settings.blob_url
    if url and url.startswith("s3://"):
        from clusterd.storage.s3 import S3Blobs  # its library is optional

        return S3Blobs(url, folder / "drafts", prefix)
    folder = Path(unquote(urlsplit(url).path)) if url else folder
    return Blobs(str(folder / "blobs"), folder / "drafts", prefix)


@contextmanager
def _exclusive_lock(settings: Settings) -> Iterator[None]:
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
def open_store(settings: Settings, *, beside_server: bool = False, as_new_backup: bool = False) -> Iterator[Store]:
    """Opens, migrates and tidies the store that the settings name.

    `beside_server` is for reading a store that may be in use: nothing is locked, migrated or swept.
    """
    if (settings.data_dir / UNFINISHED_BACKUP_FILE).exists() and not as_new_backup:
        raise InvalidInputError(
            "backup_incomplete",
            f"{settings.data_dir} is an incomplete backup: it was interrupted, or is still being written. "
            "Use another backup, or make one in a new folder.",
        )
    file = settings.data_dir.absolute() / DATABASE_FILE
    if beside_server and not (settings.database_url or file.exists()):
        raise NotFoundError("no_data", f"There is no clusterd data in {settings.data_dir}. Check --data-dir.")

    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        database = Database(settings.database_url or sa.URL.create("sqlite", database=str(file)))
        stack.callback(database.engine.dispose)
        is_alone = database.is_embedded and not beside_server
        if is_alone:
            stack.enter_context(_exclusive_lock(settings))
        if not beside_server:
            database.migrate()

        blobs = blobs_of(settings, database.identity())
        blobs.create()
        store = Store(database, blobs, Queue(database, blobs, settings.max_queued_jobs, settings.lease_seconds))

        if is_alone:  # so whatever was under way has died
            store.queue.reclaim(math.inf)
            store.sweep(settings.job_retention_seconds, ORPHAN_SECONDS if settings.blob_url else 0)
        yield store

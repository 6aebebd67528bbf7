"""Copies one moment of a store into another: a backup, a restore, or a move to PostgreSQL and S3.

Files go first, each checked as it arrives, and then all rows at once. A server deletes files meanwhile, as jobs end
and models go. If the snapshot named one of those, a later snapshot is taken, which needs only the files that are new.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from clusterd.errors import InternalError, explained
from clusterd.storage import artifacts
from clusterd.storage.artifacts import ArtifactRef
from clusterd.storage.blobs import Blobs, DamagedFileError
from clusterd.storage.catalog import keys_of
from clusterd.storage.merging import MergeResult, merge_rows
from clusterd.storage.queries import Record
from clusterd.storage.row_files import checksum_for, read_file
from clusterd.storage.schema import datasets, jobs, models
from clusterd.storage.store import Store, file_owners

# A busy server can outrun any number of snapshots, so after these its writes wait while the last few files are copied.
UNLOCKED_SNAPSHOTS = 3
NOUNS = {datasets: "dataset", jobs: "job", models: "model"}


class CopyReport(NamedTuple):
    """Says what was copied, and what could not be."""

    merged: MergeResult
    failures: list[str]  # a message for each file or row that could not be copied


class StoredFile(NamedTuple):
    """Names a file to copy, with its owner and the way to check it."""

    key: str
    owner: str  # in words
    check: Callable[[Path], object]  # raises DamagedFileError for a copy that is not sound


def _model_files(record: Record, target: Blobs) -> Iterator[tuple[str, Callable[[Path], object]]]:
    """The artifact comes first, because it holds the digests of the label files."""
    artifact = ArtifactRef(record.artifact_key, record.artifact_sha256, record.artifact_size)
    yield artifact.key, partial(artifacts.check_file, artifact)

    @cache
    def label_files() -> dict[str, ArtifactRef]:
        files = artifacts.load_model(target, artifact).require_training_data().label_files
        return {file[1]: ArtifactRef._make(file[1:]) for file in files}

    def check_labels(key: str, path: Path) -> None:
        try:
            label_file = label_files()[key]
        except InternalError:  # the artifact is lost, and is reported; this file may yet be sound
            return
        artifacts.check_file(label_file, path)

    for key in record.label_keys:
        yield key, partial(check_labels, key)


def _check_rows(key: str, checksum: str | None, path: Path) -> None:
    read_file(nullcontext(path), key, checksum)


def _files(snapshot: sa.Connection, target: Blobs) -> Iterator[StoredFile]:
    """Jobs' files come first, since they are the first to go."""
    for table, record in list(file_owners(snapshot)):
        owner = f"{NOUNS[table]} {record.id}"
        if table is models:
            yield from (StoredFile(key, owner, check) for key, check in _model_files(record, target))
        else:
            for key in keys_of(table, record):
                yield StoredFile(key, owner, partial(_check_rows, key, checksum_for(record.rows, key)))


class _FileCopier:
    def __init__(self, source: Store, target: Blobs) -> None:
        self._source, self._target = source, target
        self._tried: set[str] = set()
        self.copied: set[str] = set()
        self.failures: dict[str, str] = {}  # by key

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A snapshot of the source, all of whose files are in the target or among the failures."""
        database = self._source.database
        for _ in range(UNLOCKED_SNAPSHOTS):
            with database.snapshot() as snapshot:
                failed = self._copy_files_of(snapshot)
                if not failed or failed <= self._source.named_keys():  # else some were deleted, and not lost
                    yield snapshot
                    return

        with database.snapshot() as snapshot:
            # A file is deleted only after its row has changed. Writers take these tables in this order too.
            with database.holding_writes(datasets, jobs, models):
                self._copy_files_of(snapshot)
            yield snapshot

    def _copy_files_of(self, snapshot: sa.Connection) -> set[str]:
        """Returns the keys of those that failed."""
        failed = set()
        for file in _files(snapshot, self._target):
            if file.key not in self._tried:
                self._tried.add(file.key)
                self._try(file)
            if file.key in self.failures:
                failed.add(file.key)
        return failed

    def _try(self, file: StoredFile) -> None:
        with suppress(FileNotFoundError, DamagedFileError), self._target.local(file.key) as present:
            file.check(present)
            return

        try:
            self._copy(file)
        except DamagedFileError:
            cause = "is damaged"
        except FileNotFoundError:
            cause = "is missing"
        except OSError as error:
            if explained(error):  # the disk is full, so nothing further can be saved
                raise
            cause = f"cannot be copied ({error.strerror})"
        else:
            self.copied.add(file.key)
            return
        self.failures[file.key] = f"The file {file.key} of {file.owner} {cause}. Restore the file, or delete that item."

    def _copy(self, file: StoredFile) -> None:
        draft = self._target.drafts / file.key
        try:
            with self._source.blobs.local(file.key) as path:
                shutil.copyfile(path, draft)
            file.check(draft)
            self._target.keep(draft)
        finally:
            draft.unlink(missing_ok=True)


def copy_store(source: Store, target: Store) -> CopyReport:
    """Copies all that it can. Both stores may be in use, and a repeat brings the target up to date.

    An item whose file is lost keeps its row, so that it says what it lacks, and is whole once that file is put back.
    """
    files = _FileCopier(source, target.blobs)
    with files.snapshot() as snapshot:
        merged = merge_rows(snapshot, target.database)

    named = target.named_keys()
    target.blobs.delete({*files.copied, *merged.released_keys} - named)
    return CopyReport(merged, [message for key, message in files.failures.items() if key in named] + merged.conflicts)

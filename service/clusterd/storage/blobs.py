"""Files by key, in a folder or on S3. Each is written once as a draft and then put in place whole."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from clusterd.errors import InternalError
from clusterd.storage.ids import new_id


class DamagedFileError(InternalError):
    """A stored file is missing, or is not what was written. `Store.diagnose` tells whether it was only deleted."""

    def __init__(self, code: str, detail: str, key: str = "") -> None:
        super().__init__(code, detail)
        self.key = key


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of files, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _files_before(folder: Path, moment: float) -> Iterator[Path]:
    for path in folder.iterdir():
        try:
            if path.is_file() and path.stat().st_mtime < moment:
                yield path
        except FileNotFoundError:
            continue


@dataclass(frozen=True)
class Blobs:
    """Stores files in a folder, which replicas may share. Reading a missing key raises FileNotFoundError."""

    location: str
    drafts: Path  # on the folder's file system
    prefix: str  # of every key written from here

    def create(self) -> None:
        """Makes the store ready for use, unless it is already."""
        for folder in (Path(self.location), self.drafts):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def new_key(self, kind: str, suffix: str) -> str:
        """Returns a key that no file has."""
        return f"{self.prefix}-{new_id(kind)}{suffix}"

    @contextmanager
    def draft(self, kind: str, suffix: str) -> Iterator[Path]:
        """Yields a path to write to, which is removed if that fails."""
        self.drafts.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.drafts / self.new_key(kind, suffix)
        try:
            yield path
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    def keep(self, draft: Path, *, durably: bool = True) -> str:
        """Puts a draft in place, and returns its key.

        A file not kept `durably` outlives any process, but may not outlive a power cut.
        """
        if durably:
            sync(draft)
        draft.rename(Path(self.location, draft.name))
        if durably:
            sync(Path(self.location))
        return draft.name

    def read(self, key: str) -> bytes:
        """Returns a file's bytes."""
        return Path(self.location, key).read_bytes()

    @contextmanager
    def local(self, key: str) -> Iterator[Path]:
        """Yields the file's path on this machine. A memory map of it stays valid afterwards."""
        yield Path(self.location, key)

    def delete(self, keys: Iterable[str]) -> None:
        """Deletes those of the files that exist."""
        for key in keys:
            Path(self.location, key).unlink(missing_ok=True)

    def keys_before(self, moment: float) -> set[str]:
        """Returns the keys of the files that were written before this Unix time."""
        return {path.name for path in _files_before(Path(self.location), moment)}

    def delete_drafts_before(self, moment: float) -> None:
        """Deletes the drafts that were last written before this Unix time."""
        for path in _files_before(self.drafts, moment):
            path.unlink(missing_ok=True)

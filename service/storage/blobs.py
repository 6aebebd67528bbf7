"""Files by key. Each is written once as a draft and then moved into place, so none is ever seen half done."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from service.settings import Settings
from service.storage.ids import new_id


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Blobs:
    folder: Path
    drafts: Path  # on the same file system
    prefix: str  # of every key written from here

    def create(self) -> None:
        for folder in (self.folder, self.drafts):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def draft(self, kind: str, suffix: str) -> Iterator[Path]:
        """A path to write to, which is removed if that fails. Its name becomes the key."""
        path = self.drafts / f"{self.prefix}-{new_id(kind)}{suffix}"
        try:
            yield path
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    def keep(self, draft: Path, *, durably: bool = True) -> str:
        """Returns the key. A file not kept `durably` outlives any process, but may not outlive a power cut."""
        if durably:
            _sync(draft)
        draft.rename(self.folder / draft.name)
        if durably:
            _sync(self.folder)
        return draft.name

    def local(self, key: str) -> Path:
        return self.folder / key

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self.folder / key).unlink(missing_ok=True)

    def keys_before(self, moment: float) -> set[str]:
        return {path.name for path in _files_before(self.folder, moment)}

    def delete_drafts_before(self, moment: float) -> None:
        for path in _files_before(self.drafts, moment):
            path.unlink(missing_ok=True)


def blobs_of(settings: Settings, prefix: str) -> Blobs:
    folder = settings.data_dir.absolute()
    return Blobs(folder / "blobs", folder / "drafts", prefix)


def _files_before(folder: Path, moment: float) -> Iterator[Path]:
    for path in folder.iterdir():
        try:
            if path.is_file() and path.stat().st_mtime < moment:
                yield path
        except FileNotFoundError:
            continue

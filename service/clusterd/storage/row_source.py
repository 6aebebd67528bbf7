"""Rows that a request brought or named, wherever they are."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from clusterd.errors import InvalidInputError, UnreadableError
from clusterd.storage.blobs import Blobs
from clusterd.storage.checksums import checksum_of
from clusterd.storage.row_files import (
    SENT_SUFFIX,
    Origin,
    StoredRows,
    checksum_for,
    parts_of,
    read_checked,
    read_file,
    record_of,
    stacked,
    write_draft,
)
from clusterd.tables.lines import Parts, citing_lines
from clusterd.tables.originals import Original
from clusterd.tables.readers.formats import read
from clusterd.tables.readers.options import Hints
from clusterd.tables.rows import Rows


def _keep(draft: Path, blobs: Blobs, durably: bool) -> tuple[str, str]:
    """Stores a draft, and returns its key and its checksum."""
    checksum = checksum_of(draft)
    return blobs.keep(draft, durably=durably), checksum


def _keep_sent(sent: bytes | Path, blobs: Blobs, durably: bool) -> tuple[str, str]:
    if isinstance(sent, Path):
        return _keep(sent, blobs, durably)
    with blobs.draft("rows", SENT_SUFFIX) as draft:
        draft.write_bytes(sent)
        return _keep(draft, blobs, durably)


@dataclass(frozen=True)
class RowSource:
    """Rows, wherever they are: in memory, in a draft file, or else in the blob store.

    Until they are stored, `origin` describes their file, and `sent` holds it if they may be asked for as they came.
    """

    stored: StoredRows
    rows: Rows | None = None
    draft: Path | None = None
    origin: Origin = field(default_factory=Origin)
    sent: bytes | Path | None = None

    @classmethod
    def of(cls, rows: Rows) -> "RowSource":
        """Returns the source of rows that are in memory."""
        return cls(record_of(rows), rows)

    @property
    def drafts(self) -> list[Path]:
        """The files that must be removed unless they are kept."""
        return [file for file in (self.draft, self.sent) if isinstance(file, Path)]

    @property
    def lines(self) -> Parts:
        origins = [self.stored.get("origins", {}).get(key, Origin()) for key in self.stored["keys"]] or [self.origin]
        return [(n, origin.get("lines")) for n, origin in zip(self.stored["sizes"], origins, strict=True)]

    @property
    def n(self) -> int:
        return sum(self.stored["sizes"])

    @property
    def cells(self) -> int:
        return self.n * len(self.stored["columns"])

    def load(self, blobs: Blobs) -> Rows:
        """Returns all the rows, typed."""
        if self.rows is not None:
            return self.rows
        if self.draft:
            return stacked([read_file(nullcontext(self.draft))], self.stored)
        parts = [read_file(blobs.local(key), key, checksum_for(self.stored, key)) for key in self.stored["keys"]]
        return stacked(parts, self.stored)

    def citing_lines(self) -> AbstractContextManager[None]:
        """Makes an error about one of the rows give its line in the file."""
        return citing_lines(self.lines)

    def parts(self) -> list["RowSource"]:
        """Returns a source for each part of a dataset, or else this one."""
        parts = parts_of(self.stored) if self.stored["keys"] else ()
        return [RowSource(part, origin=next(iter(part["origins"].values()), Origin())) for part in parts] or [self]

    def original(self, blobs: Blobs) -> Original:
        """Returns one part's rows as they came, by reading its file again. Without that file they are typed."""
        sent = self.sent.read_bytes() if isinstance(self.sent, Path) else self.sent
        if key := self.origin.get("key"):
            sent = read_checked(blobs.local(key), key, checksum_for(self.stored, key), Path.read_bytes)

        # Another version may have stored the file, and have found other rows in it. The labels belong to those.
        with suppress(InvalidInputError, UnreadableError):
            if sent is not None:
                upload = read(sent, self.origin["media_type"], Hints(max_bytes=sys.maxsize, **self.origin["options"]))
                is_same = upload.rows is not None and len(upload.rows) == self.n
                if upload.original and is_same and upload.lines == self.origin.get("lines"):
                    return upload.original()
        return Original.of_rows(self.load(blobs))

    def drafted(self, blobs: Blobs) -> "RowSource":
        """Returns the rows in a file, where another process can get at them without a copy."""
        return self if self.rows is None else replace(self, rows=None, draft=write_draft(blobs, self.rows))

    @contextmanager
    def in_file(self, blobs: Blobs) -> Iterator["RowSource"]:
        """Drafts the rows for the moment. A file that was not kept is removed afterwards."""
        source = self.drafted(blobs)
        try:
            yield source
        finally:
            if source.draft:
                source.draft.unlink(missing_ok=True)

    def kept(self, blobs: Blobs, *, durably: bool) -> StoredRows:
        """Puts the rows in the store, with the file that they came in if that is at hand, and returns their record."""
        with self.in_file(blobs) as source:
            if source.draft is None:
                return self.stored
            key, checksum = _keep(source.draft, blobs, durably)

        checksums, origin = {key: checksum}, self.origin.copy()
        if self.sent is not None:
            try:
                origin["key"], checksum = _keep_sent(self.sent, blobs, durably)
            except BaseException:
                blobs.delete([key])
                raise
            checksums[origin["key"]] = checksum
        return {**self.stored, "keys": [key], "checksums": checksums, "origins": {key: origin}}

    def digest(self) -> str:
        """Returns the digest of a draft's rows, however they were sent; a dataset is known by its id."""
        if self.draft is None:
            return ""
        with self.draft.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

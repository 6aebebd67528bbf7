"""Rows that a request brought or named, wherever they are."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from clusterd.storage.blobs import Blobs
from clusterd.storage.checksums import checksum_of
from clusterd.storage.row_files import StoredRows, checksum_for, read_file, record_of, stacked, write_draft
from clusterd.tables.rows import Rows


@dataclass(frozen=True)
class RowSource:
    """Rows, wherever they are: in memory, in a draft file, or else in the blob store."""

    stored: StoredRows
    rows: Rows | None = None
    draft: Path | None = None

    @classmethod
    def of(cls, rows: Rows) -> "RowSource":
        return cls(record_of(rows), rows)

    @property
    def n(self) -> int:
        return sum(self.stored["sizes"])

    @property
    def cells(self) -> int:
        return self.n * len(self.stored["columns"])

    def load(self, blobs: Blobs) -> Rows:
        if self.rows is not None:
            return self.rows
        if self.draft:
            return stacked([read_file(nullcontext(self.draft))], self.stored)
        parts = [read_file(blobs.local(key), key, checksum_for(self.stored, key)) for key in self.stored["keys"]]
        return stacked(parts, self.stored)

    def drafted(self, blobs: Blobs) -> "RowSource":
        """In a file, where another process can get at the rows without a copy."""
        return self if self.rows is None else RowSource(self.stored, draft=write_draft(blobs, self.rows))

    @contextmanager
    def in_file(self, blobs: Blobs) -> Iterator["RowSource"]:
        """Drafted for the moment: a file that was not kept is removed afterwards."""
        source = self.drafted(blobs)
        try:
            yield source
        finally:
            if source.draft:
                source.draft.unlink(missing_ok=True)

    def kept(self, blobs: Blobs, *, durably: bool) -> StoredRows:
        with self.in_file(blobs) as source:
            if source.draft is None:
                return self.stored
            checksum = checksum_of(source.draft)
            key = blobs.keep(source.draft, durably=durably)
            return {**self.stored, "keys": [key], "checksums": {key: checksum}}

    def digest(self) -> str:
        """Of a draft's rows, however they were sent; a dataset is known by its id."""
        if self.draft is None:
            return ""
        with self.draft.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

"""Gives callers their own rows back, each beside its cluster."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import polars as pl

from clusterd.storage.blobs import Blobs
from clusterd.storage.row_source import RowSource
from clusterd.tables.originals import Original
from clusterd.tables.writers import FileFormat, as_file

# Gives the columns to add to some of the rows.
LabelsOf = Callable[[range], pl.DataFrame]


class _ColumnsDifferError(Exception):
    """Parts agree in their typed columns alone, as when one has a list where another has a column for each entry."""


def _parts(source: RowSource, n: int, labels_of: LabelsOf, read: Callable[[RowSource], Original]) -> Iterator[Original]:
    first, start = None, 0
    for part in source.parts():
        if start == n:  # the others were appended after the fit
            return
        original = read(part)
        first = first or Original(original.frame.clear(), original.headers)
        if (arranged := original.arranged_like(first)) is None:
            raise _ColumnsDifferError
        yield arranged.beside(labels_of(range(start, start + part.n)))
        start += part.n


def write_own_rows(
    file: BinaryIO, source: RowSource, n: int, labels_of: LabelsOf, file_format: FileFormat, blobs: Blobs
) -> None:
    """Writes the first n rows as they came, with their labels, holding one part in memory at a time."""

    def write(read: Callable[[RowSource], Original]) -> None:
        file.writelines(as_file(_parts(source, n, labels_of, read), n, file_format))

    try:
        write(lambda part: part.original(blobs))
    except _ColumnsDifferError:
        file.seek(0)
        file.truncate()
        write(lambda part: Original.of_rows(part.load(blobs)))

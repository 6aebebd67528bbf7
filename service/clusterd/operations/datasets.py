"""Stores rows as a dataset or as one more part of one, and reads them back."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, listed
from clusterd.schemas.datasets import Dataset
from clusterd.storage.blobs import Blobs
from clusterd.storage.queries import Record
from clusterd.storage.results import NewDataset
from clusterd.storage.row_files import StoredRows, checksum_for, read_checked, read_rows
from clusterd.storage.row_source import RowSource
from clusterd.tables.description import Column, describe
from clusterd.tables.lines import with_lines
from clusterd.tables.rows import as_table, name_key, settled


def dataset_document(dataset: Record | NewDataset) -> Dataset:
    """Returns the dataset as a caller sees it."""
    rows: StoredRows = dataset.rows
    return Dataset(
        id=dataset.id,
        name=dataset.name,
        created_at=dataset.created_at,
        n_rows=sum(rows["sizes"]),
        n_parts=len(rows["keys"]),
        columns=dataset.columns,
        warnings=rows["notices"],
    )


def part_frames(stored: StoredRows, blobs: Blobs, wanted: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
    """Reads one part at a time, with the dataset's names and order of columns. Each keeps its own types."""
    for key in stored["keys"]:
        rows = read_checked(blobs.local(key), key, checksum_for(stored, key), partial(read_rows, wanted=wanted))
        columns = {name_key(column.name): column for column in as_table(rows).frame}
        yield pl.DataFrame({name: columns[name_key(name)] for name in wanted or stored["columns"]})


def store_part(source: RowSource, blobs: Blobs, run: Run) -> tuple[StoredRows, list[Column]]:
    """Writes the rows to a file. Returns its record, and the description of its columns."""
    columns = describe(source.load(blobs), run)
    for summary in (column["summary"] for column in columns if "problem" in column["summary"]):
        summary["problem"] = with_lines(summary["problem"], source.lines)
    return source.kept(blobs, durably=True), columns


def joined(whole: StoredRows, part: StoredRows) -> StoredRows:
    """Returns the dataset with one more part, whose columns must be the same, in any order and case."""
    ours, theirs = ({name_key(name): name for name in rows["columns"]} for rows in (whole, part))
    if whole["named"] != part["named"]:
        kind, names = ("a table", "no column names") if whole["named"] else ("a matrix", "column names")
        detail = f"The dataset is {kind}, but this part has {names}. Send parts of one kind."
        raise InvalidInputError("columns_differ", detail)
    if odd := [name for key, name in (ours | theirs).items() if key not in ours or key not in theirs]:
        raise InvalidInputError(
            "columns_differ",
            f"Only one of the dataset and this part has {listed(odd)}. Give every part the same columns.",
        )
    return whole | StoredRows(
        keys=whole["keys"] + part["keys"],
        sizes=whole["sizes"] + part["sizes"],
        bytes=whole["bytes"] + part["bytes"],
        columns=whole["columns"],
        named=whole["named"],
        decimal=settled(whole["decimal"], part["decimal"]),
        notices=whole["notices"] + [notice for notice in part["notices"] if notice not in whole["notices"]],
        checksums=whole.get("checksums", {}) | part.get("checksums", {}),
        origins=whole.get("origins", {}) | part.get("origins", {}),
    )

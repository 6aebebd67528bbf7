"""Stores rows as a dataset, or as one more part of one."""

from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, listed
from clusterd.storage.blobs import Blobs
from clusterd.storage.row_files import StoredRows
from clusterd.storage.row_source import RowSource
from clusterd.tables.description import Column, describe
from clusterd.tables.rows import name_key, settled


def store_part(source: RowSource, blobs: Blobs, run: Run) -> tuple[StoredRows, list[Column]]:
    columns = describe(source.load(blobs), run)
    return source.kept(blobs, durably=True), columns


def joined(whole: StoredRows, part: StoredRows) -> StoredRows:
    """The dataset with one more part, whose columns must be the same, in any order and case."""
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
    return StoredRows(
        keys=whole["keys"] + part["keys"],
        sizes=whole["sizes"] + part["sizes"],
        bytes=whole["bytes"] + part["bytes"],
        columns=whole["columns"],
        named=whole["named"],
        decimal=settled(whole["decimal"], part["decimal"]),
        notices=whole["notices"] + [notice for notice in part["notices"] if notice not in whole["notices"]],
        checksums=whole.get("checksums", {}) | part.get("checksums", {}),
    )

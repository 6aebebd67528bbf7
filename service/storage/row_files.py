"""Rows on disk, which is how they pass between processes: .npy for a matrix, Arrow IPC for a table."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import polars as pl
from typing_extensions import TypedDict

from service.errors import InternalError, InvalidInputError, Notice
from service.storage.blobs import Blobs
from service.tables.cells import holds_codes, looks_numeric, to_numbers
from service.tables.roles import as_text
from service.tables.rows import Decimal, Rows, Table, as_columns, column_names, name_key


class StoredRows(TypedDict):
    """What a job or a dataset records of its rows."""

    keys: list[str]
    sizes: list[int]  # the rows of each file
    bytes: int  # in memory, of all files
    columns: list[str]
    named: bool
    decimal: Decimal
    notices: list[Notice]


def record_of(rows: Rows) -> StoredRows:
    """Of rows that are in no file yet."""
    table = rows if isinstance(rows, Table) else None
    return StoredRows(
        keys=[],
        sizes=[len(rows)],
        bytes=int(rows.frame.estimated_size()) if isinstance(rows, Table) else rows.nbytes,
        columns=column_names(rows),
        named=table is not None,
        decimal=table.decimal if table else None,
        notices=list(table.notices) if table else [],
    )


def write_draft(blobs: Blobs, rows: Rows) -> Path:
    with blobs.draft("rows", ".arrow" if isinstance(rows, Table) else ".npy") as draft:
        if isinstance(rows, Table):
            rows.frame.write_ipc(draft, record_batch_size=len(rows))  # whole columns, which NumPy can view
        else:
            with draft.open("wb") as file:  # not np.save, whose error on a full disk has no errno
                np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(rows))
                file.write(rows.data)
        return draft


def _as_numbers(part: pl.Series, decimal: Decimal) -> pl.Series:
    """Text that its own part left open, read as the whole dataset writes numbers."""
    if part.dtype != pl.String or holds_codes(part) or not looks_numeric(part):
        return part
    try:
        return to_numbers(part, decimal)
    except InvalidInputError as error:
        if error.code == "ambiguous_number":
            raise
        return part


def _stack_column(parts: list[pl.Series], decimal: Decimal) -> pl.Series:
    """One part may hold text where the others hold numbers."""
    if len({part.dtype == pl.String for part in parts if part.null_count() < len(part)}) > 1:
        parts = [_as_numbers(part, decimal) for part in parts]
    types = {part.dtype for part in parts if part.null_count() < len(part)}
    if pl.String in types:
        return pl.concat(map(as_text, parts))
    return pl.concat(part.cast(pl.Int64 if types == {pl.Int64} else pl.Float64) for part in parts)


def _stack(frames: Sequence[pl.DataFrame], stored: StoredRows) -> pl.DataFrame:
    """Parts may differ in their columns' order and case."""
    by_key = [{name_key(column.name): column for column in frame} for frame in frames]
    columns = ([part[name_key(name)].alias(name) for part in by_key] for name in stored["columns"])
    return pl.DataFrame([_stack_column(parts, stored["decimal"]) for parts in columns])


def stacked(parts: Sequence[Rows], stored: StoredRows) -> Rows:
    if frames := [part.frame for part in parts if isinstance(part, Table)]:
        frame = frames[0] if len(frames) == 1 else _stack(frames, stored)
        return Table(frame, stored["decimal"], tuple(stored["notices"]))
    return parts[0] if len(parts) == 1 else np.concatenate([as_columns(np.asarray(part)) for part in parts])


def read_file(opened: AbstractContextManager[Path]) -> Rows:
    """A matrix is mapped, not copied."""
    try:
        with opened as path:
            return Table(pl.read_ipc(path)) if path.suffix == ".arrow" else np.asarray(np.load(path, mmap_mode="r"))
    except (FileNotFoundError, ValueError, EOFError, pl.exceptions.PolarsError):
        raise InternalError("rows_damaged", "The stored rows are damaged or missing. Send them again.") from None

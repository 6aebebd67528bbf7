"""Rows on disk, which is how they pass between processes. Numbers are mapped from there, not copied.

A matrix is a .npy file. Polars copies all that it reads, so a table starts as one too, with a row for each of its
complete columns of floats. An Arrow stream of the table follows, in which those columns have the null type.
"""

import errno
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, NotRequired, TypeVar

import numpy as np
import polars as pl
from typing_extensions import TypedDict

from clusterd.core.arrays import Floats
from clusterd.errors import InternalError, InvalidInputError, Notice
from clusterd.storage.blobs import Blobs, DamagedFileError
from clusterd.storage.checksums import matches
from clusterd.tables.cells import holds_codes, looks_numeric, to_numbers
from clusterd.tables.column_types import as_text
from clusterd.tables.lines import Lines
from clusterd.tables.rows import Decimal, Rows, Table, as_columns, column_names, name_key

Content = TypeVar("Content")

SENT_SUFFIX = ".sent"


class Origin(TypedDict, total=False):
    """The file that rows were read from. A dataset keeps it under `key` if it holds more than the typed rows do."""

    lines: Lines
    media_type: str
    options: dict[str, Any]  # that it was read with
    key: str


class StoredRows(TypedDict):
    """What a job or a dataset records of its rows."""

    keys: list[str]
    sizes: list[int]  # the rows of each file
    bytes: int  # in memory, of all files
    columns: list[str]
    named: bool
    decimal: Decimal
    notices: list[Notice]
    checksums: NotRequired[dict[str, str]]  # by key; version 0.1.0 stored none
    id_column: NotRequired[str]  # of rows that were aggregated by it
    origins: NotRequired[dict[str, Origin]]  # by key; version 0.1.0 stored none


def files_of(stored: StoredRows) -> list[str]:
    """Returns the keys of the typed rows' files, and of the files that those were read from."""
    return stored["keys"] + [origin["key"] for origin in stored.get("origins", {}).values() if "key" in origin]


def checksum_for(stored: StoredRows, key: str) -> str | None:
    """Returns the checksum of one of the rows' files, if one was recorded."""
    return stored.get("checksums", {}).get(key)


def parts_of(stored: StoredRows) -> Iterator[StoredRows]:
    """Yields a record for each part."""
    for key, n in zip(stored["keys"], stored["sizes"], strict=True):
        origins = {key: stored["origins"][key]} if key in stored.get("origins", {}) else {}
        part: StoredRows = {**stored, "keys": [key], "sizes": [n], "origins": origins}
        part["checksums"] = {file: checksum for file in files_of(part) if (checksum := checksum_for(stored, file))}
        yield part


def record_of(rows: Rows) -> StoredRows:
    """Returns the record of rows that are in no file yet."""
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


def _write_array(file: BinaryIO, pieces: Iterable[Floats], dtype: np.dtype, shape: tuple[int, ...]) -> None:
    """Not np.save, which takes a whole array, and whose error on a full disk has no errno."""
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    file.writelines(piece.data for piece in pieces)


def _write_table(file: BinaryIO, frame: pl.DataFrame) -> None:
    floats = {column.name: column for column in frame if column.dtype == pl.Float64 and not column.has_nulls()}
    pieces = (chunk.to_numpy() for column in floats.values() for chunk in column.get_chunks())
    _write_array(file, pieces, np.dtype(np.float64), (len(floats), frame.height))
    nulls = pl.repeat(None, frame.height, eager=True)
    pl.DataFrame([nulls.alias(c.name) if c.name in floats else c.rechunk() for c in frame]).write_ipc_stream(file)


def write_draft(blobs: Blobs, rows: Rows) -> Path:
    """Writes the rows to a file that is not in the store yet."""
    with blobs.draft("rows", ".table" if isinstance(rows, Table) else ".npy") as draft, draft.open("wb") as file:
        if isinstance(rows, Table):
            _write_table(file, rows.frame)
        else:
            _write_array(file, [rows], rows.dtype, rows.shape)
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
    """Returns the parts as one table or matrix."""
    if frames := [part.frame for part in parts if isinstance(part, Table)]:
        frame = frames[0] if len(frames) == 1 else _stack(frames, stored)
        # The notices of aggregated rows are about their log, and name options that a fit does not have.
        return Table(frame, stored["decimal"], () if "id_column" in stored else tuple(stored["notices"]))
    return parts[0] if len(parts) == 1 else np.concatenate([as_columns(np.asarray(part)) for part in parts])


def _read_table(path: Path, floats: np.memmap, wanted: Collection[str] | None) -> Table:
    def read(**limits: Any) -> pl.DataFrame:
        with path.open("rb", buffering=0) as file:  # Polars reads on from the descriptor's own position
            file.seek(floats.offset + floats.nbytes)
            return pl.read_ipc_stream(file, **limits)

    if wanted is None:
        frame = read()
        schema = frame.schema
    else:
        schema, keys = read(n_rows=0).schema, set(map(name_key, wanted))
        frame = read(columns=[name for name in schema if name_key(name) in keys])

    mapped = dict(zip((name for name, dtype in schema.items() if dtype == pl.Null), np.asarray(floats), strict=True))
    return Table(pl.DataFrame([pl.Series(c.name, mapped[c.name]) if c.name in mapped else c for c in frame]))


def read_rows(path: Path, wanted: Collection[str] | None = None) -> Rows:
    """Reads a file of typed rows. Of a table it reads only the `wanted` columns, if any are named."""
    numbers = np.load(path, mmap_mode="r")
    return _read_table(path, numbers, wanted) if path.suffix == ".table" else np.asarray(numbers)


def read_checked(
    opened: AbstractContextManager[Path], key: str | None, checksum: str | None, read: Callable[[Path], Content]
) -> Content:
    """Reads a file, after checking it against its checksum if it has one. A draft has neither that nor a key."""
    try:
        with opened as path:
            if checksum is None or matches(path, checksum):
                return read(path)
    except (OSError, ValueError, EOFError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        if getattr(error, "errno", None) not in (None, errno.ENOENT):  # the machine's trouble, not the file's
            raise
    if key is None:
        raise InternalError("rows_damaged", "The server's copy of the rows is damaged or missing. Send them again.")
    detail = f"The stored rows in {key} are damaged or missing. Send them again, or restore that file from a backup."
    raise DamagedFileError("rows_damaged", detail, key)


def read_file(opened: AbstractContextManager[Path], key: str | None = None, checksum: str | None = None) -> Rows:
    """Reads a file of typed rows. One that a caller sent is only checked, and gives no rows."""
    is_sent = key is not None and key.endswith(SENT_SUFFIX)
    return read_checked(opened, key, checksum, (lambda _: np.empty(0)) if is_sent else read_rows)

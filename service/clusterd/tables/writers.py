"""Labelled rows as files, in pieces, so that a large one can be streamed."""

import io
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import numpy as np
import polars as pl

from clusterd.core.arrays import Floats, Indices, Labels
from clusterd.tables.originals import Original
from clusterd.tables.spreadsheet import require_sheet_rows, write_workbook

Array = TypeVar("Array", bound=np.typing.NDArray[Any])
FileFormat = Literal["csv", "npy", "parquet", "xlsx"]
MEDIA_TYPES: dict[FileFormat, str] = {
    "csv": "text/csv; charset=utf-8",
    "npy": "application/x-npy",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}

# In an array, the label of a row that was dropped; everywhere else it is null.
DROPPED = -2
CHUNK_ROWS = 100_000
CHUNK_BYTES = 2**20
_FORMULA = r"^(?:\s*[=+@-]|[\t\r])"
# A dash or a signed amount is no formula. A telephone number is not one either, but would lose its plus.
_AMOUNT = r"^ *(?:-+|[+-] ?\p{Sc}? ?[\d.,][\d.,'’ \u00a0\u202f]*(?:[eE][+-]?\d+|[%\p{Sc}]|\p{L}+)?) *$"
_TELEPHONE = r"^ *\+[\d ]{7,}$"


def among_all(values: Array, kept: Indices | None, n: int) -> Array:
    """Spreads the kept rows' values over all n, with DROPPED, NaN or None for the others."""
    if kept is None:
        return values
    spread = np.full((n, *values.shape[1:]), {"i": DROPPED, "f": np.nan}.get(values.dtype.kind), values.dtype)
    spread[kept] = values
    return cast("Array", spread)


def row_ids(ids: pl.Series) -> pl.Series:
    """Returns whole numbers as integers, whichever way the file held them."""
    whole = ids.dtype == pl.Float64 and (ids == ids.round()).all() and (ids.abs() < 2**53).all()
    return ids.cast(pl.Int64) if whole else ids


def labelled(
    ids: pl.Series | None, labels: Labels, distances: Floats, names: dict[int, str], first_row: int = 0
) -> pl.DataFrame:
    """Returns the columns id, cluster, name and distance. Rows without ids are numbered."""
    clusters = pl.Series(labels).replace(DROPPED, None)
    return pl.DataFrame({"cluster": clusters, "distance": pl.Series(distances, nan_to_null=True)}).select(
        pl.int_range(first_row, first_row + len(labels)).alias("id") if ids is None else ids.alias("id"),
        "cluster",
        (clusters.replace_strict(names, default=None) if names else pl.lit(None)).cast(pl.String).alias("name"),
        "distance",
    )


def _spelled(column: pl.Series) -> pl.Series:
    """Returns lists and records as JSON and bytes as hexadecimal digits, for files whose cells hold neither."""
    if column.dtype.is_nested():
        cells = [cell if cell is None else json.dumps(cell, ensure_ascii=False) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column.bin.encode("hex") if column.dtype == pl.Binary else column


def _as_text(column: pl.Series) -> pl.Series:
    return column.dt.to_string("iso") if column.dtype == pl.Duration else _spelled(column).cast(pl.String)


def _inert(text: pl.Series) -> pl.Series:
    """Puts an apostrophe before each cell that a spreadsheet would run as a formula."""
    suspects = text.str.contains(_FORMULA).arg_true()
    cells = text.gather(suspects)
    formulas = suspects.filter(~cells.str.contains(_AMOUNT) | cells.str.contains(_TELEPHONE))
    return text.clone().scatter(formulas, "'" + text.gather(formulas)) if len(formulas) else text


def _for_csv(column: pl.Series) -> pl.Series:
    is_safe = column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date)
    if column.dtype == pl.Datetime:
        return column.dt.to_string("%F %T%.f%:z" if column.dtype.time_zone else "%F %T%.f")  # type: ignore[attr-defined]
    return column if is_safe else _inert(_as_text(column))


def _csv(parts: Iterable[Original]) -> Iterator[bytes]:
    for at, part in enumerate(parts):
        frame = pl.DataFrame(map(_for_csv, part.frame))
        if not at:
            # Without a byte-order mark, Excel reads UTF-8 in the local code page.
            headers = _inert(pl.Series(part.headers, dtype=pl.String)).replace("", None)
            needs_mark = any(text.str.contains(r"[^\x00-\x7f]").any() for text in (headers, *frame.select(pl.col(str))))
            yield headers.to_frame().transpose().write_csv(include_header=False, include_bom=needs_mark).encode()
        for chunk in frame.iter_slices(CHUNK_ROWS):
            yield chunk.write_csv(include_header=False).encode()


def _npy(parts: Iterable[Original], n: int) -> Iterator[bytes]:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<i4", "fortran_order": False, "shape": (n,)})
    yield header.getvalue()
    for part in parts:
        yield part.frame["cluster"].fill_null(DROPPED).to_numpy().astype("<i4").tobytes()


def _for_parquet(part: Original) -> pl.DataFrame:
    """Returns a column of text as its numbers or dates, if it holds nothing else."""
    frame = part.frame
    return frame.with_columns(
        values.alias(name) for name, values in part.values.items() if values.count() == frame[name].count()
    )


def _write_parquet(path: Path, parts: Iterable[Original]) -> None:
    """Goes through files, so that only one part is in memory at a time."""
    pieces = []
    types: dict[str, set[pl.DataType]] = {}
    for at, frame in enumerate(map(_for_parquet, parts)):
        frame.write_ipc(piece := path.with_name(str(at)))
        pieces.append(pl.scan_ipc(piece))
        for column in frame:
            types.setdefault(column.name, set()).add(column.dtype)

    # Parts that came in different formats can disagree on a column's type, and text then holds them all.
    mixed = [name for name, found in types.items() if len(found) > 1 and not all(one.is_numeric() for one in found)]
    as_text = [pl.nth(list(types).index(name)).map_batches(_as_text, pl.String) for name in mixed]
    pl.concat([piece.with_columns(as_text) for piece in pieces], how="vertical_relaxed").sink_parquet(path)


def _sheet_rows(part: Original) -> Iterator[tuple[Any, ...]]:
    def cells(column: pl.Series, some: slice) -> list[Any]:
        if column.dtype == pl.Float32:  # 0.1, and not the 0.10000000149 that it widens to
            return column[some].cast(pl.String).cast(pl.Float64).to_list()
        spelled = _spelled(column[some]).to_list()
        if column.name not in part.values:
            return spelled
        values = part.values[column.name][some].to_list()
        return [text if value is None else value for value, text in zip(values, spelled, strict=True)]

    step = CHUNK_ROWS // part.frame.width + 1
    for start in range(0, part.frame.height, step):
        yield from zip(*(cells(column, slice(start, start + step)) for column in part.frame), strict=True)


def _write_xlsx(path: Path, parts: Iterator[Original]) -> None:
    first = next(parts)
    write_workbook(path, list(first.headers), chain.from_iterable(map(_sheet_rows, chain([first], parts))))


def _through_file(write: Callable[[Path, Iterator[Original]], None], parts: Iterator[Original]) -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "whole"), parts)
        with path.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def as_file(frames: Iterable[pl.DataFrame | Original], n: int, file_format: FileFormat) -> Iterator[bytes]:
    """Returns the pieces of a file that holds these frames, which have n rows together. npy has the clusters alone."""
    parts = (frame if isinstance(frame, Original) else Original(frame, frame.columns) for frame in frames)
    if file_format == "npy":
        return _npy(parts, n)
    if file_format == "xlsx":
        require_sheet_rows(n)
        return _through_file(_write_xlsx, parts)
    return _csv(parts) if file_format == "csv" else _through_file(_write_parquet, parts)

"""Labelled rows as files, in pieces, so that a large one can be streamed."""

import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import numpy as np
import polars as pl

from clusterd.core.arrays import Floats, Indices, Labels

Array = TypeVar("Array", bound=np.typing.NDArray[Any])
FileFormat = Literal["csv", "npy", "parquet"]
MEDIA_TYPES: dict[FileFormat, str] = {
    "csv": "text/csv; charset=utf-8",
    "npy": "application/x-npy",
    "parquet": "application/vnd.apache.parquet",
}

# In an array, the label of a row that was dropped; everywhere else it is null.
DROPPED = -2
CHUNK_ROWS = 100_000
CHUNK_BYTES = 2**20
_FORMULA = r"^(\s*[=+@-]|[\t\r])"


def among_all(values: Array, kept: Indices | None, n: int) -> Array:
    """Values of the kept rows, spread over all n: DROPPED, NaN or None for the others."""
    if kept is None:
        return values
    spread = np.full((n, *values.shape[1:]), {"i": DROPPED, "f": np.nan}.get(values.dtype.kind), values.dtype)
    spread[kept] = values
    return cast("Array", spread)


def row_ids(ids: pl.Series) -> pl.Series:
    """Whole numbers as integers, whichever way the file held them."""
    whole = ids.dtype == pl.Float64 and (ids == ids.round()).all() and (ids.abs() < 2**53).all()
    return ids.cast(pl.Int64) if whole else ids


def labelled(
    ids: pl.Series | None, labels: Labels, distances: Floats, names: dict[int, str], first_row: int = 0
) -> pl.DataFrame:
    """Columns id, cluster, name and distance. Rows without ids are numbered."""
    clusters = pl.Series(labels).replace(DROPPED, None)
    return pl.DataFrame({"cluster": clusters, "distance": pl.Series(distances, nan_to_null=True)}).select(
        pl.int_range(first_row, first_row + len(labels)).alias("id") if ids is None else ids.alias("id"),
        "cluster",
        (clusters.replace_strict(names, default=None) if names else pl.lit(None)).cast(pl.String).alias("name"),
        "distance",
    )


def _csv_header(frame: pl.DataFrame) -> bytes:
    """Without a byte-order mark, Excel reads UTF-8 in the local code page."""
    texts = [pl.Series(frame.columns), *frame.select(pl.col(pl.String))]
    needs_mark = any(text.str.contains(r"[^\x00-\x7f]").any() for text in texts)
    return frame.clear().rename(lambda name: re.sub(_FORMULA, r"'\1", name)).write_csv(include_bom=needs_mark).encode()


def _csv(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    # A spreadsheet runs a cell that starts like a formula; after an apostrophe it stays text.
    as_text = pl.col(pl.String).str.replace(_FORMULA, "'$1")
    for at, frame in enumerate(frames):
        if not at:
            yield _csv_header(frame)
        for chunk in frame.iter_slices(CHUNK_ROWS):
            yield chunk.with_columns(as_text).write_csv(include_header=False).encode()


def _npy(frames: Iterable[pl.DataFrame], n: int) -> Iterator[bytes]:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<i4", "fortran_order": False, "shape": (n,)})
    yield header.getvalue()
    for frame in frames:
        yield frame["cluster"].fill_null(DROPPED).to_numpy().astype("<i4").tobytes()


def _parquet(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Through files, so that only one frame is in memory at a time."""
    with tempfile.TemporaryDirectory() as folder:
        pieces = []
        for at, frame in enumerate(frames):
            frame.write_ipc(piece := Path(folder, str(at)))
            pieces.append(pl.scan_ipc(piece))
        pl.concat(pieces, how="vertical_relaxed").sink_parquet(whole := Path(folder, "whole"))
        with whole.open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def as_file(frames: Iterable[pl.DataFrame], n: int, file_format: FileFormat) -> Iterator[bytes]:
    """The frames hold n rows together. npy holds the clusters alone."""
    if file_format == "npy":
        return _npy(frames, n)
    return _csv(frames) if file_format == "csv" else _parquet(frames)

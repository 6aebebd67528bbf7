"""Rows and options as a form: a binary file, with the options in fields beside it."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from service.client.results import Dataset, Model

# An array, a pandas or Polars frame, a path, a file's bytes, lists or records, or a Dataset.
Rows = Any


def _plain(value: Any) -> Any:
    """For what `json` does not know: arrays, series and NumPy's numbers."""
    return value.to_list() if hasattr(value, "to_list") else value.tolist()


def _from_pandas(frame: Any) -> Any:
    """Column by column, which needs no PyArrow. An index that says more than the rows' order becomes their ids."""
    import polars as pl

    def converted(name: str, values: Any) -> pl.Series:
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
            return pl.Series(name, values.to_numpy())
        return pl.Series(
            name, [None if gap else str(cell) for cell, gap in zip(values, values.isna(), strict=True)], pl.String
        )

    has_ids = type(frame.index).__name__ != "RangeIndex"
    ids = [converted("(index)", frame.index.to_flat_index())] if has_ids else []
    return pl.DataFrame([*ids, *(converted(str(name), values) for name, values in frame.items())])


def _in_memory(rows: Rows) -> IO[bytes]:
    buffer = io.BytesIO()
    rows = rows.to_frame() if hasattr(rows, "to_frame") else rows
    if isinstance(rows, bytes):
        return io.BytesIO(rows)
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "fiu":
        np.save(buffer, rows)
    elif hasattr(rows, "write_ipc") or hasattr(rows, "iloc"):
        (rows if hasattr(rows, "write_ipc") else _from_pandas(rows)).write_ipc(buffer)
    else:
        buffer.write(json.dumps({"data": rows}, default=_plain).encode())
    return buffer


@contextmanager
def request_of(rows: Rows, options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Arguments for httpx, which reads the file from its start at every attempt."""
    given = {
        name: value.id if isinstance(value, Model) else value for name, value in options.items() if value is not None
    }
    fields = {
        name: value if isinstance(value, str) else json.dumps(value, default=_plain) for name, value in given.items()
    }
    if isinstance(rows, Dataset):
        yield {"files": {name: (None, value) for name, value in (fields | {"dataset_id": rows.id}).items()}}
    else:
        with open(rows, "rb") if isinstance(rows, str | os.PathLike) else _in_memory(rows) as file:
            yield {"data": fields, "files": {"file": ("rows", file)}}

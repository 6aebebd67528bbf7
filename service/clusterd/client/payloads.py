"""Rows and options as a form: a binary file, with the options in fields beside it."""

import io
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from clusterd.client.results import Dataset, Model
from clusterd.client.values import as_json, is_pandas, is_sparse

# A dense or sparse array, a pandas or Polars frame or series, a path, a file's bytes, lists or records, or a Dataset.
Rows = Any
# A server's default limit for a body.
MOST_DENSE_BYTES = 2**31


def _dense(matrix: Any) -> Any:
    """Fills in a sparse matrix, unless that would use up the caller's memory only to be refused."""
    if (size := math.prod(matrix.shape) * matrix.dtype.itemsize) > MOST_DENSE_BYTES:
        raise ValueError(
            f"clusterd clusters dense rows, and this sparse matrix of shape {matrix.shape} would take "
            f"{size / 2**30:,.1f} GiB. Reduce its columns first, as TruncatedSVD does, or upload it in parts."
        )
    return matrix.toarray()


def _gathered(rows: Rows) -> Rows:
    """Turns rows that come one by one into a matrix or into records, where that loses nothing."""
    if isinstance(rows, np.ndarray) and rows.dtype == object and rows.ndim == 1:
        rows = rows.tolist()
    if not isinstance(rows, list | tuple) or not rows:
        return rows
    if all(is_pandas(row, "Series") and row.index.inferred_type == "string" for row in rows):
        return [dict(row.items()) for row in rows]
    if all(type(row) is np.ndarray and row.dtype.kind in "fiub" and row.shape == rows[0].shape for row in rows):
        return np.stack(rows)
    return rows


def _in_memory(rows: Rows, expected: Sequence[str] | None) -> IO[bytes]:
    if isinstance(rows, bytes):
        return io.BytesIO(rows)

    rows = _gathered(rows.to_frame() if is_pandas(rows, "Index") else rows)
    rows = _dense(rows) if is_sparse(rows) else rows
    is_matrix = isinstance(rows, np.ndarray)

    buffer = io.BytesIO()
    if is_matrix and rows.dtype.kind in "fiub":
        numbers = rows.astype(np.float64).filled(np.nan) if hasattr(rows, "mask") else rows
        np.save(buffer, numbers.view(np.uint8) if numbers.dtype == bool else numbers)
    elif any(hasattr(rows, name) for name in ("write_ipc", "to_frame", "iloc")) or (is_matrix and rows.dtype.names):
        from clusterd.client.frames import as_frame  # only tables need Polars

        as_frame(rows, expected).write_ipc(buffer)
    else:
        buffer.write(as_json({"data": rows}).encode())
    return buffer


def _field(name: str, value: Any) -> str:
    if isinstance(value, Model):
        return value.id
    if name == "feature_weights" and is_pandas(value, "Series") and value.index.inferred_type == "string":
        value = dict(value.items())  # a list would go by position
    return value if isinstance(value, str) else as_json(value)


@contextmanager
def request_of(
    rows: Rows, options: Mapping[str, Any], expected: Sequence[str] | None = None
) -> Iterator[dict[str, Any]]:
    """Arguments for httpx, which reads the file from its start at every attempt.

    `expected` names the columns of the model or dataset that the rows are for.
    """
    fields = {name: _field(name, value) for name, value in options.items() if value is not None}
    if isinstance(rows, Dataset):
        yield {"files": {name: (None, value) for name, value in (fields | {"dataset_id": rows.id}).items()}}
    else:
        with open(rows, "rb") if isinstance(rows, str | os.PathLike) else _in_memory(rows, expected) as file:
            yield {"data": fields, "files": {"file": ("rows", file)}}

"""pandas and Polars data as a Polars frame in which numbers are numbers and arrays are arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from clusterd.client.values import INDEX, as_json, is_array, is_pandas, is_sparse, scalar


def _vector(cell: Any) -> np.ndarray | None:
    """Gives an array's entries, if they are numbers. One of shape (1, d) is a vector too."""
    entries = cell.toarray() if is_sparse(cell) else cell
    if isinstance(entries, list | tuple) and any(map(is_array, entries[:1])) and len(entries) > 1:
        return None
    vector = np.asanyarray(entries)
    if vector.size and vector.size != max(vector.shape):
        return None
    if vector.dtype == object:
        vector = np.array([np.nan if entry is None else entry for entry in map(scalar, vector.ravel())])
    if vector.dtype.kind not in "fiub":
        return None
    return np.asarray(np.ma.filled(vector.astype(np.result_type(vector, np.float32), copy=False), np.nan)).ravel()


def _arrays(name: str, cells: list[Any]) -> pl.Series | None:
    """Makes a column of arrays, unless they hold something other than numbers."""
    vectors = {at: _vector(cell) for at, cell in enumerate(cells) if is_array(cell)}
    numeric = {at: vector for at, vector in vectors.items() if vector is not None}
    if len(numeric) < len(vectors) or not any(map(len, numeric.values())):
        return None

    width = len(next(iter(numeric.values())))
    for at, cell in enumerate(cells):
        if cell is not None and (at not in numeric or len(numeric[at]) != width):
            holds = f"{len(numeric[at])} numbers" if at in numeric else f"a {type(cell).__name__}"
            raise ValueError(
                f"Column {name!r} holds arrays of {width} numbers, but row {at} holds {holds} (rows count from 0). "
                "Correct that cell, set it to None, or leave the column out."
            )

    column = pl.Series(name, np.stack(list(numeric.values())))
    places = {at: place for place, at in enumerate(numeric)}
    return column if len(numeric) == len(cells) else column.gather(pl.Series(map(places.get, range(len(cells)))))


def _text(cell: Any) -> str:
    """Writes containers as JSON, because `str` abbreviates the arrays in them."""
    return as_json(cell) if is_array(cell) or isinstance(cell, Mapping) else str(cell)


def _from_cells(name: str, values: Any) -> pl.Series:
    """Makes a column of Python objects, in the one type that holds them all."""
    cells = list(map(scalar, values))
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(name, cells, pl.String)
    if kinds == {bool}:
        return pl.Series(name, cells, pl.Boolean)
    if kinds <= {int, float}:
        exact = 2**63 if kinds == {int} else 2**53
        if all(abs(cell) < exact for cell in cells if type(cell) is int):  # longer ones go as their digits
            return pl.Series(name, cells, pl.Int64 if kinds == {int} else pl.Float64, strict=False)
    elif any(map(is_array, cells)) and (arrays := _arrays(name, cells)) is not None:
        return arrays
    return pl.Series(name, [None if cell is None else _text(cell) for cell in cells], pl.String)


def _column(name: str, values: Any) -> pl.Series:
    """Converts a pandas or NumPy column, which this way needs no PyArrow."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub" and not np.ma.isMaskedArray(values):
        numbers = np.asarray(values)
        wanted = np.float64 if numbers.itemsize > 8 else numbers.dtype.newbyteorder("=")
        return pl.Series(name, numbers.astype(wanted, copy=False))
    return _from_cells(name, values.tolist() if is_pandas(values, "Series", "Index") else values)


def _ids(index: Any) -> list[pl.Series]:
    """An index that says more than the rows' order becomes their ids."""
    if is_pandas(index, "RangeIndex") and index.name is None:
        return []
    if is_pandas(index, "MultiIndex"):
        return [pl.Series(INDEX, list(map(str, index.tolist())), pl.String)]
    return [_column(INDEX, index)]


def _is_row(series: Any, expected: Sequence[str] | None) -> bool:
    """Tells `frame.iloc[0]` from `frame["x"]`. Both are a Series, so what is expected decides."""
    if expected is None:  # only a row has both numbers and text, each under a name
        kinds = {type(scalar(cell)) for cell in series} if series.dtype == object else set()
        is_labelled = series.index.inferred_type == "string" and not isinstance(series.name, str)
        return is_labelled and str in kinds and not kinds.isdisjoint({int, float})

    names = {name.casefold() for name in expected if name != INDEX}

    def is_expected(label: object) -> bool:
        name = " ".join(str(label).split()).casefold()
        return name in names or f"{name}_0" in names  # an array's entries are numbered

    holds_arrays = series.dtype == object and any(map(is_array, series))
    if len(names) > 1 and not holds_arrays:
        return True  # no single column would do
    return not is_expected(series.name) and any(map(is_expected, series.index))


def _from_series(series: Any, expected: Sequence[str] | None) -> pl.DataFrame:
    if not _is_row(series, expected):
        return as_frame(series.to_frame())
    ids = _ids(series.to_frame().columns) if expected and INDEX in expected and series.name is not None else []
    return pl.DataFrame([*ids, *(_from_cells(str(name), [cell]) for name, cell in series.items())])


def as_frame(rows: Any, expected: Sequence[str] | None = None) -> pl.DataFrame:
    """Converts a frame or a series of either library, or an array with named fields."""
    if isinstance(rows, np.ndarray):
        return pl.DataFrame([_column(name, rows[name]) for name in rows.dtype.names or ()])
    if is_pandas(rows, "Series"):
        return _from_series(rows, expected)
    if isinstance(rows, pl.Series):
        return as_frame(rows.to_frame(rows.name or "0"))  # a column without a name would be taken for ids
    if isinstance(rows, pl.DataFrame):
        return rows.with_columns(_from_cells(column.name, column) for column in rows if column.dtype == pl.Object)
    return pl.DataFrame([*_ids(rows.index), *(_column(str(name), values) for name, values in rows.items())])

"""A table's features as a matrix of plain numbers, with missing cells filled, dropped or refused."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from clusterd.core.arrays import Doubles, Floats, Indices, Mask
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, Notice, listed, notice, quoted
from clusterd.preprocess.encoders.base import Cells, Encoder
from clusterd.tables.rows import Table, name_key, place

Missing = Literal["impute", "drop", "error"]


def spans_of(features: Sequence[Encoder]) -> list[slice]:
    """Returns each feature's columns in the encoded matrix."""
    return [slice(*ends) for ends in pairwise(accumulate((feature.width for feature in features), initial=0))]


def _counted(missing_masks: dict[str, Mask]) -> str:
    shown = ", ".join(f"{np.count_nonzero(rows)} in {quoted(name)}" for name, rows in list(missing_masks.items())[:8])
    return shown if len(missing_masks) <= 8 else f"{shown}, and more in {len(missing_masks) - 8} other columns"


def matrix_of(features: Sequence[Encoder], cells: Sequence[Cells], run: Run) -> Doubles:
    """Returns the encoded columns of cells that these features have read, side by side."""
    n, width = len(cells[0].values), sum(feature.width for feature in features)
    run.require(16 * n * width)
    matrix = np.empty((n, width))

    def fill(chunk: slice) -> None:
        columns = [feature.transform(values[chunk]) for feature, (values, _) in zip(features, cells, strict=True)]
        matrix[chunk] = np.concatenate(columns).T

    run.in_chunks(fill, n, width, fewest_rows=256)
    return matrix


class Encoded(NamedTuple):
    """Rows as numbers in the caller's units."""

    matrix: Floats
    kept: Indices | None = None  # the rows that the matrix holds, if some were dropped
    notices: Sequence[Notice] = ()
    filled: Mapping[int, Mask] = MappingProxyType({})  # by a feature's first column, the rows that lack it


def _columns(table: Table, features: Sequence[Encoder]) -> list[pl.Series]:
    by_key = {name_key(column.name): column for column in table.frame}
    if absent := [feature.name for feature in features if name_key(feature.name) not in by_key]:
        raise InvalidInputError(
            "missing_feature",
            f"The model needs {listed(absent)}, which these rows lack. "
            f"Their columns are {listed(table.frame.columns)}.",
        )
    return [by_key[name_key(feature.name)] for feature in features]


def _refusal(missing_masks: dict[str, Mask], *, fitting: bool) -> InvalidInputError:
    row, name = min((int(rows.argmax()), name) for name, rows in missing_masks.items())
    detail = f"Missing value at {place(row, name)}. Fill it in"
    if fitting:
        return InvalidInputError("missing_value", f"{detail}, or set missing to impute or drop.", "missing")
    return InvalidInputError("missing_value", f"{detail}, or fit a model that imputes or drops such cells.")


def _missing_masks(features: Sequence[Encoder], cells: Sequence[Cells]) -> dict[str, Mask]:
    return {feature.name: one.missing for feature, one in zip(features, cells, strict=True) if one.missing.any()}


def _only(kept: Indices, cells: Sequence[Cells]) -> list[Cells]:
    return [Cells(values[kept], is_missing[kept]) for values, is_missing in cells]


def encode(
    table: Table,
    features: Sequence[Encoder],
    markers: Sequence[str],
    missing: Missing,
    run: Run,
    *,
    skips_missing: bool,
    fitting: bool = False,
) -> Encoded:
    """Encodes the rows that can be placed. Only when `fitting` do messages advise the option `missing`."""
    columns = _columns(table, features)
    pairs = list(zip(features, columns, strict=True))
    cells = run.for_rows(len(table)).map(lambda pair: pair[0].read(pair[1], markers, table.decimal), pairs)
    notices = list(table.notices)
    for (feature, column), read in zip(pairs, cells, strict=True):
        notices += feature.notices(column, read)
    if not (missing_masks := _missing_masks(features, cells)):
        return Encoded(matrix_of(features, cells, run), None, notices)
    if missing == "error":
        raise _refusal(missing_masks, fitting=fitting)

    option = "missing" if fitting else None
    if missing == "drop":
        kept = np.flatnonzero(~np.logical_or.reduce(list(missing_masks.values())))
        message = f"Dropped {len(table) - len(kept)} row(s) with missing cells ({_counted(missing_masks)})"
        notices.append(notice("rows_dropped", f"{message}; their label is null.", option))
        return Encoded(matrix_of(features, _only(kept, cells), run), kept, notices)

    # A row that is made up of fills alone would join whichever cluster holds the medians.
    with_values = None
    if len(missing_masks) == len(features) and (is_empty := np.logical_and.reduce(list(missing_masks.values()))).any():
        message = f"{np.count_nonzero(is_empty)} row(s) have no value in any feature; their label is null."
        notices.append(notice("empty_rows", message))
        with_values = np.flatnonzero(~is_empty)
        cells = _only(with_values, cells)
        missing_masks = _missing_masks(features, cells)

    if missing_masks:
        total = sum(map(np.count_nonzero, missing_masks.values()))
        treatment = f"Filled {total} missing cell(s) with the median, or a level of their own"
        if skips_missing:
            treatment = f"Rows with {total} missing cell(s) in all are judged by the cells that they have"
        notices.append(notice("imputed", f"{treatment}: {_counted(missing_masks)}.", option))
    spans = zip(features, spans_of(features), strict=True)
    filled = {
        span.start: missing_masks[feature.name]
        for feature, span in spans
        if feature.name in missing_masks and (feature.is_quantity or skips_missing)
    }
    return Encoded(matrix_of(features, cells, run), with_values, notices, filled)

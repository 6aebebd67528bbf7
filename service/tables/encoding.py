"""A table's features as a matrix of plain numbers: gaps filled, and a 0/1 column for each level of a category."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from service.core.arrays import Doubles, Floats, Indices, Mask
from service.core.run import Run
from service.errors import InvalidInputError, Notice, listed, notice, quoted
from service.tables.cells import is_number, to_numbers, without
from service.tables.roles import MISSING_LEVEL, as_text, count_levels, distinct_cells, level_keys
from service.tables.rows import MAX_VALUE, Decimal, Table, bad_number, name_key, place

Missing = Literal["impute", "drop", "error"]
TRUTH_VALUES = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Feature:
    """A number, or with `levels` a category."""

    name: str
    levels: list[str] | None = None  # as people spelled them, commonest first
    fill: float = 0.0  # stands in for a missing number
    codes: list[float] = field(default_factory=list)  # numbers that mean "missing"

    @property
    def width(self) -> int:
        return len(self.levels) if self.levels else 1

    @property
    def column_levels(self) -> Sequence[str | None]:
        """What each of its encoded columns stands for; None is the number itself."""
        return self.levels if self.levels else (None,)


def spans_of(features: Sequence[Feature]) -> list[slice]:
    """Each feature's columns in the encoded matrix."""
    return [slice(*ends) for ends in pairwise(accumulate((feature.width for feature in features), initial=0))]


class Cells(NamedTuple):
    """One feature's values: numbers, or positions among its levels, -1 for an unseen one."""

    values: Doubles | Indices
    missing: Mask


def read_numbers(column: pl.Series, markers: Sequence[str], decimal: Decimal) -> Doubles:
    """NaN where a cell is missing."""
    if column.dtype == pl.String:
        column = without(column, markers)
        if str(column.drop_nulls().first()).lower() in TRUTH_VALUES:
            keys = column.str.to_lowercase()
            column = keys.replace(TRUTH_VALUES) if keys.is_in(list(TRUTH_VALUES)).all() else column
        column = to_numbers(column, decimal)
    values: Doubles = column.cast(pl.Float64).to_numpy()
    if not np.vdot(values, values) < MAX_VALUE**2 and (too_large := np.abs(values) > MAX_VALUE).any():
        row = int(too_large.argmax())
        raise bad_number(values[row], place(row, column.name))
    return values


def without_codes(values: Doubles, codes: Sequence[float]) -> Doubles:
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def read_levels(column: pl.Series, markers: Sequence[str]) -> list[str]:
    """Each level in its commonest spelling, by falling count; a missing cell is a level too."""
    counted = count_levels(column, markers).select("key", "level").rows()
    return list(dict.fromkeys(MISSING_LEVEL if key in (None, MISSING_LEVEL) else level for key, level in counted))


def _as_numbers(levels: list[str], decimal: Decimal) -> dict[str, int]:
    """Levels such as 007, 10% and true, under the keys that they have in a file that holds them as numbers."""
    positions: dict[str, int] = {}
    spelled = pl.Series(levels).str.to_lowercase().replace(TRUTH_VALUES)
    for at in is_number(spelled).arg_true():
        with suppress(InvalidInputError):
            positions.setdefault(as_text(to_numbers(spelled[at : at + 1], decimal))[0], at)
    return positions


def read_cells(feature: Feature, column: pl.Series, markers: Sequence[str], decimal: Decimal) -> Cells:
    if feature.levels is None:
        values = without_codes(read_numbers(column, markers, decimal), feature.codes)
        missing = np.isnan(values)
        return Cells(np.where(missing, feature.fill, values) if missing.any() else values, missing)
    positions = {name_key(level): at for at, level in enumerate(feature.levels)}
    if column.dtype != pl.String:
        positions = _as_numbers(feature.levels, decimal) | positions
    spellings, places = distinct_cells(column)
    keys = without(level_keys(spellings), markers)
    found = np.array([positions.get(MISSING_LEVEL if key is None else key, -1) for key in keys], np.intp)
    return Cells(found[places], keys.is_null().to_numpy()[places])


def _counted(counts: dict[str, int]) -> str:
    shown = ", ".join(f"{count} in {quoted(name)}" for name, count in list(counts.items())[:8])
    return shown if len(counts) <= 8 else f"{shown}, and more in {len(counts) - 8} other columns"


def _matrix(features: Sequence[Feature], cells: Sequence[Cells], run: Run) -> Doubles:
    n, width = len(cells[0].values), sum(feature.width for feature in features)
    run.require(16 * n * width)
    matrix = np.empty((n, width))

    def fill(chunk: slice) -> None:
        columns = [
            values[chunk] == np.arange(feature.width)[:, None] if feature.levels else values[None, chunk]
            for feature, (values, _) in zip(features, cells, strict=True)
        ]
        matrix[chunk] = np.concatenate(columns).T

    run.in_chunks(fill, n, width, fewest_rows=256)
    return matrix


class Encoded(NamedTuple):
    matrix: Floats
    kept: Indices | None = None  # the rows that the matrix holds, if some were dropped
    notices: Sequence[Notice] = ()
    filled: Mapping[int, Mask] = MappingProxyType({})  # for a column of the matrix, the rows whose number is made up


def _columns(table: Table, features: Sequence[Feature]) -> list[pl.Series]:
    by_key = {name_key(column.name): column for column in table.frame}
    if absent := [feature.name for feature in features if name_key(feature.name) not in by_key]:
        raise InvalidInputError(
            "missing_feature",
            f"The model needs {listed(absent)}, which these rows lack. "
            f"Their columns are {listed(table.frame.columns)}.",
        )
    return [by_key[name_key(feature.name)] for feature in features]


def _unseen_levels(features: Sequence[Feature], columns: list[pl.Series], cells: list[Cells]) -> Iterator[Notice]:
    for feature, column, (values, is_missing) in zip(features, columns, cells, strict=True):
        if feature.levels and (unseen := (values < 0) & ~is_missing).any():
            levels = as_text(column).filter(unseen).unique(maintain_order=True).to_list()
            yield notice(
                "unseen_level",
                f"{unseen.sum()} row(s) have a level of {quoted(feature.name)} that the model has not seen "
                f"({listed(levels, 3)}), and count as none of its levels.",
            )


def encode(table: Table, features: Sequence[Feature], markers: Sequence[str], missing: Missing, run: Run) -> Encoded:
    columns = _columns(table, features)
    pairs = list(zip(features, columns, strict=True))
    cells = run.for_rows(len(table)).map(lambda pair: read_cells(*pair, markers, table.decimal), pairs)
    notices = [*table.notices, *_unseen_levels(features, columns, cells)]
    gaps = {feature.name: one.missing for feature, one in zip(features, cells, strict=True) if one.missing.any()}
    if not gaps:
        return Encoded(_matrix(features, cells, run), None, notices)
    if missing == "error":
        row, name = min((int(rows.argmax()), name) for name, rows in gaps.items())
        detail = f"Missing value at {place(row, name)}. Fill it in, or set missing to impute or drop."
        raise InvalidInputError("missing_value", detail)
    counts = {name: int(np.count_nonzero(rows)) for name, rows in gaps.items()}
    if missing == "drop":
        kept = np.flatnonzero(~np.logical_or.reduce(list(gaps.values())))
        message = f"Dropped {len(table) - len(kept)} row(s) with missing cells ({_counted(counts)})"
        notices.append(notice("rows_dropped", f"{message}; their label is null."))
        cells = [Cells(values[kept], is_missing[kept]) for values, is_missing in cells]
        return Encoded(_matrix(features, cells, run), kept, notices)
    message = f"Filled {sum(counts.values())} missing cell(s) with the median, or a level of their own"
    notices.append(notice("imputed", f"{message}: {_counted(counts)}."))
    spans = zip(features, spans_of(features), strict=True)
    filled = {span.start: gaps[feature.name] for feature, span in spans if feature.name in gaps and not feature.levels}
    return Encoded(_matrix(features, cells, run), None, notices, filled)

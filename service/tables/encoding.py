"""A table's features as a matrix of plain numbers: gaps filled, and a 0/1 column for each level of a category."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from service.core.arrays import Doubles, Floats, Indices
from service.core.run import Run, blocks
from service.errors import InvalidInputError, Notice, listed, notice, quoted
from service.tables.cells import to_numbers, without
from service.tables.roles import as_text, level_keys
from service.tables.rows import MAX_VALUE, DecimalMark, Table, bad_number, name_key, place

Missing = Literal["impute", "drop", "error"]
MISSING_LEVEL = "missing"
CHUNK_CELLS = 2**16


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


class Cells(NamedTuple):
    """One feature's values: numbers, or positions among its levels, -1 for an unseen one."""

    values: Doubles | Indices
    missing: np.typing.NDArray[np.bool_]


def read_numbers(column: pl.Series, markers: Sequence[str], decimal: DecimalMark | None) -> Doubles:
    """NaN where a cell is missing."""
    if column.dtype == pl.String:
        column = to_numbers(without(column, markers), decimal)
    values: Doubles = column.cast(pl.Float64).to_numpy()
    if np.fmax.reduce(values) > MAX_VALUE or np.fmin.reduce(values) < -MAX_VALUE:
        row = int(np.argmax(np.abs(values) > MAX_VALUE))
        raise bad_number(values[row], place(row, column.name))
    return values


def without_codes(values: Doubles, codes: Sequence[float]) -> Doubles:
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def read_levels(column: pl.Series, markers: Sequence[str]) -> list[str]:
    """Each level in its commonest spelling, by falling count; a missing cell is a level too."""
    spelled = as_text(column).alias("level").value_counts(name="len")
    spelled = spelled.with_columns(key=without(level_keys(spelled["level"]), markers))
    spelled = spelled.with_columns(
        pl.col("key").fill_null(MISSING_LEVEL),
        level=pl.when(pl.col("key").is_null()).then(pl.lit(MISSING_LEVEL)).otherwise("level"),
    )
    counts = spelled.sort("len", "level", descending=[True, False])
    levels = counts.group_by("key", maintain_order=True).agg(pl.col("level").first(), pl.col("len").sum())
    return levels.sort("len", "key", descending=[True, False])["level"].to_list()


def read_cells(feature: Feature, column: pl.Series, markers: Sequence[str], decimal: DecimalMark | None) -> Cells:
    if feature.levels is None:
        values = without_codes(read_numbers(column, markers, decimal), feature.codes)
        missing = np.isnan(values)
        return Cells(np.where(missing, feature.fill, values) if missing.any() else values, missing)
    keys = without(level_keys(column), markers)
    positions = {name_key(level): at for at, level in enumerate(feature.levels)}
    if column.dtype != pl.String:  # a code such as 007 that this file holds as a number
        positions = {key.lstrip("0") or "0": at for key, at in positions.items()} | positions
    found = keys.fill_null(MISSING_LEVEL).replace_strict(positions, default=-1, return_dtype=pl.Int64)
    return Cells(found.to_numpy(), keys.is_null().to_numpy())


def _counted(counts: dict[str, int]) -> str:
    shown = ", ".join(f"{count} in {quoted(name)}" for name, count in list(counts.items())[:8])
    return shown if len(counts) <= 8 else f"{shown}, and more in {len(counts) - 8} other columns"


def _matrix(features: Sequence[Feature], cells: Sequence[Cells], run: Run) -> Doubles:
    starts = np.cumsum([0, *(feature.width for feature in features)])
    run.require(16 * len(cells[0].values) * starts[-1])
    matrix = np.empty((len(cells[0].values), starts[-1]))
    step = max(256, CHUNK_CELLS // starts[-1])

    def fill(block: slice) -> None:
        for first in range(block.start, block.stop, step):
            chunk = slice(first, min(first + step, block.stop))
            columns = [
                values[chunk] == np.arange(f.width)[:, None] if f.levels else values[None, chunk]
                for f, (values, _) in zip(features, cells, strict=True)
            ]
            matrix[chunk] = np.concatenate(columns).T

    run.map(fill, blocks(len(matrix), 100 * starts[-1]))
    return matrix


class Encoded(NamedTuple):
    matrix: Floats
    kept: Indices | None  # the rows that the matrix holds, if some were dropped
    notices: list[Notice]


def encode(
    table: Table,
    features: Sequence[Feature],
    markers: Sequence[str],
    missing: Missing,
    decimal: DecimalMark | None,
    run: Run,
) -> Encoded:
    by_key = {name_key(column.name): column for column in table.frame}
    if absent := [feature.name for feature in features if name_key(feature.name) not in by_key]:
        raise InvalidInputError(
            "missing_feature",
            f"The model needs {listed(absent)}, which these rows lack. "
            f"Their columns are {listed(table.frame.columns)}.",
        )
    columns = [by_key[name_key(feature.name)] for feature in features]
    cells = [read_cells(feature, column, markers, decimal) for feature, column in zip(features, columns, strict=True)]
    gaps = {f.name: int(count) for f, c in zip(features, cells, strict=True) if (count := np.count_nonzero(c.missing))}
    notices, kept = [], None
    if gaps and missing == "error":
        row, name = min(
            (int(c.missing.argmax()), f.name) for f, c in zip(features, cells, strict=True) if f.name in gaps
        )
        raise InvalidInputError(
            "missing_value", f"Missing value at {place(row, name)}. Fill it in, or set missing to impute or drop."
        )
    for feature, column, (values, is_missing) in zip(features, columns, cells, strict=True):
        if feature.levels and (unseen := (values < 0) & ~is_missing).any():
            levels = as_text(column).filter(unseen).unique(maintain_order=True).to_list()
            message = (
                f"{unseen.sum()} row(s) have a level of {quoted(feature.name)} that the model has not seen "
                f"({listed(levels, 3)}), and count as none of its levels."
            )
            notices.append(notice("unseen_level", message))
    if gaps and missing == "drop":
        kept = np.flatnonzero(~np.logical_or.reduce([c.missing for c in cells]))
        cells = [Cells(c.values[kept], c.missing[kept]) for c in cells]
        notices.append(
            notice(
                "rows_dropped",
                f"Dropped {len(table) - len(kept)} row(s) with missing cells ({_counted(gaps)}); their label is null.",
            )
        )
    elif gaps:
        notices.append(
            notice(
                "imputed",
                f"Filled {sum(gaps.values())} missing cell(s) with the median, or a level of their own: "
                f"{_counted(gaps)}.",
            )
        )
    return Encoded(_matrix(features, cells, run), kept, notices)

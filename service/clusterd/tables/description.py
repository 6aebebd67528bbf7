"""What a dataset's columns hold, for a person deciding how to cluster them."""

from collections import Counter
from typing import Any, NotRequired

import numpy as np
import polars as pl
from typing_extensions import TypedDict

from clusterd.core.arrays import Floats
from clusterd.core.quantiles import quantiles
from clusterd.core.run import Run, blocks
from clusterd.errors import InvalidInputError
from clusterd.tables.column_types import Kind, count_levels, judge
from clusterd.tables.flags import text_as_numbers
from clusterd.tables.rows import Rows, Table, as_columns, column_names, name_key, tidy_name

TOP_LEVELS = 5
# Tukey's fences: an outlier lies this many interquartile ranges outside the quartiles.
FENCE = 1.5


class Level(TypedDict):
    value: str
    count: int


class ColumnSummary(TypedDict):
    """Numbers have `min` to `outliers`; text has `distinct` and `top`. `problem` says why a column cannot be used.

    In a dataset of several parts, quartiles and the counts of outliers and levels are `estimated`.
    """

    min: NotRequired[float]
    q1: NotRequired[float]
    median: NotRequired[float]
    q3: NotRequired[float]
    max: NotRequired[float]
    mean: NotRequired[float]
    std: NotRequired[float]
    skew: NotRequired[float]
    outliers: NotRequired[int]
    distinct: NotRequired[int]
    top: NotRequired[list[Level]]
    problem: NotRequired[str]
    estimated: NotRequired[bool]


class Column(TypedDict):
    name: str
    type: Kind
    missing: int
    summary: ColumnSummary


def _summarise_numbers(values: Floats) -> ColumnSummary:
    low, q1, median, q3, high = quantiles(values, [0, 0.25, 0.5, 0.75, 1]).tolist()
    span = (high - low) or 1.0
    offsets = np.subtract(values, median, dtype=np.float64) / span
    mean = float(offsets.mean())
    offsets -= mean
    squares = offsets * offsets
    variance = float(squares.mean())
    third = float(np.einsum("i,i->", squares, offsets)) / len(values)
    lowest, highest = np.array([q1, q3]) + FENCE * np.array([q1 - q3, q3 - q1])
    outliers = np.count_nonzero((values < lowest) | (values > highest))
    return ColumnSummary(
        min=low,
        q1=q1,
        median=median,
        q3=q3,
        max=high,
        mean=median + mean * span,
        std=variance**0.5 * span,
        skew=third / variance**1.5 if variance else 0.0,
        outliers=int(outliers),
    )


def _describe_column(table: Table, position: int) -> Column:
    column = table.frame.to_series(position)
    column = column.alias(tidy_name(column.name))
    kind = judge(column, is_first=not position).kind
    summary = ColumnSummary()
    if column.dtype == pl.String and kind == "number":
        try:
            column = text_as_numbers(column, table.decimal, fitting=True)
        except InvalidInputError as error:
            summary["problem"] = error.detail
    if column.dtype != pl.String:
        values = column.cast(pl.Float64).to_numpy()
        finite = values[np.isfinite(values)]
        summary = _summarise_numbers(finite) if len(finite) else summary
        return Column(name=column.name, type=kind, missing=column.null_count(), summary=summary)
    levels = count_levels(column).drop_nulls("key")
    top = [Level(value=level[:100], count=count) for _, level, count in levels.head(TOP_LEVELS).rows()]
    summary |= ColumnSummary(distinct=levels.height, top=top)
    return Column(name=column.name, type=kind, missing=len(column) - int(levels["count"].sum()), summary=summary)


def _merge_numbers(one: ColumnSummary, n: int, other: ColumnSummary, m: int) -> ColumnSummary:
    """Extremes and moments merge exactly. Quartiles are averaged and outliers added, which is an estimate."""
    low = min(one["min"], other["min"])
    high = max(one["max"], other["max"])
    shares, span = np.array([n, m]) / (n + m), (high - low) or 1.0
    both: list[Any] = [one, other]
    q1, median, q3, means, deviations, skews = (
        np.array([part[key] for part in both]) for key in ("q1", "median", "q3", "mean", "std", "skew")
    )
    shifts = (means - shares @ means) / span
    spreads = deviations / span
    variance = float(shares @ (spreads**2 + shifts**2))
    third = float(shares @ (skews * spreads**3 + 3 * shifts * spreads**2 + shifts**3))
    return ColumnSummary(
        min=low,
        q1=float(shares @ q1),
        median=float(shares @ median),
        q3=float(shares @ q3),
        max=high,
        mean=float(shares @ means),
        std=variance**0.5 * span,
        skew=third / variance**1.5 if variance else 0.0,
        outliers=one["outliers"] + other["outliers"],
    )


def _merge_text(one: ColumnSummary, other: ColumnSummary) -> ColumnSummary:
    """`distinct` and the counts are then at least what they say."""
    counts: Counter[str] = Counter()
    for level in (*one.get("top", []), *other.get("top", [])):
        counts[level["value"]] += level["count"]
    distinct = max(one.get("distinct", 0), other.get("distinct", 0), len(counts))
    top = [Level(value=value, count=count) for value, count in counts.most_common(TOP_LEVELS)]
    problem = one.get("problem") or other.get("problem")
    return ColumnSummary(distinct=distinct, top=top) | (ColumnSummary(problem=problem) if problem else ColumnSummary())


def _merge_column(old: Column, n: int, new: Column, m: int) -> Column:
    one, other = old["summary"], new["summary"]
    if old["type"] == "empty" or not one:
        summary = other
    elif new["type"] == "empty" or not other:
        summary = one
    elif "mean" in one and "mean" in other:
        summary = _merge_numbers(one, n - old["missing"], other, m - new["missing"])
    else:
        summary = _merge_text(one, other)
    kind = new["type"] if old["type"] in ("empty", "constant") and new["type"] != "empty" else old["type"]
    if kind == "constant" and (summary.get("std") or summary.get("distinct", 0) > 1):
        kind = "number" if "std" in summary else "category"
    summary = summary | ColumnSummary(estimated=True)
    return Column(name=old["name"], type=kind, missing=old["missing"] + new["missing"], summary=summary)


def merge(whole: list[Column], n: int, part: list[Column], m: int) -> list[Column]:
    """Returns the description of n rows and m more, without reading any again."""
    by_key = {name_key(column["name"]): column for column in part}
    return [_merge_column(old, n, by_key[name_key(old["name"])], m) for old in whole]


def describe(rows: Rows, run: Run) -> list[Column]:
    """Returns each column's type and summary."""
    if isinstance(rows, Table):
        return run.map(lambda position: _describe_column(rows, position), range(rows.frame.width))
    matrix = as_columns(rows)

    def summarise(some: slice) -> list[ColumnSummary]:
        return [_summarise_numbers(column) for column in np.array(matrix[:, some].T, order="C")]

    parts = run.map(summarise, blocks(matrix.shape[1], 200 * len(matrix)))
    summaries = zip(column_names(rows), (summary for part in parts for summary in part), strict=True)
    return [Column(name=name, type="number", missing=0, summary=summary) for name, summary in summaries]

"""What each column of a table is: a number, a category, or something that an analyst would leave out."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from clusterd.core.arrays import Indices
from clusterd.errors import InvalidInputError
from clusterd.tables.cells import (
    BLANKS,
    holds_codes,
    is_number,
    is_prose,
    looks_dated,
    looks_numeric,
    to_numbers,
    without,
)
from clusterd.tables.flags import holds_ticks
from clusterd.tables.names import NameHints, hints_of, words_of
from clusterd.tables.numerals import NEARLY_ALL, find_numeral
from clusterd.tables.rows import ROW_NAMES

Kind = Literal["number", "category", "identifier", "date", "text", "constant", "empty"]

MISSING_LEVEL = "missing"
MOST_LEVELS = 50
PROBE_ROWS = 5000
# In a small table, this few levels make a category as soon as one repeats.
FEW_LEVELS = 10
# A category that is this one-sided only marks a few stray rows.
NEARLY_CONSTANT = 0.995


class ColumnType(NamedTuple):
    kind: Kind
    is_guess: bool = False  # numbers that are left out, although they could be a quantity


def as_text(column: pl.Series) -> pl.Series:
    """Returns the cells as text, in which whole numbers read the same whether they were floats or integers."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype == pl.Float64 else text


def distinct_cells(column: pl.Series) -> tuple[pl.Series, Indices | slice]:
    """Returns the column's spellings, and each cell's place among them, so that each is worked out once."""
    if len(column) <= FEW_LEVELS:
        return column, slice(None)
    text = as_text(column)
    spellings = text.unique().drop_nulls()
    places = text.cast(pl.Enum(spellings)).to_physical().cast(pl.Int64).fill_null(len(spellings))
    return spellings.extend_constant(None, 1), places.to_numpy()


def level_keys(column: pl.Series) -> pl.Series:
    """Returns each cell's level, like `name_key`; null where it is missing."""
    keys = without(as_text(column), BLANKS).str.normalize("NFKC").str.to_lowercase()
    return keys.str.replace_all(r"\s+", " ").str.strip_chars().str.replace(r"(\w)\.$", "$1")


def count_levels(column: pl.Series, markers: Sequence[str] = ()) -> pl.DataFrame:
    """Returns each level's `key` (null if missing), its commonest spelling as `level`, and its falling `count`."""
    spelled = as_text(column).alias("level").value_counts().sort("count", "level", descending=[True, False])
    spelled = spelled.with_columns(key=without(level_keys(spelled["level"]), markers))
    levels = spelled.group_by("key", maintain_order=True).agg(pl.col("level").first(), pl.col("count").sum())
    return levels.sort("count", pl.col("key").fill_null(MISSING_LEVEL), descending=[True, False])


def _judge_numbers(column: pl.Series, name: NameHints, *, is_first: bool) -> ColumnType:
    values = column.drop_nulls().to_numpy()
    if len(column) > 1 and len(np.unique(values[:100])) == 1 and column.min() == column.max():
        return ColumnType("constant")
    numeral = find_numeral(values, name, is_first=is_first)
    return ColumnType(*numeral) if numeral else ColumnType("number")


def _judge_spelled_numbers(text: pl.Series, name: NameHints, *, is_first: bool) -> ColumnType:
    """Reading leaves numbers as text if they may be ids, or if a cell is in the way."""
    if not (name.code_digits or name.is_key):
        return ColumnType("number")  # reading it as numbers will name the cell
    spelled = text.filter(is_number(text))
    try:
        numbers = to_numbers(spelled, ".")
    except InvalidInputError:
        return ColumnType("number")
    if name.is_id and numbers.n_unique() < spelled.n_unique() == len(spelled):
        return ColumnType("identifier")  # only their spelling tells 1.1 from 1.10
    return _judge_numbers(numbers, name, is_first=is_first)


def _text_kind(column: pl.Series, name: NameHints) -> Kind:
    sample = column.gather_every(len(column) // PROBE_ROWS + 1)
    if sample.n_unique() > 10 * MOST_LEVELS:
        column = sample  # no category, and the rest of the rows will not change that
    counts = count_levels(column).drop_nulls("key")["count"]
    levels, n = len(counts), int(counts.sum())
    if not levels:
        return "empty"
    if counts[0] >= NEARLY_CONSTANT * len(column):
        return "constant"
    is_named_code = name.code_digits > 0
    if is_named_code and (looks_numeric(column) or words_of(column.name)[-1:] in (["id"], ["uuid"])):
        return "identifier"
    if (levels <= MOST_LEVELS and 2 * levels <= n) or levels <= min(FEW_LEVELS, n - 1):
        return "category"
    is_short = is_prose(sample).sum() < 0.2 * len(sample)
    return "identifier" if is_named_code or holds_codes(column) or (levels >= NEARLY_ALL * n and is_short) else "text"


def judge(column: pl.Series, *, is_first: bool = False) -> ColumnType:
    """Says what a column is by its values and name alone, so that the format that carried it does not matter."""
    if column.null_count() == len(column):
        return ColumnType("empty")
    if column.name == ROW_NAMES:
        return ColumnType("identifier")
    if holds_ticks(column):
        return ColumnType("category")

    name = hints_of(column.name)
    if column.dtype != pl.String:
        return _judge_numbers(column, name, is_first=is_first)
    if looks_dated(column):
        return ColumnType("date")
    if looks_numeric(column) and not holds_codes(column):
        return _judge_spelled_numbers(column, name, is_first=is_first)
    return ColumnType(_text_kind(column, name))

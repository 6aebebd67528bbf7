"""What each column of a table is: a number, a category, or something that an analyst would leave out."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from service.core.arrays import Doubles, Indices
from service.tables.cells import BLANKS, holds_codes, is_prose, looks_dated, looks_numeric, without
from service.tables.names import names_a_code, names_a_date, names_a_key, names_a_measure, names_an_event, words_of
from service.tables.rows import ROW_NAMES

Kind = Literal["number", "category", "identifier", "date", "text", "constant", "empty"]

MISSING_LEVEL = "missing"
MOST_LEVELS = 50
PROBE_ROWS = 5000
# A pattern in fewer rows than these could be chance.
FEW_ROWS, MANY_ROWS = 10, 50
NEARLY_ALL = 0.99
# In a small table, this few levels make a category as soon as one repeats.
FEW_LEVELS = 10
# A category that is this one-sided only marks a few stray rows.
NEARLY_CONSTANT = 0.995
# A date that loses its format shows a spreadsheet's count of days from 1900, or Unix's of seconds or less.
SERIAL_DAYS, UNIX_TIME = (20_000, 60_000), 1e9


def as_text(column: pl.Series) -> pl.Series:
    """Whole numbers read the same whether a format stored them as floats or as integers."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype == pl.Float64 else text


def distinct_cells(column: pl.Series) -> tuple[pl.Series, Indices | slice]:
    """The column's spellings, and each cell's place among them, so that each is worked out once."""
    if len(column) <= FEW_LEVELS:
        return column, slice(None)
    text = as_text(column)
    spellings = text.unique().drop_nulls()
    places = text.cast(pl.Enum(spellings)).to_physical().cast(pl.Int64).fill_null(len(spellings))
    return spellings.extend_constant(None, 1), places.to_numpy()


def level_keys(column: pl.Series) -> pl.Series:
    """Each cell's level, like `name_key`; null where it is missing."""
    keys = without(as_text(column), BLANKS).str.normalize("NFKC").str.to_lowercase()
    return keys.str.replace_all(r"\s+", " ").str.strip_chars().str.replace(r"(\w)\.$", "$1")


def count_levels(column: pl.Series, markers: Sequence[str] = ()) -> pl.DataFrame:
    """Each level's `key` (null for missing cells), its commonest spelling as `level`, and its `count`, which falls."""
    spelled = as_text(column).alias("level").value_counts().sort("count", "level", descending=[True, False])
    spelled = spelled.with_columns(key=without(level_keys(spelled["level"]), markers))
    levels = spelled.group_by("key", maintain_order=True).agg(pl.col("level").first(), pl.col("count").sum())
    return levels.sort("count", pl.col("key").fill_null(MISSING_LEVEL), descending=[True, False])


def _holds_dates(values: Doubles, name: str) -> bool:
    """For whole numbers."""
    low, high = values.min(), values.max()
    if words_of(name) in (["year"], ["年份"]):
        return bool(low >= 1800 and high <= 2200)
    if low >= 1900_01_01 and high <= 2100_12_31 and len(values) >= FEW_ROWS:
        months, days = values // 100 % 100, values % 100
        return bool(((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all())
    return names_an_event(name) and bool(SERIAL_DAYS[0] < low <= high < SERIAL_DAYS[1] or low > UNIX_TIME)


def _holds_keys(values: Doubles, name: str, is_first: bool) -> bool:
    """Whether whole numbers were handed out, not measured: they do not repeat, and their name or pattern says so."""
    n, low, high = len(values), values.min(), values.max()
    digits = len(str(int(low))) if low > 0 and len(str(int(low))) == len(str(int(high))) else 0
    counts_rows = high - low == n - 1 and (n >= MANY_ROWS or (is_first and n >= FEW_ROWS and low in (0, 1)))
    is_serial = n >= MANY_ROWS and digits >= (8 if is_first else 10)
    if names_a_measure(name) or not (names_a_key(name) or counts_rows or is_serial):
        return False
    return len(np.unique(values)) >= NEARLY_ALL * n


def _number_kind(column: pl.Series, is_first: bool) -> Kind:
    name, head = column.name, column.head(1000).drop_nulls().to_numpy()
    if len(column) > 1 and len(np.unique(head[:100])) <= 1 and column.min() == column.max():
        return "constant"
    if names_a_code(name):
        return "identifier"
    if names_a_date(name) and (head > SERIAL_DAYS[0]).all():
        return "date"
    if (head != np.trunc(head)).any():
        return "number"
    values = column.drop_nulls().to_numpy()
    if not np.isfinite(values).all() or (values != np.trunc(values)).any():
        return "number"
    if _holds_dates(values, name):
        return "date"
    return "identifier" if _holds_keys(values, name, is_first) else "number"


def _text_kind(column: pl.Series) -> Kind:
    if looks_dated(column):
        return "date"
    is_numeric, is_named_code = looks_numeric(column), names_a_code(column.name)
    if is_numeric and not is_named_code and not holds_codes(column):
        return "number"  # which reading left as text; reading it as numbers will say why
    sample = column.gather_every(len(column) // PROBE_ROWS + 1)
    if sample.n_unique() > 10 * MOST_LEVELS:
        column = sample  # no category, and the rest of the rows will not change that
    counts = count_levels(column).drop_nulls("key")["count"]
    levels, n = len(counts), int(counts.sum())
    if not levels:
        return "empty"
    if counts[0] >= NEARLY_CONSTANT * len(column):
        return "constant"
    if is_named_code and (is_numeric or words_of(column.name)[-1:] in (["id"], ["uuid"])):
        return "identifier"
    if (levels <= MOST_LEVELS and 2 * levels <= n) or levels <= min(FEW_LEVELS, n - 1):
        return "category"
    is_short = is_prose(sample).sum() < 0.2 * len(sample)
    return "identifier" if is_named_code or holds_codes(column) or (levels >= NEARLY_ALL * n and is_short) else "text"


def kind_of(column: pl.Series, *, is_first: bool = False) -> Kind:
    """Judged by values and name alone, so that the format that carried the column does not matter."""
    if column.null_count() == len(column):
        return "empty"
    if column.name == ROW_NAMES:
        return "identifier"
    return _text_kind(column) if column.dtype == pl.String else _number_kind(column, is_first)

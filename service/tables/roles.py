"""What each column of a table is: a number, a category, or something that an analyst would leave out."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Literal

import numpy as np
import polars as pl

from service.errors import InvalidInputError, listed, quoted
from service.tables.cells import BLANKS, holds_codes, looks_dated, looks_numeric, without
from service.tables.rows import ROW_NAMES, name_key

Kind = Literal["number", "category", "identifier", "date", "text", "constant", "empty"]

MOST_LEVELS = 50
PROBE_ROWS = 5000
# In a small table, this few levels make a category as soon as one repeats.
FEW_LEVELS = 10
# A category that is this one-sided only marks a few stray rows.
NEARLY_CONSTANT = 0.995
_ID_WORDS = {"id", "uuid", "guid", "zip", "zipcode", "postcode", "postal", "phone", "ssn", "isbn", "sku", "fips"}
_ID_WORDS_IF_UNIQUE = {
    "no",
    "nr",
    "num",
    "number",
    "#",
    "index",
    "idx",
    "key",
    "code",
    "row",
    "unnamed",
    "serial",
    "case",
    "ref",
    "account",
}
_ID_ENDINGS = ("编号", "序号", "代码", "编码", "学号", "工号", "账号", "卡号", "单号", "邮编", "电话", "手机号")
# Spreadsheets count days from 1900, and a date that loses its format shows that count.
_EVENT_WORDS = {"joined", "created", "updated", "registered", "signup", "opened", "closed", "born", "dob"}
_SERIAL_DAYS = (20_000, 60_000)
_DATE_WORDS = {"date", "dt", "datetime", "timestamp", "ts", "日期"}


def find_column(name: str, columns: Sequence[str], option: str) -> str:
    """The column that an option names, whatever its case and spacing."""
    by_key = {name_key(column): column for column in columns}
    if name_key(name) in by_key:
        return by_key[name_key(name)]
    close = get_close_matches(name_key(name)[:100], list(by_key)[:2000], 1)
    hint = f"Did you mean {quoted(by_key[close[0]])}?" if close else f"The columns are {listed(columns)}."
    raise InvalidInputError("unknown_column", f"{option} names {quoted(name)}, which is not a column. {hint}")


def as_text(column: pl.Series) -> pl.Series:
    """Whole numbers read the same whether a format stored them as floats or as integers."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype == pl.Float64 else text


def level_keys(column: pl.Series) -> pl.Series:
    """Each cell's level, like `name_key`; null where it is missing."""
    text = as_text(column)
    spellings = text.unique().drop_nulls() if len(text) > PROBE_ROWS else text  # each is worked out once
    keys = (
        without(spellings, BLANKS)
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"\s+", " ")
        .str.strip_chars()
        .str.replace(r"(\w)\.$", "$1")
    )
    return keys if spellings is text else text.replace_strict(spellings, keys, default=None, return_dtype=pl.String)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#|[^\x00-\x7f]+", name)]


def _whole_number_kind(values: np.ndarray, name: str, is_first: bool) -> Kind:
    words = words_of(name)
    n = len(values)
    low = values.min()
    high = values.max()
    ends = {*words[:1], *words[-1:]}
    if words and (words[-1] in _ID_WORDS or words[0] in ("id", "zip", "postal") or name.endswith(_ID_ENDINGS)):
        return "identifier"
    if (_DATE_WORDS & ends and low > 20_000) or ({"time", "at"} & ends and low > 1e9):
        return "date"
    if _EVENT_WORDS & ends and _SERIAL_DAYS[0] < low <= high < _SERIAL_DAYS[1]:
        return "date"
    if words in (["year"], ["年份"]) and low >= 1800 and high <= 2200:
        return "date"
    # "No. of visits" counts something, where "Account no." names it.
    named_like_key = (bool(_ID_WORDS_IF_UNIQUE & ends) and "of" not in words) or name.lower().endswith("id")
    counts_rows = high - low == n - 1 and (n >= 50 or (is_first and n >= 10 and low in (0, 1)))
    long_first_key = is_first and n >= 50 and low >= 10**6 and len(str(int(low))) == len(str(int(high))) >= 8
    return (
        "identifier"
        if (named_like_key or counts_rows or long_first_key) and len(np.unique(values)) >= 0.99 * n
        else "number"
    )


def _text_kind(column: pl.Series) -> Kind:
    if looks_dated(column):
        return "date"
    probe = column.gather_every(len(column) // PROBE_ROWS + 1)
    if level_keys(probe).n_unique() > 2 * MOST_LEVELS and not looks_numeric(column):
        column = probe  # no category, and the rest of the rows will not change that
    codes = holds_codes(column)
    if not codes and looks_numeric(column):
        return "number"  # with a cell in the way, which reading it as numbers will name
    counts = level_keys(column).drop_nulls().unique_counts()
    levels, n = len(counts), int(counts.sum())
    if not levels:
        return "empty"
    if counts.sort()[-1] >= NEARLY_CONSTANT * len(column) or (levels == 1 and n == len(column)):
        return "constant"
    if words_of(column.name)[-1:] in (["id"], ["uuid"]):
        return "identifier"
    if (levels <= MOST_LEVELS and 2 * levels <= n) or levels <= min(FEW_LEVELS, n - 1):
        return "category"
    short = probe.str.contains(r"\s.*\s.*\s").sum() < 0.2 * len(probe)
    return "identifier" if codes or (levels >= 0.99 * n and short) else "text"


def kind_of(column: pl.Series, *, is_first: bool = False) -> Kind:
    """Judged by values and name alone, so that the format that carried the column does not matter."""
    if column.null_count() == len(column):
        return "empty"
    if column.name == ROW_NAMES:
        return "identifier"
    if column.dtype == pl.String:
        return _text_kind(column)
    if len(column) > 1 and column.head(100).n_unique() <= 2 and column.min() == column.max():
        return "constant"
    head = column.head(1000).drop_nulls().to_numpy()
    if (
        (head == np.trunc(head)).all()
        and ((values := column.drop_nulls().to_numpy()) == np.trunc(values)).all()
        and np.isfinite(values).all()
    ):
        return _whole_number_kind(values, column.name, is_first)
    return "date" if _DATE_WORDS & {*words_of(column.name)} and head.min(initial=np.inf) > 20_000 else "number"

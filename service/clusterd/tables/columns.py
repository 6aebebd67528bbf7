"""The one way that columns of any format become a table, so that every format gives the same one."""

import math
from collections.abc import Iterable

import polars as pl

from clusterd.errors import InvalidInputError, Notice, listed, notice, quoted
from clusterd.tables.cells import (
    NO_NUMBER,
    could_be_grouped,
    holds_codes,
    is_number,
    looks_numeric,
    marks_shown,
    probe,
    to_numbers,
    without,
)
from clusterd.tables.names import names_a_code
from clusterd.tables.rows import Decimal, DecimalMark, Table, place, require_size, settled, unique_names
from clusterd.tables.units import read_amounts, starts_with_amounts

# A longer column is first tried on a sample, where a word among its numbers soon shows.
LONG_COLUMN = 20_000
# A list as JSON, Python and NumPy print it. NumPy leaves out the commas, and breaks long lines.
_ENTRY = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|NaN|inf)"
_OPENING = r"^\s*(?:array\()?\[\s*"
_LIST = rf"{_OPENING}{_ENTRY}(?:[\s,]+{_ENTRY})+\s*\](?:,\s*dtype=\w+)?\)?\s*$"
_ABBREVIATED = rf"{_OPENING}(?:{_ENTRY}[\s,]+)+(?:\.\.\.|…)(?:[\s,]+{_ENTRY})*\s*\]"


def _entries(lists: pl.Series) -> list[pl.Series]:
    """Equally long lists, such as embeddings, as a column for each entry."""
    sizes = lists.list.len().drop_nulls()
    if not lists.explode().dtype.is_numeric() or sizes.n_unique() != 1:
        detail = f"Column {quoted(lists.name)} holds lists that are not numbers of one length. Flatten it."
        raise InvalidInputError("nested_value", detail)
    require_size(len(lists), sizes[0])
    return [lists.list.get(j, null_on_oob=True).cast(pl.Float64).alias(f"{lists.name}_{j}") for j in range(sizes[0])]


def _printed_lists(text: pl.Series) -> pl.Series | None:
    """Reads lists of numbers as a CSV file has them; None if the column holds other text."""
    first = text.first(ignore_nulls=True)
    if not str(first).lstrip().startswith(("[", "array([")):
        return None
    if (abbreviated := text.str.contains(_ABBREVIATED)).any():
        raise InvalidInputError(
            "abbreviated_list",
            f"The list at {place(int(abbreviated.arg_true()[0]), text.name)} has '...' in place of most of its "
            "numbers, as NumPy prints long arrays. Call tolist() on each array before saving, or send Parquet.",
        )
    if not text.str.contains(_LIST).all():
        return None
    entries = text.str.replace(r"dtype=\w+", "").str.extract_all(_ENTRY)
    return entries.cast(pl.List(pl.Float64))


def _stored(column: pl.Series) -> list[pl.Series]:
    """A column of any type, in our three."""
    dtype = column.dtype
    if dtype == pl.String and (lists := _printed_lists(column)) is not None:
        return _entries(lists)
    if isinstance(dtype, pl.List | pl.Array):
        return _entries(column.cast(pl.List(dtype.inner)))
    if dtype.is_nested() or dtype == pl.Object:
        detail = f"Column {quoted(column.name)} holds {dtype.base_type()} values. Flatten or remove it."
        raise InvalidInputError("nested_value", detail)
    if dtype == pl.Binary:
        return [column.bin.encode("hex")]
    if dtype == pl.Duration:
        return [column.dt.total_seconds(fractional=True)]
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        whole = column.cast(pl.Int64, strict=False)
        return [whole if whole.null_count() == column.null_count() else column.cast(pl.String)]
    return [column.cast(pl.Float64 if dtype.is_numeric() else pl.String)]


def _trimmed(text: pl.Series) -> pl.Series:
    stripped = text.str.strip_chars()
    return stripped.replace("", None) if (stripped == "").any() else stripped


def _is_quantity(text: pl.Series) -> bool:
    """Whether to read a column as numbers now. Codes and ids keep their spelling, unless it is a whole number's own.

    Amounts with a unit keep theirs too, for a model that has them as a category's levels.
    """
    if not looks_numeric(text, with_units=False) or holds_codes(text):
        return False
    return not names_a_code(text.name) or bool(text.str.contains(r"^\d+(?:\.0)?$").all())


def _typed(text: pl.Series, decimal: Decimal) -> pl.Series:
    """Text stays text if a cell is in the way, or if a model or the rest of a dataset may yet settle its dots."""
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    if decimal not in (".", ",") and could_be_grouped(text):
        return text
    if len(text) > LONG_COLUMN and not is_number(read_amounts(without(probe(text), NO_NUMBER).drop_nulls()).text).all():
        return text
    try:
        return to_numbers(text, decimal)
    except InvalidInputError:
        return text


def _percent_notices(numeric: list[pl.Series]) -> list[Notice]:
    names = [text.name for text in numeric if probe(text).str.ends_with("%").any()]
    message = f"In {listed(names)}, 45% is read as 45. A workbook holds 0.45 there, so use one kind of file throughout."
    return [notice("percent_signs", message)] if names else []


def _unit_notices(columns: Iterable[pl.Series]) -> list[Notice]:
    """Reports the units that are left off, since a model does not convert rows that come in others."""
    numeric = (probe(column) for column in columns if starts_with_amounts(column) and looks_numeric(column))
    units = [f"{quoted(some.name)} in {quoted(unit)}" for some in numeric if (unit := read_amounts(some).unit)]
    message = f"Numbers are read without their unit: {', '.join(units[:5])}. Use the same unit throughout."
    return [notice("units_dropped", message)] if units else []


def typed_table(
    columns: Iterable[pl.Series],
    decimal: Decimal = None,
    shown: Iterable[DecimalMark] = (),
) -> Table:
    """Returns the columns as a table. `shown` are the decimal marks of columns that were parsed already."""
    stored = [part for column in columns for part in _stored(column)]
    require_size(len(stored[0]) if stored else 0, len(stored))
    stored = [column.alias(name) for column, name in zip(stored, unique_names(c.name for c in stored), strict=True)]

    texts = {column.name: _trimmed(column) for column in stored if column.dtype == pl.String}
    numeric = [text for text in texts.values() if _is_quantity(text)]
    marks = set(shown).union(*(marks_shown(probe(text)) for text in numeric))
    decimal = settled(decimal, marks.pop() if len(marks) == 1 else None)
    texts |= {text.name: _typed(text, decimal) for text in numeric}

    typed = (texts.get(column.name, column) for column in stored)
    frame = pl.DataFrame([c.fill_nan(None) if c.dtype == pl.Float64 and math.isnan(c.sum()) else c for c in typed])
    return Table(frame, decimal, (*_percent_notices(numeric), *_unit_notices(texts.values())))

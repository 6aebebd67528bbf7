"""Yes and no, which every program spells in its own way. A flag is the same in all of these spellings."""

from collections.abc import Collection

import polars as pl

from clusterd.tables.cells import NO_NUMBER, to_numbers, without
from clusterd.tables.rows import Decimal, name_key

# PostgreSQL exports its booleans as t and f, and pandas writes 1.0 and 0.0 in a column that has gaps.
FLAGS = {
    **dict.fromkeys(["yes", "true", "y", "t", "1", "1.0"], 1),
    **dict.fromkeys(["no", "false", "n", "f", "0", "0.0"], 0),
}
TICKS = {"x", "✓", "✔", "√", "checked", *(text for text, flag in FLAGS.items() if flag)}
UNTICKED = "unticked"  # the level of a blank among ticks, which is an answer and not a gap
_WORDS = {"yes", "true", "no", "false"}
FIT_REMEDY = "The column holds numbers: correct the cell, list it in missing_values, or name the features to use."


def flags_among(keys: Collection[str]) -> dict[str, int]:
    """Finds the levels of a category that mean yes (1) or no (0).

    A letter or a digit does so only in the right company: F beside M is no flag, but N beside Y and U is.
    """
    flags = {key: FLAGS[key] for key in keys if key in FLAGS}
    others = len(keys) - len(flags)
    if others < len(set(flags.values())):
        return flags
    return {key: value for key, value in flags.items() if key in _WORDS}


def holds_ticks(column: pl.Series) -> bool:
    """Whether the column has one mark for yes and blanks for no, as a form's tick boxes are saved."""
    if not column.has_nulls() or name_key(str(column.first(ignore_nulls=True))) not in TICKS:
        return False
    spellings = column.drop_nulls().unique().head(10)
    return column.count() > 1 and len({name_key(str(mark)) for mark in spellings}) == 1


def read_flags(text: pl.Series) -> pl.Series | None:
    """Returns ones and zeros, if the column holds nothing but flags and gaps."""
    if name_key(str(text.drop_nulls().first())) not in (*FLAGS, *NO_NUMBER):
        return None
    keys = without(text, NO_NUMBER).str.to_lowercase()
    return keys.replace_strict(FLAGS, return_dtype=pl.Float64) if keys.is_in(list(FLAGS)).all() else None


def text_as_numbers(text: pl.Series, decimal: Decimal, *, fitting: bool) -> pl.Series:
    """Reads numbers, or flags. Only a fit has options that get past a stray word."""
    if (flags := read_flags(text)) is not None:
        return flags
    return to_numbers(text, decimal, FIT_REMEDY, "missing_values") if fitting else to_numbers(text, decimal)

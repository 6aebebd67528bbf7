"""What text cells mean: numbers as people write them, missing cells, dates."""

import math
from collections.abc import Iterable, Sequence

import polars as pl

from service.errors import InvalidInputError, Notice, quoted
from service.tables.rows import DecimalMark, Table, place, require_size, unique_names

# Missing in any column; and missing among numbers only, since "none" or "-" can be a category's level.
BLANKS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "(null)", "\\n"]
NO_NUMBER = [*BLANKS, "none", "nil", "-", "--", "—", "–", "?", ".", "n.a.", "missing", "#div/0!", "#value!", "#num!"]
PROBE_CELLS = 400
STRAY_REMEDY = "The column holds numbers: correct the cell, list it in missing_values, or name the features to use."

_CURRENCY = r"\p{Sc}|US\$|R\$|元|USD|EUR|GBP|CHF|CNY|RMB|JPY|INR"
_DRESSING = rf"^(?:{_CURRENCY})\s*|\s*(?:{_CURRENCY}|%)$"
_GROUPED = r"[1-9]\d{0,2}(?:[GROUP\s'’]\d{2,3})*[GROUP\s'’]\d{3}"  # by threes, or as in India
_ANY_NUMBER = rf"^[+-]?(?:(?:\d+|{_GROUPED})(?:[MARK]\d*)?|[MARK]\d+)(?:[eE][+-]?\d+)?$"
_NUMBER = {mark: _ANY_NUMBER.replace("MARK", mark).replace("GROUP", group) for mark, group in [(".", ","), (",", ".")]}
_CODE = r"^0\d+$|^\d{19,}$"  # leading zeros, or more digits than a number holds
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DAY = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\s?\d{1,2}[-/.]\s?(?:\d{4}|\d{2})|\d{4}[-/]\d{2}|\d{1,2}/\d{4}|\d{4}年\d{1,2}月.*|\d{4}-?q[1-4]"
    rf"|\d{{1,2}}\.?[-\s]?{_MONTH}[-\s,]*\d{{2,4}}|{_MONTH}[-\s]\d{{1,2}}(?:st|nd|rd|th)?,?\s\d{{4}}|{_MONTH}[-\s]\d{{2,4}}"
)
_TIME = r"\d{1,2}:\d{2}(?::\d{2}(?:[.,]\d+)?)?\s?(?:[ap]m)?\s?(?:z|utc|gmt|[+-]\d{2}:?\d{2})?|\d{2}\.\d{2}\.\d{2}"
_DATE = rf"(?i)^(?:(?:[a-z]{{3,9}},\s)?(?:{_DAY})(?:[t\s,]+(?:{_TIME}))?|{_TIME})$"


def without(text: pl.Series, markers: Sequence[str]) -> pl.Series:
    """The column with these markers, in any letter case, as nulls."""
    if not markers:
        return text
    return text.set(text.str.to_lowercase().is_in(markers).fill_null(value=False), None)


def _probe(text: pl.Series) -> pl.Series:
    present = text.drop_nulls()
    return present.gather_every(len(present) // PROBE_CELLS + 1)


def _bare(text: pl.Series) -> pl.Series:
    """Without currency and percent signs, and with an accountant's or a typesetter's minus made plain."""
    plain = text.str.normalize("NFKC").str.replace(r"^\((.*)\)$|^[−–-]\s*(.*)$|^(.*\d)-$", "-$1$2$3")
    return plain.str.replace(rf"^([+-])(?:{_CURRENCY})\s*", "$1").str.replace_all(_DRESSING, "")


def is_number(text: pl.Series) -> pl.Series:
    bare = _bare(text)
    return (
        bare.str.contains(_NUMBER["."])
        | bare.str.contains(_NUMBER[","])
        | text.cast(pl.Float64, strict=False).is_infinite().fill_null(value=False)
    )


def _share(matches: pl.Series) -> float:
    return float(matches.sum()) / len(matches) if len(matches) else 0.0


def looks_numeric(text: pl.Series) -> bool:
    """At least half of the cells are numbers, so any others are mistakes and not categories."""
    probe = without(_probe(text), NO_NUMBER).drop_nulls()
    return _share(probe.str.contains(r"\d")) >= 0.5 and _share(is_number(probe)) >= 0.5


def holds_codes(text: pl.Series) -> bool:
    return bool(text.str.contains(_CODE).any()) and not text.str.contains(r"\d[.,]\d").any()


def looks_dated(text: pl.Series) -> bool:
    return _share(without(_probe(text), NO_NUMBER).drop_nulls().str.contains(_DATE)) >= 0.8


def marks_shown(text: pl.Series) -> set[DecimalMark]:
    """The decimal marks that some cell of a number column cannot be read without."""
    marked = text.filter(text.str.contains("[.,]"))
    bare, priced = _bare(marked), marked.str.contains(_CURRENCY)
    dot = bare.str.contains(_NUMBER["."])
    comma = bare.str.contains(_NUMBER[","])
    # Prices do not have three decimals, so the mark in $1,234 groups thousands.
    shown: dict[DecimalMark, pl.Series] = {
        ".": dot & (~comma | (priced & bare.str.contains(",", literal=True))),
        ",": comma & (~dot | (priced & bare.str.contains(".", literal=True))),
    }
    return {mark for mark, cells in shown.items() if cells.any()}


def _first(wrong: pl.Series, text: pl.Series) -> str:
    row = int(wrong.fill_null(value=False).arg_true()[0])
    return f"{quoted(text[row], 24)} at {place(row, text.name)}"


def to_numbers(text: pl.Series, decimal: DecimalMark | None, remedy: str = STRAY_REMEDY) -> pl.Series:
    """Float64, or an error that names the first cell in the way. The column's own cells outrank `decimal`."""
    text = without(text, NO_NUMBER)
    bare = _bare(text)
    if (strays := ~is_number(text)).any():
        raise InvalidInputError("non_numeric_value", f"Non-numeric value {_first(strays, text)}. {remedy}")
    shown = marks_shown(text)
    mark = min(shown, key=lambda own: own != (decimal or ".")) if shown else decimal
    if mark is None and (unclear := bare.str.contains("[.,]")).any():
        raise InvalidInputError(
            "ambiguous_number",
            f"{_first(unclear, text)} could hold a decimal mark or a thousands separator, and nothing else "
            "in the file settles it. Set decimal to '.' or ','.",
        )
    if (clashes := ~bare.str.contains(_NUMBER[mark or "."]) & bare.str.contains(r"\d")).any():
        raise InvalidInputError(
            "ambiguous_number",
            f"{_first(clashes, text)} is not written like the other numbers, whose decimal mark is {mark!r}. "
            "Correct it.",
        )
    digits = bare.str.replace_all(rf"[{'.' if mark == ',' else ','}\s'’]", "")
    return digits.str.replace(",", ".", literal=True).cast(pl.Float64)


def _plain_numbers(text: pl.Series, dots_are_decimal: bool) -> pl.Series | None:
    """The quick way, for a column that a program wrote."""
    for dtype in (pl.Int64, pl.Float64) if dots_are_decimal else (pl.Int64,):
        numbers = text.cast(dtype, strict=False)
        if numbers.null_count() == text.null_count():
            return numbers
    return None


def _stored(column: pl.Series) -> Iterable[pl.Series]:
    """A typed column in our three types; a column of equally long lists, such as embeddings, as many."""
    dtype = column.dtype
    if isinstance(dtype, pl.List | pl.Array):
        lists = column.cast(pl.List(dtype.inner))
        sizes = lists.list.len()
        if not lists.dtype.inner.is_numeric() or sizes.drop_nulls().n_unique() != 1:  # type: ignore[attr-defined]
            raise InvalidInputError(
                "nested_value",
                f"Column {quoted(column.name)} holds lists that are not numbers of one length. Flatten it.",
            )
        require_size(len(column), size := sizes.drop_nulls()[0])
        return [lists.list.get(j, null_on_oob=True).cast(pl.Float64).alias(f"{column.name}_{j}") for j in range(size)]
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise InvalidInputError(
            "nested_value", f"Column {quoted(column.name)} holds {dtype.base_type()} values. Flatten or remove it."
        )
    if dtype == pl.Duration:
        return [column.dt.total_seconds(fractional=True)]
    if dtype.is_integer():
        whole = column.cast(pl.Int64, strict=False)
        return [whole if whole.null_count() == column.null_count() else column.cast(pl.String)]
    return [column.cast(pl.Float64 if dtype.is_numeric() else pl.String)]


def _trimmed(text: pl.Series) -> pl.Series:
    stripped = text.str.strip_chars()
    return stripped.replace("", None) if (stripped == "").any() else stripped


def _typed(column: pl.Series, decimal: DecimalMark | None, dots_are_decimal: bool) -> pl.Series:
    """Text that is not wholly numbers stays text: it is an error only if the column is used as numbers."""
    has_plain_commas = decimal == "," and not column.str.contains(".", literal=True).any()
    dotted = column.str.replace(",", ".", literal=True) if has_plain_commas else column
    for markers in ((), NO_NUMBER):
        if (numbers := _plain_numbers(without(dotted, markers), dots_are_decimal or has_plain_commas)) is not None:
            return numbers
    try:
        return to_numbers(
            column, decimal or ("." if dots_are_decimal and not column.str.contains(",", literal=True).any() else None)
        )
    except InvalidInputError:
        return column


def typed_table(
    columns: Iterable[pl.Series],
    decimal: DecimalMark | None = None,
    *,
    shown: Iterable[DecimalMark] = (),
    dots_may_group: bool = False,
    notices: Iterable[Notice] = (),
) -> Table:
    """The one way that columns of any format become a table, so that every format gives the same one.

    `shown` are the decimal marks of columns that were parsed already. `dots_may_group` is for files from
    places where 1.234 is over a thousand.
    """
    stored = [part for column in columns for part in _stored(column)]
    require_size(len(stored[0]) if stored else 0, len(stored))
    stored = [column.alias(name) for column, name in zip(stored, unique_names(c.name for c in stored), strict=True)]
    texts = {c.name: _trimmed(c) for c in stored if c.dtype == pl.String}
    numeric = [text for text in texts.values() if looks_numeric(text) and not holds_codes(text)]
    marks = set(shown).union(*(marks_shown(_probe(text)) for text in numeric))
    decimal = decimal or (marks.pop() if len(marks) == 1 else None)
    dots_are_decimal = decimal == "." or (decimal is None and not dots_may_group)
    texts |= {text.name: _typed(text, decimal, dots_are_decimal) for text in numeric}
    typed = (texts.get(column.name, column) for column in stored)
    frame = pl.DataFrame([c.fill_nan(None) if c.dtype == pl.Float64 and math.isnan(c.sum()) else c for c in typed])
    return Table(frame, decimal, tuple(notices))

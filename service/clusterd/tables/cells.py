"""What text cells mean: numbers as people write them, missing cells, dates."""

from collections.abc import Sequence

import polars as pl

from clusterd.errors import InvalidInputError, quoted
from clusterd.tables.rows import Decimal, DecimalMark, place
from clusterd.tables.units import Amounts, could_be_amounts, read_amounts

# Missing in any column; and missing among numbers only, since "none" or "-" can be a category's level.
BLANKS = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "(null)", "\\n"]
NO_NUMBER = [*BLANKS, "none", "nil", "-", "--", "—", "–", "?", ".", "n.a.", "missing", "#div/0!", "#value!", "#num!"]
PROBE_CELLS = 400
STRAY_REMEDY = "The column holds numbers: correct the cell."

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|元|kr\.?|zł|Kč|Ft|Fr\.|Rs\.?|USD|EUR|GBP|CHF|CNY|RMB|JPY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL"
_DRESSING = rf"^(?:{_CURRENCY})\s*|\s*(?:{_CURRENCY}|%)$"
_GROUPED = r"[1-9]\d{0,2}(?:[GROUP\s'’]\d{2,3})*[GROUP\s'’]\d{3}"  # by threes, or as in India
_ANY_NUMBER = rf"^[+-]?(?:(?:\d+|{_GROUPED})(?:[MARK]\d*)?|[MARK]\d+)(?:[eE][+-]?\d+)?$"
_NUMBER = {mark: _ANY_NUMBER.replace("MARK", mark).replace("GROUP", group) for mark, group in [(".", ","), (",", ".")]}
_CODE = r"^0\d+$|^\+\d{9,}$|^\d{19,}$"  # leading zeros, a telephone number, or more digits than a number holds
_THOUSANDS = r"^0$|^[+-]?[1-9]\d{0,2}(?:\.\d{3})?$"
# By their first letters, in English, German, French, Spanish, Portuguese, Italian and Dutch.
_MONTH = (
    "(?:jan|ene|gen|f[eé][bv]|m[aä]r|maa|a[bpv]r|ma[iy]|mei|mag"
    "|ju[inl]|giu|lug|aug|ago|aoû|se[pt]|o[cktu]t|nov|d[eéi][cz])"
    r"\p{L}*\.?"
)
_DAY = "|".join(
    [
        r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
        r"\d{1,2}[-/.]\s?\d{1,2}[-/.]\s?(?:\d{4}|\d{2})",
        r"\d{4}[-/]\d{2}|\d{1,2}/\d{4}|\d{4}年\d{1,2}月.*|\d{4}-?q[1-4]",
        rf"\d{{1,2}}\.?[-/\s]?(?:de\s)?{_MONTH}[-/\s,]*(?:de\s)?\d{{2,4}}",
        rf"{_MONTH}[-\s]\d{{1,2}}(?:st|nd|rd|th)?,?\s\d{{4}}",
        rf"{_MONTH}[-/\s]\d{{2,4}}",
    ]
)
_TIME = r"\d{1,2}:\d{2}(?::\d{2}(?:[.,]\d+)?)?\s?(?:[ap]m)?\s?(?:z|utc|gmt|[+-]\d{2}:?\d{2})?|\d{2}\.\d{2}\.\d{2}"
_DATE = rf"(?i)^(?:(?:[a-z]{{3,9}},\s)?(?:{_DAY})(?:[t\s,]+(?:{_TIME}))?|{_TIME})$"


def without(text: pl.Series, markers: Sequence[str]) -> pl.Series:
    """Returns the column with these markers, in any letter case, as nulls."""
    if not markers:
        return text
    return text.set(text.str.to_lowercase().is_in(markers).fill_null(value=False), None)


def probe(text: pl.Series) -> pl.Series:
    """Returns a few hundred of the cells that are not null, from all over the column."""
    present = text.drop_nulls()
    return present.gather_every(len(present) // PROBE_CELLS + 1)


def _bare(text: pl.Series) -> pl.Series:
    """Without currency and percent signs, and with an accountant's or a typesetter's minus and zero made plain."""
    plain = text.str.normalize("NFKC").str.replace(rf"^(?:{_CURRENCY})\s*[-–]$|^[-–]\s*(?:{_CURRENCY})$", "0")
    plain = plain.str.replace_all(_DRESSING, "").str.replace(r"^\((.*)\)$|^[−–-]\s*(.*)$|^(.*\d)-$", "-$1$2$3")
    return plain.str.replace(rf"^([+-])(?:{_CURRENCY})\s*", "$1").str.replace_all(_DRESSING, "")


def _is_bare_number(bare: pl.Series) -> pl.Series:
    return bare.str.contains(rf"{_NUMBER['.']}|{_NUMBER[',']}|^[+-]?(?i:inf|infinity)$")


def is_number(text: pl.Series) -> pl.Series:
    """Marks the cells that are a number on their own, with or without a well-known currency."""
    return _is_bare_number(_bare(text))


def _share(matches: pl.Series) -> float:
    return float(matches.sum()) / len(matches) if len(matches) else 0.0


def looks_numeric(text: pl.Series, *, with_units: bool = True) -> bool:
    """Whether the column holds numbers, so that any other cells are mistakes and not categories.

    Half of the cells are enough if they are plain numbers. Amounts with a unit must be nearly all of them, and all of
    a column that could be a category, as "2 years" is beside "10+ years".
    """
    some = without(probe(text), NO_NUMBER).drop_nulls()
    if _share(some.str.contains(r"\d|^\p{Sc}")) < 0.5:
        return False
    if _share(is_number(some)) >= 0.5:
        return True
    if not with_units or not could_be_amounts(some):
        return False
    return _share(is_number(read_amounts(some).text)) >= (0.9 if 2 * some.n_unique() > len(some) else 1)


def holds_codes(text: pl.Series) -> bool:
    """Whether the column has digits that a number would not keep, such as leading zeros."""
    return bool(text.str.contains(_CODE).any()) and not text.str.contains(r"\d[.,]\d").any()


def is_prose(text: pl.Series) -> pl.Series:
    """Marks the cells of four words or more."""
    return text.str.contains(r"\s.*\s.*\s")


def looks_dated(text: pl.Series) -> bool:
    """Whether most cells are dates or times."""
    return _share(without(probe(text), NO_NUMBER).drop_nulls().str.contains(_DATE)) >= 0.8


def marks_shown(text: pl.Series) -> set[DecimalMark]:
    """Returns the decimal marks that some cell of a number column cannot be read without."""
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


def could_be_grouped(text: pl.Series) -> bool:
    """Whether the column has dots, and each could stand between thousands."""
    if not probe(text).str.contains(r"^[^.]*$|^\D*[1-9]\d{0,2}\.\d{3}\D*$").all():
        return False
    return bool(text.str.contains(".", literal=True).any()) and not marks_shown(text)


def looks_grouped(text: pl.Series) -> bool:
    """Whether dots seem to group thousands, as they do in 1.430 beside 702.

    A program that writes a last zero would also write 702.000.
    They also do in 1.431 among whole numbers that reach the hundreds.
    """
    is_dotted = text.str.contains(".", literal=True)
    if is_dotted.all() or not is_dotted.any() or not text.str.contains(_THOUSANDS).all():
        return False
    has_last_zero = (is_dotted & text.str.ends_with("0")).any()
    return bool(has_last_zero or (_share(is_dotted) < 0.5 and text.str.contains(r"^[+-]?\d{3}$").any()))


def _plain_numbers(text: pl.Series, decimal: Decimal) -> pl.Series | None:
    """The quick way, for a column that a program wrote."""
    if decimal == "," and not text.str.contains(".", literal=True).any():
        text = text.str.replace(",", ".", literal=True)
    elif decimal != "." and could_be_grouped(text):
        return None
    for markers in ((), NO_NUMBER):
        present = without(text, markers)
        numbers = present.cast(pl.Float64, strict=False)
        if numbers.null_count() == present.null_count():
            return numbers
    return None


def _mark_of(text: pl.Series, bare: pl.Series, decimal: Decimal) -> DecimalMark:
    """The column's own cells outrank what is known of its file."""
    if shown := marks_shown(text):
        return "," if "," in shown and (decimal == "," or "." not in shown) else "."
    if decimal in (".", ","):
        return decimal
    dots_are_unclear = decimal == "unclear" or looks_grouped(bare)
    if (unclear := bare.str.contains("[.,]" if dots_are_unclear else ",")).any():
        raise InvalidInputError(
            "ambiguous_number",
            f"{_first(unclear, text)} could hold a decimal mark or a thousands separator, and nothing else "
            "in the file settles it. Set decimal to '.' or ','.",
            "decimal",
        )
    return "."


def to_numbers(text: pl.Series, decimal: Decimal, remedy: str = STRAY_REMEDY, option: str | None = None) -> pl.Series:
    """Reads the cells as Float64, or names the first one in the way. `option` is the one that `remedy` speaks of."""
    if (numbers := _plain_numbers(text, decimal)) is not None:
        return numbers

    text = without(text, NO_NUMBER)
    amounts, bare = Amounts(text), _bare(text)
    if not _is_bare_number(bare).all():
        amounts = read_amounts(text)
        bare = _bare(amounts.text)
        if (strays := ~_is_bare_number(bare)).any():
            raise InvalidInputError("non_numeric_value", f"Non-numeric value {_first(strays, text)}. {remedy}", option)

    mark = _mark_of(amounts.text, bare, decimal)
    if (clashes := ~bare.str.contains(_NUMBER[mark]) & bare.str.contains(r"\d")).any():
        raise InvalidInputError(
            "ambiguous_number",
            f"{_first(clashes, text)} is not written like the other numbers, whose decimal mark is {mark!r}. "
            "Correct it.",
        )
    digits = bare.str.replace_all(rf"[{'.' if mark == ',' else ','}\s'’]", "")
    numbers = digits.str.replace(",", ".", literal=True).cast(pl.Float64)
    return numbers if amounts.factors is None else (numbers * amounts.factors).round_sig_figs(15)

"""Amounts that carry a currency, a unit or a magnitude: NGN 1,200.50, 12.5 kg, $1.2K.

No list names the currencies or the units. A column shows its own, by repeating it beside every number.
"""

import re
from typing import NamedTuple

import polars as pl

from clusterd.tables.names import hints_of

MAGNITUDES = {
    **dict.fromkeys(["k", "K", "thousand", "千"], 1e3),
    **dict.fromkeys(["万", "萬"], 1e4),
    **dict.fromkeys(["M", "m", "mn", "million", "Million", "Mio", "Mio."], 1e6),
    **dict.fromkeys(["亿", "億"], 1e8),
    **dict.fromkeys(["B", "bn", "billion", "Billion", "Mrd", "Mrd."], 1e9),
    **dict.fromkeys(["T", "trillion", "万亿"], 1e12),
}
_MAGNITUDE = rf"(\d)\s?({'|'.join(map(re.escape, MAGNITUDES))})(\s?(?:\p{{Sc}}|元)?\)?)$"
_PREFIX = r"^([-−(]?)\s*(\p{L}{1,4}[./]{0,2})(\s*[-−]?\d)"
_SUFFIX = r'(\d)\s*([\p{L}°/"][\p{L}°/²³."\s]{0,14})(\)?)$'
_AMOUNT = re.compile(r"\D{0,6}\d[\d.,\s]*[^\d.,\s]\D{0,14}|\D{2,6}\d[\d.,\s]*")
# Such as 5th, 4G and 12B, which number things and do not measure them.
_LABEL = r"^\d+(?:st|nd|rd|th)$|^\d{1,2}[A-JLN-Z]$"


class Amounts(NamedTuple):
    """A column's cells without its unit, and with a dollar sign for its currency."""

    text: pl.Series
    factors: pl.Series | None = None  # that the magnitudes stand for
    unit: str | None = None


def _shared(text: pl.Series, pattern: str) -> tuple[str | None, pl.Series]:
    """Finds the word that at least half of the cells have in this place, and the cells that have it."""
    words = text.str.extract(pattern, 2)
    singular = words.str.replace(r"(\p{L}{2})s$", "$1").str.to_lowercase()
    has_it = (singular == singular.drop_nulls().mode().sort().first()).fill_null(value=False) if words.count() else None
    if has_it is None or 2 * has_it.sum() < (text != "0").sum():
        return None, words.is_not_null()
    return str(words.filter(has_it)[0]), has_it


def _with_magnitudes(text: pl.Series) -> Amounts | None:
    magnitudes = text.str.extract(_MAGNITUDE, 2)
    found = set(magnitudes.drop_nulls().unique())
    if not found:
        return None
    if not text.str.contains(r"\p{Sc}").any():
        if found & {"m", "T"}:  # metres and tonnes
            return None if len(found) == 1 else Amounts(text)
        if found == {"B"} and 2 * magnitudes.count() < text.count() and not text.str.contains(r"[.,]\d+\s?B").any():
            return Amounts(text)  # a house number
    factors = magnitudes.replace_strict(MAGNITUDES, default=1.0, return_dtype=pl.Float64)
    return Amounts(text.str.replace(_MAGNITUDE, "${1}${3}"), factors)


def read_amounts(text: pl.Series) -> Amounts:
    """Takes the column's currency, magnitudes or unit off its cells. A cell with another unit is left as it is."""
    currency, has_it = _shared(text, _PREFIX)
    if currency:
        text = text.str.replace(_PREFIX, "${1}$$${3}").zip_with(has_it, text)
    if amounts := _with_magnitudes(text):
        return amounts
    unit, has_it = _shared(text, _SUFFIX)
    return Amounts(text.str.replace(_SUFFIX, "${1}${3}").zip_with(has_it, text), unit=unit) if unit else Amounts(text)


def _looks_like_money(text: pl.Series, currency: str) -> bool:
    """Tells NGN 1200 from INV 1200 and Room 12: money has cents or thousands, is rounded, or varies widely."""
    if text.str.contains(r"\d[.,\s]\d{3}\b").any() or text.str.contains(r"\d[.,]\d{2}\)?$|^0$").all():
        return True
    if not 2 <= len(currency) <= 3:
        return False
    if hints_of(text.name).is_measure:
        return True
    digits = text.str.extract(r"(\d+)")
    is_spread = digits.str.len_chars().n_unique() > 1 and (digits.str.len_chars() >= 4).any()
    is_spaced = text.str.contains(r"\s").any()
    return bool(is_spaced and (is_spread or digits.str.ends_with("0").all() or text.str.contains(r"\d[.,]\d").any()))


def starts_with_amounts(column: pl.Series) -> bool:
    """Whether a column's first cells show a number beside a short word. It spares most columns a closer look."""
    return column.dtype == pl.String and any(cell and _AMOUNT.fullmatch(cell) for cell in column.head(20).to_list())


def could_be_amounts(some: pl.Series) -> bool:
    """Whether the words beside these cells' numbers could be a unit or a currency, and are not part of a code."""
    name = hints_of(some.name)
    if name.code_digits or (name.is_key and not name.is_measure) or some.str.contains(_LABEL).all():
        return False
    currency, _ = _shared(some, _PREFIX)
    return currency is None or _looks_like_money(some, currency)

"""Tells numbers that measure from those that were handed out, as ids and codes are, or that spell a date.

The values come first: no name makes an id of fractions, or a telephone number of two digits. Where the values
could be either, the name breaks the tie. A verdict that rests on only one of the two is a guess, and is reported.
"""

from typing import Literal, NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles
from clusterd.tables.names import NameHints

# A pattern in fewer rows than these could be chance.
FEW_ROWS, MANY_ROWS = 10, 50
NEARLY_ALL = 0.99
# Codes are equally long, except for the few that have lost a leading zero.
MOSTLY = 0.9
# A date that loses its format shows a spreadsheet's count of days from 1900, or Unix's of seconds or less.
SERIAL_DAYS = (20_000, 60_000)
UNIX_TIMES = [(6e8 * ticks, 2.5e9 * ticks) for ticks in (1, 1e3, 1e6, 1e9)]


class Numeral(NamedTuple):
    """Why a column of numbers is no quantity."""

    kind: Literal["identifier", "date"]
    is_guess: bool


def _within(values: Doubles, low: float, high: float) -> bool:
    return bool(values.min() >= low and values.max() <= high)


def _are_whole(values: Doubles) -> bool:
    return bool((values == np.trunc(values)).all())


def _are_distinct(values: Doubles) -> bool:
    return len(np.unique(values)) >= NEARLY_ALL * len(values)


def _digits(value: float) -> int:
    return len(str(int(value))) if value >= 0 else 0


def _common_width(values: Doubles, share: float) -> int:
    """The number of digits that this share of the values have, or 0 if there is no such number."""
    width = _digits(float(np.median(values)))
    has_width = (values >= 10.0 ** (width - 1)) & (values < 10.0**width)
    return width if has_width.mean() >= share else 0


def _are_months(values: Doubles) -> bool:
    """Written as 202403."""
    return _within(values, 1900_01, 2100_12) and _within(values % 100, 1, 12)


def _are_days(values: Doubles) -> bool:
    """Written as 20240331."""
    return _within(values, 1900_01_01, 2100_12_31) and _are_months(values // 100) and _within(values % 100, 1, 31)


def _spell_dates(values: Doubles) -> bool:
    """Whether the digits begin with a year and a month, or end with a year."""
    width = _digits(values.max())
    if width in (7, 8) and _within(values % 10_000, 1900, 2100):
        return True
    return width >= 6 and _are_months(values // 10.0 ** (width - 6))


def _as_date(values: Doubles, name: NameHints, *, are_whole: bool) -> Numeral | None:
    if are_whole and name.is_year and _within(values, 1800, 2200):
        return Numeral("date", is_guess=False)
    if are_whole and len(values) >= FEW_ROWS and _are_days(values):
        return Numeral("date", is_guess=False)
    if not (name.is_date or name.is_event):
        return None

    if any(_within(values, *band) for band in UNIX_TIMES) or (are_whole and _spell_dates(values)):
        return Numeral("date", is_guess=False)
    if _within(values, *SERIAL_DAYS):
        # A time of day takes more decimals than the cents of an amount.
        has_cents = not are_whole and bool((values == values.round(2)).all())
        return None if has_cents else Numeral("date", is_guess=not (name.is_date and are_whole))
    could_be_dates = are_whole and name.is_date and not name.is_measure and values.min() > SERIAL_DAYS[0]
    return Numeral("date", is_guess=True) if could_be_dates else None


def _as_named_code(values: Doubles, name: NameHints) -> Numeral | None:
    """For whole numbers under a name such as "store id" or "postcode", which may repeat."""
    if values.min() < -1 or _digits(float(np.median(values))) < name.code_digits:
        return None
    is_borne_out = _common_width(values, MOSTLY) >= 4 or (len(values) > 1 and _are_distinct(values))
    if name.is_measure and not name.is_id and name.code_digits == 1:
        return None
    return Numeral("identifier", is_guess=not is_borne_out or (name.is_measure and not name.is_id))


def _as_named_key(values: Doubles, *, is_first: bool) -> Numeral | None:
    """For whole numbers under a name such as "invoice no.", which a count could have too."""
    width = _common_width(values, MOSTLY)
    if _are_distinct(values):
        return Numeral("identifier", is_guess=not (is_first or width >= 4 or (np.diff(values) > 0).all()))
    return Numeral("identifier", is_guess=width < 5) if width >= 3 else None


def _have_prefixes(values: Doubles, width: int) -> bool:
    """Whether long numbers come from a few blocks, as telephone numbers do.

    In amounts, every digit is about as likely as any other from the third place on.
    """
    if values.max() < 1.5 * values.min():
        return True
    return any(len(np.unique(values // 10.0 ** (width - place) % 10)) <= 8 for place in (3, 4))


def _as_serial(values: Doubles, *, is_first: bool) -> Numeral | None:
    """For whole numbers whose name says nothing: a count of the rows, or long numbers of one length."""
    n, low, high = len(values), values.min(), values.max()
    starts_a_count = low in (0, 1)
    if high - low == n - 1 and (n >= MANY_ROWS or (is_first and starts_a_count and n >= FEW_ROWS)):
        is_evident = is_first or (starts_a_count and (np.diff(values) == 1).all())
        return Numeral("identifier", is_guess=not is_evident) if _are_distinct(values) else None

    width = _digits(low) if _digits(low) == _digits(high) else 0
    if n < MANY_ROWS or width < (8 if is_first else 10) or not (values % 10).any():  # only amounts are rounded
        return None
    # Few amounts reach a trillion, but the numbers of cards and accounts do.
    looks_issued = is_first or width > 12 or _have_prefixes(values, width)
    return Numeral("identifier", is_guess=True) if looks_issued and _are_distinct(values) else None


def find_numeral(values: Doubles, name: NameHints, *, is_first: bool) -> Numeral | None:
    """Judges a column's numbers, without its gaps. None means that they are a quantity."""
    are_whole = _are_whole(values[:1000]) and _are_whole(values)
    if not (are_whole or name.is_id or name.is_date or name.is_event) or not np.isfinite(values).all():
        return None
    if date := _as_date(values, name, are_whole=are_whole):
        return date
    if not are_whole:
        is_outline = name.is_id and (np.diff(values) > 0).all()  # 1.1, 1.2, 2.1
        return Numeral("identifier", is_guess=True) if is_outline else None

    if name.code_digits and (code := _as_named_code(values, name)):
        return code
    if name.is_measure:
        return None
    if name.is_key and values.min() >= 0 and (key := _as_named_key(values, is_first=is_first)):
        return key
    return _as_serial(values, is_first=is_first)

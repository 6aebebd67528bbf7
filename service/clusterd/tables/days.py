"""Calendar days as people write them, and whether a column puts the day, the month or the year first."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Literal, get_args

from clusterd.errors import InvalidInputError, quoted

DateOrder = Literal["dmy", "mdy", "ymd"]
ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
ORDER_WORDS: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

# Days outside these years stand for "never" or "not yet", as 1900-01-01 and 9999-12-31 do.
FIRST_YEAR, LAST_YEAR = 1901, 2199
# As in POSIX, 68 is 2068 and 69 is 1969.
CENTURY_PIVOT = 69
# An order that alone reads this share of a column's days is in use there, and not a slip of the hand.
SLIPS = 0.02

# By their first letters, in English, German, French, Spanish, Portuguese, Italian and Dutch.
_MONTHS = [
    "jan|jän|ene|gen",
    "f[eé][bv]",
    "m[aä]r|maa|mrz|mrt",
    "a[bpv]r",
    "ma[iy]|mei|mag",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|ago|ao[uû]",
    "se[pt]",
    "o[cktu]t",
    "nov",
    "d[eéi][cz]",
]
_MONTH = re.compile(r"(?<![^\W\d])(?:" + "|".join(f"({month})" for month in _MONTHS) + ")")


def _fields(text: str, order: DateOrder) -> dict[str, str]:
    """Returns the digits of the year, the month and the day, as "y", "m" and "d", or nothing if one is missing."""
    numbers = re.findall(r"[0-9]+", text)
    starts_with_year = bool(numbers) and len(numbers[0]) == 4
    roles: str = "ymd" if starts_with_year else order

    if names := list(_MONTH.finditer(text)):
        roles = roles.replace("m", "") + "m"
        numbers.append(str(names[-1].lastindex))  # the last, because "mardi" and "martes" are Tuesdays

    if len(numbers) == 2 and (starts_with_year or len(numbers[1]) == 4):  # a month, which counts as its first day
        return dict(zip("ymd" if starts_with_year else "myd", [*numbers, "1"], strict=True))
    return dict(zip(roles, numbers, strict=True)) if len(numbers) == 3 else {}


def read_day(text: str, order: DateOrder) -> date | None:
    """Reads a day in lower case, or returns None. `order` counts only where the text leaves it open."""
    fields = _fields(text, order)
    if len(fields.get("y", "")) not in (2, 4) or max(len(fields["m"]), len(fields["d"])) > 2:
        return None

    year = int(fields["y"])
    if len(fields["y"]) == 2:
        year += 2000 if year < CENTURY_PIVOT else 1900
    try:
        return date(year, int(fields["m"]), int(fields["d"])) if FIRST_YEAR <= year <= LAST_YEAR else None
    except ValueError:
        return None


def depends_on_order(text: str) -> bool:
    """Returns whether the orders differ on what day this is, or on whether it is one."""
    return len({read_day(text, order) for order in ORDERS}) > 1


def _span(days: Mapping[str, date]) -> int:
    return (max(days.values()) - min(days.values())).days if days else 0


def settle_order(texts: Iterable[str], column: str) -> DateOrder:
    """Returns the order in which the most of a column's distinct days exist. Refuses if they leave it in doubt."""
    texts = sorted(filter(depends_on_order, texts))
    readings = {order: {text: day for text in texts if (day := read_day(text, order))} for order in ORDERS}

    # Nearly any 25/03/11 could be in 2025. That rare order is a rival only if it draws the days together.
    usual = max(readings["dmy"], readings["mdy"], key=len)
    if len(readings["ymd"]) <= len(usual) and 2 * _span(readings["ymd"]) >= _span(usual):
        del readings["ymd"]

    best, *rivals = sorted(readings, key=lambda order: -len(readings[order]))
    for rival in rivals:
        ours, theirs = readings[best], readings[rival]
        disputed = [text for text in ours if theirs.get(text, ours[text]) != ours[text]]
        only_ours, only_theirs = sorted(ours.keys() - theirs.keys()), sorted(theirs.keys() - ours.keys())
        if len(only_theirs) > SLIPS * len(only_ours):
            detail = (
                f"Column {quoted(column)} has {quoted(only_ours[0])}, which is {ORDER_WORDS[best]}, and "
                f"{quoted(only_theirs[0])}, which is {ORDER_WORDS[rival]}. Write them alike, "
                f"or set date_order to {best} or {rival} to read one kind only."
            )
            raise InvalidInputError("ambiguous_date", detail, "date_order")
        if disputed and not only_ours:
            detail = (
                f"{quoted(disputed[0])} in column {quoted(column)} could be {ours[disputed[0]]} or "
                f"{theirs[disputed[0]]}, and no other date there settles it. "
                f"Set date_order to {best} ({ORDER_WORDS[best]}) or {rival} ({ORDER_WORDS[rival]})."
            )
            raise InvalidInputError("ambiguous_date", detail, "date_order")
    return best

"""Recognises a purchase log, whose rows are lines and not the customers that someone means to cluster.

A log has a time, an amount, and an id that repeats. So has a table of customers with the day that each joined, their
spend and their store. Only names tell those two apart, so names break that tie, and no other.
"""

import re

import polars as pl

from clusterd.errors import Notice, notice, quoted
from clusterd.tables.cells import holds_codes, is_prose, looks_dated, looks_numeric, probe
from clusterd.tables.column_types import judge
from clusterd.tables.names import hints_of, words_of
from clusterd.tables.numerals import NEARLY_ALL
from clusterd.tables.rows import Table, tidy_name

SAMPLE_ROWS = 1000
# Fewer ids than this are the levels of a category, and too few to segment.
FEWEST_IDS = 10
FEWEST_ROWS_PER_ID = 1.2

_PARTY = re.compile(
    r"\b(?:cust(?:omer)?|client[ei]?|user|member|buyer|shopper|donor|guest|household|account|card|e ?mail|kunden?)"
    r" ?(?:id|no|nr|number|nummer|code|key|name)?$|^id (?:client|customer|user)|客户|用户|会员"
)
_MONEY = re.compile(r"amount|price|total|revenue|sales|spen[dt]|cost|paid|value|betrag|preis|montant|prix|金额")


def _words(column: pl.Series) -> str:
    return " ".join(words_of(column.name))


def _names_a_party(column: pl.Series) -> bool:
    return bool(_PARTY.search(_words(column)))


def _is_time(sample: pl.Series) -> bool:
    """A column of years is too coarse to be a log's."""
    if sample.dtype == pl.String:
        return looks_dated(sample)
    name = hints_of(sample.name)
    could_be = sample.dtype == pl.Int64 or name.is_date or name.is_event
    return could_be and not name.is_year and judge(sample).kind == "date"


def _is_id(sample: pl.Series) -> bool:
    if sample.dtype == pl.Float64 and not (sample == sample.round()).all():
        return False
    if hints_of(sample.name).code_digits == 3:  # a postcode
        return False
    if _names_a_party(sample) or judge(sample).kind == "identifier":
        return True
    if sample.dtype != pl.String or (looks_numeric(sample) and not holds_codes(sample)):
        return False
    cells = probe(sample)
    return bool((cells.str.contains(r"^\S*[\d@]\S*$") & ~is_prose(cells)).sum() >= 0.9 * len(cells))


def _is_amount(sample: pl.Series) -> bool:
    """Amounts are mostly positive with a long tail, where readings and scores lie about their middle."""
    if judge(sample).kind != "number":
        return False
    if _MONEY.search(_words(sample)):
        return True
    if sample.dtype == pl.String:
        return bool(sample.str.contains(r"\p{Sc}").any())
    is_positive = (sample > 0).sum() >= 0.8 * sample.count()
    return is_positive and sample.n_unique() >= FEWEST_IDS and (sample.skew() or 0) > 1


def _repeating_id(ids: list[pl.Series]) -> pl.Series | None:
    """Returns the id that most likely stands for customers, unless the rows are customers already."""
    counts = {column.name: column.drop_nulls().n_unique() for column in ids}
    keys = [column for column in ids if counts[column.name] >= NEARLY_ALL * len(column)]
    if any(map(_names_a_party, keys)):
        return None

    repeating = [column for column in ids if FEWEST_IDS <= counts[column.name] <= column.count() / FEWEST_ROWS_PER_ID]
    # Rows with an id of their own could be anything, so there the repeating id must be named for a customer.
    return next(iter([*filter(_names_a_party, repeating), *([] if keys else repeating)]), None)


def purchase_log_notice(table: Table) -> Notice | None:
    """Returns a notice that points to the aggregate route if the table looks like a purchase log, and else None."""
    sample = table.frame.gather_every(len(table) // SAMPLE_ROWS + 1)
    columns = [column for column in sample if column.count()]
    times = [column.name for column in columns if _is_time(column)]
    if not times:
        return None

    others = [column for column in columns if column.name not in times]
    ids = [column.name for column in others if _is_id(column)]
    amounts = [column for column in others if column.name not in ids and _is_amount(column)]
    by = _repeating_id([table.frame[name] for name in ids]) if amounts else None
    if by is None:
        return None

    amount = max(amounts, key=lambda column: bool(_MONEY.search(_words(column))))
    id_name, time_name, amount_name = (quoted(tidy_name(name)) for name in (by.name, times[0], amount.name))
    message = (
        f"These rows look like a purchase log: {id_name} repeats, with times in {time_name} and amounts such as "
        f"{amount_name}. A fit groups the log's lines. To segment customers, store the log at /datasets, and "
        "POST /datasets/{id}/aggregate with by, time and amount. Then fit the dataset that it returns."
    )
    return notice("purchase_log", message)

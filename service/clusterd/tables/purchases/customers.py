"""From a log's totals to recency, frequency and monetary value, with an account of what was left out."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import polars as pl

from clusterd.errors import InvalidInputError, Notice, notice, quoted
from clusterd.tables.purchases.lines import LineReader
from clusterd.tables.purchases.options import LogOptions
from clusterd.tables.purchases.shares import DECIMALS, share_columns
from clusterd.tables.purchases.totals import Totals
from clusterd.tables.rows import Table, unique_names

# A line without an amount is still a purchase, but a free sample is none.
IS_PURCHASE = pl.col("sign").fill_null(1) > 0
IS_RETURN, IS_FREE = pl.col("sign") < 0, pl.col("sign") == 0
HAS_ID = pl.col("id").is_not_null()


def _lines(sums: pl.DataFrame, which: pl.Expr, column: str = "lines") -> int:
    return int(sums.filter(which)[column].sum())


def _is_statement(sums: pl.DataFrame) -> bool:
    """Returns whether purchases are the negative amounts, as on a bank statement."""
    return _lines(sums, IS_RETURN) > 2 * _lines(sums, pl.col("sign") > 0)


def _negated(totals: Totals) -> Totals:
    sign, amount = -pl.col("sign"), -pl.col("amount")
    return replace(
        totals,
        customers=totals.customers.with_columns(sign, amount),
        orders=totals.orders.with_columns(sign),
        levels=totals.levels.with_columns(sign, amount),
    )


def _measures(totals: Totals, counts: pl.Expr, as_of: datetime | None) -> pl.DataFrame:
    """Returns `id`, `recency`, `frequency` and `monetary`, from the lines for which `counts` holds."""
    time = pl.col("time")
    sums = totals.customers.filter(counts).group_by("id")
    customers = sums.agg(
        last=pl.coalesce(time.filter(IS_PURCHASE).max(), time.max()),
        without_order=pl.col("without_order").filter(IS_PURCHASE).sum(),
        monetary=pl.col("amount").sum().round(DECIMALS) + 0.0,  # which makes -0.0 plain
    )
    orders = totals.orders.filter(IS_PURCHASE).group_by("id").agg(orders=pl.col("order").n_unique())
    return customers.join(orders, on="id", how="left").select(
        "id",
        recency=(pl.lit(as_of, totals.customers["time"].dtype) - pl.col("last")).dt.total_days(),
        frequency=pl.col("without_order") + pl.col("orders").fill_null(0),
        monetary="monetary",
    )


def _in_order(customers: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """Returns the rows sorted by id, and the ids, as whole numbers if all are spelled so."""
    numbers = customers["id"].cast(pl.Int64, strict=False)
    ids = numbers if numbers.cast(pl.String).eq_missing(customers["id"]).all() else customers["id"]
    ranks = ids.arg_sort()
    return customers[ranks], ids[ranks]


def _rows_left_out(totals: Totals, options: LogOptions, n_rows: int) -> Iterator[Notice]:
    sums = totals.customers
    if totals.n_later:
        yield notice("rows_after_as_of", f"Left out {totals.n_later:,} row(s) that are later than as_of.", "as_of")
    if n := _lines(sums, ~HAS_ID):
        worth = f" Their amounts come to {sums.filter(~HAS_ID)['amount'].sum():,.2f}." if options.amount else ""
        message = f"Left out {n:,} row(s) ({n / n_rows:.1%}) that have no {quoted(options.by)}.{worth}"
        yield notice("rows_without_id", message)


def _not_purchases(sums: pl.DataFrame, options: LogOptions) -> Iterator[Notice]:
    subtracts = options.returns == "subtract"
    if n := _lines(sums, IS_RETURN):
        effect = (
            "They are subtracted from monetary, and left out of recency and frequency. "
            "Set returns to ignore to leave them out altogether."
            if subtracts
            else "They were left out."
        )
        worth = -sums.filter(IS_RETURN)["amount"].sum()
        yield notice("returns", f"{n:,} row(s) with a negative amount are returns of {worth:,.2f}. {effect}", "returns")
    if n := _lines(sums, IS_FREE):
        yield notice("zero_amounts", f"{n:,} row(s) have an amount of 0, and do not count as purchases.")
    if n := sums["id"].n_unique() - sums.filter(IS_PURCHASE)["id"].n_unique():
        effect = "Their frequency is 0, and recency counts from their last row." if subtracts else "They were left out."
        message = f"{n:,} value(s) of {quoted(options.by)} have only returns or amounts of 0. {effect}"
        yield notice("no_purchases", message, "returns")


def _missing_cells(sums: pl.DataFrame, reader: LineReader) -> Iterator[Notice]:
    options = reader.options

    def example(*columns: str) -> str:
        cells = [reader.first_unreadable[name] for name in columns if name in reader.first_unreadable]
        return f" One cell that could not be read is {cells[0]}." if cells else ""

    if options.time and (n := _lines(sums, HAS_ID, "without_time")):
        message = f"{n:,} row(s) have no readable date, so they are left out of recency only.{example(options.time)}"
        yield notice("rows_without_time", message)
    if n := _lines(sums, pl.col("sign").is_null()):
        message = f"{n:,} row(s) have no readable amount, so they add nothing to monetary.{example(*options.amount)}"
        yield notice("rows_without_amount", message)
    if options.order and (n := _lines(sums, IS_PURCHASE, "without_order")):
        yield notice("rows_without_order", f"{n:,} row(s) have no {quoted(options.order)}. Each counts as one order.")


def _nothing_left(totals: Totals, options: LogOptions) -> InvalidInputError:
    if totals.customers.is_empty():
        return InvalidInputError("no_rows", "Every row is later than as_of. Set a later one.", "as_of")
    if totals.customers.filter(HAS_ID).is_empty():
        return InvalidInputError("no_rows", f"No row has a value in {quoted(options.by)}. Name another column.", "by")
    return InvalidInputError("no_rows", "No row is a purchase with an amount above 0. Name another column.", "amount")


def customer_table(totals: Totals, reader: LineReader, as_of: datetime | None) -> Table:
    """Returns a row for each customer, in the order of their ids. Its notices say what was left out."""
    options, notices = reader.options, []
    if _is_statement(totals.customers):
        totals = _negated(totals)
        message = "Most amounts are negative, as on a bank statement, so those are read as purchases and made positive."
        notices.append(notice("negative_amounts", message))

    counts = HAS_ID if options.returns == "subtract" else HAS_ID & IS_PURCHASE
    customers, ids = _in_order(_measures(totals, counts, as_of or totals.customers.select("time").max().item()))
    if customers.is_empty():
        raise _nothing_left(totals, options)

    sums = totals.customers.filter(HAS_ID)
    notices += [*_rows_left_out(totals, options, reader.n_rows), *_not_purchases(sums, options)]
    notices += _missing_cells(sums, reader)

    wanted = {"recency": options.time, "frequency": True, "monetary": options.amount}
    columns = [ids.alias(options.by), *(customers[name] for name, is_wanted in wanted.items() if is_wanted)]
    if options.shares:
        shares, joined = share_columns(totals.levels.filter(counts), customers["id"], options)
        columns += shares
        notices += joined

    names = unique_names(column.name for column in columns)
    return Table(pl.DataFrame(dict(zip(names, columns, strict=True))), notices=tuple(notices))

"""The sums that are kept of a log while its parts go by. They grow with customers and orders, and not with lines."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from clusterd.tables.column_types import as_text
from clusterd.tables.purchases.lines import id_text
from clusterd.tables.purchases.options import LogOptions

# Every sum is kept apart by the sign of its lines' amounts, since only the whole log tells which sign a purchase has.
# The sign is null for a line without an amount.
KEYS = ["id", "sign"]
_SUMS = pl.col("amount").sum(), pl.col("lines").sum()


@dataclass(frozen=True)
class Totals:
    """Ids and orders are text here, whichever type a part had for them."""

    customers: pl.DataFrame  # by KEYS: `amount`, `lines`, the last `time`, and lines `without_time`, `without_order`
    orders: pl.DataFrame  # the distinct KEYS and `order`
    levels: pl.DataFrame  # by KEYS and `level`: `amount` and `lines`
    n_later: int  # the lines after `as_of`, which are in none of these

    @property
    def size(self) -> float:
        """The bytes that they take."""
        return sum(frame.estimated_size() for frame in (self.customers, self.orders, self.levels))


def totals_of(lines: pl.DataFrame, options: LogOptions, as_of: datetime | None) -> Totals:
    """Sums one part's lines. They are grouped as they came, so that only the few groups are respelled."""
    kept = lines if as_of is None else lines.filter(pl.col("time").is_null() | (pl.col("time") <= as_of))
    signed = kept.lazy().with_columns(sign=pl.col("amount").sign().cast(pl.Int8))
    sums = pl.col("amount").sum(), pl.len().cast(pl.Int64).alias("lines")

    by_order = signed.group_by([*KEYS, "order"] if options.order else KEYS).agg(
        *sums, pl.col("time").max(), without_time=pl.col("time").null_count().cast(pl.Int64)
    )
    by_level = (signed if options.shares else signed.clear()).group_by(*KEYS, "level").agg(sums)
    orders, levels = pl.collect_all([by_order, by_level])

    orders = orders.with_columns(
        id=id_text(orders["id"]),
        order=id_text(orders["order"]) if options.order else pl.lit(None, pl.String),
    )
    levels = levels.with_columns(id=id_text(levels["id"]), level=as_text(levels["level"]))
    return Totals(
        customers=_by_customer(orders.with_columns(without_order=pl.col("lines") * pl.col("order").is_null())),
        orders=orders.select(*KEYS, "order").drop_nulls(["id", "order"]),
        levels=levels.drop_nulls("id"),
        n_later=lines.height - kept.height,
    )


def _by_customer(sums: pl.DataFrame) -> pl.DataFrame:
    return sums.group_by(KEYS).agg(*_SUMS, pl.col("time").max(), pl.col("without_time", "without_order").sum())


def merged(some: list[Totals]) -> Totals:
    """Returns the totals of several parts together. An order that runs across two of them is still one."""
    if len(some) == 1:
        return some[0]
    return Totals(
        customers=_by_customer(pl.concat(totals.customers for totals in some)),
        orders=pl.concat(totals.orders for totals in some).unique(),
        levels=pl.concat(totals.levels for totals in some).group_by(*KEYS, "level").agg(_SUMS),
        n_later=sum(totals.n_later for totals in some),
    )

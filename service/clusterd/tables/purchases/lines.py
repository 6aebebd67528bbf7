"""Reads one part of a log into lines that can be summed, and counts the cells that could not be read."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from operator import mul

import polars as pl

from clusterd.errors import InvalidInputError, quoted
from clusterd.tables.cells import NO_NUMBER, is_number, to_numbers, without
from clusterd.tables.days import DateOrder, settle_order
from clusterd.tables.purchases.options import LogOptions
from clusterd.tables.rows import Decimal, place
from clusterd.tables.times import TIME, OrderOf, map_distinct, read_times


def id_text(ids: pl.Series) -> pl.Series:
    """Returns ids as text that is the same for 17850, 17850.0 and "17850.00", and null for "n/a" and the like."""
    if ids.dtype == pl.String:
        return map_distinct(ids, lambda text: without(text, NO_NUMBER).str.replace(r"^(-?[0-9]+)\.0+$", "$1"))

    whole = ids.cast(pl.Int64, strict=False)
    is_whole = whole.eq_missing(ids)
    text = whole.cast(pl.String)
    return text if is_whole.all() else text.zip_with(is_whole, ids.cast(pl.String))


def read_as_of(options: LogOptions) -> datetime | None:
    """Reads the option `as_of`, and refuses one that is no time."""
    if options.as_of is None:
        return None
    if options.time is None:
        raise InvalidInputError("invalid_option", "as_of needs the column of times. Name it in time.", "time")

    def order_of(days: list[str]) -> DateOrder:
        return options.date_order or settle_order(days, "as_of")

    try:
        moment: datetime | None = read_times(pl.Series([options.as_of.strip()]), order_of).item()
    except InvalidInputError:
        moment = None
    if moment is None:
        detail = f"as_of is {quoted(options.as_of)}, which is not one clear date. Write it like 2024-03-31."
        raise InvalidInputError("invalid_option", detail, "as_of")
    return moment


@dataclass
class LineReader:
    """Reads a log's parts in their order."""

    options: LogOptions
    decimal: Decimal
    order_of: OrderOf
    n_rows: int = 0
    readable: Counter[str] = field(default_factory=Counter)  # cells, by column
    unreadable: Counter[str] = field(default_factory=Counter)
    first_unreadable: dict[str, str] = field(default_factory=dict)  # the cell and its place

    def read(self, part: pl.DataFrame) -> pl.DataFrame:
        """Returns the columns `id`, `time`, `amount`, `order` and `level`. Without amounts, each line is worth 1."""
        options = self.options
        time, amount = pl.lit(None, TIME), pl.lit(1.0)
        if options.time:
            time = pl.lit(self._counted(part[options.time], read_times(part[options.time], self.order_of)))
        if options.amount:
            factors = [self._counted(part[name], self._numbers(part[name])) for name in options.amount]
            amount = pl.lit(_finite(reduce(mul, factors)))

        self.n_rows += part.height
        absent = pl.lit(None, pl.String)
        return part.select(
            id=pl.lit(part[options.by]),
            time=time,
            amount=amount,
            order=pl.lit(part[options.order]) if options.order else absent,
            level=pl.lit(part[options.shares]) if options.shares else absent,
        )

    def require_readable(self) -> None:
        """Refuses a column of times or amounts that mostly holds something else."""
        roles = [(self.options.time, "time", "dates"), *((name, "amount", "numbers") for name in self.options.amount)]
        for name, option, what in roles:
            if name and self.readable[name] <= self.unreadable[name]:
                found = f"such as {self.first_unreadable[name]}" if self.unreadable[name] else "as it is empty"
                detail = f"{option} names {quoted(name)}, whose cells are not {what}, {found}. Name another column."
                raise InvalidInputError(f"unreadable_{option}", detail, option)

    def _numbers(self, column: pl.Series) -> pl.Series:
        if column.dtype != pl.String:
            return _finite(column.cast(pl.Float64))

        def parse(text: pl.Series) -> pl.Series:
            return to_numbers(text.set(~is_number(text).fill_null(value=False), None), self.decimal)

        try:
            return _finite(map_distinct(column, parse))
        except InvalidInputError:  # again with every cell in its place, so that the error names the right row
            parse(column.clear(self.n_rows).append(column))
            raise

    def _counted(self, cells: pl.Series, values: pl.Series) -> pl.Series:
        """Returns the values, after counting the cells that hold something and yet gave none."""
        self.readable[cells.name] += values.count()
        if values.null_count() > cells.null_count():
            rows = (values.is_null() & cells.is_not_null()).arg_true()
            rows = rows.filter(without(cells[rows].cast(pl.String), NO_NUMBER).is_not_null())
            self.unreadable[cells.name] += len(rows)
            if len(rows):
                where = f"{quoted(cells[rows[0]], 30)} at {place(self.n_rows + rows[0], cells.name)}"
                self.first_unreadable.setdefault(cells.name, where)
        return values


def _finite(numbers: pl.Series) -> pl.Series:
    is_finite = numbers.is_finite()
    return numbers if is_finite.all() else numbers.set(~is_finite.fill_null(value=False), None)

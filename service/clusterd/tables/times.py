"""Moments as people and programs write them. One with a zone becomes UTC, and one without is taken as it stands."""

from collections.abc import Callable
from typing import cast

import polars as pl

from clusterd.tables.days import FIRST_YEAR, LAST_YEAR, DateOrder, depends_on_order, read_day
from clusterd.tables.numerals import SERIAL_DAYS, UNIX_TIMES

# Given a column's distinct days, says in which order to read them. It is asked only if that matters.
OrderOf = Callable[[list[str]], DateOrder]

TIME = pl.Datetime("us")
SECOND, DAY = 10**6, 86_400 * 10**6
# A spreadsheet's number for 1 January 1970.
SERIAL_EPOCH = 25_569
ISO_FORMATS = [
    "%Y-%m-%d",
    *(f"%Y-%m-%d{gap}{clock}" for gap in " T" for clock in ("%H:%M:%S", "%H:%M:%S%.f", "%H:%M:%S%.f%#z")),
]
# Hours ahead of UTC.
ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9, "aest": 10}
ZONES |= {"aedt": 11, "edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}

# 20101201T082600, 08.26.00 and 8 pm, each to its usual form.
_RESPELLINGS = {
    r"^([0-9]{4})([0-9]{2})([0-9]{2})[t ]([0-9]{2}):?([0-9]{2}):?([0-9]{2})": "$1-$2-$3 $4:$5:$6",
    r"([0-9],? [0-9]{1,2})\.([0-9]{2})\.([0-9]{2})$": "$1:$2:$3",
    r" ([0-9]{1,2}) ?([ap]\.?m\.?)$": " $1:00 $2",
}
_CLOCK = (
    r"(?:t|(?-u:\b))(?P<hour>[0-9]{1,2})[:h](?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    rf"(?:\s*(?P<half>[ap])\.?m\.?)?(?:\s*(?P<zone>{'|'.join(ZONES)}))?"
    r"(?:\s*(?P<sign>[+-])(?P<zone_hour>[0-9]{1,2}):?(?P<zone_minute>[0-9]{2})?)?"
)


def _plausible(times: pl.Series) -> pl.Series:
    """Returns the times without those that only stand in for a missing one."""
    time = pl.lit(times)
    is_real = time.is_between(pl.datetime(FIRST_YEAR, 1, 1), pl.datetime(LAST_YEAR + 1, 1, 1), closed="left")
    return pl.select(pl.when(is_real).then(time)).to_series()


def _from_numbers(numbers: pl.Series) -> pl.Series:
    """Reads a spreadsheet's serial days, Unix time in any unit, and digits such as 20101201. Their sizes differ."""
    number = pl.col("number")
    # A serial day holds its time of day only to within a microsecond or so.
    ticks = pl.when(number.is_between(*SERIAL_DAYS)).then(((number - SERIAL_EPOCH) * DAY / 1000).round() * 1000)
    counted = [ticks] + [
        pl.when(number.is_between(*band)).then(number * (SECOND / 1000**power)) for power, band in enumerate(UNIX_TIMES)
    ]
    frame = numbers.cast(pl.Float64).to_frame("number")
    times = frame.select(pl.coalesce(counted).round().cast(pl.Int64).cast(TIME)).to_series()
    if times.null_count() == numbers.null_count():
        return times

    digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
    padded = pl.select(pl.when(pl.lit(digits).str.len_bytes().is_in([8, 12, 14])).then(digits.str.pad_end(14, "0")))
    return times.fill_null(padded.to_series().str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False))


def _from_iso(text: pl.Series) -> pl.Series | None:
    """Reads a column that a program wrote in one ISO 8601 form, which is the quick way. Else returns None."""
    first = text.drop_nulls().head(1)
    for form in ISO_FORMATS:
        if not _parsed(first, form).has_nulls():
            times = _parsed(text, form)
            return times if times.null_count() == text.null_count() else None
    return None


def _parsed(text: pl.Series, form: str) -> pl.Series:
    times = text.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.replace_time_zone(None)
    return _plausible(times)  # Polars would take 25-12-10 for a day in the year 25


def _split(text: pl.Series) -> pl.DataFrame:
    """Returns each cell's `day` and `clock`, still as text. Both repeat far more often than whole cells do."""
    plain = pl.col("text").str.to_lowercase()
    for pattern, usual in _RESPELLINGS.items():
        plain = plain.str.replace(pattern, usual)
    return (
        text.to_frame("text")
        .select(plain)
        .select(
            day=pl.col("text").str.replace(_CLOCK, " ").str.strip_chars(),
            clock=pl.col("text").str.extract(_CLOCK, 0).fill_null("0:00"),
        )
    )


def _ticks_of_day(clocks: pl.Series) -> pl.Series:
    """Returns the microseconds from the day's start in UTC, or null for a time that no clock shows."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    is_24_hour = half.is_null() | (number("hour") > 12)
    hour = pl.when(is_24_hour).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "p"))
    offset = (number("zone_hour") + number("zone_minute") / 60) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    ahead = offset + pl.col("zone").replace_strict(ZONES, default=0)

    seconds = 3600 * (hour - ahead) + 60 * number("minute") + number("second")
    is_shown = (hour <= 24) & (number("minute") < 60) & (number("second") < 61)
    fields = clocks.str.extract_groups(_CLOCK).struct.unnest()
    return fields.select(pl.when(is_shown).then(seconds * SECOND).round().cast(pl.Int64)).to_series()


def _from_words(text: pl.Series, order_of: OrderOf) -> pl.Series:
    """Reads any mixture of forms."""
    cells = _split(text)

    def dates(days: pl.Series) -> pl.Series:
        order = order_of(days.to_list()) if any(map(depends_on_order, days)) else "ymd"
        return pl.Series([read_day(day, order) for day in days], dtype=pl.Date).cast(TIME).cast(pl.Int64)

    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    days = cells["day"].set(numbers.is_not_null(), None)
    times = (map_distinct(days, dates) + map_distinct(cells["clock"], _ticks_of_day)).cast(TIME)
    return times.fill_null(_from_numbers(numbers))


def map_distinct(column: pl.Series, function: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Applies a function of cells to each distinct cell once, where cells repeat. Missing cells stay missing."""
    if not column.has_nulls() and 2 * cast("int", column.approx_n_unique()) > len(column):
        return function(column)

    distinct = column.unique().drop_nulls()
    results = function(distinct)
    if distinct.is_empty():
        return results.extend_constant(None, len(column))
    return column.replace_strict(distinct, results, default=None, return_dtype=results.dtype)


def written_days(column: pl.Series) -> list[str]:
    """Returns the distinct days that a column spells out, for `settle_order`."""
    return _split(column.unique().drop_nulls())["day"].unique().to_list() if column.dtype == pl.String else []


def read_times(column: pl.Series, order_of: OrderOf) -> pl.Series:
    """Reads a column of times. A cell that is none becomes null."""
    if column.dtype != pl.String:
        return _plausible(_from_numbers(column))

    # The lines of one order follow each other and share a time, so each run of equal cells is read once.
    starts = column.ne_missing(column.shift()).scatter(0, True)
    text = column.filter(starts)
    times = _from_iso(text)
    if times is None:
        times = map_distinct(text, lambda distinct: _from_words(distinct, order_of))
    return _plausible(times).gather(starts.cum_sum() - 1)

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterd.errors import InvalidInputError
from clusterd.tables.days import settle_order
from clusterd.tables.times import read_times

MOMENT = datetime(2010, 12, 25, 20, 26)
DAY = datetime(2010, 12, 25)


def read(*cells):
    return read_times(pl.Series(cells), lambda days: settle_order(days, "when")).to_list()


@pytest.mark.parametrize(
    "cell",
    [
        *["2010-12-25 20:26:00", "2010-12-25T20:26", "2010-12-25T20:26:00.000Z", "2010-12-26T01:56:00+05:30"],
        *["2010-12-25 15:26:00-05", "2010-12-25 20:26:00 UTC", "20101225T202600Z", "2010/12/25 20:26"],
        *["25/12/2010 20:26", "12/25/2010 8:26 PM", "12/25/10 8:26:00 p.m.", "25.12.2010, 20.26.00", "25/12/10 20h26"],
        *["Sat, 25 Dec 2010 21:26:00 +0100", "Sat Dec 25 12:26:00 PST 2010", "25/Dec/2010:20:26:00 +0000"],
        *["Sat Dec 25 2010 21:26:00 GMT+0100 (Central European Time)", "December 25th, 2010 at 8:26pm"],
        *["25DEC2010:20:26:00", "2010年12月25日 20:26", "40537.85138888889", "40537,85138888889"],
        *[40537.85138888889, 1293308760, 1293308760000, 1293308760 * 10**6, 1293308760 * 10**9, 20101225202600],
    ],
)
def test_a_moment_is_read_however_it_is_written(cell):
    assert read(cell, None, cell) == [MOMENT, None, MOMENT]


@pytest.mark.parametrize(
    "cell",
    [
        *["2010-12-25", "25-Dec-10", "Dec 25, 2010", "25. Dezember 2010", "25 de diciembre de 2010", "2010-Dec-25"],
        *["mardi 25 décembre 2010", "12/25/2010 12:00 AM", "Dec 25 2010 12 am", "20101225", 20101225, 40537],
    ],
)
def test_a_day_is_read_however_it_is_written(cell):
    assert read(cell) == [DAY]


@pytest.mark.parametrize(
    "cell", ["soon", "2010-02-30", "31/31/2010", "9999-12-31", "1900-01-01", "0000-00-00", "20:26", "2010-12-25 25:61"]
)
def test_what_is_no_time_is_missing(cell):
    assert read("2010-12-25", cell) == [DAY, None]


def test_one_column_may_mix_forms():
    assert read("2010-12-25", "25-12-10") == [DAY] * 2
    assert read("2010-12-25", "25/12/2010", "40537", "Dec 2010", "01/12/2010") == [DAY] * 3 + [DAY.replace(day=1)] * 2


def test_other_dates_settle_the_order():
    assert read("03/04/2011", "13/04/2011")[0] == datetime(2011, 4, 3)
    assert read("03/04/2011", "04/13/2011")[0] == datetime(2011, 3, 4)
    assert read("99/04/03", "98/12/01")[0] == datetime(1999, 4, 3)
    assert read("04/04/2011", "05/05/2011")[0] == datetime(2011, 4, 4)


@pytest.mark.parametrize(
    "cells", [("03/04/2011", "05/04/2011"), ("13/04/2011", "04/13/2011"), ("11-03-25", "11-04-02", "11-04-14")]
)
def test_an_order_in_doubt_is_never_guessed(cells):
    with pytest.raises(InvalidInputError) as refusal:
        read(*cells)
    assert (refusal.value.code, refusal.value.option) == ("ambiguous_date", "date_order")


@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2040, 1, 1)),
    st.sampled_from(["%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%y %H:%M:%S", "%d-%b-%y %H:%M", "%c", "%FT%R%z"]),
)
def test_two_months_of_times_come_back_as_they_were(start, form):
    times = [start.replace(second=0, microsecond=0) + timedelta(hours=31 * j) for j in range(48)]
    assert read(*(time.replace(tzinfo=UTC).strftime(form) for time in times)) == times


@given(st.lists(st.none() | st.text("0123456789/-.: TZapmdec+٣", max_size=24), min_size=1, max_size=5))
def test_any_text_gives_a_time_or_none(cells):
    assert len(read_times(pl.Series(cells, dtype=pl.String), lambda days: "dmy")) == len(cells)

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from clusterd.tables.columns import typed_table
from clusterd.tables.purchases.recognition import purchase_log_notice
from tests.samples import customers

N = 600
RNG = np.random.default_rng(0)
DAYS = [str(date(2024, 1, 1) + timedelta(int(day))) for day in RNG.integers(365, size=N)]
REPEATING, SERIAL = RNG.integers(1, 120, N), np.arange(N) + 1000
SPEND, READINGS = RNG.lognormal(3, 1, N).round(2), RNG.normal(20, 3, N).round(2)


def notice_for(columns):
    return purchase_log_notice(typed_table(pl.DataFrame(columns)))


@pytest.mark.parametrize(
    "columns",
    [
        {"customer": REPEATING, "order_id": SERIAL, "date": DAYS, "total": SPEND},
        {"a": [f"K-{j}" for j in REPEATING], "b": DAYS, "c": SPEND},
        {"email": [f"p{j}@example.com" for j in REPEATING], "when": DAYS, "x": [f"${x:,.2f}" for x in SPEND]},
        {"user_id": REPEATING, "timestamp": 1_700_000_000 + 977 * SERIAL, "price": SPEND},
    ],
)
def test_a_log_is_recognised(columns):
    message = notice_for(columns)["message"]
    assert f"{next(iter(columns))!r} repeats" in message
    assert "/datasets/{id}/aggregate" in message


@pytest.mark.parametrize(
    "columns",
    [
        {"customer_id": SERIAL, "store_id": REPEATING, "joined": DAYS, "spend": SPEND},
        {"id": SERIAL, "branch_code": [f"B{j}" for j in REPEATING], "joined": DAYS, "balance": SPEND},
        {"zip": 10_000 + REPEATING, "date": DAYS, "price": SPEND},
        {"device_id": REPEATING, "date": DAYS, "temperature": READINGS},
        {"age": REPEATING, "joined": DAYS, "spend": SPEND},
        {"customer_id": REPEATING, "spend": SPEND},
        customers()[0],
    ],
)
def test_other_tables_are_left_alone(columns):
    assert notice_for(columns) is None

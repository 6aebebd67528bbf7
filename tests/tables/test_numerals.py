"""Values decide whether a column of numbers is a quantity. Its name only breaks a tie."""

import numpy as np
import polars as pl
import pytest

from tests.harness import ok
from tests.samples import csv, written

N = 120
RNG = np.random.default_rng(0)
X = RNG.normal(size=N).round(3)
HOURS = RNG.gamma(4, 2, N).round(2)
COUNTS = RNG.integers(5, 400, N)
SALARIES = RNG.integers(25_000, 55_000, N)
BILLIONS = RNG.integers(10**9, 10**10, N)
SHUFFLED = RNG.permutation(N)
DAYS = 45_000 + RNG.integers(0, 700, N)
PHONES = RNG.choice([212, 415, 646, 917], N) * 10**7 + RNG.integers(2 * 10**6, 10**7, N)


def by_name(value):
    return value if isinstance(value, str) else ""


def guesses(model):
    return [warning for warning in model["warnings"] if warning["code"] == "column_left_out"]


def fits(server, frame):
    """From a format that spells numbers, and from one that types them."""
    return [server.fit(content, k=2) for content in (csv(frame), written(frame.write_parquet))]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *[(name, HOURS) for name in ("hours_on_phone", "revenue_per_sku", "Phone", "ID", "zip", "cluster", "ts")],
        *[(name, COUNTS) for name in ("minutes_on_phone", "units_per_sku", "Phone", "orders_by_zip", "total sku")],
        *[(name, SALARIES) for name in ("revenue_to_date", "donated to date", "spend_per_id", "sold_per_invoice")],
        *[(name, SALARIES + HOURS) for name in ("revenue_to_date", "owed_at_due_date", "date_balance")],
        *[(name, BILLIONS) for name in ("Market cap", "revenue")],
        ("GDP", BILLIONS // 10**6 * 10**6),
    ],
    ids=by_name,
)
def test_a_quantity_is_a_feature_and_never_the_row_id(server, name, cells):
    for model in fits(server, pl.DataFrame({name: cells, "x": X})):
        assert (model["features"], guesses(model)) == ([name, "x"], [])
        assert ok(server.get(f"/models/{model['id']}/labels"))["ids"] == list(range(N))


@pytest.mark.parametrize("name", ["Assets", "bytes", "Umsatzerlöse"])
def test_ten_digits_alone_do_not_make_a_telephone_number(server, name):
    assert server.fit(csv(pl.DataFrame({"x": X, name: BILLIONS})), k=2)["features"] == ["x", name]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("n", np.arange(N) + 1, "identifier"),
        ("customer_id", SHUFFLED * 7, "identifier"),
        ("custid", 1000 + SHUFFLED * 7, "identifier"),
        ("tweet_id", 10**18 + SHUFFLED, "identifier"),
        ("POSTALCODE", RNG.choice([10022, 51100, 75508], N), "identifier"),
        ("ship_to_zip", RNG.choice([10022, 51100, 75508], N), "identifier"),
        ("InvoiceNo", 536_000 + SHUFFLED // 3, "identifier"),
        ("Phone", PHONES, "identifier"),
        ("mobile", BILLIONS, "identifier"),
        ("sales_date", DAYS, "date"),
        ("valid_to_date", DAYS, "date"),
        ("timestamp", 1.7e9 + 1000 * HOURS + 0.123, "date"),
        ("date", 202_401 + SHUFFLED % 12, "date"),
        ("birth date", 1_01_1990 + SHUFFLED % 28 * 10**6, "date"),
    ],
    ids=by_name,
)
def test_evident_ids_codes_and_dates_are_left_out_quietly(server, name, cells, reason):
    for model in fits(server, pl.DataFrame({"x": X, name: cells})):
        assert (model["ignored"], guesses(model)) == ([{"name": name, "reason": reason}], [])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("contact", PHONES),
        ("tweet", 10**17 + 3 * SHUFFLED),
        ("rank", SHUFFLED + 1),
        ("store_id", SHUFFLED % 8),
        ("time", SALARIES),
        ("date", DAYS + X),
    ],
    ids=by_name,
)
def test_a_guess_is_reported_and_can_be_overruled(server, name, cells):
    content = csv(pl.DataFrame({"x": X, name: cells}))
    (warning,) = guesses(model := server.fit(content, k=2))
    assert (model["features"], warning["option"], repr(name) in warning["message"]) == (["x"], "features", True)
    model = server.fit(content, k=2, features=["x", name])
    assert (model["features"], guesses(model)) == (["x", name], [])


def test_an_evident_id_names_the_rows_before_a_guessed_one(server):
    model = server.fit(csv(pl.DataFrame({"x": X, "contact": PHONES, "customer_id": SHUFFLED * 7})), k=2)
    assert ok(server.get(f"/models/{model['id']}/labels"))["ids"] == (SHUFFLED * 7).tolist()

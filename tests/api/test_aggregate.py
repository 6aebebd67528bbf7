import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from clusterd import Client
from tests.harness import ASYNC, Server, ok, problem

LOG = b"""invoice,customer,day,qty,price,aisle
A1,17850.0,2024-01-01 09:00,2,10,Toys
A1,17850.0,2024-01-01 09:00,1,30,Food
A2,17850.0,2024-01-11 18:00,1,50,toys
C3,17850.0,2024-01-20 10:00,-1,20,Toys
A4,,2024-01-31 12:00,1,99,Food
A5,12001.0,2024-01-30 08:00,4,2.5,Food
A6,12001.0,2024-01-31 08:00,1,0,Toys
C7,15000.0,2024-01-21 12:00,-1,5,Toys
"""
OPTIONS = {"by": "customer", "time": "day", "amount": ["qty", "price"], "order": "invoice", "shares": "aisle"}
CUSTOMERS = [(12001, 1, 1, 10, 0, 1), (15000, 10, 0, -5, 1, 0), (17850, 19, 2, 80, 0.625, 0.375)]


def stored(server, first, *others):
    dataset = server.upload(first)
    for part in others:
        ok(server.send(f"/datasets/{dataset}/parts", part), 201)
    return dataset


def aggregate(server, dataset, headers=None, **options):
    return server.post(f"/datasets/{dataset}/aggregate", json=options, headers=headers)


def rows(server, dataset):
    return pl.read_parquet(server.get(f"/datasets/{dataset['id']}/rows?format=parquet").content)


def customers_of(server, *parts, **options):
    result = ok(aggregate(server, stored(server, *parts), **options), 201)
    return rows(server, result), {warning["code"]: warning["message"] for warning in result["warnings"]}


def random_log(rng, n=3000):
    orders = rng.integers(n // 3, size=n)
    times = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(500_000, size=n // 3), unit="min")
    return pd.DataFrame(
        {
            "customer_id": 5000 + 7 * (orders % 150),
            "order": orders,
            "when": times[orders],
            "total": (rng.lognormal(3, 1, n) * rng.choice([1, -0.1], n, p=[0.95, 0.05])).round(2),
            "aisle": rng.choice(list("abc"), n),
        }
    )


def test_a_log_becomes_customers_and_says_what_it_left_out(server):
    table, warnings = customers_of(server, LOG, **OPTIONS)
    assert table.columns == ["customer", "recency", "frequency", "monetary", "share_Toys", "share_Food"]
    assert table.rows() == CUSTOMERS
    assert list(warnings) == ["rows_without_id", "returns", "zero_amounts", "no_purchases"]
    assert "1 row(s) (12.5%)" in warnings["rows_without_id"]
    assert "2 row(s) with a negative amount are returns of 25.00" in warnings["returns"]


def test_returns_can_be_ignored_and_time_can_be_turned_back(server):
    table, _ = customers_of(server, LOG, **OPTIONS, returns="ignore")
    assert table["monetary", "share_Toys"].rows() == [(10, 0), (100, 0.7)]
    table, warnings = customers_of(server, LOG, by="customer", time="day", as_of="15 January 2024")
    assert table.rows() == [(17850, 3, 3)]
    assert "5 row(s)" in warnings["rows_after_as_of"]


def test_options_read_the_same_in_a_query_and_a_form(server):
    path = f"/datasets/{server.upload(LOG)}/aggregate"
    replies = [
        server.post(path, params=OPTIONS),
        server.post(path, data=OPTIONS),
        server.post(path, params=OPTIONS | {"amount": '["qty", "price"]'}),
        server.post(path, json=OPTIONS | {"amount": "QTY, Price"}),
        server.post(path, files={name: (None, text) for name, text in (OPTIONS | {"amount": "qty,price"}).items()}),
    ]
    assert [rows(server, ok(reply, 201)).rows() for reply in replies] == [CUSTOMERS] * 5


def test_parts_that_differ_in_every_spelling_agree_with_pandas(server, rng):
    log = random_log(rng)
    first, second, third = log[:1000], log[1000:2000], log[2000:]
    first = first.assign(customer_id=first["customer_id"].astype(float), when=first["when"].dt.strftime("%d/%m/%y %R"))
    second = second.assign(total=second["total"].map("${:,.2f}".format)).rename(columns=str.upper).iloc[:, ::-1]
    third = third.assign(when=(third["when"] - pd.Timestamp(0)).dt.total_seconds(), order=third["order"] * 1.0)
    parts = [part.to_csv(index=False).encode() for part in (first, second, third)]
    table, _ = customers_of(
        server, *parts, by="customer_id", time="when", amount="total", order="order", shares="aisle"
    )

    bought = log[log["total"] > 0].groupby("customer_id")
    net = log.pivot_table("total", "customer_id", "aisle", "sum", fill_value=0)
    assert table["customer_id"].to_list() == list(net.index)
    assert table["recency"].to_list() == list((log["when"].max() - bought["when"].max()).dt.days)
    assert table["frequency"].to_list() == list(bought["order"].nunique())
    np.testing.assert_allclose(table["monetary"], net.sum(axis=1))
    kept = net.clip(lower=0)
    np.testing.assert_allclose(table["share_a", "share_b", "share_c"], kept.div(kept.sum(axis=1), axis=0), atol=1e-9)


def test_a_later_part_settles_the_order_of_days_or_else_an_option_does(server):
    unclear, proof = b"id,day\na,03/04/2024\nb,05/04/2024\n", b"id,day\nc,13/04/2024\nc,12/04/2024\n"
    assert customers_of(server, unclear, proof, by="id", time="day")[0]["recency"].to_list() == [10, 8, 0]
    refusal = aggregate(server, server.upload(unclear), by="id", time="day")
    assert "2024-04-03 or 2024-03-04" in problem(refusal, 422, "ambiguous_date")
    assert refusal.json()["option"] == "date_order"
    assert customers_of(server, unclear, by="id", time="day", date_order="mdy")[0]["recency"].to_list() == [61, 0]


def test_stray_cells_cost_only_their_own_measure(server):
    log = "id;day;Total, EUR;no\n007;1.3.2024;1.234,50 €;a\n007;soon;(4,50);b\n7;20.3.2024;tbd;\nn/a;21.3.2024;1,00;c\n"
    table, warnings = customers_of(server, log.encode(), by="id", time="day", amount="Total, EUR", order="no")
    assert table.rows() == [("007", 20, 1, 1230), ("7", 1, 1, 0)]
    assert "'soon' at row 1" in warnings["rows_without_time"]
    assert "'tbd' at row 2" in warnings["rows_without_amount"]
    assert {"rows_without_id", "rows_without_order"} < set(warnings)


def test_a_statement_has_its_purchases_negative(server):
    table, warnings = customers_of(server, b"id,sum\na,-5\na,-7\nb,-2\na,1\n", by="id", amount="sum")
    assert table.rows() == [("a", 2, 11), ("b", 1, 2)]
    assert "negative_amounts" in warnings


def test_many_levels_make_few_columns(server, rng):
    log = random_log(rng).assign(aisle=[f"item {j}" for j in rng.zipf(1.3, 3000)])
    table, warnings = customers_of(server, log.to_csv(index=False).encode(), by="customer_id", shares="aisle")
    assert (table.columns[2], table.columns[-1]) == ("share_item 1", "share_other")
    assert 5 < table.width <= 23
    assert min(table[:, 2:].mean().row(0)) >= 0.01
    np.testing.assert_allclose(table[:, 2:].sum_horizontal(), 1)
    assert f"{log['aisle'].nunique()} levels" in warnings["levels_joined"]
    assert customers_of(server, LOG, by="customer", shares="invoice", max_levels=2)[0].width == 2 + 3


def test_the_result_fits_as_it_is(server, rng):
    log = server.upload(random_log(rng).rename(columns={"customer_id": "who"}).to_csv(index=False).encode())
    result = ok(aggregate(server, log, by="who", time="when", amount="total", shares="aisle"), 201)
    model = server.fit(dataset_id=result["id"], k=3)
    assert sorted(model["features"]) == ["frequency", "monetary", "recency", "share_a", "share_b", "share_c"]
    assert ok(server.get(f"/models/{model['id']}/labels"))["ids"][:2] == [5000, 5007]
    assert "returns" not in [warning["code"] for warning in model["warnings"]]


@pytest.mark.parametrize(
    ("options", "code", "option"),
    [
        ({"by": None}, "invalid_option", "by"),
        ({"by": "custmer"}, "unknown_column", "by"),
        ({"amount": ["qty", "cost"]}, "unknown_column", "amount"),
        ({"amount": "aisle"}, "unreadable_amount", "amount"),
        ({"time": "qty"}, "unreadable_time", "time"),
        ({"time": "aisle"}, "unreadable_time", "time"),
        ({"as_of": "03/04/2024"}, "invalid_option", "as_of"),
        ({"as_of": "2001-01-01"}, "no_rows", "as_of"),
        ({"as_of": "2024-01-01", "time": None}, "invalid_option", "time"),
    ],
)
def test_a_refusal_names_its_option_and_leaves_nothing(server, options, code, option):
    dataset = server.upload(LOG)
    before = server.blobs()
    refusal = aggregate(server, dataset, **OPTIONS | options)
    problem(refusal, 422, code)
    assert (refusal.json()["option"], server.blobs()) == (option, before)


def test_it_is_a_job_like_any_other(server):
    dataset, key = server.upload(LOG), {"Idempotency-Key": "january's customers"}
    job = server.job_when(ok(aggregate(server, dataset, ASYNC | key, **OPTIONS, name="jan"), 202), "succeeded")
    again = aggregate(server, dataset, key, **OPTIONS, name="jan")
    assert (job["kind"], again.headers["location"]) == ("aggregate", job["result_url"])
    assert ok(again, 201) == ok(server.get(job["result_url"]))
    problem(aggregate(server, dataset, key, by="aisle"), 422, "idempotency_key_reused")

    server.delete(f"/datasets/{dataset}")
    assert rows(server, again.json()).rows() == CUSTOMERS
    problem(aggregate(server, dataset, **OPTIONS), 404)


def test_rows_come_back_from_all_parts_and_text_stays_text(server):
    dataset = {"id": stored(server, b"name,n\n=1+1,1\nb,2\n", b"N,Name\n2.5,c\n")}
    assert rows(server, dataset).rows() == [("=1+1", 1), ("b", 2), ("c", 2.5)]
    assert server.get(f"/datasets/{dataset['id']}/rows").text == "name,n\n'=1+1,1\nb,2\nc,2.5\n"
    assert rows(server, {"id": server.upload([[1, 2], [3, 4]])}).to_dicts() == [{"x0": 1, "x1": 2}, {"x0": 3, "x1": 4}]
    problem(server.get(f"/datasets/{dataset['id']}/rows?format=npy"), 422)


def test_a_log_and_its_customers_belong_to_one_tenant(tmp_path):
    other = {"Authorization": "Bearer other-secret"}
    with Server(tmp_path, "acme-secret", api_keys="acme:acme-secret, other:other-secret") as server:
        log = server.upload(LOG)
        result = ok(aggregate(server, log, **OPTIONS), 201)
        problem(aggregate(server, log, other, **OPTIONS), 404)
        problem(server.get(f"/datasets/{result['id']}/rows", headers=other), 404)
        assert rows(server, result).rows() == CUSTOMERS


def test_the_client_and_the_terminal_leave_no_log_behind(server):
    before = server.blobs()
    with Client(server.url) as client:
        customers = client.aggregate(LOG, **OPTIONS)
        assert pl.read_parquet(client.rows(customers, "parquet")).rows() == CUSTOMERS
        client.delete(customers)

    flags = [f"--{name}={value}" for name, value in (OPTIONS | {"amount": "qty,price", "url": server.url}).items()]
    command = [sys.executable, "-m", "clusterd", "aggregate", "-", *flags]
    ended = subprocess.run(command, input=LOG, capture_output=True, check=True)
    assert pl.read_csv(ended.stdout).rows() == CUSTOMERS
    assert b"have no 'customer'" in ended.stderr
    assert server.blobs() == before


def test_a_log_that_is_sent_to_be_fitted_is_told_of_this_route(server):
    rng = np.random.default_rng(0)
    days = (np.datetime64("2024-01-01") + rng.integers(300, size=600)).astype(str)
    log = pl.DataFrame(
        {"customer_id": 1000 + rng.integers(80, size=600), "day": days, "price": rng.lognormal(3, 1, 600)}
    )

    def fit(frame, query=""):
        return server.send(f"/models?k=3{query}", frame.write_csv().encode())

    first = ok(fit(log), 201)["warnings"][0]
    assert first["code"] == "purchase_log"
    assert "/datasets/{id}/aggregate" in first["message"]
    assert "purchase_log" not in str(ok(fit(log, "&features=price"), 201)["warnings"])
    assert "/datasets/{id}/aggregate" in problem(fit(log, "&exclude=price"), 422, "no_features")

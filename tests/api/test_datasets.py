import numpy as np
import pytest
from scipy import stats

from tests.harness import ok, problem
from tests.samples import csv, customers


def test_columns_are_described(server):
    frame = customers()[0].with_columns(spend=np.r_[np.arange(297.0), 5000, 9000, np.nan])
    dataset = ok(server.send("/datasets", csv(frame)), 201)
    columns = {column["name"]: column for column in dataset["columns"]}
    assert [column["type"] for column in columns.values()] == [
        "identifier",
        "date",
        "number",
        "number",
        "number",
        "category",
        "number",
    ]
    spend = frame["spend"].to_numpy()[:-1]
    assert columns["spend"]["missing"] == 1
    expected = {
        "min": 0,
        "max": 9000,
        "median": 149,
        "mean": spend.mean(),
        "std": spend.std(),
        "skew": stats.skew(spend),
        "outliers": 2,
    }
    assert {key: columns["spend"]["summary"][key] for key in expected} == pytest.approx(expected)
    assert columns["plan"]["summary"]["top"][0]["value"] == "Basic"
    assert ok(server.get(f"/datasets/{dataset['id']}")) == dataset == ok(server.get("/datasets"))["items"][0]


def test_parts_make_the_same_model_as_the_whole(server):
    frame = customers()[0]
    dataset = server.upload(csv(frame[:100]))
    shuffled = frame[100:].select(frame.columns[::-1]).rename(str.upper)
    grown = ok(server.send(f"/datasets/{dataset}/parts", shuffled.to_dicts()), 201)
    assert (grown["n_rows"], grown["n_parts"]) == (300, 2)
    income = grown["columns"][3]["summary"]
    assert [income["std"], income["skew"]] == pytest.approx([frame["income"].std(ddof=0), frame["income"].skew()])
    assert server.fit(dataset_id=dataset, k=3)["clusters"] == server.fit(csv(frame), k=3)["clusters"]


def test_a_part_with_other_columns_is_refused_and_leaves_nothing(server):
    dataset = server.upload([{"a": 1, "b": 2}])
    before = server.blobs()
    assert "'c'" in problem(server.send(f"/datasets/{dataset}/parts", [{"a": 1, "c": 2}]), 422, "columns_differ")
    problem(server.send(f"/datasets/{dataset}/parts", [[1, 2]]), 422, "columns_differ")
    assert server.blobs() == before
    server.delete(f"/datasets/{dataset}")
    assert len(server.blobs()) == len(before) - 2  # the typed rows, and the file that they came in

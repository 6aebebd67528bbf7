"""Row numbers never pass for ids."""

import json

import numpy as np
import polars as pl
import pytest

from tests.harness import problem
from tests.samples import csv, customers

FRAME = customers(30)[0].with_columns(customer_id=pl.int_range(30).reverse())


@pytest.fixture(scope="module")
def model(server):
    return server.fit(csv(FRAME), k=3)


@pytest.mark.parametrize("rows", [FRAME.drop("customer_id"), FRAME.rename({"customer_id": "Client"})])
def test_missing_ids_are_left_empty_and_reported(server, model, rows):
    reply = server.predict(model, csv(rows))
    assert ("ids" in reply, [warning["code"] for warning in reply["warnings"]]) == (False, ["ids_missing"])
    for file_format, read in [("csv", pl.read_csv), ("parquet", pl.read_parquet)]:
        response = server.send("/predict", csv(rows), model_id=model["id"], format=file_format)
        assert read(response.content)["id", "cluster"].rows() == [(None, label) for label in model["labels"]]
        assert json.loads(response.headers["x-warnings"]) == reply["warnings"]


def test_a_renamed_id_column_can_be_named(server, model):
    rows = csv(FRAME.rename({"customer_id": "Client"}))
    reply = server.predict(model, rows, id_column="client")
    assert (reply["ids"], reply["warnings"]) == (FRAME["customer_id"].to_list(), [])
    problem(server.send("/predict", rows, model_id=model["id"], id_column="nobody"), 422, "unknown_column")


def test_a_matrix_keeps_the_ids_in_its_own_column(server):
    rows = np.array([[907, 1], [905, 2], [911, 9]])
    assert server.predict(server.fit(rows, k=2, id_column="x0"), rows)["ids"] == [907, 905, 911]

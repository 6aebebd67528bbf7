"""Whatever holds the rows in Python, the server gets the same values."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from clusterd.client import Client
from clusterd.client.payloads import request_of
from clusterd.tables.readers.formats import read
from clusterd.tables.readers.options import Hints
from tests.samples import customers

VECTORS = np.random.default_rng(0).normal(size=(12, 1536)).astype(np.float32)
HOLDERS = {
    "pandas column": lambda x: pd.DataFrame({"embedding": list(x)}),
    "pandas series": lambda x: pd.Series(list(x)),
    "pandas lists": lambda x: pd.Series(x.tolist()),
    "pandas tuples": lambda x: pd.Series(map(tuple, x)),
    "pandas batches of one": lambda x: pd.Series(list(x[:, None])),
    "pandas sparse rows": lambda x: pd.Series(list(sparse.csr_matrix(x))),
    "polars lists": lambda x: pl.Series(x.tolist(), strict=False),
    "polars arrays": lambda x: pl.DataFrame({"embedding": x}),
    "polars objects": lambda x: pl.Series("embedding", list(x), pl.Object),
    "records": lambda x: [{"embedding": row} for row in x],
    "columns": lambda x: {"embedding": x},
    "list of arrays": list,
    "objects": lambda x: x.astype(object),
    "array of arrays": lambda x: pd.Series(list(x)).to_numpy(),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "lil": sparse.lil_matrix,
}


@pytest.fixture
def client(server):
    with Client(server.url) as opened:
        yield opened


def received(rows):
    with request_of(rows, {}) as arguments:
        (file := arguments["files"]["file"][1]).seek(0)
        rows = read(file.read(), "", Hints(max_bytes=2**30)).rows
    return getattr(rows, "frame", rows)


@pytest.mark.parametrize("holder", HOLDERS)
def test_embeddings_arrive_whole(client, holder):
    model = client.fit(HOLDERS[holder](VECTORS), 1, scale="none")
    np.testing.assert_allclose(model.centers[0], VECTORS.mean(axis=0), atol=1e-6)
    np.testing.assert_array_equal(np.asarray(received(HOLDERS[holder](VECTORS))), VECTORS)


@pytest.mark.parametrize("dtype", [np.float16, bool, np.int8])
@pytest.mark.parametrize("holder", [np.asarray, list, pd.DataFrame, HOLDERS["pandas column"]])
def test_narrow_types_arrive_as_their_numbers(holder, dtype):
    values = (VECTORS[:, :3] * 2).round().astype(dtype)
    got = received(holder(values))
    if isinstance(got, pl.DataFrame) and got.dtypes[0] == pl.String:
        got = got == "true"
    np.testing.assert_array_equal(np.asarray(got), values)


def test_a_sparse_matrix_may_hold_flags_and_one_too_large_is_refused_unsent():
    np.testing.assert_array_equal(received(sparse.eye_array(3, dtype=bool)), np.eye(3))
    with pytest.raises(ValueError, match="TruncatedSVD"):
        received(sparse.eye_array(1_000_000, 60_000))


COLUMNS = {
    "price": ([Decimal("1.250"), Decimal("702"), Decimal("NaN")], [1.25, 702, None]),
    "key": ([Decimal(2**60 + 1), Decimal(7), None], [2**60 + 1, 7, None]),
    "count": ([np.int64(1), pd.NA, 3], [1, None, 3]),
    "flag": ([True, np.False_, pd.NA], ["true", "false", None]),
    "word": (["NaN?", np.nan, "b"], ["NaN?", None, "b"]),
    "day": ([date(2024, 1, 2), pd.NaT, pd.Timestamp(2024, 1, 3)], ["2024-01-02", None, "2024-01-03 00:00:00"]),
    "wait": ([timedelta(minutes=1), np.timedelta64(1500, "ms"), pd.NaT], [60, 1.5, None]),
}


@pytest.mark.parametrize("holder", [lambda frame: frame, lambda frame: frame.to_dict("records"), dict])
def test_every_kind_of_cell_arrives_as_its_value(holder):
    frame = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, (cells, _) in COLUMNS.items()})
    assert received(holder(frame)).to_dict(as_series=False) == {name: cells for name, (_, cells) in COLUMNS.items()}


def test_nullable_types_durations_and_missing_arrays():
    frame = pd.DataFrame(
        {
            "big": pd.array([2**60 + 1, None], "Int64"),
            "share": pd.array([1.125, None], "Float64"),
            "level": pd.Categorical([None, "a"]),
            "wait": pd.to_timedelta([None, "2h"]),
            "v": [np.nan, np.array([1.0, 2.0])],
        }
    )
    for rows in (frame, frame.to_dict("records")):
        assert received(rows).rows() == [(2**60 + 1, 1.125, None, None, None, None), (None, None, "a", 7200, 1, 2)]


def test_masks_field_names_and_named_indexes_are_kept():
    np.testing.assert_array_equal(received(np.ma.masked_equal([[1, -9]], -9)), [[1, np.nan]])
    assert received(np.array([(1, 2.5)], [("a", "i4"), ("b", "f8")])).to_dicts() == [{"a": 1, "b": 2.5}]
    assert received([pd.Series({"a": 1, "b": 2}), pd.Series({"b": 4, "a": 3})]).rows() == [(1, 2), (3, 4)]
    assert received(pd.DataFrame({"x": [1, 2]}, pd.RangeIndex(7, 9, name="id")))["(index)"].to_list() == [7, 8]


def test_a_cell_that_does_not_fit_a_column_of_arrays_is_named():
    for stray, words in [(np.ones(2), "row 1 holds 2 numbers"), ("failed", "row 1 holds a str")]:
        with pytest.raises(ValueError, match=words):
            received(pd.DataFrame({"v": [np.ones(3), stray]}))


def test_options_take_decimals_and_series(client):
    frame = pd.DataFrame({"a": [1.5, 2.5, 9.5, 9.9], "b": [1.0, 2.1, 1.2, 2.3]})
    model = client.fit(frame, Decimal(2), feature_weights=pd.Series({"b": Decimal("0.5"), "a": Decimal(3)}))
    assert (model.k, model.document["options"]["feature_weights"]) == (2, {"a": 3, "b": 0.5})


def test_a_row_is_told_from_a_column(client):
    table = pd.DataFrame(customers()[0].to_dict(as_series=False)).set_index("customer_id")
    numbers = table[["age", "income"]]
    embedded = pd.DataFrame({"embedding": list(VECTORS[:, :20])})
    for frame in (table, numbers, table[["income"]], pd.DataFrame(numbers.to_numpy()), embedded):
        model = client.fit(frame, 3)
        whole = client.predict(model, frame)
        for target in (model, model.id):
            one = client.predict(target, frame.iloc[5])
            assert one.distances.tolist() == pytest.approx(whole.distances[5:6])
            assert one.ids == (whole.ids and whole.ids[5:6])
        if frame.shape[1] == 1:
            np.testing.assert_array_equal(client.predict(model, frame.iloc[:, 0]).labels, model.labels)

    assert client.predict(client.fit(table, 3), table).ids == table.index.tolist()
    assert len(client.predict(client.fit(numbers.to_numpy(), 3), numbers.iloc[0]).labels) == 1
    assert client.append(client.upload(table), table.iloc[0]).n_rows == len(table) + 1
    assert [client.upload(rows).n_rows for rows in (table.reset_index().iloc[0], table["age"])] == [1, len(table)]

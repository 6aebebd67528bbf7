import gzip
import json
import os
import pickle
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness import ASYNC, NPY, npy, ok, problem
from tests.samples import SIX
from tests.tables.test_formats import FILES
from tests.tables.test_fuzz import damaged

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("n", [4, 3000, 60_000])
@pytest.mark.parametrize(
    ("row", "code", "where"),
    [
        ("[1.5]", "ragged_rows", "row 2"),
        ("7", "ragged_rows", "row 2"),
        ("[1.5, [2.5]]", "non_numeric_value", "row 2, column 1"),
        ('[1.5, "2"]', "non_numeric_value", "row 2, column 1"),
        ("[false, 2]", "non_numeric_value", "row 2, column 0"),
        ("[1.5, null]", "missing_value", "row 2, column 1"),
        ("[NaN, 2]", "missing_value", "row 2, column 0"),
        ("[1, -Infinity]", "non_finite_value", "row 2, column 1"),
        ("[1, 1e999]", "non_finite_value", "row 2, column 1"),
        (f"[1, {10**400}]", "non_finite_value", "row 2, column 1"),
        ("[1.5], [1, 2, 3]", "ragged_rows", "row 2"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_cell_is_named_however_large_the_body(server, n, row, code, where):
    rows = [f"[{i}.25, -1e-2]" for i in range(n)]
    rows[2] = row
    assert where in problem(
        server.post("/models", content=f'{{"k": 2, "data": [{",".join(rows)}]}}', headers=JSON), 422, code
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n_clusters": 2}, "Did you mean k?"),
        ({"max_itr": 2}, "Did you mean max_iter?"),
        ({"k": 0}, "k: should be greater than or equal to 1"),
        ({"k": True}, "k:"),
        ({"k": 2.5}, "k:"),
        ({"scale": "zscore"}, "'standard'"),
        ({"k": 3, "init": [[1], [2]]}, "2 centres"),
        ({"init": [[1, 2], [3, 4]]}, "1 feature"),
        ({"weights": [1, 2]}, "2 values for 6 rows"),
        ({"weights": [1, "a", 1, 1, 1, 1]}, "weights[1]"),
        ({"truth": [1]}, "1 values for 6 rows"),
        ({"features": ["x1"]}, "not a column"),
        ({"k": 7}, "exceeds"),
        ({"dataset_id": "x"}, "not both"),
    ],
)
def test_bad_options_are_refused_before_the_queue_and_store_nothing(server, options, words):
    before = server.blobs(), ok(server.get("/jobs?limit=1"))
    assert words in problem(server.send("/models", SIX, ASYNC, **options), 422)
    assert (server.blobs(), ok(server.get("/jobs?limit=1"))) == before


@pytest.mark.parametrize(
    ("content", "headers", "status"),
    [
        (b'{"data": [[1]', JSON, 400),
        (b"k=3", {}, 400),
        (b"[" * 100_000, JSON, 400),
        (b'{"data": ' + b"[" * 500 + b"]" * 500 + b"}", JSON, 400),
        (b"\xff\xfe{", JSON, 400),
        (npy(np.eye(3))[:-5], NPY, 400),
        (pickle.dumps([[1]]), NPY, 400),
        (npy(np.array([{}, 1], object)), NPY, 422),
        (npy(np.zeros((2, 2, 2))), NPY, 422),
        (npy(np.zeros((0, 2))), NPY, 422),
        (npy(np.array([[1, np.inf]], np.float32)), NPY, 422),
        (b"PAR1 and no more", {}, 400),
        (b"ARROW1 and no more", {}, 400),
        (b"PK\x03\x04 and no more", {}, 400),
        (gzip.compress(b"[1, 2]")[:-9], {"Content-Encoding": "gzip"}, 400),
        (b"--x\r\n", {"Content-Type": "multipart/form-data; boundary=x"}, 400),
        (b"<rows/>", {"Content-Type": "application/xml"}, 415),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", {}, 415),
        (b"[1, 2]", {"Content-Encoding": "br"}, 415),
        (b"", JSON, 422),
        (b"3", JSON, 422),
        (b'{"data": []}', JSON, 422),
        (b'{"data": [[]]}', JSON, 422),
        (b"a,b\n", {}, 422),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_body_gets_its_status(server, content, headers, status):
    before = server.blobs()
    problem(server.post("/models", content=content, headers=headers), status)
    assert server.blobs() == before


def test_what_only_a_worker_finds_is_the_same_422(server):
    before = server.blobs()
    problem(server.send("/models", np.ones((200_000, 2)), k=2), 422, "too_few_distinct_rows")
    assert server.blobs() == before


def test_unknown_routes_methods_and_parameters_are_problems_too(server):
    problem(server.get("/nothing"), 404, "not_found")
    problem(server.put("/models"), 405, "method_not_allowed")
    assert "limit" in problem(server.get("/models?limit=0"), 422, "invalid_option")


cells = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
values = st.recursive(
    cells,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=12,
)
names = st.sampled_from(
    ["k", "init", "weights", "truth", "columns", "index", "features", "scale", "missing", "feature_weights"]
)


@given(values, st.dictionaries(names, values, max_size=1), st.sampled_from(["/models", "/datasets", "/k-selection"]))
def test_no_json_gives_a_500(server, data, options, route):
    assert server.post(route, content=json.dumps({"data": data} | options), headers=JSON).status_code < 500


@pytest.mark.parametrize("name", ["xlsx", "parquet", "arrow", "arrow stream", "gzip"])
def test_a_damaged_binary_file_gives_no_500(server, name):
    rng = random.Random(0)
    for _ in range(int(os.environ.get("FUZZ_EXAMPLES", 0)) // 100 or 6):
        assert server.post("/datasets", content=damaged(FILES[name], rng)).status_code < 500

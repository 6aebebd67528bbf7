import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness import ok, problem
from tests.samples import csv, customers

AWKWARD = {"age": 'the "age"; --', "income": "收入 (k$)", "score": "select", "plan": "p0"}
TRAINING = (
    customers(600)[0]
    .with_columns(pl.col("plan").replace("Premium", "it's \\ 100%"), lat=pl.col("age"), lon=pl.col("score") * 300 - 120)
    .rename(AWKWARD)
)
OPTIONS = [
    {"k": 7, "log_columns": "收入 (k$)", "missing_values": "-1"},
    {"k": 5, "missing": "drop"},
    {"k": 4, "metric": "cosine", "scale": "standard"},
    {"k": 6, "metric": "haversine"},
    {"k": 5, "algorithm": "kmedoids", "metric": "manhattan"},
]


def export(server, model, **params):
    return server.get(f"/models/{model['id']}/export", params=params)


def with_gaps(frame):
    row = pl.int_range(pl.len())
    levels = (
        pl.when(row % 7 == 0)
        .then(pl.lit("unheard of"))
        .when(row % 5 == 0)
        .then(" " + pl.col("p0").str.to_uppercase())
        .when(row % 11 > 0)
        .then("p0")
    )
    return frame.with_columns(
        pl.when(row % 13 > 0).then(pl.col("select")),
        pl.when(row % 17 > 0).then("lat"),
        levels.alias("p0"),
        pl.when(row % 19 > 0).then("收入 (k$)").otherwise(-1),
    )


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database(request):
    connect = {
        "sqlite": lambda: sqlite3.connect(":memory:"),
        "duckdb": duckdb.connect,
        "postgresql": lambda: psycopg.connect(request.getfixturevalue("database_url")),
    }
    with closing(connect[request.param]()) as connection:
        yield request.param, connection


def in_quotes(name):
    return '"' + name.replace('"', '""') + '"'


def labels_in(database, server, model, frame, spell=in_quotes):
    """By the exported SQL, on a table of these rows, in the order of their first column."""
    dialect, connection = database
    types = {pl.String: "TEXT", pl.Boolean: "BOOLEAN", pl.Int64: "INTEGER", pl.Float64: "DOUBLE PRECISION"}
    columns = ", ".join(f"{spell(name)} {types[kind]}" for name, kind in frame.schema.items())
    table, marks = in_quotes('my "rows"'), ", ".join(["%s" if dialect == "postgresql" else "?"] * frame.width)
    connection.execute(f"DROP TABLE IF EXISTS {table}")
    connection.execute(f"CREATE TABLE {table} ({columns})")
    cursor = connection.cursor() if dialect == "postgresql" else connection
    cursor.executemany(f"INSERT INTO {table} VALUES ({marks})", frame.rows())

    found = connection.execute(export(server, model, format="sql", dialect=dialect, table='my "rows"').text).fetchall()
    assert {len(row) for row in found} == {frame.width + 1}
    return [row[-1] for row in sorted(found, key=lambda row: row[0])]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_sql_gives_predicts_labels(server, database, options):
    model, fresh = server.fit(csv(TRAINING[:300]), **options), with_gaps(TRAINING[300:])
    fresh = fresh.with_columns(pl.when(pl.int_range(pl.len()) % 23 > 0).then(pl.exclude("customer_id")))
    labels = labels_in(database, server, model, fresh)
    assert labels == server.predict(model, csv(fresh))["labels"]
    assert labels[::23] == [None] * 14


def test_sql_takes_a_flag_in_every_spelling(server, database):
    def rows(yes, no):
        return pl.DataFrame({"id": range(7), "member": [yes, yes, yes, no, no, no, None], "x": [1, 2, 3, 2, 3, 1, 2]})

    spellings = [("Yes", "No"), ("true", "false"), ("Y", "N"), (1, 0), (1.0, 0.0), (True, False)]
    for fitted in spellings:
        model = server.fit(csv(rows(*fitted)), k=2, feature_weights='{"member": 4}')
        for spelling in spellings:
            assert labels_in(database, server, model, rows(*spelling)) == model["labels"]


def test_sql_labels_a_file_as_duckdb_reads_it(server, tmp_path):
    frame = TRAINING.with_columns(
        pl.when(pl.col("select") > 0.5).then(pl.lit("Yes")).otherwise(pl.lit("No")).alias("a\nb")
    )
    frame.write_csv(path := tmp_path / "rows.csv")
    model = server.fit(path.read_bytes(), k=6)
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE data AS SELECT * FROM read_csv(?)", [str(path)])
        found = connection.execute(export(server, model, format="sql", dialect="duckdb").text).fetchall()
    assert [row[-1] for row in found] == model["labels"]


HEADERS = {"age": "Age  (years)", "income": "Yearly\r\nincome " + "x" * 60, "score": " T ", "plan": "Plan\u00a0Größe"}


@pytest.mark.parametrize("spell", [in_quotes, lambda name: in_quotes(" ".join(name.split()))], ids=["as is", "tidy"])
def test_sql_finds_columns_whatever_their_spacing(server, database, spell):
    frame = customers(30)[0].rename(HEADERS)
    dataset = server.upload(csv(frame[:15]))
    ok(server.send(f"/datasets/{dataset}/parts", csv(frame[15:])), 201)
    model = server.fit(dataset_id=dataset, k=3)
    assert model["features"] == [" ".join(header.split()) for header in HEADERS.values()]

    twin = ok(server.post("/models/import", content=export(server, model, format="json").content), 201)
    assert labels_in(database, server, twin, frame, spell) == server.labels(model).tolist()
    with pytest.raises((sqlite3.Error, duckdb.Error, psycopg.Error), match=r"no such column: T|No matching columns"):
        labels_in(database, server, model, frame.drop(" T "), spell)


@pytest.mark.parametrize("spell", [in_quotes, str], ids=["quoted", "unquoted"])
def test_sql_finds_columns_whatever_their_case(server, database, spell):
    frame = customers(30)[0].rename({"age": "Age", "income": "YearlyIncome", "score": "T", "plan": "NAME"})
    model = server.fit(csv(frame), k=3)
    assert labels_in(database, server, model, frame, spell) == model["labels"]


def test_sql_refuses_a_number_that_is_not_plain(server, database):
    model = server.fit({"x": [1, 2, 1200, 1300]}, k=2)
    with pytest.raises((sqlite3.Error, duckdb.Error, psycopg.Error), match="1,200"):
        labels_in(database, server, model, pl.DataFrame({"id": [0], "x": ["1,200"]}))


@pytest.mark.parametrize("options", [*OPTIONS, {"algorithm": "dbscan"}, {"algorithm": "spectral", "k": 3}], ids=str)
def test_json_comes_back_as_the_same_model(server, options):
    model, fresh = server.fit(csv(TRAINING[:300]), **options), csv(with_gaps(TRAINING[300:]))
    ok(server.patch(f"/models/{model['id']}", json={"clusters": {"1": "one"}}))
    content = export(server, model, format="json").content
    twin = ok(server.post("/models/import", content=content), 201)
    include = "names" if options.get("algorithm") in ("dbscan", "spectral") else "names,anomaly"
    assert server.predict(twin, fresh, include=include) | {"model_id": model["id"]} == server.predict(
        model, fresh, include=include
    )
    assert b'"00001"' not in content
    assert export(server, twin, format="json").json() == json.loads(content)
    problem(server.get(f"/models/{twin['id']}/profile"), 409, "no_training_rows")


@pytest.fixture(scope="module")
def exported(server):
    return [
        export(server, server.fit(csv(TRAINING[:40]), **options)) for options in ({"k": 2}, {"algorithm": "dbscan"})
    ]


@given(st.data())
def test_a_tampered_export_is_refused_or_works(server, exported, data):
    document = parent = data.draw(st.sampled_from(exported)).json()
    key = data.draw(st.sampled_from(list(parent)))
    while isinstance(parent[key], dict | list) and parent[key] and data.draw(st.integers(0, 3)):
        parent = parent[key]
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
    parent[key] = data.draw(st.sampled_from([None, -1, 0, 10**6, 1e300, 1e-300, "x", [], [[1]], {}]))
    response = server.post("/models/import", json=document)
    assert response.status_code in (201, 422)
    if response.is_success:
        assert (
            server.send("/predict", csv(TRAINING[:3]), model_id=response.json()["id"], include="anomaly").status_code
            < 500
        )


def test_joblib_loads_with_numpy_and_joblib_alone_and_is_never_taken_back(server, tmp_path):
    model = server.fit(np.array([[1.0], [2], [3], [10], [11], [12]]), k=2)
    (path := tmp_path / "model.joblib").write_bytes(export(server, model, format="joblib").content)
    script = (
        "import sys; sys.modules['clusterd'] = sys.modules['polars'] = None; import joblib; "
        f"m = joblib.load({str(path)!r}); print(sorted(m['rule']['centres'].tolist()), 'seen' in m)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[[2.0], [11.0]] False\n"
    assert "never opened" in problem(server.post("/models/import", content=path.read_bytes()), 422)

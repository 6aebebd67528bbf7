"""Rows with missing cells, rows without values, and matrices with gaps."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import ok, problem
from tests.processes.test_dask import cluster, in_parts  # noqa: F401 - a fixture
from tests.samples import csv, customers, same_partition

FRAME = customers(60)[0]
FEATURES = ["age", "income", "score", "plan"]
GAPPY = [[1, 1], [None, 2], [2, 1], [9, 9], [10, None], [None, None], [10, 8]]


def emptied(frame, rows):
    return frame.with_columns(pl.when(~pl.Series(rows)).then(pl.col(FEATURES)))


def warning(reply, code):
    (found,) = [warning for warning in reply["warnings"] if warning["code"] == code]
    return found


@settings(max_examples=12)
@given(st.integers(1, 150), st.integers(0, 1000), st.sampled_from([{}, {"features": [*FEATURES, "land"]}]))
def test_rows_without_values_change_nothing_for_the_others(server, count, seed, options):
    rng = np.random.default_rng(seed)
    frame = FRAME.with_columns(pl.when(pl.Series(rng.random(60) > 0.3)).then("age"), land=pl.lit("DE"))
    is_empty = rng.permutation(np.arange(60 + count) >= 60)
    places = pl.Series(np.cumsum(~is_empty) - 1).set(pl.Series(is_empty), None)
    padded = frame.select(pl.all().gather(places)).with_columns(customer_id=pl.int_range(pl.len()))

    plain, model = (server.fit(csv(rows), k=3, **options) for rows in (frame, padded))
    assert [label is None for label in model["labels"]] == is_empty.tolist()
    assert [label for label in model["labels"] if label is not None] == plain["labels"]
    for part in ("features", "ignored", "clusters", "inertia"):
        assert model[part] == plain[part]
    assert warning(model, "imputed") == warning(plain, "imputed")
    assert warning(model, "empty_rows")["message"].startswith(f"{count} row(s)")


def test_a_row_is_empty_if_its_only_values_are_markers_or_in_columns_that_are_left_out(server):
    content = b"id,x,kind,note\na,1,p,\nb,2,p,\nc,8,q,\nd,9,q,\ne,N/A,null,\nf,,,5\ng,,,6\n"
    model = server.fit(content, k=2)
    assert (model["features"], model["labels"]) == (["x", "kind"], [0, 0, 1, 1, None, None, None])
    assert ok(server.get(f"/models/{model['id']}/export"))["preparation"]["features"]["levels"] == {"kind": ["p", "q"]}


def test_predict_and_drift_leave_rows_without_values_out(server):
    model, rows = server.fit(csv(FRAME), k=3), emptied(FRAME, np.arange(60) >= 45)
    reply = server.predict(model, csv(rows), include="anomaly,names,explanation,all_distances")
    assert reply["labels"] == model["labels"][:45] + [None] * 15
    assert reply["distances"][45:] == reply["anomaly_scores"][45:] == [None] * 15
    assert warning(reply, "empty_rows")["message"].startswith("15 row(s)")
    assert server.predict(model, rows[-1:].to_dicts(), include=["anomaly", "explanation"])["labels"] == [None]

    drift = ok(server.send(f"/models/{model['id']}/drift", csv(rows)))
    assert (drift["verdict"], drift["n_rows"], drift["sampled_rows"]) == ("stable", 60, 45)
    assert drift["warnings"] == reply["warnings"]


@pytest.mark.parametrize(("missing", "nulls"), [("impute", [5]), ("drop", [1, 4, 5])])
@pytest.mark.parametrize("form", [list, lambda rows: np.array(rows * 30, np.float32)], ids=["json", "npy"])
def test_a_matrix_with_gaps_predicts_its_own_rows(server, missing, nulls, form):
    model = server.fit(form(GAPPY), k=2, missing=missing)
    reply = server.predict(model, form(GAPPY))
    assert reply["labels"] == model["labels"]
    assert [row for row, label in enumerate(reply["labels"][:7]) if label is None] == nulls
    assert server.predict(model, GAPPY[1:2])["labels"] == model["labels"][1:2]
    assert not any("option" in warning for warning in reply["warnings"])
    ok(server.send(f"/models/{model['id']}/drift", form(GAPPY)))


def test_a_refit_treats_gaps_as_the_previous_model_did(server):
    strict, lenient = server.fit([[1, 1], [9, 9]], k=2), server.fit(GAPPY, k=2, missing="drop")
    assert "row 1, column 0" in problem(
        server.send("/models", GAPPY, previous_model=strict["id"]), 422, "missing_value"
    )
    assert server.fit(GAPPY, previous_model=lenient["id"])["labels"] == lenient["labels"]


@pytest.mark.parametrize(
    ("clean", "bad", "options", "code", "option"),
    [
        ([[1, 1], [9, 9]], [[1, 1], [None, 9]], {}, "missing_value", "missing"),
        (b"a,b\n1,1\n9,9\n", b"a,b\n1,1\n,9\n3,4\n", {"missing": "error"}, "missing_value", "missing"),
        (b"a,b\n1,1\n9,9\n", b"a,b\n1,1\n2,3\n3,2\nten,9\n", {}, "non_numeric_value", "missing_values"),
    ],
)
def test_advice_names_an_option_only_where_the_route_takes_it(server, clean, bad, options, code, option):
    refused = server.send("/models", bad, k=2, **options)
    assert option in problem(refused, 422, code)
    assert refused.json()["option"] == option

    model = server.fit(clean, k=2, **options)
    for refused in (
        server.send("/predict", bad, model_id=model["id"]),
        server.send(f"/models/{model['id']}/drift", bad),
    ):
        assert option not in problem(refused, 422, code)
        assert "option" not in refused.json()


def test_dask_gives_no_label_to_rows_without_values_even_if_they_fill_a_part(cluster):  # noqa: F811
    server, (frame, segments) = cluster[0], customers(900)
    is_empty = (np.arange(900) % 10 == 0) | (np.arange(900) >= 600)
    dataset = in_parts(server, map(csv, emptied(frame, is_empty).iter_slices(300)))
    model = server.fit(dataset_id=dataset, engine="dask", k=3)
    labels = server.labels(model)
    assert (labels[is_empty] == -2).all()
    assert same_partition(labels[~is_empty], segments[~is_empty])
    assert warning(model, "empty_rows")["message"].startswith("360 row(s)")


def test_a_flat_row_with_a_gap_is_one_dropped_row(server):
    model = server.fit([[1, 1], [2, 1], [9, 9]], k=2, missing="drop")
    assert server.predict(model, [None, 1])["labels"] == [None]


def with_holes(n=600):
    """Customers of whom a quarter lack their income, and a tenth their plan."""
    frame, segments = customers(n)
    row = pl.int_range(n)
    return frame.with_columns(pl.when(row % 4 > 0).then("income"), pl.when(row % 10 > 0).then("plan")), segments


@pytest.mark.parametrize(
    "options",
    [
        {"k": 3},
        {"k": 3, "algorithm": "lloyd"},
        {"k": 3, "algorithm": "kmedoids", "metric": "manhattan"},
        {"k": 3, "algorithm": "spectral"},
        {"k": 3, "weights": str([1, 2, 0, 1] * 150)},
        {"k": 3, "max_size": 200},
    ],
    ids=lambda options: str(options)[:50],
)
def test_a_row_is_judged_by_the_cells_that_it_has(server, options):
    frame, segments = with_holes()
    model = server.fit(csv(frame), features="age,income,score", feature_weights='{"income": 25}', **options)
    assert same_partition(model["labels"], segments)
    assert server.predict(model, csv(frame))["labels"] == model["labels"]


@pytest.mark.parametrize("options", [{"k": 8}, {"k": 8, "algorithm": "bisecting"}, {"algorithm": "hdbscan"}], ids=str)
def test_fit_and_predict_agree_on_rows_with_gaps(server, options):
    frame = with_holes()[0]
    model = server.fit(csv(frame), **options)
    reply, stored = server.predict(model, csv(frame)), ok(server.get(f"/models/{model['id']}/labels"))
    assert reply["labels"] == model["labels"]
    assert np.allclose(np.array(reply["distances"], float), np.array(stored["distances"], float), equal_nan=True)


def test_a_missing_cell_adds_nothing_to_distances_explanations_or_anomalies(server):
    frame = with_holes()[0].select("age", "income", "score")
    model = server.fit(csv(frame), k=3)
    rows = [{"age": 45, "income": None, "score": 0.5}, {"age": 45, "income": None, "score": 3}]
    reply = server.predict(model, rows, include=["all_distances", "explanation", "anomaly"])

    centres = np.array([one["center"] for one in model["clusters"]])
    offsets = (centres[:, [0, 2]] - [45, 0.5]) / frame.select("age", "score").to_numpy().std(axis=0)
    assert reply["all_distances"][0] == pytest.approx(np.linalg.norm(offsets, axis=1))
    assert reply["distances"][0] == pytest.approx(min(reply["all_distances"][0]))
    assert (reply["explanation"][0]["contributions"]["income"], reply["anomalies"]) == (0, [False, True])

    for one in ok(server.get(f"/models/{model['id']}/profile"))["clusters"]:
        mean = frame["income"].filter(np.equal(model["labels"], one["id"])).mean()
        assert one["features"][1]["mean"] == pytest.approx(mean) == centres[one["id"], 1]


def test_a_missing_level_makes_no_cluster(server):
    frame, segments = customers(600)
    model = server.fit(csv(frame.with_columns(pl.when(pl.int_range(600) % 5 > 1).then("plan"))), k=6)
    assert "missing" not in [one["center"][3] for one in model["clusters"]]
    assert all(len(set(segments[np.equal(model["labels"], one)])) == 1 for one in range(6))


def test_dask_judges_a_row_by_the_cells_that_it_has(cluster):  # noqa: F811
    server, (frame, segments) = cluster[0], with_holes()
    dataset = in_parts(server, map(csv, frame.iter_slices(200)))
    model = server.fit(dataset_id=dataset, engine="dask", k=3, exclude=["plan"], feature_weights={"income": 25})
    assert same_partition(server.labels(model), segments)
    assert server.predict(model, csv(frame))["labels"] == server.labels(model).tolist()

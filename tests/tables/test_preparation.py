import numpy as np
import polars as pl
import pytest

from tests.harness import ok, problem
from tests.samples import blobs, csv, customers, same_partition

FRAME, SEGMENTS = customers()


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


def test_columns_that_an_analyst_would_leave_out_are_listed(server, rng):
    n = len(FRAME)
    extra = {
        "row": (np.arange(n), "identifier"),
        "StoreID": (rng.integers(1, 9, n), "identifier"),
        "email": ([f"user{i}@example.org" for i in range(n)], "identifier"),
        "remark": ([f"called about order number {i // 2} again" for i in range(n)], "free text"),
        "seen": ([f"{1 + i % 28} Mar 2024 10:{i % 60:02d}" for i in range(n)], "date"),
        "created_at": (1_700_000_000 + rng.integers(0, 10**6, n), "date"),
        "version": (np.ones(n), "constant"),
        "unused": ([None] * n, "empty"),
        "sparse": (np.where(np.arange(n) % 4, np.nan, rng.random(n)), "mostly missing"),
    }
    kept = {"paid": rng.integers(0, 50, n), "No. of visits": rng.permutation(n) * 3, "active": rng.random(n) < 0.5}
    frame = FRAME.with_columns(**{name: pl.Series(cells) for name, (cells, _) in extra.items()}, **kept)
    model = server.fit(csv(frame), k=3)
    assert {column["name"]: column["reason"] for column in model["ignored"][2:]} == {
        name: reason for name, (_, reason) in extra.items()
    }
    assert model["features"][4:] == list(kept)


def test_predict_matches_by_name_and_reports_what_it_made_up(server):
    model = server.fit(csv(FRAME), k=3)
    rows = [
        {" PLAN ": "premium ", "Score": 0.5, "extra": "x", "income": "90,000", "age": 45},
        {" PLAN ": "Gold", "Score": 0.8, "income": 30_000},
    ]
    reply = server.predict(model, rows)
    assert reply["labels"] == [model["labels"][1], model["labels"][0]]
    assert codes(reply) == ["unseen_level", "imputed", "ids_missing"]
    assert "'income'" in problem(
        server.send("/predict", [{"age": 1, "score": 1, "plan": "a"}], model_id=model["id"]), 422, "missing_feature"
    )
    assert server.predict(model, csv(FRAME[:2]))["ids"] == ["00001", "00002"]


def test_gaps_are_imputed_dropped_or_refused(server):
    rows = [{"a": a, "b": b} for a, b in [(1, 1), (None, 2), (2, 1), (9, 9), (10, 8)]]
    imputed = server.fit(rows, k=1)
    assert imputed["clusters"][0]["center"][0] == pytest.approx(22 / 4)
    dropped = server.fit(rows, k=2, missing="drop")
    assert (dropped["labels"], dropped["n_rows"], codes(dropped)) == ([0, None, 0, 1, 1], 5, ["rows_dropped"])
    assert (
        server.predict(dropped, rows)["labels"]
        == ok(server.get(f"/models/{dropped['id']}/labels"))["labels"]
        == dropped["labels"]
    )
    assert server.predict(dropped, [rows[1]])["labels"] == [None]
    assert "row 1, column 'a'" in problem(server.send("/models", rows, missing="error"), 422, "missing_value")


@pytest.mark.parametrize(("column", "code"), [("age", -200), ("income", -999), ("score", 9999)])
def test_a_missing_code_shapes_no_cluster(server, column, code):
    frame = FRAME.with_columns(pl.when(pl.int_range(300) % 10 == 0).then(code).otherwise(column).alias(column))
    model = server.fit(csv(frame), k=3)
    assert codes(model) == ["missing_marker", "imputed"]
    assert np.mean(np.array(model["labels"]) == np.array(model["labels"][3:6])[SEGMENTS]) > 0.97
    assert codes(server.predict(model, frame[:1].to_dicts())) == ["imputed"]
    assert "imputed" not in codes(server.fit(csv(frame), k=3, missing_values=""))


@pytest.mark.parametrize(
    "values", [[0, 0, 0, 500, 510, 520], [-1, 0, 1, -1, 2, 1], [-20, -20, -12, 5, 14, 30], [18, 40, 70, 85, 99, 99]]
)
def test_ordinary_extremes_are_not_missing_codes(server, values):
    assert codes(server.fit({"x": values * 10}, k=2)) == []


def test_a_rare_level_or_flag_cannot_capture_a_cluster(server):
    rows, classes = blobs(1000, 2, 4, apart=12)
    rare = np.arange(1000) % 100 == 0
    model = server.fit(
        {
            "x": rows[:, 0].tolist(),
            "y": rows[:, 1].tolist(),
            "flag": rare.astype(int).tolist(),
            "kind": np.where(rare, "odd", "usual").tolist(),
        },
        k=4,
    )
    assert same_partition(model["labels"], classes)


@pytest.mark.parametrize(("levels", "variance"), [(2, 0.5), (5, 1), (30, 1)])
def test_a_category_weighs_as_much_as_a_number_and_one_of_two_levels_half(server, levels, variance):
    model = server.fit({"kind": [f"level {i % levels}" for i in range(300)], "x": np.sin(np.arange(300)).tolist()}, k=1)
    assert model["inertia"] == pytest.approx((1 + variance) * 300)


def test_logs_take_zero_and_negatives_and_feature_weights_scale_squares(server):
    values = [-1000, -900, 0, 0.5, 1e6, 2e6]
    model = server.fit({"x": values}, k=3, log_columns=["X"])
    assert same_partition(model["labels"], [0, 0, 1, 1, 2, 2])
    assert model["clusters"][2]["center"][0] == pytest.approx(2**0.5 * 1e6, rel=1e-5)
    assert server.fit({"x": values, "y": values}, k=1, feature_weights={"y": 4})["inertia"] == pytest.approx(6 * 5)


def test_weight_and_truth_columns_are_not_features(server):
    model = server.fit(
        {"x": [0, 4, 20, 22], "n": [3, 1, 2, 2], "kind": ["a", "a", "b", None]},
        k=2,
        scale="none",
        weight_column="n",
        truth_column="kind",
    )
    assert (model["features"], model["inertia"]) == (["x"], 16)
    assert (model["evaluation"]["classes"], model["evaluation"]["confusion_matrix"]) == (["a", "b"], [[2, 0], [0, 1]])


def test_extreme_rows_and_a_dominant_column_are_named(server):
    frame = FRAME.with_columns(income=FRAME["income"].scatter([7, 9], [5e6, 6e6]))
    (warning,) = server.fit(csv(frame), k=4, skew="none")["warnings"]
    assert warning["code"] == "outlier_cluster"
    assert all(words in warning["message"] for words in ("'00008', '00010'", "'income'", "trim"))
    (warning,) = server.fit(csv(FRAME), k=3, scale="none")["warnings"]
    assert (warning["code"], "'income'" in warning["message"]) == ("dominant_column", True)


def test_text_in_a_csv_cannot_run_as_a_formula(server):
    model = server.fit([[-1.5], [2], [3], [9]], columns=["x"], index=["=1+1", "@SUM(A1)", "-2+3", "a,b"], k=2)
    ok(server.patch(f"/models/{model['id']}", json={"clusters": {"0": "+cmd"}}))
    frame = pl.read_csv(server.get(f"/models/{model['id']}/labels?format=csv").content)
    assert frame["id"].to_list() == ["'=1+1", "'@SUM(A1)", "'-2+3", "a,b"]
    assert frame["name"].to_list() == ["'+cmd"] * 3 + [None]


def test_categories_and_filled_gaps_are_no_evidence_of_structure(server, rng):
    noise = pl.DataFrame(rng.normal(size=(900, 3)), ["a", "b", "c"])
    with_levels = noise.with_columns(kind=rng.choice(list("xyz"), 900))
    with_gaps = noise.with_columns(pl.when(pl.Series(rng.random(900) > 0.35)).then("a"))
    assert [server.select(csv(frame))["structure"] for frame in (with_levels, with_gaps)] == ["none", "none"]


@pytest.mark.parametrize("d", [2, 3, 5])
def test_directions_of_noise_have_no_structure(server, rng, d):
    assert server.select(rng.normal(size=(1500, d)), metric="cosine")["structure"] == "none"

"""Heavy tails and stray values."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from clusterd.preprocess.tails import find_tail
from tests.api.test_exports import database, export, labels_in  # noqa: F401 - a fixture
from tests.harness import ok, problem
from tests.processes.test_dask import cluster, in_parts  # noqa: F401 - a fixture
from tests.samples import csv, customers, same_partition

UNWEIGHTED = np.empty(0)


def shoppers(n=1500, seed=0):
    """Spend with a long tail, zeros and refunds."""
    rng = np.random.default_rng(seed)
    orders = np.ceil(rng.lognormal(0.8, 1.1, n))
    spend = orders * rng.lognormal(3, 0.9, n) * rng.choice([1, 0, -0.2], n, p=[0.93, 0.05, 0.02])
    return pl.DataFrame({"id": range(n), "days": rng.integers(0, 365, n), "orders": orders, "spend": spend.round(2)})


def sizes(model):
    return [one["size"] for one in model["clusters"]]


def with_strays(frame, **cells):
    return frame.with_columns(frame[name].cast(pl.Float64).scatter(7, value) for name, value in cells.items())


def test_a_heavy_tail_gives_real_segments_in_any_unit(server):
    frame = shoppers()
    model = server.fit(csv(frame), k=4)
    assert (model["options"]["skew"], model["options"]["skew_columns"]) == ("auto", ["orders", "spend"])
    assert min(sizes(model)) > 100 > min(sizes(server.fit(csv(frame), k=4, skew="none")))

    in_cents = server.fit(csv(frame.with_columns(pl.col("spend") * 100)), k=4)
    assert in_cents["labels"] == model["labels"] == server.predict(model, csv(frame))["labels"]
    for dollars, cents in zip(model["clusters"], in_cents["clusters"], strict=True):
        assert cents["center"] == pytest.approx(np.multiply(dollars["center"], [1, 1, 100]))


def test_centres_history_and_means_are_in_the_callers_units(server):
    frame = shoppers()
    model = server.fit(csv(frame), k=4, history=True)
    centres = [one["center"] for one in model["clusters"]]
    assert server.predict(model, centres)["distances"] == pytest.approx([0] * 4, abs=1e-9)
    assert server.fit(csv(frame), init=str(centres), algorithm="lloyd")["labels"] == model["labels"]
    last = ok(server.get(f"/models/{model['id']}/history"))["iterations"][-1]
    assert np.array(last["centers"]) == pytest.approx(np.array(centres))

    for cluster_profile in ok(server.get(f"/models/{model['id']}/profile"))["clusters"]:
        spend = frame["spend"].filter(np.equal(model["labels"], cluster_profile["id"]))
        assert cluster_profile["features"][2]["mean"] == pytest.approx(spend.mean())


def test_matrices_unscaled_tables_and_log_columns_are_left_alone(server):
    frame = shoppers().drop("id")
    for rows, options in ((frame.to_numpy(), {"scale": "standard"}), (csv(frame), {"scale": "none"})):
        model = server.fit(rows, k=4, **options)
        assert (model["options"]["skew"], model["options"]["skew_columns"]) == ("none", None)
        assert model["inertia"] == server.fit(rows, k=4, skew="none", **options)["inertia"]

    logged = server.fit(csv(frame), k=4, log_columns="orders,spend")
    assert logged["options"]["skew_columns"] == []
    assert logged["inertia"] == server.fit(csv(frame), k=4, log_columns="orders,spend", skew="none")["inertia"]
    assert "skew_columns" in problem(server.send("/models", csv(frame), skew="none", skew_columns="spend"), 422)


@pytest.mark.parametrize(
    ("shares", "means", "deviations"),
    [
        ([0.8, 0.1, 0.1], [10, 500, 1000], [3, 30, 30]),
        ([0.9, 0.1], [2, 30], [1, 4]),
        ([0.85, 0.12, 0.03], [0, 50, 100], [2, 2, 2]),
        ([0.7, 0.2, 0.1], [20, 200, 2000], [4, 40, 400]),
    ],
)
def test_a_column_that_is_skewed_by_its_groups_keeps_them(server, rng, shares, means, deviations):
    groups = rng.choice(len(shares), 1000, p=shares)
    values = rng.normal(np.take(means, groups), np.take(deviations, groups))
    assert adjusted_rand_score(groups, server.fit({"x": values.tolist()}, k=len(shares))["labels"]) > 0.99


@given(st.integers(0, 10**6), st.sampled_from([500, 5000]), st.sampled_from([1e-6, 1, 1e9]))
def test_long_tails_are_compressed_and_bell_shapes_are_not(seed, n, unit):
    rng = np.random.default_rng(seed)
    assert find_tail(unit * rng.lognormal(0, 1.3, n), UNWEIGHTED, takes_logarithm=None).knee > 0
    assert find_tail(unit * rng.normal(5, 2, n), UNWEIGHTED, takes_logarithm=None).knee == 0


@pytest.mark.parametrize("cells", [{"income": 5e9}, {"age": -4321}, {"age": 999, "income": 1e7, "score": 77}])
def test_a_stray_value_takes_no_cluster_and_squeezes_no_other_row(server, cells):
    frame, segments = customers()
    model = server.fit(csv(with_strays(frame.drop("plan"), **cells)), k=3)
    assert same_partition(np.delete(model["labels"], 7), np.delete(segments, 7))
    assert model["inertia"] < 1.5 * server.fit(csv(frame.drop("plan")), k=3)["inertia"]
    (warning,) = model["warnings"]
    assert (warning["code"], warning["option"], "'00008'" in warning["message"]) == ("stray_values", "skew", True)


def test_a_stray_value_is_still_an_anomaly(server):
    frame = with_strays(customers()[0], income=5e9)
    scores = server.predict(server.fit(csv(frame), k=3), csv(frame), include="anomaly")["anomaly_scores"]
    assert scores[7] > 100 * np.delete(scores, 7).max()


def test_a_row_that_is_far_out_in_all_columns_together_takes_no_cluster(server, rng):
    rows = rng.normal(size=(100, 30))
    rows[7] = 4.5
    model = server.fit(csv(pl.DataFrame(rows)), k=4)
    assert min(sizes(model)) > 5
    assert "rows 7" in next(one["message"] for one in model["warnings"] if one["code"] == "stray_rows")
    assert server.predict(model, rows)["labels"] == model["labels"]


def test_a_stray_value_outside_the_sample_is_found(server, rng):
    frame = with_strays(pl.DataFrame(rng.normal(size=(30_000, 2)), ["a", "b"]), a=1e9)
    assert min(sizes(server.fit(csv(frame), k=3))) > 5000


def test_a_weight_counts_as_copies(server):
    frame = shoppers(300).drop("id")
    weights = 1 + 3 * (frame["spend"] > 100).to_numpy()
    weighted = server.fit(csv(frame.with_columns(n=weights)), k=1, weight_column="n")
    copied = server.fit(csv(frame[np.repeat(np.arange(300), weights)]), k=1)
    assert weighted["clusters"][0]["center"] == pytest.approx(copied["clusters"][0]["center"])
    assert weighted["inertia"] == pytest.approx(copied["inertia"])


def test_a_refit_compresses_the_same_columns(server):
    first, mild = server.fit(csv(shoppers()), k=4), csv(shoppers(seed=1).with_columns(pl.col("orders").clip(1, 5)))
    assert server.fit(mild, k=4)["options"]["skew_columns"] == ["spend"]
    refit = server.fit(mild, previous_model=first["id"])
    assert (refit["options"]["skew_columns"], refit["changes"]["options"]) == (["orders", "spend"], {})

    plain = server.fit(mild, previous_model=first["id"], skew="none")
    assert server.fit(mild, previous_model=plain["id"])["options"]["skew"] == "none"
    assert server.fit(mild, previous_model=plain["id"], skew="auto")["options"]["skew_columns"] == ["spend"]


def test_sql_and_an_imported_model_compress_alike(server, database):  # noqa: F811
    model, fresh = server.fit(csv(with_strays(shoppers(), days=1e6)), k=6), with_strays(shoppers(200, 1), days=900)
    twin = ok(server.post("/models/import", content=export(server, model, format="json").content), 201)
    assert labels_in(database, server, twin, fresh) == server.predict(model, csv(fresh))["labels"]


def test_an_export_labels_rows_by_the_documented_recipe(server):
    frame = with_strays(shoppers(), days=1e6)
    model = server.fit(csv(frame), k=5)
    exported = ok(export(server, model, format="json"))
    scaling = {key: np.array(values, float) for key, values in exported["preparation"]["scaling"].items()}
    assert "logged" not in scaling

    rows, knees = np.fmin(np.fmax(frame.drop("id").to_numpy(), scaling["lows"]), scaling["highs"]), scaling["knees"]
    rows = np.where(knees > 0, np.sign(rows) * np.log1p(np.abs(rows) / np.where(knees > 0, knees, 1)), rows)
    offsets = ((rows - scaling["offsets"]) * scaling["factors"])[:, None] - exported["rule"]["centres"]
    assert np.take(exported["rule"]["ids"], (offsets**2).sum(axis=2).argmin(axis=1)).tolist() == model["labels"]


def test_dask_compresses_as_a_local_fit_does(cluster):  # noqa: F811
    server, frame = cluster[0], with_strays(shoppers(), days=1e6)
    dataset = in_parts(server, map(csv, frame.iter_slices(500)))
    local, spread = (server.fit(dataset_id=dataset, engine=engine, k=3) for engine in ("local", "dask"))
    assert spread["options"]["skew_columns"] == ["orders", "spend"]
    assert spread["inertia"] == pytest.approx(local["inertia"], rel=0.01)

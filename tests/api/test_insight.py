import io
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from PIL import Image
from sklearn.datasets import make_moons

from clusterd.insight.projection import colour_of
from tests.harness import ok, problem
from tests.samples import SIX, blobs, csv, customers, uneven

FRAME, SEGMENTS = customers()


def get(server, model, path, **params):
    return server.get(f"/models/{model['id']}/{path}", params=params)


def meets(frame, conditions):
    tests = {"<=": pl.Expr.le, ">": pl.Expr.gt, "==": pl.Expr.eq, "!=": pl.Expr.ne}
    return frame.select(
        pl.all_horizontal(tests[c["operator"]](pl.col(c["feature"]), c["value"]) for c in conditions)
    ).to_series()


@pytest.mark.parametrize("options", [{"k": 3, "log_columns": "income"}, {"k": 5}, {"algorithm": "hdbscan"}], ids=str)
def test_a_profile_is_true_of_the_rows(server, options):
    model = server.fit(csv(FRAME), **options)
    profile, labels = ok(get(server, model, "profile")), pl.Series(model["labels"])
    assert not profile["sampled"]
    for cluster in profile["clusters"]:
        rows, (_, income, _, plan) = FRAME.filter(labels == cluster["id"]), cluster["features"]
        assert cluster["share"] == pytest.approx(len(rows) / 300)
        assert (income["mean"], income["q3"]) == pytest.approx(
            (rows["income"].mean(), rows["income"].quantile(0.75, "linear"))
        )
        assert plan["levels"]["Basic"] == pytest.approx((rows["plan"] == "Basic").mean())
        picked = meets(FRAME, cluster["rule"]["conditions"])
        hits = (picked & (labels == cluster["id"])).sum()
        assert (cluster["rule"]["precision"], cluster["rule"]["recall"]) == pytest.approx(
            (hits / picked.sum(), hits / len(rows))
        )
        typical = cluster["typical_rows"][0]
        assert rows.filter(customer_id=typical["id"])["income"].item() == typical["values"]["income"]
    assert "high income" in profile["clusters"][model["labels"][4]]["description"]


def test_a_profile_leaves_filled_cells_out(server):
    frame = FRAME.with_columns(pl.when(pl.int_range(300) % 5 > 0).then("income"))
    model = server.fit(csv(frame), k=3)
    for cluster in ok(get(server, model, "profile"))["clusters"]:
        incomes, shown = frame["income"].filter(np.array(model["labels"]) == cluster["id"]), cluster["features"][1]
        assert (shown["mean"], shown["median"], shown["missing"]) == pytest.approx(
            (incomes.mean(), incomes.median(), incomes.is_null().mean())
        )


def test_quartiles_of_longitude_hold_across_the_date_line(server):
    model = server.fit({"lat": [0, 1, 2, 1, 0], "lon": [176, 178, 179, -179, -178]}, metric="haversine", k=1)
    longitude = ok(get(server, model, "profile"))["clusters"][0]["features"][1]
    assert longitude["q3"] - longitude["q1"] == pytest.approx(3)


def test_a_large_models_means_stay_exact_and_its_small_clusters_seen(server):
    rows = blobs(100_000, 3, 3)[0]
    rows[:8] += 500
    model = server.fit(rows, k=4)
    profile = ok(get(server, model, "profile"))
    assert profile["sampled"]
    assert profile["clusters"][0]["features"][0]["mean"] == pytest.approx(
        rows[np.array(model["labels"]) == 0, 0].mean()
    )
    assert profile["clusters"][3]["typical_rows"][0]["row"] < 8


def test_an_explanation_adds_up_to_the_margin(server):
    model = server.fit(csv(FRAME), k=3)
    reply = server.predict(model, FRAME[:5].to_dicts(), include=["explanation", "all_distances"])
    for explanation, distances in zip(reply["explanation"], reply["all_distances"], strict=True):
        best, second = np.sort(distances)[:2]
        assert distances[explanation["runner_up"]] == second
        assert sum(explanation["contributions"].values()) == pytest.approx(second**2 - best**2)
    density = server.fit(SIX, algorithm="dbscan")
    problem(server.send("/predict", SIX, model_id=density["id"], include=["explanation"]), 422, "not_applicable")


@pytest.mark.parametrize("method", ["pca", "tsne"])
def test_centres_are_projected_among_their_rows(server, method):
    model = server.fit(blobs(150, 5, 3, apart=14)[0], k=3)
    projection = ok(get(server, model, "projection", method=method))
    points = np.array(projection["points"])
    centres = np.array([centre["point"] for centre in projection["centers"]])
    assert (
        np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1).tolist()
        == projection["labels"]
        == model["labels"]
    )


@pytest.mark.parametrize("algorithm", ["lloyd", "kmeans"])
def test_history_descends_to_the_model(server, rng, algorithm):
    model = server.fit(rng.random((400, 2)), k=6, algorithm=algorithm, history=True, scale="standard")
    steps = ok(get(server, model, "history"))["iterations"]
    assert len(steps) > 3
    assert (np.diff([step["inertia"] for step in steps]) <= 1e-9).all()
    assert (steps[-1]["centers"], steps[-1]["inertia"]) == (
        [c["center"] for c in model["clusters"]],
        pytest.approx(model["inertia"]),
    )
    assert "history" in problem(get(server, server.fit(SIX, k=2), "history"), 422, "not_applicable")


@pytest.mark.parametrize("name", ["scatter", "silhouette", "profile", "convergence"])
def test_plots_keep_names_as_text_and_clusters_in_their_colours(server, name):
    model = server.fit(csv(FRAME.rename({"age": "年龄"})), k=3)
    ok(server.patch(f"/models/{model['id']}", json={"clusters": {"1": "<script>$x_$\x01"}}))
    svg = get(server, model, f"plots/{name}").text
    texts = "".join(ElementTree.fromstring(svg).itertext())
    assert name == "convergence" or ("<script>$x_$" in texts and colour_of(2) in svg)
    assert name != "profile" or "年龄" in texts
    assert Image.open(io.BytesIO(get(server, model, f"plots/{name}", format="png").content)).width > 600


def test_the_k_selection_plot_marks_the_choice(server):
    assert "Recommended: k = 3" in server.get(f"/k-selection/{server.select(blobs(200, 2, 3)[0])['id']}/plot").text
    assert len({colour_of(cluster) for cluster in range(50)}) == 50


@pytest.mark.parametrize("n_train", [150, 20_000])
@pytest.mark.parametrize("n", [200, 300_000])
def test_a_fresh_sample_is_stable_at_any_size(server, n_train, n):
    model = server.fit(uneven(n_train, 0)[0], k=3)
    for seed in range(1, 9 if n < 1000 else 2):
        assert ok(server.send(f"/models/{model['id']}/drift", uneven(n, seed)[0]))["verdict"] == "stable"


def test_drift_names_what_shifted(server):
    model, fresh = server.fit(csv(customers(3000)[0]), k=3), customers(600, seed=1)[0]

    def drift(frame):
        report = ok(server.send(f"/models/{model['id']}/drift", csv(frame)))
        return (
            report["verdict"],
            report["shares"]["drifted"],
            report["distances"]["drifted"],
            [f["name"] for f in report["features"] if f["drifted"]],
        )

    assert drift(fresh) == ("stable", False, False, [])
    assert drift(fresh.with_columns(pl.col("income") + 12_000)) == ("drifted", False, True, ["income"])
    assert drift(fresh.filter(pl.col("age") > 35))[:3] == ("drifted", True, False)


def test_drift_follows_shapes_that_are_not_compact(server):
    model = server.fit(make_moons(1000, noise=0.05, random_state=0)[0], algorithm="spectral", k=2)
    verdicts = [
        ok(server.send(f"/models/{model['id']}/drift", make_moons(1000, noise=noise, random_state=1)[0]))["verdict"]
        for noise in (0.05, 0.15)
    ]
    assert verdicts == ["stable", "drifted"]


@pytest.mark.parametrize("options", [{"k": 2}, {"algorithm": "dbscan"}], ids=str)
def test_the_training_rows_themselves_have_not_drifted(server, options):
    rows = np.random.default_rng(0).integers(8, size=(400, 2))
    assert ok(server.send(f"/models/{server.fit(rows, **options)['id']}/drift", rows))["verdict"] == "stable"

"""Methods other than plain k-means, other distances, trimming and size limits."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from tests.harness import ok, problem
from tests.samples import SIX, blobs, same_partition


def spirals(n):
    arms = np.arange(n) % 3
    turn = np.sqrt(4 + 120 * np.arange(n) / n)
    return turn[:, None] * np.column_stack([np.cos(turn + 2.094 * arms), np.sin(turn + 2.094 * arms)]), arms


SHAPES = {
    "moons": make_moons(600, noise=0.06, random_state=0),
    "rings": make_circles(900, noise=0.04, factor=0.4, random_state=0),
    "spirals": spirals(600),
}


@pytest.mark.parametrize(
    "options",
    [{"algorithm": name, "k": 4} for name in ("bisecting", "kmedoids", "spectral")]
    + [{"algorithm": "dbscan"}, {"algorithm": "hdbscan"}],
    ids=str,
)
@pytest.mark.parametrize("n", [400, 6000])
def test_each_method_finds_blobs_by_default_and_labels_new_rows(server, options, n):
    rows, classes = blobs(n + 200, 3, 4)
    model = server.fit(rows[:n], **options)
    assert model["k"] == 4
    assert adjusted_rand_score(classes[:n], model["labels"]) > 0.9
    assert adjusted_rand_score(classes[n:], server.predict(model, rows[n:])["labels"]) > 0.85
    again, stored = server.predict(model, rows[:n]), server.get(f"/models/{model['id']}/labels").json()
    assert again["labels"] == model["labels"]
    assert again["distances"] == pytest.approx(stored["distances"])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("algorithm", ["spectral", "hdbscan", "dbscan", "kmeans"])
def test_shapes_are_found_by_the_methods_that_kmeans_recommends(server, shape, algorithm):
    rows, classes = SHAPES[shape]
    model = server.fit(rows, algorithm=algorithm, **{} if "dbscan" in algorithm else {"k": len(set(classes))})
    if algorithm == "kmeans":
        assert "spectral" in next(
            warning["message"] for warning in model["warnings"] if warning["code"] == "not_compact"
        )
    else:
        assert adjusted_rand_score(classes, model["labels"]) > 0.95


@pytest.mark.parametrize("shape", ["moons", "rings"])
def test_shapes_are_noticed_when_k_is_chosen_too(server, shape):
    assert "not_compact" in [warning["code"] for warning in server.fit(SHAPES[shape][0])["warnings"]]


@pytest.mark.parametrize("k", [2, 5, 9])
def test_blobs_get_no_shape_warning_at_any_k(server, k):
    assert server.fit(blobs(1500, 2, 5)[0], k=k)["warnings"] == []


def test_hdbscan_agrees_with_scikit_learn(server, rng):
    rows = np.vstack([blobs(2500, 2, 6, apart=5)[0], rng.uniform(-15, 15, (300, 2))])
    theirs = HDBSCAN(40, min_samples=10, copy=True).fit_predict(rows)
    ours = server.fit(rows, algorithm="hdbscan", min_cluster_size=40, min_samples=10)["labels"]
    assert adjusted_rand_score(theirs, ours) > 0.98


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_hdbscan_finds_groups_among_wide_rows_and_survives_an_export(server, rng, metric):
    classes = np.arange(1300) % 12
    rows = (rng.normal(size=(12, 96))[classes] + rng.normal(size=(1300, 96))).astype(np.float32)
    model = server.fit(rows[:1200], algorithm="hdbscan", metric=metric)
    assert same_partition(model["labels"], classes[:1200])

    exported = server.get(f"/models/{model['id']}/export").json()
    for each in (model, ok(server.post("/models/import", json=exported), 201)):
        labels = server.predict(each, np.vstack([rows, 5 * rng.normal(size=(1, 96))]))["labels"]
        assert labels[:1200] == model["labels"]
        assert adjusted_rand_score(classes[1200:], labels[1200:-1]) > 0.9
        assert labels[-1] == -1


def test_dbscan_with_everything_or_nothing_in_reach(server, rng):
    assert server.fit(rng.random((150_000, 2)), algorithm="dbscan", eps=5)["k"] == 1
    lonely = server.fit({"x": [0, 10, 25.5]}, algorithm="dbscan", eps=1)
    assert (lonely["labels"], lonely["n_noise"], lonely["options"]["scale"]) == ([-1] * 3, 3, "none")
    assert server.predict(lonely, [1])["distances"] == [None]


def test_medoids_are_rows_with_their_ids(server):
    model = server.fit(
        [[1.1], [2.2], [3.3], [10.1], [11.7], [12.1]], columns=["x"], index=list("abcdef"), algorithm="kmedoids", k=2
    )
    assert [(c["medoid_id"], c["medoid_row"], c["center"]) for c in model["clusters"]] == [
        ("b", 1, [2.2]),
        ("e", 4, [11.7]),
    ]


def test_bisecting_gives_the_coarse_levels_too(server):
    model = server.fit([0, 1, 2, 10, 11, 100, 101, 102, 103, 140], algorithm="bisecting", k=4)
    root, *nodes = model["tree"]
    assert (root["size"], root["children"], len(nodes)) == (10, [1, 2], 6)
    assert sorted(node["center"] for node in nodes[:2]) == [[pytest.approx(4.8)], [pytest.approx(109.2)]]
    assert sorted(node["clusters"] for node in nodes if not node["children"]) == [[0], [1], [2], [3]]


def test_cosine_ignores_length_and_its_centres_are_mean_directions(server, rng):
    rows = rng.normal(size=(500, 6)) + 4 * np.eye(6)[np.arange(500) % 3]
    model = server.fit(rows * 10.0 ** rng.integers(-100, 100, (500, 1)), k=3, metric="cosine")
    labels, units = np.array(model["labels"]), rows / np.linalg.norm(rows, axis=1, keepdims=True)
    sums = np.array([units[labels == c].sum(axis=0) for c in range(3)])
    np.testing.assert_allclose(
        [c["center"] for c in model["clusters"]], sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-12
    )
    np.testing.assert_allclose(
        server.predict(model, rows)["distances"], cdist(rows, sums, "cosine").min(axis=1), atol=1e-12
    )
    assert model["inertia"] == pytest.approx(cdist(rows, sums, "cosine").min(axis=1).sum())
    assert "row 1" in problem(
        server.send("/models", [[1, 2], [0, 0], [2, 1]], metric="cosine", k=2), 422, "zero_vector"
    )
    assert server.fit({"a": [1, 2, 0], "b": [0, 1, 5]}, metric="cosine", k=2)["options"]["scale"] == "none"


@pytest.mark.parametrize("options", [{"k": 2}, {"algorithm": "dbscan", "eps": 250, "min_samples": 2}], ids=str)
def test_haversine_is_right_across_the_date_line_and_at_a_pole(server, options):
    places = {
        "name": list("abcdef"),
        "Longitude": [179, -179, 0, 90, 180, -90],
        "lat": [0, 0, 89, 89, 89, 89],
        "height": [1, 900, 5, 7, 3, 800],
    }
    model = server.fit(places, metric="haversine", **options)
    assert (model["features"], model["labels"]) == (["lat", "Longitude"], [1, 1, 0, 0, 0, 0])
    pole, line = (cluster["center"] for cluster in model["clusters"])
    assert (pole[0], line[0], abs(line[1])) == pytest.approx((90, 0, 180))
    assert server.predict(model, places)["distances"] == pytest.approx([111.195] * 6, abs=1e-3)
    assert "latitude at row 0" in problem(
        server.send("/predict", [[120, 30]], model_id=model["id"]), 422, "invalid_coordinate"
    )


def test_trimmed_outliers_take_no_centre_and_pull_on_none(server, rng):
    rows, classes = blobs(1000, 2, 3)
    rows[:20] = rng.normal(size=(20, 2)) * np.geomspace(100, 1e6, 20)[:, None]
    model = server.fit(rows, k=3, trim=0.03)
    assert same_partition(model["labels"][20:], classes[20:])
    truth = [rows[20:][classes[20:] == c].mean(axis=0) for c in range(3)]
    assert cdist(truth, [cluster["center"] for cluster in model["clusters"]]).min(axis=1).max() < 0.1


@pytest.mark.parametrize(
    "options",
    [{"algorithm": "kmedoids"}, {"algorithm": "bisecting"}, {"metric": "cosine"}, {"trim": 0.02}, {"min_size": 40}],
    ids=str,
)
def test_k_selection_serves_every_method(server, rng, options):
    assert (
        server.select(rng.normal(size=(400, 4)) + 12 * np.eye(4)[np.arange(400) % 4], **options)["recommended_k"] == 4
    )


def test_the_range_extends_for_other_methods_too(server):
    assert server.select(blobs(700, 2, 14, seed=3)[0], algorithm="bisecting")["recommended_k"] == 14


@pytest.mark.parametrize("shape", ["rings", "spirals"])
def test_spectral_chooses_k_by_its_graph(server, shape):
    rows, classes = SHAPES[shape]
    assert same_partition(server.fit(rows, algorithm="spectral")["labels"], classes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"algorithm": "dbscan", "k": 2}, "k does not apply to dbscan"),
        ({"eps": 1}, "eps does not apply to kmeans"),
        ({"algorithm": "lloyd", "effort": "fast"}, "effort does not apply"),
        ({"metric": "manhattan"}, "kmedoids"),
        ({"algorithm": "spectral", "min_size": 2}, "min_size does not apply"),
        ({"k": 2, "min_size": 4}, "infeasible"),
        ({"k": 2, "max_size": 2}, "k from 3 to 6"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(server, options, words):
    assert words in problem(server.send("/models", SIX, seed=1, **options), 422)

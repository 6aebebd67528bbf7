import io

import numpy as np
import polars as pl
import pytest
from sklearn import preprocessing
from sklearn.datasets import make_blobs

from tests.harness import ok, problem
from tests.samples import SIX, blobs


@pytest.mark.parametrize("algorithm", ["lloyd", "kmeans"])
def test_given_centres_move_to_the_means_and_keep_their_order(server, algorithm):
    model = server.fit(SIX, init=[[10], [1]], algorithm=algorithm)
    assert [cluster["center"] for cluster in model["clusters"]] == [[11], [2]]
    assert (model["inertia"], model["labels"], model["converged"]) == (4, [1, 1, 1, 0, 0, 0], True)
    assert model["metrics"]["calinski_harabasz"] == pytest.approx(121.5)


def test_standardised_iris(server, iris):
    rows, classes = iris
    model = server.fit(rows.tolist(), k=3, scale="standard", truth=classes.tolist())
    evaluation = model["evaluation"]
    assert model["inertia"] == pytest.approx(139.8205, abs=1e-4)
    assert evaluation["ari"] == pytest.approx(0.620, abs=5e-4)
    assert np.trace(evaluation["confusion_matrix"]) == round(150 * evaluation["accuracy"]) == 125
    assert np.sum(evaluation["confusion_matrix"], axis=0).tolist() == [cluster["size"] for cluster in model["clusters"]]


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", "StandardScaler"), ("robust", "RobustScaler"), ("minmax", "MinMaxScaler")]
)
def test_scaling_is_stored_and_centres_are_in_the_users_units(server, iris, scale, scaler):
    rows = np.column_stack([iris[0] * [1, 1000, 1e-3, 1], np.full(150, 0.1)])
    model = server.fit(rows, k=3, scale=scale)
    labels, scaled = np.array(model["labels"]), getattr(preprocessing, scaler)().fit_transform(rows)
    for c, cluster in enumerate(model["clusters"]):
        np.testing.assert_allclose(cluster["center"], rows[labels == c].mean(axis=0))
        scaled[labels == c] -= scaled[labels == c].mean(axis=0)
    assert model["inertia"] == pytest.approx((scaled**2).sum())
    np.testing.assert_allclose(
        server.predict(model, rows[:9].tolist())["distances"], np.linalg.norm(scaled[:9], axis=1)
    )


@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_a_weight_counts_as_copies_in_scaling_too(server, iris, rng, scale):
    weights = rng.integers(0, 4, 150)
    weighted = server.fit(iris[0].tolist(), k=3, scale=scale, weights=weights.tolist())
    assert weighted["inertia"] == pytest.approx(
        server.fit(np.repeat(iris[0], weights, axis=0), k=3, scale=scale)["inertia"]
    )


def test_a_model_is_read_listed_and_deleted_with_all_its_bytes(server):
    before = server.blobs()
    response = server.send("/models", SIX, k=2, name="a-name-to-look-for")
    model, location = ok(response, 201), response.headers["location"]
    assert ok(server.get(location)) == {key: value for key, value in model.items() if key != "labels"}
    assert ok(server.get("/models"))["items"][0]["id"] == model["id"]
    server.predict(model, [1])
    assert server.delete(location).status_code == 204
    for gone in (server.get(location), server.delete(location), server.send("/predict", [1], model_id=model["id"])):
        problem(gone, 404, "model_not_found")
    assert server.blobs() == before
    assert not any(b"a-name-to-look-for" in path.read_bytes() for path in server.data_dir.glob("*.sqlite3*"))


def test_lists_are_paged_newest_first(server):
    ids = [server.fit(SIX, k=2)["id"] for _ in range(4)]
    first = ok(server.get("/models?limit=2"))
    second = ok(server.get("/models", params={"limit": 2, "cursor": first["next"]}))
    assert [model["id"] for model in first["items"] + second["items"]] == ids[::-1]


def test_labels_come_in_pages_and_as_files(server):
    rows = blobs(2500, 3, 4)[0]
    model = server.fit(dataset_id=server.upload(rows), k=4)
    assert "labels" not in model
    expected, url = server.predict(model, rows), f"/models/{model['id']}/labels"
    pages = [ok(server.get(url, params={"limit": 1000}))]
    while pages[-1]["next"]:
        pages.append(ok(server.get(url, params={"limit": 1000, "cursor": pages[-1]["next"]})))
    assert [label for page in pages for label in page["labels"]] == expected["labels"] == server.labels(model).tolist()
    for read, file_format in [(pl.read_csv, "csv"), (pl.read_parquet, "parquet")]:
        frame = read(server.get(url, params={"format": file_format}).content)
        assert frame["id"].to_list() == list(range(2500))
        assert frame["cluster"].to_list() == expected["labels"]
        np.testing.assert_allclose(frame["distance"], expected["distances"])


@pytest.mark.parametrize("n", [3, 3000, 200_000])
def test_predict_gives_one_answer_wherever_it_runs(server, n):
    rows = blobs(n + 50, 4, 3)[0].astype(np.float32)
    model = server.fit(rows, k=3, scale="standard")
    for sent in ({"data": rows[:n]}, {"data": rows[:n].tolist()}, {"dataset_id": server.upload(rows[:n])}):
        assert server.predict(model, **sent)["labels"] == model["labels"][:n]
    as_file = server.send("/predict", rows[:n], model_id=model["id"], format="npy")
    assert np.load(io.BytesIO(as_file.content)).tolist() == model["labels"][:n]


def test_a_flat_list_is_one_row_to_a_wider_model(server):
    model = server.fit([[0, 0], [0, 0], [3, 4]], k=2)
    reply = server.predict(model, [3, 4], include=["all_distances"])
    assert (reply["labels"], reply["distances"], reply["all_distances"]) == ([1], [0], [[5, 0]])
    assert "2 feature(s)" in problem(
        server.send("/predict", [[1, 2, 3]], model_id=model["id"]), 422, "wrong_column_count"
    )


@pytest.mark.parametrize("k", [3, 4])
def test_elbow_and_silhouette_find_the_blobs(server, k):
    rows = make_blobs(300, centers=k, cluster_std=0.6, random_state=0)[0]
    selection = server.select(rows.tolist())
    assert selection["recommended_k"] == selection["by_method"]["elbow"] == selection["by_method"]["silhouette"] == k
    assert ok(server.get(f"/k-selection/{selection['id']}")) == selection
    model, row = server.fit(rows), selection["scores"][k - 2]
    assert (model["k"], model["warnings"]) == (k, [])
    assert row["inertia"] == pytest.approx(model["inertia"])
    for score in ("silhouette", "davies_bouldin", "calinski_harabasz"):
        assert row[score] == pytest.approx(model["metrics"][score])


def test_iris_is_two_or_three_clusters(server, iris):
    selection = server.select(iris[0], scale="standard")
    assert {selection["recommended_k"], selection["alternatives"][0]} == {2, 3}


def test_auto_k_says_when_there_is_nothing_to_find(server, rng):
    model = server.fit(rng.random((500, 3)))
    assert (model["warnings"], model["k_selection"]["structure"]) == ([], "none")
    assert "convenient cut" in model["k_selection"]["reason"]
    assert server.fit([[5, 5]] * 3)["k"] == 1


def test_a_matrix_whose_columns_have_roles_is_predicted_as_it_was_sent(server):
    rows = [[1, 7, 0], [2, 9, 0], [10, 8, 1], [11, 7, 1]]
    for options in ({"truth_column": "x2"}, {"features": ["x2", "x1", "x0"]}):
        model = server.fit(rows, k=2, **options)
        assert server.predict(model, rows)["labels"] == model["labels"]
    assert server.fit(rows, k=2, truth=[True, True, False, False])["evaluation"]["ari"] == 1


def test_k_is_chosen_within_the_range_that_is_given(server):
    rows = blobs(300, 2, 3)[0]
    assert [server.fit(rows, **limits)["k"] for limits in ({}, {"k_min": 5, "k_max": 5}, {"k_max": 2})] == [3, 5, 2]
    problem(server.send("/models", rows, k=3, k_max=8), 422, "invalid_option")

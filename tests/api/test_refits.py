import numpy as np
import pytest

from tests.harness import ok, problem
from tests.samples import SIX, same_partition


def groups(*centres, sizes=None, seed=0):
    """A table of unit blobs at these places, with an id for each row."""
    sizes = sizes or range(200, 100, -10)
    rows = np.repeat(centres, sizes[: len(centres)], axis=0).astype(float)
    rows += np.random.default_rng(seed).normal(size=rows.shape)
    return {"id": [f"r{i}" for i in range(len(rows))], "x": rows[:, 0].tolist(), "y": (100 * rows[:, 1]).tolist()}


A, B, C, D = (0, 0), (20, 0), (0, 20), (60, 70)


def test_ids_and_names_follow_their_clusters_and_a_retired_id_is_never_reused(server):
    first = server.fit(groups(A, B, C), k=3)
    ok(server.patch(f"/models/{first['id']}", json={"clusters": [{"id": 0, "name": "a"}, {"id": 2, "name": "c"}]}))
    second = server.fit(groups(D, (1, 21), A, seed=1), k=3, previous_model=first["id"])
    assert [(cluster["id"], cluster["name"]) for cluster in second["clusters"]] == [(0, "a"), (2, "c"), (3, None)]
    assert [second["changes"][key] for key in ("kept", "new", "gone", "split", "merged")] == [[0, 2], [3], [1], [], []]
    still, moved = (shift["distance"] for shift in second["changes"]["shifts"])
    assert moved > 3 * still
    reply = server.predict(second, {"x": [60, 0], "y": [7000, 2000]}, include=["names"])
    assert (reply["labels"], reply["names"]) == ([3, 2], [None, "c"])
    assert second["labels"][0] == server.labels(second)[0] == 3
    assert [cluster["id"] for cluster in ok(server.get(f"/models/{second['id']}/profile"))["clusters"]] == [0, 2, 3]

    third = server.fit(groups(A, C), k=2, previous_model=second["id"])
    assert server.fit(groups(A, B, C), k=3, previous_model=third["id"])["changes"]["new"] == [4]


def test_splits_merges_and_who_moved(server):
    table = groups(A, (8, 0), (0, 40), (40, 40))
    coarse = server.fit(table, k=3, scale="none", feature_weights={"y": 1e-4})
    fine = server.fit(table, k=4, previous_model=coarse["id"])
    assert fine["changes"]["split"] == [{"from": 0, "into": [0, 3]}]
    rows = fine["changes"]["rows"]
    assert (rows["compared"], rows["moved"], rows["moves"][0]) == (740, 190, {"id": "r200", "from": 0, "to": 3})


def test_a_cluster_that_swallowed_another_is_new_and_has_no_name(server):
    table = groups(A, (8, 0), (0, 40), sizes=[400, 100, 300])
    fine = server.fit(table, k=3, scale="none", feature_weights={"y": 1e-4})
    ok(server.patch(f"/models/{fine['id']}", json={"clusters": {"0": "big", "1": "far", "2": "small"}}))
    coarse = server.fit(table, k=2, previous_model=fine["id"])
    assert [(cluster["id"], cluster["name"]) for cluster in coarse["clusters"]] == [(1, "far"), (3, None)]
    assert [coarse["changes"][key] for key in ("kept", "gone", "merged")] == [
        [1],
        [0, 2],
        [{"from": [0, 2], "into": 3}],
    ]


def test_taking_in_a_few_stray_rows_costs_no_name(server):
    first = server.fit(groups(A, C, (25, 0), sizes=[300, 250, 4]), k=3)
    assert server.fit(groups(A, C, (25, 0), sizes=[300, 250, 4]), k=2, previous_model=first["id"])["changes"][
        "kept"
    ] == [0, 1]


@pytest.mark.parametrize(
    "options",
    [
        {"k": 4, "log_columns": ["y"], "scale": "robust", "feature_weights": {"x": 2}, "seed": 7, "name": "monthly"},
        {"k": 2, "features": ["x"], "missing": "drop", "trim": 0.05, "contamination": 0.1, "effort": "fast"},
        {"k": 3, "algorithm": "kmedoids", "metric": "manhattan", "missing_values": [-1]},
        {"algorithm": "dbscan", "eps": 90, "min_samples": 3},
        {"init": [[0, 0], [20, 0]], "max_size": 400},
    ],
    ids=str,
)
def test_a_refit_takes_what_it_is_not_given_from_the_previous_model(server, options):
    first, table = server.fit(groups(A, B, C), **options), groups(A, B, C, seed=1)
    second = server.fit(table, previous_model=first["id"])
    third = server.fit(table, previous_model=second["id"])
    assert same_partition(second["labels"], server.fit(table, **options)["labels"])
    assert (second["name"], second["changes"]["options"], third["changes"]["options"]) == (first["name"], {}, {})


def test_a_chosen_k_is_chosen_again_also_after_an_export(server):
    first = server.fit(groups(A, B, C))
    twin = ok(server.post("/models/import", content=server.get(f"/models/{first['id']}/export").content))
    for previous in (first, twin):
        refit = server.fit(groups(A, B, C, (20, 20)), previous_model=previous["id"])
        assert refit["changes"]["options"] == {"k": {"from": 3, "to": 4}}


def test_the_request_overrules_and_the_reply_says_what_differs(server):
    table = groups(A, B, C)
    first = server.fit(table | {"kind": ["a", "b"] * 285}, k=3, trim=0.1, log_columns=["y"], truth_column="kind")

    def differences(**options):
        changed = server.fit(table, previous_model=first["id"], **options)["changes"]["options"]
        assert changed.pop("truth_column") == {"from": "kind", "to": None}
        return {name: change["to"] for name, change in changed.items()}

    assert differences(log_columns=[], trim=0) == {"log_columns": [], "trim": 0}
    assert differences(features=["x"]) == {"features": ["x"], "log_columns": []}
    assert differences(max_size=300) == {"max_size": 300, "trim": 0}
    assert differences(algorithm="hdbscan").items() >= {"algorithm": "hdbscan", "k": None, "trim": None}.items()


def test_an_option_is_checked_against_the_inherited_algorithm_and_columns(server):
    first = server.fit(groups(A, B), algorithm="dbscan", features=["x", "y"])["id"]
    assert server.fit(groups(A, B), previous_model=first, min_samples=7)["options"]["min_samples"] == 7
    assert "dbscan" in problem(server.send("/models", groups(A, B), previous_model=first, k=2), 422)
    assert "previous_model" in problem(server.send("/models", {"x": [1, 2]}, previous_model=first), 422)


@pytest.mark.parametrize("algorithm", ["kmeans", "dbscan", "spectral"])
def test_an_option_at_its_default_is_never_refused(server, algorithm):
    assert server.fit(groups(A, B, C), algorithm=algorithm, history=False, trim=0, effort="balanced")["k"] == 3


def test_models_with_nothing_in_common_cannot_be_compared(server):
    previous = server.fit(groups(A, B), k=2)["id"]
    problem(server.send("/models", {"z": [1, 2, 9]}, k=2, previous_model=previous), 422, "incomparable_models")
    problem(server.send("/models", SIX, previous_model="nothing"), 404, "model_not_found")


def test_an_alias_switches_at_once_rolls_back_and_protects_its_model(server):
    first, second = (server.fit(SIX, k=k)["id"] for k in (2, 3))
    for model in (first, second):
        ok(server.put("/aliases/live", json={"model_id": model}))
        assert server.predict({"id": "live"}, [1])["model_id"] == ok(server.get("/models/live"))["id"] == model
    assert "live" in problem(server.delete(f"/models/{second}"), 409, "model_in_use")
    assert (
        ok(server.post("/aliases/live/rollback"))["model_id"]
        == server.predict({"id": "live"}, [1])["model_id"]
        == first
    )
    assert server.delete(f"/models/{second}").status_code == server.delete("/aliases/live").status_code == 204
    problem(server.send("/predict", [1], model_id="live"), 404)


@pytest.mark.parametrize("body", [{"clusters": {"7": "x"}}, {"title": "x"}, {"name": 3}])
def test_a_bad_renaming_changes_nothing(server, body):
    model = server.fit(SIX, k=2, name="before")
    problem(server.patch(f"/models/{model['id']}", json={"name": "after"} | body), 422)
    assert ok(server.get(f"/models/{model['id']}"))["name"] == "before"

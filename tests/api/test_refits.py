import numpy as np
import pytest

from tests.harness import ok, problem
from tests.samples import SIX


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
    assert server.fit(table, k=3, previous_model=fine["id"])["changes"]["merged"] == [{"from": [0, 3], "into": 0}]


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

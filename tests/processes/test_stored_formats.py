"""Each folder in tests/stored was written by a released version, and every later one must open it whole.

`python -m tests.processes.test_stored_formats NAME` writes this version's. Never rewrite an old one.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl
import pytest

from tests.harness import ASYNC, Server, ok
from tests.samples import SIX, csv, customers
from tests.services import dask_cluster

STORED = Path(__file__).parents[1] / "stored"
FRAME = customers(36)[0].with_columns(
    pl.when(pl.int_range(36) % 11 > 0).then("income"), lat=pl.col("age"), lon=pl.col("score") * 300 - 120
)
TABLE_FITS = [
    {"k": 3, "history": True},
    {"k": 3, "algorithm": "lloyd", "log_columns": ["income"], "scale": "robust", "missing": "drop"},
    {"k": 4, "algorithm": "bisecting", "weight_column": "age", "feature_weights": {"score": 2}},
    {"k": 3, "algorithm": "kmedoids"},
    {"k": 3, "algorithm": "kmedoids", "metric": "manhattan"},
    {"k": 3, "algorithm": "spectral"},
    {"k": 3, "metric": "cosine", "scale": "standard"},
    {"k": 3, "metric": "haversine"},
    {"k": 4, "max_size": 10},
    {"k": 3, "trim": 0.1},
    {"k": 3, "engine": "dask"},
    {"features": ["age", "score"]},
    *(
        {"algorithm": algorithm, "metric": metric}
        for algorithm in ("dbscan", "hdbscan")
        for metric in ("euclidean", "manhattan", "cosine", "haversine")
    ),
]


def holds(found, expected):
    """A later version may add fields, and differ in the last digits."""
    if isinstance(expected, dict):
        return all(holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == (pytest.approx(expected) if isinstance(expected, float) else expected)


@pytest.fixture(scope="module", params=[path.name for path in sorted(STORED.iterdir())])
def stored(request, tmp_path_factory):
    with Server(shutil.copytree(STORED / request.param, tmp_path_factory.mktemp("stored") / "data")) as server:
        yield server, json.loads((STORED / request.param / "expected.json").read_text())


def test_a_stored_folder_opens_whole(stored):
    server, record = stored
    for method, path, body, expected in record["replies"]:
        assert holds(ok(server.request(method, path, json=body)), expected), (path, body)
    assert ok(server.get(server.job_when(record["job"], "succeeded")["result_url"]))["inertia"] == 4
    assert server.fit(dataset_id=record["dataset"], k=3, previous_model="live")["changes"]["kept"] == [0, 1, 2]


def test_its_exports_come_back_and_answer_as_they_did(stored):
    server, record = stored
    for export, request, expected in record.get("exports") or [
        (record["export"], {"dataset_id": record["dataset"]}, {})
    ]:
        imported = ok(server.post("/models/import", json=export), 201)
        again = ok(server.post("/models/import", content=server.get(f"/models/{imported['id']}/export").content), 201)
        for model in (imported, again):
            assert holds(server.predict(model, **request), expected), export["description"]["options"]


def test_its_fitted_models_can_be_explained_and_refitted(stored):
    server, record = stored
    for model, dataset in record.get("fitted", [("live", record["dataset"])]):
        before = ok(server.get(f"/models/{model}"))
        assert len(ok(server.get(f"/models/{model}/profile"))["clusters"]) == before["k"]
        assert not all(server.predict(before, dataset_id=dataset, include=["anomaly"])["anomalies"])
        refit = server.fit(dataset_id=dataset, previous_model=model)
        assert (refit["algorithm"], refit["features"]) == (before["algorithm"], before["features"])
        assert refit["changes"]["options"] == {}


def record_model(server, dataset, options):
    """The model's id, the requests that it must always answer alike, and its export with an imported twin's answer."""
    model = server.fit(dataset_id=dataset, **options)["id"]
    export = ok(server.get(f"/models/{model}/export"))
    twin = ok(server.post("/models/import", json=export))["id"]
    request = {"dataset_id": dataset, "include": [] if export["rule"]["prototypes"] else ["anomaly"]}
    answer = {key: value for key, value in server.predict({"id": twin}, **request).items() if key != "model_id"}
    requests = [
        ("GET", f"/models/{model}", None),
        ("GET", f"/models/{model}/labels", None),
        ("POST", "/predict", {"model_id": model, "dataset_id": dataset}),
        ("POST", "/predict", {"model_id": twin, **request}),
    ]
    return (model, dataset), requests, (export, request, {key: answer[key] for key in answer if key != "warnings"})


def write(name):
    with (
        tempfile.TemporaryDirectory() as folder,
        dask_cluster() as (address, _),
        Server(folder, drain_seconds=0, dask_address=address) as server,
    ):
        table, matrix = server.upload(csv(FRAME[:18])), server.upload(FRAME["age", "lon"].to_numpy().astype("f4"))
        server.send(f"/datasets/{table}/parts", csv(FRAME[18:]))
        fits = [*((table, options) for options in TABLE_FITS), (matrix, {"k": 3})]
        fitted, requests, exports = zip(*(record_model(server, *fit) for fit in fits), strict=True)
        server.put("/aliases/live", json={"model_id": fitted[0][0]})
        server.patch("/models/live", json={"clusters": {"0": "first"}})

        paths = [f"/datasets/{table}", f"/k-selection/{server.select(SIX)['id']}", "/aliases/live"]
        requests = [*(("GET", path, None) for path in [*paths, "/models/live/history"]), *sum(requests, [])]  # noqa: RUF017
        replies = [[*request, ok(server.request(*request[:2], json=request[2]))] for request in requests]
        for *_, reply in replies:
            if "model_id" in reply:
                reply.pop("warnings", None)  # a predict's are worded afresh

        for child in server.children():
            child.suspend()  # the job must stay unfinished: a finished one is swept once it is old
        job = ok(server.send("/models", SIX, ASYNC, k=2))
        server.process.terminate()
        server.process.wait()
        shutil.copytree(folder, STORED / name, ignore=shutil.ignore_patterns("lock", "drafts"))
    record = {"replies": replies, "job": job, "dataset": table, "fitted": fitted, "exports": exports}
    (STORED / name / "expected.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    write(sys.argv[1])

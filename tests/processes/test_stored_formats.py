"""Each folder in tests/stored was written by a released version, and every later one must open it whole.

`python -m tests.processes.test_stored_formats NAME` writes this version's. Never rewrite an old one.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.harness import ASYNC, Server, ok
from tests.samples import SIX, csv, customers

STORED = Path(__file__).parents[1] / "stored"


def holds(found, expected):
    """A later version may add fields, and differ in the last digits."""
    if isinstance(expected, dict):
        return all(holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == (pytest.approx(expected) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("name", [path.name for path in sorted(STORED.iterdir())])
def test_a_stored_folder_opens_whole(tmp_path, name):
    record = json.loads((STORED / name / "expected.json").read_text())
    with Server(shutil.copytree(STORED / name, tmp_path / "data")) as server:
        for method, path, body, expected in record["replies"]:
            assert holds(ok(server.request(method, path, json=body)), expected), path
        assert ok(server.get(server.job_when(record["job"], "succeeded")["result_url"]))["inertia"] == 4
        assert server.fit(dataset_id=record["dataset"], k=3, previous_model="live")["changes"]["kept"] == [0, 1, 2]
        assert server.post("/models/import", json=record["export"]).status_code == 201


def write(name):
    frame = customers(24)[0]
    with tempfile.TemporaryDirectory() as folder, Server(folder, drain_seconds=0) as server:
        dataset = server.upload(csv(frame[:12]))
        server.send(f"/datasets/{dataset}/parts", csv(frame[12:]))
        models = [
            server.fit(dataset_id=dataset, **options)["id"]
            for options in ({"k": 3, "history": True}, {"algorithm": "dbscan"})
        ]
        server.put("/aliases/live", json={"model_id": models[0]})
        server.patch("/models/live", json={"clusters": {"0": "first"}})
        paths = [
            f"/datasets/{dataset}",
            f"/k-selection/{server.select(SIX)['id']}",
            "/aliases/live",
            "/models/live/history",
        ]
        paths += [f"/models/{model}{part}" for model in models for part in ("", "/labels")]
        requests = [("GET", path, None) for path in paths] + [
            ("POST", "/predict", {"model_id": model, "dataset_id": dataset}) for model in models
        ]
        replies = [[*request, ok(server.request(*request[:2], json=request[2]))] for request in requests]
        export = ok(server.get("/models/live/export"))
        for child in server.children():
            child.suspend()  # the job must stay unfinished: a finished one is swept once it is old
        job = ok(server.send("/models", SIX, ASYNC, k=2))
        server.process.terminate()
        server.process.wait()
        shutil.copytree(folder, STORED / name, ignore=shutil.ignore_patterns("lock", "drafts"))
    record = {"replies": replies, "job": job, "dataset": dataset, "export": export}
    (STORED / name / "expected.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    write(sys.argv[1])

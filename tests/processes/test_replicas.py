"""Servers and workers on PostgreSQL and S3, and the ways that data moves there and back."""

import signal
import time

import numpy as np
import pytest

from tests.harness import ASYNC, Process, Server, eventually, ok
from tests.processes.test_access import run
from tests.samples import SIX, csv, customers, start_long_fit


@pytest.fixture
def shared(database_url, s3_url, request):
    return {"database_url": database_url, "blob_url": f"{s3_url}/{request.node.name}", "lease_seconds": 2}


def test_replicas_share_one_queue_and_one_set_of_models_through_every_kind_of_trouble(tmp_path, shared, postgres):
    with (
        Process("worker", "--data-dir", tmp_path / "w", **shared) as worker,
        Server(tmp_path / "a", workers=0, **shared) as one,
        Server(tmp_path / "b", workers=0, **shared) as other,
    ):
        first, second = one.fit(SIX, k=2), other.fit(dataset_id=one.upload(SIX), k=3)
        for model in (first, second):
            ok(one.put("/aliases/live", json={"model_id": model["id"]}))
            eventually(
                lambda model=model: other.send("/predict", SIX, model_id="live").json().get("model_id") == model["id"],
                seconds=1,
            )
        other.predict(first, SIX)
        one.delete(f"/models/{first['id']}")
        eventually(lambda: other.send("/predict", SIX, model_id=first["id"]).status_code == 404, seconds=1)

        job = start_long_fit(one, n_init=10)
        postgres.control("stop", "-m", "immediate")
        assert one.get("/health/ready").status_code == 503
        time.sleep(1)
        postgres.start()
        results = [other.job_when(job, "succeeded")["result_url"]]

        job = start_long_fit(one, n_init=10)
        worker.process.send_signal(signal.SIGSTOP)
        with Process("worker", "--data-dir", tmp_path / "x", **shared):
            results.append(other.job_when(job, "succeeded")["result_url"])
        worker.process.send_signal(signal.SIGCONT)
        eventually(lambda: "Job lost" in worker.log or "Job stopped" in worker.log)
        assert {f"/models/{model['id']}" for model in ok(one.get("/models"))["items"]} == {
            *results,
            f"/models/{second['id']}",
        }
        worker.process.terminate()
        assert worker.process.wait(15) == 0


def test_a_folder_moves_to_postgres_and_s3_and_a_backup_brings_it_back_whole(tmp_path, shared):
    rows = csv(customers()[0])

    def everything(server):
        paths = [
            "/models/live",
            "/models/live/labels",
            "/models/live/profile",
            "/datasets",
            "/aliases",
            f"/k-selection/{selection}",
        ]
        return [ok(server.get(path)) for path in paths], server.predict({"id": "live"}, dataset_id=dataset)

    with Server(tmp_path / "embedded", drain_seconds=0) as server:
        dataset, selection = server.upload(rows), server.select(rows)["id"]
        ok(server.put("/aliases/live", json={"model_id": server.fit(rows, k=3)["id"]}))
        ok(server.patch("/models/live", json={"clusters": {"0": "first"}}))
        expected = everything(server)
        job = ok(
            server.send(
                "/models", np.random.default_rng(0).random((60_000, 8)), ASYNC, k=40, algorithm="lloyd", n_init=20
            )
        )
        assert "1 models" in run("backup", tmp_path / "early", "--data-dir", server.data_dir).stdout
        assert "Another clusterd" in run("migrate", "--data-dir", server.data_dir, **shared).stderr
    assert "datasets" in run("migrate", "--data-dir", tmp_path / "early", **shared).stdout
    assert "nothing new" in run("migrate", "--data-dir", tmp_path / "early", **shared).stdout
    with Server(tmp_path / "replica", **shared) as server:
        assert everything(server) == expected
        server.job_when(job, "succeeded")
        assert run("backup", tmp_path / "backup", "--data-dir", tmp_path / "replica", **shared).returncode == 0
    with Server(tmp_path / "backup") as server:
        assert everything(server) == expected

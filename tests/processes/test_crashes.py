"""Real processes, really killed."""

import signal
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pytest

from clusterd.storage.row_files import SENT_SUFFIX
from clusterd.storage.store import DATABASE_FILE
from tests.harness import Server, eventually, is_alive, ok, problem
from tests.samples import SIX, csv, customers, queue_behind_long_fit, start_long_fit


def large_worker(server):
    return eventually(
        lambda: next((child for child in server.children() if child.nice() - server.process.nice() > 10), None)
    )


def test_killing_the_server_loses_no_job_or_model_and_leaves_no_process(own_server):
    server = own_server
    model, dataset = server.fit(SIX, k=2), server.upload(SIX)
    running = start_long_fit(server, n_init=15)
    waiting = queue_behind_long_fit(server)
    family = server.process.children(recursive=True)
    server.process.kill()
    eventually(lambda: not any(map(is_alive, family)), seconds=5)
    (stray := server.data_dir / "drafts" / "half-written").touch()

    server.start()
    results = [server.job_when(job, "succeeded")["result_url"] for job in (running, waiting)]
    assert server.predict(model, SIX)["labels"] == model["labels"]
    assert server.predict(model, dataset_id=dataset)["labels"] == model["labels"]
    assert {f"/models/{item['id']}" for item in ok(server.get("/models"))["items"]} == {
        *results,
        f"/models/{model['id']}",
    }
    assert len(server.blobs()) == 4
    assert not stray.exists()


def test_a_killed_worker_costs_only_time_until_the_third_death(own_server):
    server = own_server
    job = start_long_fit(server, n_init=10)
    large_worker(server).kill()
    server.job_when(job, "succeeded")

    job = start_long_fit(server)
    for _ in range(3):
        server.job_when(job, "running")
        large_worker(server).kill()
        server.job_when(job, "queued", "failed")
    assert server.job_when(job, "failed")["error"]["code"] == "job_crashed"
    for child in server.children():
        child.kill()
    assert server.fit(list(range(200_000)), k=2)["n_rows"] == 200_000


def test_sigterm_lets_a_short_job_finish_and_hands_back_a_long_one(tmp_path):
    with Server(tmp_path, drain_seconds=4) as server:
        for n_init, status in [(5, "succeeded"), (1000, "running")]:
            job = start_long_fit(server, n_init)
            server.process.send_signal(signal.SIGTERM)
            assert server.process.wait(15) == 0
            server.start()
            server.job_when(job, status, seconds=0 if status == "succeeded" else 20)


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:-20]), lambda path: path.unlink()])
def test_a_damaged_artifact_is_a_named_error_for_that_model_alone(server, damage):
    before = set(server.blobs())
    model = server.fit(SIX, k=2)
    (key,) = set(server.blobs()) - before
    sound = server.fit(SIX, k=2)
    damage(server.data_dir / "blobs" / key)
    problem(server.send("/predict", SIX, model_id=model["id"]), 500, "artifact_damaged")
    assert server.predict(sound, SIX)["labels"] == sound["labels"]
    assert server.delete(f"/models/{model['id']}").status_code == 204


def test_a_second_server_on_the_same_folder_is_refused(server):
    second = Server(server.data_dir)
    ended = subprocess.run(
        second.command, env=second.environment, capture_output=True, text=True, timeout=60, check=False
    )
    assert ended.returncode == 1
    assert "Another clusterd is using" in ended.stderr


@pytest.mark.parametrize("kept", [0, 100, 500, 2600, -20])
def test_a_truncated_table_is_a_named_error(server, kept):
    before = set(server.blobs())
    dataset = server.upload(csv(customers()[0]))
    (key,) = (key for key in set(server.blobs()) - before if not key.endswith(SENT_SUFFIX))
    (path := server.data_dir / "blobs" / key).write_bytes(path.read_bytes()[:kept])
    problem(server.send("/models", None, dataset_id=dataset, k=2), 500, "rows_damaged")


def test_a_delete_does_not_wait_for_a_backup_that_is_reading(server):
    with closing(sqlite3.connect(server.data_dir / DATABASE_FILE, isolation_level=None)) as backup:
        backup.execute("BEGIN").execute("SELECT * FROM models").fetchall()
        assert server.delete(f"/models/{server.fit(SIX, k=2)['id']}", timeout=10).status_code == 204


def test_an_idle_worker_gives_its_memory_back(own_server, rng):
    def resident():
        return sum(child.memory_info().rss for child in own_server.children()[:2])

    before = resident()
    own_server.fit(rng.random((100_000, 64), np.float32), k=512, effort="fast")  # its bounds take 100 MB
    eventually(lambda: resident() < before + 60e6, seconds=20)

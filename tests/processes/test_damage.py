"""Stored files that change or go: damage is named, and a deletion is never mistaken for it."""

import os
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from clusterd.storage import checksums
from clusterd.storage.row_files import SENT_SUFFIX
from clusterd.storage.store import DATABASE_FILE
from tests.harness import ASYNC, Server, eventually, ok, problem
from tests.samples import SIX, csv

RELEASED = Path(__file__).parents[1] / "stored" / "0.1.0"


@contextmanager
def new_files(server):
    """A list that afterwards holds the files that were stored meanwhile, oldest first."""
    before, files = set(server.blobs()), []
    yield files
    files += [server.data_dir / "blobs" / key for key in sorted(set(server.blobs()) - before)]


def zero_a_page(path):
    """Keeps the file's size and its time of modification."""
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(status.st_size // 2)
        file.write(bytes(min(4096, status.st_size // 4)))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@contextmanager
def suspended(processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


@pytest.mark.parametrize("form", [np.asarray, lambda rows: csv(pl.DataFrame(rows))], ids=["matrix", "table"])
@pytest.mark.parametrize(("n", "part"), [(2000, 0), (30_000, 1)])
def test_damage_after_a_first_use_is_found_by_every_route_until_the_file_is_put_back(server, rng, form, n, part):
    with new_files(server) as files:
        dataset = server.upload(form(rng.random((n, 3))))
        ok(server.send(f"/datasets/{dataset}/parts", form(rng.random((n, 3)))), 201)
    files = [path for path in files if path.suffix != SENT_SUFFIX]
    time.sleep(2 * checksums.TICK_SECONDS)  # so that the files are remembered
    model, sound = server.fit(dataset_id=dataset, k=2), files[part].read_bytes()
    requests = {
        "/models": {"k": 2},
        "/k-selection": {"k_max": 3},
        "/predict": {"model_id": model["id"]},
        f"/models/{model['id']}/drift": {},
    }
    for path, options in requests.items():
        ok(server.send(path, None, dataset_id=dataset, **options))

    zero_a_page(files[part])
    for path, options in requests.items():
        assert files[part].name in problem(server.send(path, None, dataset_id=dataset, **options), 500, "rows_damaged")
    files[part].write_bytes(sound)
    assert server.fit(dataset_id=dataset, k=2)["inertia"] == model["inertia"]


def test_a_queued_jobs_rows_are_checked(server, rng):
    with suspended(server.children()[:2]):
        with new_files(server) as files:
            job = ok(server.send("/models", rng.random((2000, 3)), ASYNC, k=2), 202)
        zero_a_page(*files)
    assert server.job_when(job, "failed", "succeeded")["error"]["code"] == "rows_damaged"


def test_a_file_is_read_again_only_after_a_write_or_a_while(tmp_path, monkeypatch):
    (path := tmp_path / "rows").write_bytes(b"rows" * 100)
    checksum, reads, checksum_of, now = checksums.checksum_of(path), [], checksums.checksum_of, time.time() + 60
    monkeypatch.setattr(checksums, "checksum_of", lambda path: reads.append(path) or checksum_of(path))
    monkeypatch.setattr(time, "time", lambda: now)
    assert [checksums.matches(path, checksum) for _ in range(3)] == [True] * 3
    assert len(reads) == 1
    now += checksums.TRUSTED_SECONDS
    assert checksums.matches(path, checksum)
    assert len(reads) == 2


def test_a_dataset_of_the_first_release_is_checked_from_its_first_opening_on(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "data")
    with Server(folder) as server, closing(sqlite3.connect(folder / DATABASE_FILE)) as database:
        query = "SELECT id FROM datasets WHERE (SELECT count(*) FROM json_each(rows, '$.checksums')) = n_parts"
        ((dataset,),) = eventually(lambda: database.execute(query).fetchall())
        assert server.fit(dataset_id=dataset, k=3)["n_rows"] == 24
        path = min((folder / "blobs").glob("*.table"))
        content = bytearray(path.read_bytes())
        content[128] ^= 1  # the last bit of the first number
        path.write_bytes(content)
        problem(server.send("/models", None, dataset_id=dataset, k=3), 500, "rows_damaged")


def while_waiting(server, send, doomed):
    """The reply to a request that is held up in a reader process while `doomed` is deleted."""
    with ThreadPoolExecutor(1) as thread:
        with suspended(server.children()):
            reply = thread.submit(send)
            time.sleep(0.2)
            assert not reply.done()
            assert server.delete(doomed).status_code == 204
        return reply.result()


@pytest.fixture(scope="module")
def large(server):
    """A dataset that only a reader process loads."""
    server.get(f"/models/{server.fit(SIX, k=2)['id']}/profile")  # so that one is running
    return server.upload(np.arange(200_000.0))


@pytest.mark.parametrize("route", ["profile", "projection", "history", "plots/scatter", "export", "drift", "predict"])
def test_a_model_that_is_deleted_while_a_request_waits_is_not_found(server, large, route):
    model = server.fit(SIX, k=2)["id"]

    def send():
        if route == "predict":
            return server.send("/predict", None, dataset_id=large, model_id=model)
        path = f"/models/{model}/{route}"
        return server.send(path, SIX) if route == "drift" else server.get(path)

    problem(while_waiting(server, send, f"/models/{model}"), 404, "model_not_found")


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize("route", ["drift", "predict"])
def test_a_dataset_that_is_deleted_while_a_request_waits_is_not_found(server, route):
    model, dataset = server.fit(SIX, k=2)["id"], server.upload(np.arange(200_000.0))
    path, options = ("/predict", {"model_id": model}) if route == "predict" else (f"/models/{model}/drift", {})
    reply = while_waiting(
        server, lambda: server.send(path, None, dataset_id=dataset, **options), f"/datasets/{dataset}"
    )
    problem(reply, 404, "dataset_not_found")


@pytest.mark.parametrize("route", ["small predict", "predict", "labels", "refit"])
def test_a_model_that_another_replica_has_just_deleted_is_not_found(server, route):
    with new_files(server) as files:
        model = server.fit(SIX, k=2)["id"]
    server.get(f"/models/{model}/export")  # the server now remembers where the artifact is, but does not hold it
    with closing(sqlite3.connect(server.data_dir / DATABASE_FILE)) as database, database:
        database.execute("DELETE FROM models WHERE id = ?", [model])
    files[0].unlink()
    send = {
        "small predict": lambda: server.send("/predict", SIX, model_id=model),
        "predict": lambda: server.send("/predict", np.array(SIX), model_id=model),
        "labels": lambda: server.get(f"/models/{model}/labels"),
        "refit": lambda: server.send("/models", SIX, previous_model=model),
    }
    problem(send[route](), 404, "model_not_found")


def test_a_refit_whose_model_goes_as_it_starts_is_not_found(server):
    """On PostgreSQL a delete can miss a job that is being queued at that very moment."""
    with new_files(server) as files:
        model = server.fit(SIX, k=2)["id"]
    with suspended(server.children()[:2]):
        job = server.job_when(ok(server.send("/models", SIX, ASYNC, k=2, previous_model=model), 202), "running")
        with closing(sqlite3.connect(server.data_dir / DATABASE_FILE)) as database, database:
            database.execute("DELETE FROM models WHERE id = ?", [model])
        files[0].unlink()
    assert server.job_when(job, "failed", "succeeded")["error"]["code"] == "model_not_found"


def test_a_repeated_request_whose_model_was_deleted_is_not_found(server):
    once = {"Idempotency-Key": "deleted since"}
    server.delete(f"/models/{ok(server.send('/models', SIX, once, k=2))['id']}")
    problem(server.send("/models", SIX, once, k=2), 404, "model_not_found")

"""A backup is one moment of a store, checked and marked; `migrate` can be repeated."""

import json
import os
import shutil
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import sqlalchemy as sa

from clusterd.settings import Settings
from clusterd.storage import artifacts, copying
from clusterd.storage.backups import back_up
from clusterd.storage.ids import new_id
from clusterd.storage.results import NewModel
from clusterd.storage.schema import jobs
from clusterd.storage.store import open_store
from tests.harness import ASYNC, Process, Server, eventually, ok, problem
from tests.processes.test_access import run
from tests.processes.test_damage import RELEASED, new_files, suspended, zero_a_page
from tests.samples import SIX


@pytest.fixture(scope="module", params=["embedded", "shared"])
def served(request, tmp_path_factory):
    """A server that only these tests use, and its settings."""
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"))
    urls = {}
    if request.param == "shared":
        database_url = request.getfixturevalue("postgres").new_database()
        urls = {"database_url": database_url, "blob_url": f"{request.getfixturevalue('s3_url')}/backups"}
    with Server(settings.data_dir, **urls) as server:
        yield server, settings.model_copy(update=urls)


@contextmanager
def backed_up(settings, folder, monkeypatch, meanwhile):
    """The store of a backup, during which `meanwhile` was called just after each snapshot was taken."""
    owners = copying.file_owners

    def interrupted(snapshot):
        found = list(owners(snapshot))
        meanwhile()
        return found

    monkeypatch.setattr(copying, "file_owners", interrupted)
    assert back_up(settings, folder).failures == []
    with open_store(settings.embedded_in(folder), beside_server=True) as store:
        assert store.named_keys() == {path.name for path in (folder / "blobs").iterdir()}
        yield store


def test_a_job_that_ends_during_a_backup_is_in_it_with_its_model(served, tmp_path, monkeypatch):
    server, settings = served
    workers = server.children()[:2]

    def end_the_job():
        for worker in workers:
            worker.resume()
        server.job_when(job, "succeeded")
        with open_store(settings, beside_server=True) as store:
            eventually(lambda: store.blobs.keys_before(float("inf")) == store.named_keys())

    with suspended(workers):
        job = ok(server.send("/models", SIX, ASYNC, k=2), 202)
        with backed_up(settings, tmp_path / "backup", monkeypatch, end_the_job) as store:
            head = store.catalog("default").model_head(store.queue.get("default", job["id"]).result_id)
            assert list(artifacts.load_model(store.blobs, head.artifact).sizes) == [3, 3]


def test_a_server_that_outruns_every_snapshot_has_to_wait_for_the_last(served, tmp_path, monkeypatch):
    server, settings = served
    models, held = [server.fit(SIX, k=2)["id"]], []
    ok(server.put("/aliases/live", json={"model_id": models[0]}))

    def switch_and_delete():
        if len(models) > copying.UNLOCKED_SNAPSHOTS:
            return held.append(writes_are_held(settings))
        models.append(server.fit(SIX, k=2)["id"])
        ok(server.put("/aliases/live", json={"model_id": models[-1]}))
        assert server.delete(f"/models/{models[-2]}").status_code == 204
        return None

    with backed_up(settings, tmp_path / "backup", monkeypatch, switch_and_delete) as store:
        catalog = store.catalog("default")
        assert catalog.model_head("live").id == models[-1]
        assert {record.id for record in catalog.models(100, None)[0]} & set(models) == {models[-1]}
    assert held == [True]
    assert not writes_are_held(settings)


def writes_are_held(settings):
    with open_store(settings, beside_server=True) as store, store.database.engine.connect() as connection:
        connection.exec_driver_sql("SET lock_timeout = 300" if settings.is_shared else "PRAGMA busy_timeout = 300")
        try:
            connection.execute(jobs.delete().where(jobs.c.id == ""))
        except sa.exc.OperationalError:
            return True
    return False


def test_damaged_rows_are_found_wherever_they_are_stored(served, tmp_path, rng):
    server, settings = served
    dataset = server.upload(rng.random((2000, 3)))
    server.fit(dataset_id=dataset, k=2)
    with open_store(settings, beside_server=True) as store:
        (key,) = store.catalog("default").dataset_rows(dataset)["keys"]
        (draft := store.blobs.drafts / key).write_bytes(store.blobs.read(key))
        zero_a_page(draft)
        store.blobs.keep(draft)
    problem(server.send("/models", None, dataset_id=dataset, k=2), 500, "rows_damaged")
    (failure,) = back_up(settings, tmp_path / "backup").failures
    assert f"{key} of dataset {dataset} is damaged" in failure
    server.delete(f"/datasets/{dataset}")


def test_a_backup_saves_all_that_it_can_and_names_the_rest(own_server, tmp_path):
    server = own_server
    with new_files(server) as files:
        damaged, missing, unreadable, sound = (server.fit(SIX, k=2) for _ in range(4))
    ok(server.put("/aliases/live", json={"model_id": missing["id"]}))
    zero_a_page(files[0])
    files[1].rename(tmp_path / "mislaid")
    files[2].unlink()
    files[2].mkdir()

    backup = run("backup", folder := tmp_path / "backup", "--data-dir", server.data_dir)
    assert backup.returncode == 1
    for model, cause in [(damaged, "is damaged"), (missing, "is missing"), (unreadable, "cannot be copied")]:
        assert f"{model['id']} {cause}" in backup.stderr
    assert len(json.loads((folder / "backup.json").read_text())["not_saved"]) == 3
    assert [path.name for path in (folder / "blobs").iterdir()] == [files[3].name]

    with Server(folder) as restored:
        assert restored.predict(sound, SIX)["labels"] == sound["labels"]
        problem(restored.send("/predict", SIX, model_id="live"), 500, "artifact_damaged")
        (tmp_path / "mislaid").rename(folder / "blobs" / files[1].name)
        assert restored.predict({"id": "live"}, SIX)["labels"] == missing["labels"]


def test_a_backup_that_was_killed_is_refused_by_every_command(tmp_path, database_url):
    source, folder = tmp_path / "data", tmp_path / "backup"
    with open_store(Settings(data_dir=source)) as store:
        for _ in range(300):
            model = NewModel(new_id("model"), {}, {}, artifacts.save(store.blobs, {}), b"{}")
            store.catalog("default").add_model(model)
    with Process("backup", folder, "--data-dir", source):
        eventually(lambda: any(folder.glob("blobs/*")), every=0.001)

    shared = {"database_url": database_url, "blob_url": (tmp_path / "files").as_uri()}
    for command, settings in [
        (["serve", "--port", 0], {}),
        (["backup", tmp_path / "other"], {}),
        (["migrate"], shared),
    ]:
        refused = run(*command, "--data-dir", folder, **settings)
        assert refused.returncode == 1
        assert "is an incomplete backup" in refused.stderr


def test_a_repeated_migrate_brings_changes_over_and_keeps_those_of_the_target(tmp_path, database_url, s3_url):
    shared = {"database_url": database_url, "blob_url": f"{s3_url}/repeated"}
    migrate = partial(run, "migrate", "--data-dir", tmp_path / "old", **shared)

    def change(server, dataset, model, alias):
        ok(server.send(f"/datasets/{dataset}/parts", np.array([[8.0], [9.0]])), 201)
        ok(server.patch(f"/models/{model}", json={"name": server.data_dir.name, "clusters": {"0": "first"}}))
        ok(server.put(f"/aliases/{alias}", json={"model_id": ids[1 if server is old else 2]}))

    def state(server, dataset, model, alias):
        paths = [f"/datasets/{dataset}", f"/models/{model}", f"/models/{model}/labels", f"/aliases/{alias}"]
        return [ok(server.get(path)) for path in paths], server.predict({"id": alias}, dataset_id=dataset)

    with Server(tmp_path / "old") as old, Server(tmp_path / "new", workers=0, **shared) as new:
        ids = [old.fit(SIX, k=2)["id"] for _ in range(3)]
        in_old, in_new, in_both = things = [
            (old.upload(np.array([[1.0], [2.0]])), model, alias) for model, alias in zip(ids, "abc", strict=True)
        ]
        for _, _, alias in things:
            ok(old.put(f"/aliases/{alias}", json={"model_id": ids[0]}))
        old.children()[0].suspend()
        job = ok(old.send("/models", SIX, ASYNC, k=2), 202)
        old.children()[0].kill()
        old.stop()
        assert migrate().returncode == 0
        assert ok(new.get(f"/jobs/{job['id']}"))["status"] == "queued"

        old.start()
        job = old.job_when(job, "succeeded")
        for server, thing in [(old, in_old), (new, in_new), (old, in_both), (new, in_both)]:
            change(server, *thing)
        expected = [state(old, *in_old), state(new, *in_new), state(new, *in_both)]
        old.stop()

        second = migrate()
        assert second.stdout == "Copied 1 models.\nUpdated 1 datasets, 1 models, 1 aliases, 1 jobs.\n"
        assert second.returncode == 1
        conflicts = second.stderr.splitlines()[1:]
        assert all(name in line for name, line in zip([*in_both[:2], "'c'"], conflicts, strict=True))
        eventually(lambda: [state(new, *thing) for thing in things] == expected, seconds=2)
        assert ok(new.get(f"/jobs/{job['id']}")) == job

    with open_store(Settings(data_dir=tmp_path / "new", **shared)) as store:
        assert store.blobs.keys_before(float("inf")) == store.named_keys()


def test_a_backup_finds_what_it_can_of_damage_to_rows_without_a_checksum(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "data")
    assert back_up(Settings(data_dir=folder), tmp_path / "whole").failures == []
    os.truncate(path := min((folder / "blobs").glob("*.table")), 500)
    (failure,) = back_up(Settings(data_dir=folder), tmp_path / "short").failures
    assert path.name in failure

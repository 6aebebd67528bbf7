"""The queue's races, on both databases."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from clusterd.errors import BusyError, NotFoundError
from clusterd.settings import Settings
from clusterd.storage import artifacts, schema
from clusterd.storage.ids import new_id
from clusterd.storage.queue import NewJob
from clusterd.storage.results import NewModel
from clusterd.storage.store import open_store


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    shared = (
        {"database_url": request.getfixturevalue("database_url"), "blob_url": tmp_path.as_uri()}
        if request.param == "postgresql"
        else {}
    )
    with open_store(Settings(data_dir=tmp_path, max_queued_jobs=50, **shared)) as opened:
        yield opened


def submit(store, key=None, tenant="default"):
    rows = {"keys": [artifacts.save(store.blobs, {}).key]}
    return store.queue.submit(NewJob(new_id("job"), tenant, "fit", "large", "{}", rows, None, None, key, key))


def result(store):
    return NewModel(new_id("model"), {}, {}, artifacts.save(store.blobs, {}), b"{}")


def status(store, job):
    return store.queue.get("default", job).status


def models(store):
    return [model.id for model in store.catalog("default").models(100, None)[0]]


def lapse(store):
    store.queue.reclaim(time.time() + store.queue.lease_seconds + 1)


def test_migrations_build_the_schema(store):
    with store.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_workers_that_claim_at_once_get_each_job_once(store):
    jobs = [submit(store) for _ in range(40)]
    with ThreadPoolExecutor(8) as threads:
        claims = list(threads.map(lambda _: store.queue.claim("large"), range(60)))
    assert sorted(claim.id for claim in claims if claim) == jobs


def test_one_key_sent_twice_at_once_is_one_job(store):
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(lambda _: submit(store, "key"), range(16)))) == 1


def test_a_worker_paused_past_its_lease_changes_nothing_when_it_resumes(store):
    job, paused = submit(store), store.queue.claim("large")
    store.queue.reclaim(time.time())
    assert store.queue.heartbeat(paused, 0.5)
    lapse(store)
    successor, winner = store.queue.claim("large"), result(store)
    assert not store.queue.heartbeat(paused, 0.9)
    assert not store.queue.finish(paused, result(store))
    store.queue.release(paused, crashed=True)
    assert store.queue.finish(successor, winner)
    assert (status(store, job), models(store)) == ("succeeded", [winner.id])


def test_of_cancel_and_finish_exactly_one_wins(store):
    wins = 0
    with ThreadPoolExecutor(2) as threads:
        for _ in range(25):
            job, claim, model = submit(store), store.queue.claim("large"), result(store)
            cancelled = threads.submit(store.queue.cancel, "default", job)
            finished = threads.submit(store.queue.finish, claim, model)
            wins += finished.result()
            assert (
                status(store, job) == cancelled.result().status == ("succeeded" if finished.result() else "cancelled")
            )
    assert len(models(store)) == wins


def test_a_death_between_blob_and_row_leaves_a_file_for_the_sweep_and_the_job_for_another(store):
    submit(store), store.queue.claim("large"), result(store)
    lapse(store)
    store.queue.finish(store.queue.claim("large"), winner := result(store))
    store.sweep(job_seconds=100)
    assert len(store.blobs.keys_before(time.time() + 1)) == 2
    store.sweep(job_seconds=100, orphan_seconds=-1)
    assert store.blobs.keys_before(time.time() + 1) == {winner.artifact.key}


def test_a_job_that_always_crashes_fails_and_is_swept_in_time(store):
    job = submit(store)
    while store.queue.claim("large"):
        lapse(store)
    ended = store.queue.get("default", job)
    assert (ended.status, ended.attempt, ended.error["code"]) == ("failed", 3, "job_crashed")
    assert not store.blobs.keys_before(time.time() + 1)
    store.sweep(job_seconds=-1)
    with pytest.raises(NotFoundError):
        status(store, job)


def test_each_tenant_has_its_own_limit(store):
    for _ in range(50):
        submit(store)
    with pytest.raises(BusyError):
        submit(store)
    assert submit(store, tenant="other")


def test_a_sweep_spares_files_that_were_written_for_another_database(store):
    (store.blobs.drafts / "ffffffff-model_1.joblib").touch()
    key = store.blobs.keep(store.blobs.drafts / "ffffffff-model_1.joblib")
    store.sweep(100, orphan_seconds=-1)
    assert store.blobs.read(key) == b""

"""A dataset over twice any Dask worker's memory limit, and more than the server may hold."""

import io

import numpy as np
import polars as pl
import pytest

from tests.harness import ASYNC, Server, eventually, ok, problem
from tests.processes.test_access import run
from tests.processes.test_damage import new_files, zero_a_page
from tests.samples import blobs, csv, customers, same_partition
from tests.services import dask_cluster

WORKER_BYTES, PARTS, PART_ROWS, D = 550_000_000, 36, 62_500, 128


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with (
        dask_cluster(WORKER_BYTES) as (address, (workers, scheduler)),
        Server(tmp_path_factory.mktemp("data"), dask_address=address, memory_bytes=1_200_000_000) as server,
    ):
        yield server, workers, scheduler


def in_parts(server, parts):
    dataset = server.upload(next(parts))
    for part in parts:
        ok(server.send(f"/datasets/{dataset}/parts", part), 201)
    return dataset


def test_more_rows_than_any_process_holds_even_when_a_worker_is_killed(cluster):
    server, workers, _ = cluster
    rows, classes = blobs(PART_ROWS, D, 5, apart=16)
    parts = (np.roll(rows, part, axis=0).astype(np.float32) + np.float32(part / 1000) for part in range(PARTS))
    assert PARTS * rows.size * 4 > 2 * WORKER_BYTES
    dataset = in_parts(server, parts)
    problem(server.send("/models", None, dataset_id=dataset, k=5, engine="local"), 413, "not_enough_memory")

    job = ok(server.send("/models", None, ASYNC, dataset_id=dataset, k=5), 202)
    eventually(lambda: ok(server.get(f"/jobs/{job['id']}"))["progress"] >= 0.25, seconds=120)
    max(workers.children(recursive=True), key=lambda child: child.memory_info().rss).kill()
    model = ok(server.get(server.job_when(job, "succeeded", seconds=180)["result_url"]))
    assert (model["options"]["engine"], model["n_rows"]) == ("dask", PARTS * PART_ROWS)
    assert same_partition(server.labels(model), np.concatenate([np.roll(classes, part) for part in range(PARTS)]))
    assert max(child.memory_info().rss for child in server.children()) < WORKER_BYTES
    for path in (f"/models/{model['id']}", f"/datasets/{dataset}"):
        assert server.delete(path).status_code == 204


def test_from_the_same_start_it_equals_the_local_fit(cluster, rng):
    server, rows = cluster[0], rng.random((9000, 3)) * [1, 10, 100]
    options = {
        "dataset_id": in_parts(server, iter(np.split(rows, [1000, 5000]))),
        "algorithm": "lloyd",
        "init": rows[:4].tolist(),
        "scale": "standard",
    }
    local, spread = (server.fit(**options, engine=engine) for engine in ("local", "dask"))
    assert (spread["n_iter"], spread["inertia"]) == (local["n_iter"], pytest.approx(local["inertia"]))
    np.testing.assert_allclose(*([cluster["center"] for cluster in model["clusters"]] for model in (local, spread)))
    np.testing.assert_array_equal(server.labels(local), server.labels(spread))
    pages = (ok(server.get(f"/models/{model['id']}/labels?cursor=990&limit=20")) for model in (local, spread))
    assert len({str((page["ids"], page["labels"], page["next"])) for page in pages}) == 1


def test_tables_and_k_selection(cluster):
    server, (frame, segments) = cluster[0], customers(900)
    dataset = in_parts(server, map(csv, frame.iter_slices(300)))
    assert server.select(dataset_id=dataset, engine="dask")["recommended_k"] == 3
    model = server.fit(dataset_id=dataset, engine="dask")
    labels = pl.read_parquet(io.BytesIO(server.get(f"/models/{model['id']}/labels?format=parquet").content))
    assert labels["id"].equals(frame["customer_id"], check_names=False)
    assert same_partition(labels["cluster"], segments)
    assert ok(server.get(f"/models/{model['id']}/profile"))["clusters"][0]["share"] == pytest.approx(1 / 3)


def test_damage_to_a_part_or_to_a_label_file_is_found(cluster, rng, tmp_path):
    server = cluster[0]
    with new_files(server) as parts:
        dataset = in_parts(server, iter(rng.random((2, 3000, 3))))
    with new_files(server) as files:
        model = server.fit(dataset_id=dataset, k=2, engine="dask")
    label_files = files[:-1]  # the artifact is written last
    for path in (parts[1], *label_files):
        zero_a_page(path)

    problem(server.send("/models", None, dataset_id=dataset, k=2, engine="dask"), 500, "rows_damaged")
    problem(server.get(f"/models/{model['id']}/labels?format=csv"), 500, "artifact_damaged")
    backup = run("backup", tmp_path / "backup", "--data-dir", server.data_dir)
    assert {path for path in parts + files if path.name in backup.stderr} == {parts[1], *label_files}


def test_a_fit_on_dask_gives_its_rows_back_as_they_came(cluster):
    server = cluster[0]
    rows = [f"{row:05d},${row % 2 * 90 + row % 7}.50" for row in range(400)]
    dataset = in_parts(server, ("\n".join(["id,x", *part]).encode() for part in (rows[:150], rows[150:])))
    model = server.fit(dataset_id=dataset, k=2, engine="dask")
    lines = server.get(f"/models/{model['id']}/labels?include=rows&format=csv").text.splitlines()
    assert lines[1:] == [f"{row},{label}," for row, label in zip(rows, server.labels(model), strict=True)]


def test_losing_the_scheduler_in_mid_fit_is_a_named_error(cluster, rng):
    """It leaves no cluster, so it stands last."""
    server, _, scheduler = cluster
    options = {"dataset_id": server.upload(rng.random((100_000, 8))), "algorithm": "lloyd", "n_init": 1}
    job = ok(server.send("/models", None, ASYNC, k=50, engine="dask", **options), 202)
    eventually(lambda: ok(server.get(f"/jobs/{job['id']}"))["progress"] > 0.4, seconds=60)
    scheduler.kill()
    assert server.job_when(job, "failed", seconds=60)["error"]["code"] == "dask_unavailable"

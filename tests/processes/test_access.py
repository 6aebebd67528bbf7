import gzip
import io
import json
import os
import subprocess

import httpx
import numpy as np
import polars as pl
import pytest

from tests.harness import ASYNC, Process, Server, eventually, ok, problem
from tests.samples import SIX, queue_behind_long_fit, start_long_fit

SECRETS = {"acme": "acme-secret-1", "acme, new key": "acme-secret-2", "other": "other-secret"}


def as_(who):
    return {"Authorization": f"Bearer {SECRETS[who]}"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    keys = "acme:acme-secret-1, acme:acme-secret-2, other:other-secret"
    limits = {"max_body_bytes": 5_000_000, "max_queued_jobs": 2, "memory_bytes": 100_000_000}
    with Server(
        tmp_path_factory.mktemp("data"),
        SECRETS["acme"],
        api_keys=keys,
        cors_origins="https://app.example",
        access_log=True,
        **limits,
    ) as running:
        yield running


def test_without_keys_only_this_machines_names_and_pages_are_served(server):
    problem(server.get("/models", headers={"Host": "rebound.example"}), 403, "foreign_host")
    for origin in ("https://other.example", "null", "http://localhost.other.example"):
        refused = server.post(
            "/models", content=json.dumps({"data": SIX}), headers={"Origin": origin, "Content-Type": "text/plain"}
        )
        problem(refused, 403, "origin_not_allowed")
    assert (
        server.get("/models", headers={"Origin": "http://localhost:5173"}).headers["access-control-allow-origin"]
        == "http://localhost:5173"
    )


def test_keys_are_needed_for_all_but_health_and_the_page(guarded):
    for wrong in ("", "Bearer nope", SECRETS["acme"]):
        for path in ("/models", "/metrics"):
            problem(guarded.get(path, headers={"Authorization": wrong}), 401, "invalid_key")
    assert all(httpx.get(guarded.url + path).is_success for path in ("/health/ready", "/", "/docs"))


def test_an_allowed_origin_can_preflight_and_read_what_it_needs(guarded):
    origin = {"Origin": "https://app.example"}
    asked = httpx.options(
        f"{guarded.url}/models",
        headers=origin
        | {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,prefer"},
    )
    assert "authorization" in asked.headers["access-control-allow-headers"]
    assert "Location, Retry-After" in guarded.send("/models", SIX, origin, k=2).headers["access-control-expose-headers"]


def test_what_is_another_tenants_is_not_found(guarded):
    model = guarded.fit(SIX, k=2)["id"]
    dataset = guarded.upload(SIX)
    selection = guarded.select(SIX)["id"]
    job = ok(guarded.get("/jobs"))["items"][0]["id"]
    ok(guarded.put("/aliases/live", json={"model_id": model}))
    guarded.predict({"id": "live"}, SIX)
    paths = [
        f"/models/{model}",
        f"/models/{model}/labels",
        f"/models/{model}/export",
        "/models/live/profile",
        f"/datasets/{dataset}",
        f"/jobs/{job}",
        f"/jobs/{job}/events",
        f"/k-selection/{selection}",
        "/aliases/live",
    ]
    for path in paths:
        assert guarded.get(path, headers=as_("acme, new key")).is_success
        problem(guarded.get(path, headers=as_("other")), 404)
        assert guarded.delete(path, headers=as_("other")).status_code in (404, 405)
    for path, options in [
        ("/predict", {"model_id": "live", "data": SIX}),
        ("/models", {"dataset_id": dataset}),
        ("/models", {"data": SIX, "previous_model": model}),
        (f"/jobs/{job}/cancel", {}),
        (f"/datasets/{dataset}/parts", {"data": SIX}),
    ]:
        problem(guarded.post(path, json=options, headers=as_("other")), 404)
    assert not any(
        ok(guarded.get(path, headers=as_("other")))["items"] for path in ("/models", "/datasets", "/jobs", "/aliases")
    )


def test_logs_and_metrics_have_ids_and_counts_but_no_key_or_cell(guarded):
    guarded.send("/models", {"x": [1, 2, "private-cell"]}, {"X-Request-Id": "mine-1"}, k=2)
    guarded.send("/models", SIX, {"X-Request-Id": "mine-2"}, k=2)
    eventually(lambda: "mine-2" in guarded.log)
    entries = [json.loads(line) for line in guarded.log.splitlines()]
    job = next(entry["job_id"] for entry in entries if entry.get("request_id") == "mine-2")
    assert any(entry["message"] == "Job succeeded" and entry["job_id"] == job for entry in entries)
    stored = guarded.log.encode() + b"".join(path.read_bytes() for path in guarded.data_dir.glob("*.sqlite3*"))
    assert not any(secret.encode() in stored for secret in (*SECRETS.values(), "private-cell"))
    assert 'clusterd_request_seconds_count{method="POST",route="/models",status="422"}' in guarded.get("/metrics").text


def test_bytes_are_counted_as_they_arrive_and_as_they_unpack(guarded):
    pl.DataFrame({"x": np.zeros(2_000_000)}).write_parquet(parquet := io.BytesIO())
    for content in (
        b"1\n" * 3_000_000,
        iter([b"1\n" * 100_000] * 30),
        gzip.compress(b"1\n" * 30_000_000),
        parquet.getvalue(),
    ):
        problem(guarded.post("/datasets", content=content), 413, "body_too_large")
    assert not list((guarded.data_dir / "drafts").iterdir())


def test_a_job_that_would_not_fit_in_memory_is_refused(guarded):
    problem(guarded.send("/models", np.arange(1_000_000, dtype=np.float32), ASYNC, k=2), 413, "not_enough_memory")
    problem(guarded.send("/models", np.arange(20_000.0), k=200, max_size=100), 413, "not_enough_memory")


def test_a_full_queue_says_when_to_come_back(guarded):
    jobs = [start_long_fit(guarded), queue_behind_long_fit(guarded)]
    refused = guarded.send("/models", SIX, k=2)
    problem(refused, 429, "queue_full")
    assert refused.headers["retry-after"]
    assert guarded.send("/models", SIX, as_("other"), k=2).is_success
    for job in jobs:
        guarded.post(f"/jobs/{job['id']}/cancel")


def run(*arguments, **settings):
    process = Process(*arguments, **settings)
    return subprocess.run(
        process.command, env=process.environment, capture_output=True, text=True, timeout=60, check=False
    )


def test_a_server_that_others_can_reach_makes_itself_a_key(tmp_path):
    with Server(tmp_path, host="0.0.0.0") as server:
        key = run("key", "--data-dir", tmp_path).stdout.strip()
        assert f"clusterd key --data-dir {tmp_path}" in server.log
        assert key not in server.log
        assert (tmp_path / "api-key").stat().st_mode & 0o777 == 0o600
        problem(server.get("/models"), 401)
        assert server.get("/models", headers={"Authorization": f"Bearer {key}", "Host": "clusterd.example"}).is_success
    shared = run(
        "serve",
        "--host",
        "0.0.0.0",
        "--port",
        0,
        database_url=f"postgresql:///none?host={tmp_path}",
        blob_url=tmp_path.as_uri(),
    )
    assert (shared.returncode, "CLUSTERD_API_KEYS" in shared.stderr) == (1, True)


def test_a_full_disk_is_named_and_damages_nothing(tmp_path, rng):
    if (
        os.geteuid()
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", tmp_path], check=False).returncode
    ):
        pytest.skip("mounting a small disk takes root")
    try:
        with Server(tmp_path) as server:
            model = server.fit(SIX, k=2)
            problem(server.send("/datasets", rng.random((10**6, 2))), 507, "disk_full")
            problem(
                server.send("/models", np.arange(400_000, dtype=np.int32).reshape(-1, 1) / 7, k=2), 507, "disk_full"
            )
            with pytest.raises(OSError, match="No space"):
                (tmp_path / "filler").write_bytes(bytes(10**7))
            problem(server.send("/models", SIX, k=2), 507, "disk_full")
            assert server.predict(model, SIX)["labels"] == model["labels"]
            (tmp_path / "filler").unlink()
            assert server.fit(SIX, k=2)["inertia"] == 4
            assert len(server.blobs()) == 2
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)

import json

import httpx
import numpy as np
import pytest

from tests.harness import ASYNC, NPY, eventually, npy, ok, problem
from tests.samples import SIX, queue_behind_long_fit, start_long_fit


def cancel(server, job):
    return ok(server.post(f"/jobs/{job['id']}/cancel"))


def test_respond_async_gives_a_job_that_leads_to_the_model(server):
    response = server.send("/models", SIX, ASYNC, k=2)
    job = ok(response, 202)
    assert response.headers["location"] == f"/jobs/{job['id']}"
    assert response.headers["retry-after"]
    done = server.job_when(job, "succeeded")
    assert done["progress"] == 1
    assert ok(server.get(done["result_url"]))["inertia"] == 4
    assert cancel(server, job) == done


def test_wait_gives_the_result_if_it_comes_in_time_and_else_the_job(server):
    assert ok(server.send("/models", SIX, {"Prefer": "wait=30"}, k=2), 201)["inertia"] == 4
    cancel(server, start_long_fit(server, headers={"Prefer": "wait=1"}))


def test_a_failed_job_keeps_its_problem(server):
    job = server.job_when(ok(server.send("/models", np.ones((200_000, 2)), ASYNC, k=2), 202), "failed")
    assert (job["error"]["status"], job["error"]["code"]) == (422, "too_few_distinct_rows")


def test_an_idempotency_key_names_one_job(server):
    key = {"Idempotency-Key": "once"}
    first, again = (ok(server.send("/models", b"a\n1\n2\n9\n", key, k=2), 201) for _ in range(2))
    assert first == again
    for rows, k in [(b"a\n1\n2\n9\n", 3), (b"a\n1\n2\n8\n", 2)]:
        problem(server.send("/models", rows, key, k=k), 422, "idempotency_key_reused")


def test_a_key_does_not_answer_for_a_dataset_that_has_grown(server):
    dataset, key = server.upload(SIX), {"Idempotency-Key": "grown"}
    assert len({ok(server.send("/models", None, key, dataset_id=dataset, k=2))["id"] for _ in range(2)}) == 1
    ok(server.send(f"/datasets/{dataset}/parts", SIX))
    problem(server.send("/models", None, key, dataset_id=dataset, k=2), 422, "idempotency_key_reused")


def test_a_key_tries_again_after_a_failure_that_was_not_the_requests(own_server):
    dataset, key = own_server.upload(np.arange(200_000.0)), {"Idempotency-Key": "again"}
    (file,) = (own_server.data_dir / "blobs").iterdir()
    file.rename(aside := own_server.data_dir / "aside")
    problem(own_server.send("/models", None, key, dataset_id=dataset, k=2), 500, "rows_damaged")
    aside.rename(file)
    first, again = (ok(own_server.send("/models", None, key, dataset_id=dataset, k=2), 201) for _ in range(2))
    assert first["id"] == again["id"]


def test_events_show_progress_until_the_end(server):
    job = start_long_fit(server, n_init=12)
    with server.stream("GET", f"/jobs/{job['id']}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        events = [json.loads(line.removeprefix("data:")) for line in stream.iter_lines() if line.startswith("data:")]
    progress = [event["progress"] for event in events]
    assert progress == sorted(progress)
    assert any(0 < share < 1 for share in progress)
    assert events[-1]["status"] == "succeeded"


def test_a_small_fit_passes_a_large_one_and_cancel_frees_the_cpu(server):
    before, job = server.blobs(), start_long_fit(server)
    server.delete(f"/models/{server.fit(SIX, k=2)['id']}")
    assert server.job_when(job, "running", seconds=0)
    assert cancel(server, job)["status"] == "cancelled"
    eventually(lambda: max(child.cpu_percent(0.1) for child in server.children()) < 20, seconds=2)
    assert server.blobs() == before


@pytest.mark.parametrize(
    ("headers", "ending"), [({}, "cancelled"), ({"Idempotency-Key": "i-will-be-back"}, "succeeded")]
)
def test_a_caller_who_leaves_cancels_the_job_unless_they_sent_a_key(server, rng, headers, ending):
    rows = npy(rng.random((60_000, 8), np.float32))
    with pytest.raises(httpx.ReadTimeout):
        server.post(
            "/models?k=40&algorithm=lloyd&n_init=20",
            content=rows,
            headers=NPY | headers,
            timeout=httpx.Timeout(9, read=0.4),
        )
    job = ok(server.get("/jobs?limit=1"))["items"][0]
    assert server.job_when(job, "cancelled", "succeeded")["status"] == ending


def test_a_dataset_cannot_be_deleted_from_under_a_job(server):
    running, dataset = start_long_fit(server), server.upload(SIX)
    waiting = queue_behind_long_fit(server, None, dataset_id=dataset)
    problem(server.delete(f"/datasets/{dataset}"), 409, "dataset_in_use")
    cancel(server, running)
    server.job_when(waiting, "succeeded")
    assert server.delete(f"/datasets/{dataset}").status_code == 204
    problem(server.send("/models", None, dataset_id=dataset), 404, "dataset_not_found")

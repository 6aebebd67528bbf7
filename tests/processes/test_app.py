"""The application on its own, under plain uvicorn."""

import asyncio
import itertools
import sys

import httpx
import pytest

from clusterd.api.app import create_app
from clusterd.settings import Settings
from tests.harness import Server, eventually, is_alive, ok, problem
from tests.samples import SIX, start_long_fit


class Uvicorn(Server):
    LISTENING = r"Uvicorn running on http://[^ ]+:(\d+)"

    def __init__(self, data_dir, **settings):
        super().__init__(data_dir, **settings)
        self.command = [sys.executable, "-m", "uvicorn", "--factory", "clusterd.api.app:create_app", "--port", "0"]
        self.environment["CLUSTERD_DATA_DIR"] = str(data_dir)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    settings = {"key": "secret", "api_keys": "acme:secret", "max_body_bytes": 2_000_000, "drain_seconds": 0.2}
    with Uvicorn(tmp_path_factory.mktemp("data"), model_cache_bytes=100, **settings) as running:
        yield running


def test_it_fits_and_predicts_behind_its_middleware(plain):
    model = plain.fit(SIX, k=2)
    assert plain.predict(model, SIX)["labels"] == model["labels"]
    assert 'route="/predict",status="200"' in plain.get("/metrics").text

    refused = plain.get("/models", headers={"Authorization": ""})
    problem(refused, 401, "invalid_key")
    assert refused.headers["x-request-id"]


def test_models_that_are_larger_than_the_cache_still_predict(plain):
    models = [plain.fit(SIX, k=k) for k in (2, 3)]
    for model in models * 2:
        assert plain.predict(model, SIX)["labels"] == model["labels"]


def test_a_client_that_streams_without_end_hears_the_refusal(plain):
    refused = plain.post("/datasets", content=itertools.repeat(b"1\n" * 50_000))
    problem(refused, 413, "body_too_large")
    assert refused.headers["connection"] == "close"
    assert not list((plain.data_dir / "drafts").iterdir())


def test_a_long_body_that_is_accepted_keeps_its_connection(plain):
    accepted = plain.post("/datasets", content=iter([b"1\n2\n"] * 10))
    ok(accepted, 201)
    assert "connection" not in accepted.headers


def test_sigterm_returns_a_running_job_to_the_queue_and_leaves_no_worker(plain):
    """It ends the server, so it stands after the others that use it."""
    job, children = start_long_fit(plain), plain.children()
    plain.process.terminate()
    plain.process.wait(30)
    assert "Job stopped" in plain.log
    assert job["id"] in plain.log
    eventually(lambda: not any(map(is_alive, children)))


@pytest.mark.parametrize(
    ("address", "keys", "status"),
    [("127.0.0.1", "", 200), ("[::1]", "", 200), ("192.0.2.1", "", 403), ("192.0.2.1", "secret", 200)],
)
def test_without_keys_only_a_loopback_socket_is_served_whatever_the_host_header(tmp_path, address, keys, status):
    """The transport calls the application directly, and only tells it the address."""
    transport = httpx.ASGITransport(create_app(Settings(data_dir=tmp_path, api_keys=keys)))
    request = httpx.Request("GET", f"http://{address}:8000/health/live", headers={"Host": "localhost"})
    assert asyncio.run(transport.handle_async_request(request)).status_code == status

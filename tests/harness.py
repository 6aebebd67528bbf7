"""Runs the real command in its own processes, for tests and benchmarks alike."""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import psutil

NPY = {"Content-Type": "application/x-npy"}
ASYNC = {"Prefer": "respond-async"}


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def eventually(check, seconds=30, every=0.02):
    """The first truthy result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(every)
    return result


def ok(response, status=None):
    assert response.status_code == status if status else response.is_success, response.text[:600]
    return response.json()


def problem(response, status, code=None):
    """The detail of an error, which must be well formed."""
    body = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert body["status"] == status
    assert body["title"]
    assert code in (None, body["code"]), body
    assert len(response.content) < 700
    return body["detail"]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Process:
    """`clusterd ARGUMENTS`, with settings as keywords."""

    def __init__(self, *arguments, prefix=(), **settings):
        clean = {
            name: value for name, value in os.environ.items() if not name.startswith("CLUSTERD_") or "CACHE" in name
        }
        self.environment = clean | {f"CLUSTERD_{name.upper()}": str(value) for name, value in settings.items()}
        self.command = [*prefix, sys.executable, "-m", "clusterd", *map(str, arguments)]
        self.process = self._log = None

    def start(self):
        self.stop()
        self._log = tempfile.NamedTemporaryFile(prefix="clusterd-log-")  # noqa: SIM115 - closed in stop
        self.process = psutil.Popen(self.command, env=self.environment, stdout=self._log, stderr=subprocess.STDOUT)
        return self

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def children(self):
        """The pool's processes: small lane, large lane, reader."""
        return sorted(
            (
                child
                for child in self.process.children()
                if is_alive(child) and "spawn_main" in " ".join(child.cmdline())
            ),
            key=lambda child: child.pid,
        )

    def stop(self):
        if self.process:
            self.process.kill() if self.process.poll() is None else None
            self.process.wait()
            self._log.close()
            self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()


class Server(Process):
    LISTENING = r"Listening on http://[^ ]+:(\d+)"

    def __init__(self, data_dir, key=None, **settings):
        super().__init__("serve", "--port", 0, "--data-dir", data_dir, **settings)
        self.data_dir, self.key, self.http = Path(data_dir), key, None

    def start(self, wait=True):
        super().start()

        def port():
            assert self.process.poll() is None, self.log
            return re.search(self.LISTENING, self.log)

        self.url = f"http://127.0.0.1:{eventually(port)[1]}"
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=180, trust_env=False)
        if wait:
            eventually(self.is_ready, seconds=240)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/health/ready").is_success
        return False

    def stop(self):
        if self.http:
            self.http.close()
        super().stop()

    def __getattr__(self, method):
        return getattr(self.http, method)

    def send(self, path, data, headers=None, **options):
        """An array goes as .npy, bytes as a form's file, and anything else as JSON."""
        if isinstance(data, np.ndarray):
            return self.http.post(path, content=npy(data), params=options, headers=NPY | (headers or {}))
        if isinstance(data, bytes):
            return self.http.post(path, files={"file": ("rows", data)}, data=options, headers=headers)
        return self.http.post(path, json=options if data is None else {"data": data, **options}, headers=headers)

    def fit(self, data=None, **options):
        return ok(self.send("/models", data, **options), 201)

    def predict(self, model, data=None, **options):
        return ok(self.send("/predict", data, model_id=model["id"], **options), 200)

    def select(self, data=None, **options):
        return ok(self.send("/k-selection", data, **options), 200)

    def upload(self, data, **options):
        return ok(self.send("/datasets", data, **options), 201)["id"]

    def labels(self, model):
        return np.load(io.BytesIO(self.http.get(f"/models/{model['id']}/labels?format=npy").content))

    def job_when(self, job, *statuses, seconds=90):
        return eventually(
            lambda: (now := ok(self.http.get(f"/jobs/{job['id']}")))["status"] in statuses and now, seconds
        )

    def blobs(self):
        return sorted(path.name for folder in ("blobs", "drafts") for path in (self.data_dir / folder).glob("*"))

"""Requests a second and seconds a request, against the baseline service. Needs wrk."""

import json
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial

import httpx
import numpy as np

from tests.benchmarks.measuring import mixture, ms, timed
from tests.harness import ASYNC, ok

JSON = {"Content-Type": "application/json"}


@contextmanager
def baseline():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "tests.benchmarks.baseline:app",
        "--port",
        str(port),
        "--log-level",
        "warning",
    ]
    transport = httpx.HTTPTransport(retries=8)
    with (
        subprocess.Popen(command) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, transport=transport) as http,
    ):
        try:
            yield http
        finally:
            process.kill()


def wrk(url, document, connections=16, seconds=5):
    """Requests a second, and the 99th percentile in seconds."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(
            "wrk.method='POST'; wrk.headers['Content-Type']='application/json'; "
            f"wrk.body=[==[{json.dumps(document)}]==]"
        )
        script.flush()
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "--latency",
            "-s",
            script.name,
            f"{str(url).rstrip('/')}/predict",
        ]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report, report
    assert "Socket errors" not in report, report
    value, unit = re.search(r"99%\s+([\d.]+)(\w+)", report).groups()
    return float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1]), float(value) * {"us": 1e-6, "ms": 1e-3, "s": 1}[
        unit
    ]


def under_load(server, one_row, rows):
    """The p99 of one-row predicts while a large fit runs and 100 MB bodies arrive one after another."""
    body = json.dumps({"model_id": one_row["model_id"], "data": rows * 4}).encode()
    done = threading.Event()
    job = ok(server.send("/models", mixture(500_000, 32, 96), ASYNC, k=500, algorithm="lloyd", n_init=100))
    server.job_when(job, "running")

    def keep_sending():
        while not done.is_set():
            server.post("/predict", content=body, headers=JSON).raise_for_status()

    sender = threading.Thread(target=keep_sending)
    sender.start()
    p99 = wrk(server.url, one_row, seconds=10)[1]
    server.job_when(job, "running", seconds=0)
    ok(server.post(f"/jobs/{job['id']}/cancel"))
    done.set()
    sender.join()
    return p99


def run(bench):
    server, rows = bench.server, mixture(80_000, 16, 10).astype(float).tolist()
    bench.table(
        "Serving, against FastAPI with pydantic lists and scikit-learn (5x)", "request", "baseline", "clusterd", "ratio"
    )
    with baseline() as usual:
        sides, body = (usual, server.http), json.dumps({"data": rows, "k": 10}).encode()
        (theirs, their_model), (ours, our_model) = (
            timed(partial(side.post, "/models", content=body, headers=JSON), 5) for side in sides
        )
        bench.row(
            f"fit, {len(body) / 1e6:.0f} MB of JSON",
            ms(theirs),
            ms(ours),
            f"{theirs / ours:.1f}x",
            met=theirs / ours >= 5,
        )
        ids = ok(their_model)["id"], ok(our_model)["id"]
        bodies = [json.dumps({"model_id": model_id, "data": rows}).encode() for model_id in ids]
        theirs, ours = (
            timed(lambda side=side, body=body: side.post("/predict", content=body, headers=JSON).raise_for_status(), 5)[
                0
            ]
            for side, body in zip(sides, bodies, strict=True)
        )
        bench.row(
            f"predict, {len(body) / 1e6:.0f} MB of JSON",
            ms(theirs),
            ms(ours),
            f"{theirs / ours:.1f}x",
            met=theirs / ours >= 5,
        )
        one_row = [{"model_id": model_id, "data": rows[:1]} for model_id in ids]
        theirs, ours = (wrk(side.base_url, document)[0] for side, document in zip(sides, one_row, strict=True))
        bench.row(
            "one-row predicts a second",
            f"{theirs:,.0f}",
            f"{ours:,.0f}",
            f"{ours / theirs:.1f}x",
            met=ours / theirs >= 5,
        )

    flagged = wrk(server.url, one_row[1] | {"include": ["anomaly"]})[0]
    bench.row(
        "the same with anomalies (within 20%)",
        "",
        f"{flagged:,.0f}",
        f"{flagged / ours - 1:+.0%}",
        met=flagged >= 0.8 * ours,
    )

    body, seconds = json.dumps({"data": mixture(150, 4, 3).round(2).tolist(), "k": 3}).encode(), []
    for _ in range(100):
        start = time.perf_counter()
        ok(server.post("/models", content=body, headers=JSON), 201)
        seconds.append(time.perf_counter() - start)
    bench.row(
        "150-row fit, stored (median 15 ms)",
        "",
        f"{np.median(seconds) * 1000:.1f} ms",
        "",
        met=np.median(seconds) <= 0.015,
    )
    p99 = under_load(server, one_row[1], rows)
    bench.row("one-row p99 beside a large fit and 100 MB bodies (50 ms)", "", ms(p99), "", met=p99 < 0.05)

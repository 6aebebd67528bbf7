"""Every route and way of calling it, at two sizes. Ten times the rows may cost fifteen times the time."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from clusterd.client import Client
from tests.benchmarks.measuring import mixture, ms, peak_memory, timed
from tests.harness import Process, npy, ok
from tests.samples import workbook, written

USUAL = 30_000
STORED_MODELS = 10_000


def table(n):
    rng = np.random.default_rng(n)
    frame = pl.DataFrame(mixture(n, 8, 5, seed=7).astype(np.float64).round(3), [f"measure {j}" for j in range(8)])
    return frame.with_columns(
        id=pl.format("c{}", pl.int_range(n)), plan=rng.choice(["Basic", "Plus", "Pro"], n), day=pl.lit("2025-01-02")
    )


def cases(server, n, folder):
    """Each name, with a function whose input is ready."""
    frame, matrix, rng = table(n), mixture(n, 8, 5, seed=7), np.random.default_rng(0)
    (path := Path(folder, "rows.csv")).write_bytes(text := written(frame.write_csv))

    def post(route, content):
        return lambda: server.post(route, content=content).raise_for_status()

    yield "fit: JSON matrix", post("/models?k=5", json.dumps({"data": matrix.tolist()}).encode())
    yield "fit: JSON records", post("/models?k=5", written(frame.write_json))
    yield "fit: JSON Lines", post("/models?k=5", written(frame.write_ndjson))
    yield "fit: CSV", post("/models?k=5", text)
    yield (
        "fit: CSV, decimal commas",
        post("/models?k=5", written(partial(frame.write_csv, separator=";", decimal_comma=True))),
    )
    yield "fit: CSV in a form, k auto", partial(server.send, "/models", text)
    yield "fit: Parquet", post("/models?k=5", written(frame.write_parquet))
    yield "fit: xlsx", post("/models?k=5", workbook([frame.columns, *frame.rows()]))
    yield "fit: npy", post("/models?k=5", npy(matrix))
    yield "fit: client, Polars", partial(Client(server.url).fit, frame, 5)
    command = Process("fit", path, "--k", 5, "--output", Path(folder, "out.csv"), url=server.url)
    yield (
        "fit: terminal, with --output",
        partial(subprocess.run, command.command, env=command.environment, capture_output=True, check=True),
    )
    shapes = {
        "sorted": matrix[matrix[:, 0].argsort()],
        "duplicates": rng.integers(3, size=(n, 8)),
        "heavy tails": rng.standard_cauchy((n, 8)),
        "one feature": matrix[:, :1],
        "wide": mixture(n, 300, 5),
    }
    for name, rows, k in [
        *((name, rows, 16) for name, rows in shapes.items()),
        ("k=2", matrix, 2),
        ("k=4096", matrix, 4096),
    ]:
        yield f"fit: dataset, {name}", partial(server.send, "/models", None, dataset_id=server.upload(rows), k=k)
    dataset = server.upload(text)
    for options in (
        {"algorithm": "bisecting"},
        {"algorithm": "kmedoids"},
        {"algorithm": "spectral"},
        {"trim": 0.01},
        {"min_size": n // 6},
    ):
        yield (
            f"fit: {next(iter(options.values())) if 'algorithm' in options else next(iter(options))}",
            partial(server.send, "/models", None, dataset_id=dataset, k=5, **options),
        )
    for algorithm in ("dbscan", "hdbscan"):
        yield (
            f"fit: {algorithm}, 3 features",
            partial(server.send, "/models", None, dataset_id=server.upload(matrix[:, :3]), algorithm=algorithm),
        )
    model = server.fit(dataset_id=dataset, k=5)["id"]
    yield "fit: previous_model", partial(server.send, "/models", None, dataset_id=dataset, k=5, previous_model=model)
    yield "dataset: CSV", post("/datasets", text)
    yield "predict: CSV", post(f"/predict?model_id={model}", text)
    yield "predict: anomaly, as CSV", post(f"/predict?model_id={model}&include=anomaly&format=csv", text)
    yield "predict: explanation", post(f"/predict?model_id={model}&include=explanation", text)
    yield "drift", post(f"/models/{model}/drift", text)
    for part in (
        "labels?format=csv",
        "labels?format=parquet",
        "profile",
        "projection",
        "projection?method=tsne",
        "plots/scatter",
        "plots/silhouette?format=png",
        "export",
    ):
        yield part, partial(server.get, f"/models/{model}/{part}")


def run(bench):
    server, seconds, memory = bench.server, {}, {}
    for n in (USUAL // 100, USUAL, 10 * USUAL):
        with tempfile.TemporaryDirectory() as folder:
            for name, call in cases(server, n, folder):
                if n > 4096 or "4096" not in name:
                    with peak_memory(server) as peak:
                        seconds[name, n], result = timed(call, idle=0)
                    assert getattr(result, "is_success", True), (name, result.text)
                    memory[name] = peak[0]
    bench.table("Every route, once at each size", "call", f"{USUAL:,} rows", f"{10 * USUAL:,} rows", "growth", "memory")
    for name in memory:
        usual, large = seconds[name, USUAL], seconds[name, 10 * USUAL]
        bench.row(
            name, ms(usual), ms(large), f"{large / usual:.1f}x", f"{memory[name] / 1e6:.0f} MB", met=large <= 15 * usual
        )
    _with_many_models(bench)


def _with_many_models(bench):
    server = bench.server
    export = server.get(f"/models/{server.fit([1, 2, 9], k=2)['id']}/export").content
    for _ in range(STORED_MODELS):
        model = ok(server.post("/models/import", content=export))
    bench.table(f"With {STORED_MODELS:,} stored models", "call", "time")
    for name, call in [
        ("list", partial(server.get, "/models")),
        ("predict", partial(server.predict, model, [1])),
        ("fit", partial(server.fit, [1, 2, 9], k=2)),
        ("restart", server.start),
    ]:
        bench.row(name, ms(timed(call, 1 if name == "restart" else 9, idle=0)[0]))

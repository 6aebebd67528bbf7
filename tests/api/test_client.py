"""The Python client and the terminal commands."""

import json
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import polars as pl
import pytest

from clusterd import ApiError, Client, Cluster, Model, NoServerError
from clusterd.cli.display import show_changes
from tests.harness import Process, eventually, ok
from tests.processes.test_access import run
from tests.samples import SIX, customers, same_partition
from tests.services import free_ports

FRAME, SEGMENTS = customers()


@pytest.fixture
def client(server):
    with Client(server.url) as opened:
        yield opened


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "customers.csv").write_text(
        f"Our customers\n\n{FRAME.write_csv(separator=';', decimal_comma=True)}"
    )
    return path


def test_importing_it_loads_nothing_of_the_server():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, clusterd.client; print(*sys.modules)"], text=True
    ).split()
    assert {"numba", "fastapi", "polars"}.isdisjoint(loaded)


def test_every_kind_of_table_gives_the_same_labels(client, file):
    model = client.fit(FRAME, 3)
    pandas = (
        pd.DataFrame(FRAME.to_dict(as_series=False))
        .set_index("customer_id")
        .astype({"plan": "category", "age": "Int64"})
    )
    assert same_partition(model.labels, SEGMENTS)
    for rows in (pandas, file, str(file), FRAME.to_dicts(), client.upload(FRAME)):
        np.testing.assert_array_equal(client.fit(rows, 3).labels, model.labels)
        np.testing.assert_array_equal(client.predict(model, rows).labels, model.labels)
    assert client.select_k(FRAME).recommended_k == 3


def test_arrays_and_a_models_life(client):
    model = client.fit(np.array(SIX), init=np.array([[1], [10]]), weights=np.ones(6), name="123")
    assert (model.centers.tolist(), model.inertia, model.name) == ([[2], [11]], 4, "123")
    client.rename(model, clusters={1: "high"})
    twin = client.import_model(client.download(model, "export"))
    prediction = client.predict(twin, np.array([[11], [900]]), include=["names", "anomaly"])
    assert (prediction.names, prediction.anomalies.tolist()) == (["high"] * 2, [False, True])
    assert next(client.models())["id"] == twin.id
    client.delete(twin)
    with pytest.raises(ApiError) as error:
        client.model(twin)
    assert (error.value.status, error.value.code) == (404, "model_not_found")


def test_a_long_job_reports_progress_and_a_failed_one_its_code(client, rng):
    shares = []
    client.fit(rng.random((60_000, 8)), 40, algorithm="lloyd", n_init=6, progress=shares.append)
    assert shares[0] < shares[-2] < shares[-1] == 1
    with pytest.raises(ApiError, match="too_few_distinct_rows"):
        client.fit(np.ones((200_000, 2)), 2)


def test_a_retry_waits_as_told_and_repeats_the_key_and_the_body():
    seen = []

    class Busy(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(
                (
                    time.monotonic(),
                    self.headers["Idempotency-Key"],
                    len(self.rfile.read(int(self.headers["Content-Length"]))),
                )
            )
            self.send_response_only(503)
            self.send_header("Retry-After", "1")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Busy) as mock, Client(f"127.0.0.1:{mock.server_port}", retries=1) as client:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        for call in (client.fit, client.upload):
            with pytest.raises(ApiError):
                call(np.eye(30))
        mock.shutdown()
    first, again, _ = seen  # an upload is not repeated, since it might be stored twice
    assert (again[0] - first[0] >= 1, again[1:]) == (True, first[1:])
    with Client(f"127.0.0.1:{free_ports(1)[0]}", retries=0) as client, pytest.raises(NoServerError):
        client.fit(SIX)


def test_the_terminal_fits_predicts_and_writes_the_rows_with_their_clusters(server, file, tmp_path):
    fitted = run("fit", file, "--output", tmp_path / "out.csv", url=server.url)
    assert all(
        words in fitted.stdout for words in ("3 clusters in 300 rows", "high income", "customer_id (identifier)")
    )
    written = pl.read_csv(tmp_path / "out.csv", schema_overrides={"customer_id": pl.String})
    assert written.columns == [*FRAME.columns, "cluster", "name"]
    assert written["customer_id", "joined", "age", "plan"].equals(FRAME["customer_id", "joined", "age", "plan"])
    assert same_partition(written["cluster"], SEGMENTS)
    model = json.loads(run("models", "--json", "--url", server.url).stdout)[0]["id"]
    assert (
        json.loads(run("predict", model, file, "--json", url=server.url).stdout)["labels"]
        == written["cluster"].to_list()
    )
    for arguments, words in [
        (("predict", model, file), "33.3%"),
        (("select-k", file), "recommended"),
        (("models",), model),
    ]:
        assert words in run(*arguments, url=server.url).stdout


def test_exit_codes_tell_a_refusal_from_a_missing_server(server, file):
    refused = run("fit", file, "--k", 999, url=server.url)
    alone = run("models", url=f"127.0.0.1:{free_ports(1)[0]}")
    assert (refused.returncode, "exceeds the number of rows" in refused.stderr) == (1, True)
    assert (alone.returncode, alone.stderr.startswith("clusterd: No clusterd answers")) == (3, True)
    assert run("fit", "absent.csv").returncode == 2
    assert [run("fit", file, "--output", path).returncode for path in ("out.json", "absent/out.csv")] == [2, 2]


def test_ctrl_c_cancels_the_job(server, tmp_path, rng):
    np.save(path := tmp_path / "rows.npy", rng.random((60_000, 8)))
    with Process("fit", path, "--k", 40, "--algorithm", "lloyd", "--set", "n_init=1000", url=server.url) as command:
        (job,) = eventually(lambda: [job for job in ok(server.get("/jobs?status=running"))["items"] if job["progress"]])
        command.process.send_signal(signal.SIGINT)
        assert command.process.wait(10) == 130
    assert server.job_when(job, "cancelled", seconds=2)


def test_the_terminal_shows_a_refits_names_and_changes(server, client, file):
    before = client.fit(file, 3)
    client.rename(before, clusters={0: "[b]Loyal", 1: "Lapsed", 2: "Young"})
    assert (before.changes, client.fit(file, 3, previous_model=before).changes["gone"]) == (None, [])
    table, changes = run("fit", file, "--k", 3, "--previous-model", before.id, url=server.url).stdout.split("Changes")
    assert "[b]Loyal" in table
    assert all(words in changes for words in (before.id, "Kept: ", "1 (Lapsed)", "0 of the 300 rows"))


def test_every_kind_of_change_is_put_in_words(capsys):
    def model(names, **document):
        return Model.of(document, clusters=[Cluster.of({"id": key, "name": name}) for key, name in names.items()])

    changes = {
        "previous_model": "old",
        "kept": [0],
        "new": [3, 4],
        "gone": [1, 2],
        "split": [{"from": 0, "into": [0, 3]}],
        "merged": [{"from": [1, 2], "into": 4}],
        "rows": {"compared": 2000, "moved": 50},
        "options": {"k": {"from": 4, "to": 5}, "log_columns": {"from": ["a"], "to": None}},
    }
    show_changes(model({0: "Loyal", 3: None, 4: None}, changes=changes), model({1: "Lap\x1bsed"}))
    assert capsys.readouterr().out.splitlines()[1:] == [
        "  Kept: 0 (Loyal)",
        "  New: 3, 4",
        "  Gone: 1 (Lap sed), 2",
        "  Split: 0 (Loyal) into 0 (Loyal), 3",
        "  Merged: 1 (Lap sed), 2 into 4",
        "  Moved to another cluster: 50 of the 2,000 rows in both fits (2.5%)",
        "  Option k: was 4, is now 5",
        '  Option log_columns: was ["a"], is now unset',
    ]


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_the_terminal_shows_a_predictions_warnings(server, client, tmp_path, flags):
    model = client.fit(FRAME, 3)
    FRAME.with_columns(plan=pl.lit("unheard of")).write_csv(path := tmp_path / "new.csv")
    warning = client.predict(model, path).warnings[0]["message"]
    assert f"Warning: {warning}" in run("predict", model.id, path, *flags, url=server.url).stderr

"""`python -m tests.soak`: 200 jobs with predicts throughout, while servers and workers are killed 30 times."""

import contextlib
import random
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import httpx
import numpy as np

from tests.harness import ASYNC, Process, Server, ok
from tests.samples import SIX
from tests.services import Postgres

JOBS, KILLS, MOST_SECONDS = 200, 30, 600


def resident(process):
    return sum(member.memory_info().rss for member in [process.process, *process.children()]) // 10**6


def soak(folder, database_url):
    shared = {"database_url": database_url, "blob_url": folder.as_uri(), "lease_seconds": 3}
    rng = random.Random(0)
    rows = np.random.default_rng(0).random((20_000, 4))
    deadline = time.monotonic() + MOST_SECONDS
    with (
        Server(folder / "a", **shared) as steady,
        Server(folder / "b", workers=0, **shared) as mortal,
        Process("worker", data_dir=folder / "w", **shared) as worker,
    ):
        model, answers, done, jobs, memory = steady.fit(SIX, k=2), Counter(), threading.Event(), [], []

        def keep_predicting():
            while not done.wait(0.01) and time.monotonic() < deadline:
                answers[steady.send("/predict", SIX, model_id=model["id"]).json().get("labels") == model["labels"]] += 1

        threading.Thread(target=keep_predicting, daemon=True).start()
        kills = set(rng.sample(range(JOBS), KILLS))
        for number in range(JOBS):
            headers, job = ASYNC | {"Idempotency-Key": str(number)}, None
            for server in (mortal, steady) if mortal.is_ready() else (steady,):
                with contextlib.suppress(httpx.TransportError):
                    job = job or ok(
                        server.send("/models", rows, headers, k=12, algorithm="lloyd", n_init=4, seed=number), 202
                    )
            jobs.append(job)
            if number in kills:
                victim = rng.choice([mortal, worker, None])
                (victim.start() if victim is worker else victim.start(wait=False)) if victim else rng.choice(
                    steady.children()
                ).kill()
            if number % 50 == 49:
                memory.append(steady.process.memory_info().rss // 10**6)
            time.sleep(0.2)
        ended = [steady.job_when(job, "succeeded", "failed", seconds=deadline - time.monotonic()) for job in jobs]
        done.set()
        stored = {f"/models/{item['id']}" for item in ok(steady.get("/models?limit=1000"))["items"]} - {
            f"/models/{model['id']}"
        }
        print(
            f"jobs: {Counter(job['status'] for job in ended)}; models: {len(stored)}; right predicts: "
            f"{answers[True]}, wrong: {answers[False]}"
        )
        print(f"the API process after each 50 jobs: {memory} MB; with its pool at the end: {resident(steady)} MB")
        assert stored == {job["result_url"] for job in ended}
        assert len(stored) == JOBS
        assert not answers[False]
        assert memory[-1] < 1.1 * memory[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as cluster:
        postgres = Postgres(cluster)
        postgres.start()
        try:
            soak(Path(data), postgres.new_database())
        finally:
            postgres.control("stop", "-m", "immediate")

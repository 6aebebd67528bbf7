"""Choosing k: whether it is right, and what it costs."""

from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from tests.benchmarks.measuring import mixture, ms, timed

KNOWN = ["s1", "s3", "a1", "a3", "unbalance", "r15", "dim032", "hepta"]


def usual_loop(rows):
    return [silhouette_score(rows, KMeans(k, random_state=0).fit_predict(rows)) for k in range(2, 11)]


def run(bench):
    server = bench.server
    if paths := [path for path in bench.files("labelled") if path.stem in KNOWN]:
        bench.table("The true k, with no range given", "set", "true", "recommended", "structure", "time")
    for path in paths:
        with np.load(path) as labelled:
            seconds, selection = timed(partial(server.select, labelled["X"]))
            k = len(set(labelled["y"]))
        bench.row(
            path.stem,
            k,
            selection["recommended_k"],
            selection["structure"],
            ms(seconds),
            met=selection["recommended_k"] == k,
        )

    bench.table(
        "k-selection's speed, through HTTP, with no range given", "data", "against", "its time", "ours", "ratio"
    )
    for d in (2, 16):
        rows = mixture(12_000, d, 5)
        theirs, ours = timed(partial(usual_loop, rows))[0], timed(partial(server.select, rows), 3)[0]
        bench.row(
            f"12,000 x {d}",
            "the usual loop (10x)",
            ms(theirs),
            ms(ours),
            f"{theirs / ours:.0f}x",
            met=theirs / ours >= 10,
        )
    dataset = server.upload(mixture(1_000_000, 16, 10))
    fit, ours = (
        timed(function, 3)[0]
        for function in (partial(server.fit, dataset_id=dataset, k=10), partial(server.select, dataset_id=dataset))
    )
    bench.row(
        "1,000,000 x 16", "one fit (under 10 of them)", ms(fit), ms(ours), f"{ours / fit:.1f} fits", met=ours < 10 * fit
    )

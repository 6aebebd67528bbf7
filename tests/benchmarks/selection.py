"""Choosing k: whether it is right, and what it costs."""

from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from tests.benchmarks.measuring import mixture, ms, timed
from tests.samples import blobs

KNOWN = ["s1", "s3", "a1", "a3", "unbalance", "r15", "dim032", "hepta"]
# The rule was developed without these, nor dim032. Those that have no k are continua to k-means.
HELD_BACK = {"labelled/birch1": 100, "shapes/mk3": 3, "shapes/olympic": None, "shapes/isolation": None}
CUSTOMERS = ["CC_GENERAL", "rfm_2011-11", "rfm_2011-12", "marketing_campaign", "telco_churn"]
SEEDS = range(6)


def usual_loop(rows):
    return [silhouette_score(rows, KMeans(k, random_state=0).fit_predict(rows)) for k in range(2, 11)]


def held_back(bench):
    """Yields each set's name, its rows or file, and its k if it has groups."""
    for name, k in HELD_BACK.items():
        for path in bench.files(*f"{name}.npz".split("/")):
            with np.load(path) as labelled:
                yield path.stem, labelled["X"], k
    rng = np.random.default_rng(2)
    yield "40 groups in 16 features", blobs(5000, 16, 40, apart=7, seed=2)[0], 40
    yield "9 groups in 384 features", blobs(3000, 384, 9, apart=9, seed=2)[0], 9
    yield "exponential noise", rng.exponential(size=(1500, 4)), None


def steadiness(bench):
    bench.table("k over six seeds, on held-back sets and customer tables", "set", "wanted", "recommended", "structure")
    tables = [(path.stem, path.read_bytes(), None) for path in bench.files("tables") if path.stem in CUSTOMERS]
    for name, data, k in [*held_back(bench), *tables]:
        dataset = bench.server.upload(data)
        replies = [bench.server.select(dataset_id=dataset, seed=seed) for seed in SEEDS]
        ks, structures = ([reply[field] for reply in replies] for field in ("recommended_k", "structure"))
        met = len(set(ks)) == 1 and ks[0] in ([k] if k else range(3, 9))
        bench.row(name, k or "3 to 8", ", ".join(map(str, ks)), ", ".join(sorted(set(structures))), met=met)


def wide_rows(bench):
    dataset = bench.server.upload(mixture(10_000, 384, 10))
    for metric in ("euclidean", "cosine"):
        ours = timed(partial(bench.server.fit, dataset_id=dataset, metric=metric), 3)[0]
        bench.row(f"10,000 x 384, {metric}, with the fit", "1 s", "", ms(ours), "", met=ours < 1)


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

    steadiness(bench)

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
    wide_rows(bench)

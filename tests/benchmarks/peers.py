"""The default fit against the fastest peer that is nearly as good as the best. Every side labels all rows."""

from functools import partial

import faiss
import numpy as np
from faiss.contrib.e_means import NumpyEmeans
from sklearn.cluster import KMeans
from sklearnex.cluster import KMeans as IntelKMeans
from superkmeans import SuperKMeans

from clusterd.core.algorithms.kmeans.pipeline import EFFORTS, Plan, kmeans
from clusterd.core.arrays import Points, frozen
from clusterd.core.assignment import assign, packed
from clusterd.core.run import serial_blas
from tests.benchmarks.measuring import RUN, SHAPES, beside, mixture, shape_name, timed

SEEDS = range(5)
# A peer that takes this long is far from the fastest, and runs for one seed only.
SLOW_SECONDS = 2
BETWEEN = [(700_000, 4, 40), (250_000, 24, 30), (120_000, 48, 160), (70_000, 300, 128)]
REAL_K = {"letter": (26, 100), "skin": (16, 64), "mnist_5k": (10, 100), "glove_twitter_25d": (20, 100)}


def with_faiss(rows, k, seed):
    model = faiss.Kmeans(rows.shape[1], k, seed=seed, min_points_per_centroid=1)
    model.train(rows)
    model.assign(rows)
    return model.centroids


def with_superkmeans(rows, k, seed):
    model = SuperKMeans(k, rows.shape[1], seed=seed)
    centres = model.train(rows)
    model.assign(rows, centres)
    return centres


PEERS = {
    "scikit-learn": lambda rows, k, seed: KMeans(k, random_state=seed).fit(rows).cluster_centers_,
    "intelex": lambda rows, k, seed: IntelKMeans(k, random_state=seed).fit(rows).cluster_centers_,
    "faiss": with_faiss,
    "e-means": lambda rows, k, seed: NumpyEmeans(rows.shape[1], k, seed=seed).train(rows)[0],  # its last epoch labels
    "superkmeans": with_superkmeans,
}


def in_core(effort, rows, k, seed):
    settings = EFFORTS[effort]
    with serial_blas():
        return kmeans(
            Points.of(rows),
            Plan(k, "k-means++", settings.chains, 300, settings.tol, settings),
            np.random.default_rng(seed),
            RUN,
        ).centres


def inertia_of(rows, centres):
    return assign(frozen(rows), packed(centres), RUN)[1].sum()


def measure(fit, rows, k):
    """Mean seconds and inertia."""
    results = []
    for seed in SEEDS:
        seconds, centres = timed(partial(fit, rows, k, seed))
        results.append((seconds, inertia_of(rows, centres)))
        if seconds > SLOW_SECONDS:
            break
    return np.mean(results, axis=0)


def workloads(bench):
    for seed, shapes in enumerate((SHAPES, BETWEEN)):
        for n, d, k in shapes:
            yield shape_name(n, d, k), mixture(n, d, k, seed), k
    for path in bench.files("large", "*.npy"):
        for k in REAL_K.get(path.stem, (16,)):
            yield f"{path.stem}, k={k}", np.load(path).astype(np.float32), k


def run(bench):
    title = (
        "balanced against the fastest good peer (2x, inertia within +0.1%; "
        "in the core, and 0.1 s over HTTP, under 0.1 s)"
    )
    bench.table(title, "data", "peer", "its time", "core", "ratio", "HTTP", "ratio", "inertia")
    against_faiss = []
    for name, rows, k in workloads(bench):
        peers = {peer: measure(fit, rows, k) for peer, fit in PEERS.items()}
        best = min(inertia for _, inertia in peers.values())
        theirs, inertia, peer = min((*result, peer) for peer, result in peers.items() if result[1] <= 1.005 * best)
        core, ours = measure(partial(in_core, "balanced"), rows, k)
        fit = partial(bench.server.send, "/models", None, dataset_id=bench.server.upload(rows), k=k)
        http = np.mean([timed(lambda seed=seed, fit=fit: fit(seed=seed).raise_for_status())[0] for seed in SEEDS])
        is_fast = theirs / http >= 2 if theirs >= 0.1 else theirs / core >= 2 and http <= 0.1
        cells = *beside(theirs, core, http), f"{ours / inertia - 1:+.2%}"
        bench.row(name, peer, *cells, met=is_fast and ours <= 1.001 * inertia)
        against_faiss.append((name, peers["faiss"], measure(partial(in_core, "fast"), rows, k)))

    bench.table(
        "fast against faiss, in the core (no slower, at lower inertia)", "data", "faiss", "fast", "ratio", "inertia"
    )
    for name, (theirs, inertia), (core, ours) in against_faiss:
        bench.row(
            name,
            *beside(theirs, core),
            f"{ours / inertia - 1:+.2%}",
            met=core <= theirs and ours < inertia,
        )

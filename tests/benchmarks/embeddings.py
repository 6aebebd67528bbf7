"""Wide rows of full rank, through HTTP: real sentence embeddings, and generated rows from 128 to 1,536 wide."""

from functools import partial

import faiss
import numpy as np
from faiss.contrib.e_means import NumpyEmeans

from tests.benchmarks.measuring import beside, ms, peak_memory, shape_name, timed
from tests.benchmarks.peers import PEERS, SLOW_SECONDS, inertia_of
from tests.harness import NPY, npy, ok

SEEDS = range(3)
REAL_KS = {"euclidean": (50, 256, 1024, 4096, 16_384), "cosine": (50, 256, 1024, 4096)}
GENERATED = [
    (100_000, 128, 256, "euclidean"),
    (100_000, 128, 1024, "euclidean"),
    (50_000, 384, 4096, "euclidean"),
    (50_000, 768, 256, "cosine"),
    (30_000, 1536, 1024, "euclidean"),
]
THOROUGH_KS = (50, 256)
PREDICTED_K = 4096
LARGEST = (1_000_000, 384, 4096)


def full_rank(n, d, k):
    """Three uneven groups for each centre, half as far apart as they are wide, varying alike in every direction."""
    rng = np.random.default_rng(1)
    rows = rng.standard_normal((n, d), np.float32)
    members = rng.choice(3 * k, n, p=rng.dirichlet(np.full(3 * k, 2.0)))
    rows += (rng.standard_normal((3 * k, d), np.float32) / 2)[members]
    return rows


def real_rows(bench):
    """All the embeddings in the data folder, shuffled; None if there are none."""
    sets = [np.load(path)["X"].astype(np.float32) for path in bench.files("embeddings", "*.npz")]
    return np.random.default_rng(0).permutation(np.concatenate(sets)) if sets else None


def workloads(real):
    for metric, ks in REAL_KS.items() if real is not None else ():
        yield from (("real", real, k, metric) for k in ks)
    for n, d, k, metric in GENERATED:
        yield "generated", full_rank(n, d, k), k, metric


def post_npy(server, path, body, **options):
    """Sends the bytes in pieces, for httpx copies all that is left of a body after every write to its socket."""
    pieces = (body[at : at + 2**20] for at in range(0, len(body), 2**20))
    return server.post(path, content=pieces, params=options, headers=NPY | {"Content-Length": str(len(body))})


def upload(server, rows):
    return ok(post_npy(server, "/datasets", npy(rows)), 201)["id"]


def over_seeds(fit, inertia):
    """The mean seconds of `fit(seed)`, and the mean inertia of its results."""
    results = []
    for seed in SEEDS:
        seconds, result = timed(partial(fit, seed))
        results.append((seconds, inertia(result)))
        if seconds > SLOW_SECONDS:
            break
    return np.mean(results, axis=0)


def theirs(peer, rows, k, metric="euclidean"):
    """For cosine the peer is spherical e-means, and it is handed unit vectors."""
    if metric == "euclidean":
        return over_seeds(partial(PEERS[peer], rows, k), partial(inertia_of, rows))
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return over_seeds(
        lambda seed: NumpyEmeans(rows.shape[1], k, seed=seed, spherical=True).train(units)[0],
        lambda centres: inertia_of(units, centres / np.linalg.norm(centres, axis=1, keepdims=True)) / 2,
    )


def ours(server, dataset, **options):
    return over_seeds(
        lambda seed: server.send("/models", None, dataset_id=dataset, seed=seed, **options),
        lambda reply: ok(reply)["inertia"],
    )


def default_fits(bench, cases):
    title = "balanced against e-means (3x, or 2x under k=256; inertia within +0.1%)"
    bench.table(title, "data", "metric", "e-means", "HTTP", "ratio", "inertia")
    for kind, rows, k, metric in cases:
        peer, inertia = theirs("e-means", rows, k, metric)
        http, lowest = ours(bench.server, upload(bench.server, rows), k=k, metric=metric)
        cells = f"{kind} {shape_name(*rows.shape, k)}", metric, *beside(peer, http), f"{lowest / inertia - 1:+.2%}"
        bench.row(*cells, met=peer / http >= (3 if k >= 256 else 2) and lowest <= 1.001 * inertia)


def fast_fits(bench, cases):
    bench.table(
        "fast against SuperKMeans (no slower, at lower inertia)", "data", "its time", "HTTP", "ratio", "inertia"
    )
    for kind, rows, k, metric in cases:
        if metric == "euclidean":
            peer, inertia = theirs("superkmeans", rows, k)
            http, lowest = ours(bench.server, upload(bench.server, rows), k=k, effort="fast")
            cells = f"{kind} {shape_name(*rows.shape, k)}", *beside(peer, http), f"{lowest / inertia - 1:+.2%}"
            bench.row(*cells, met=http <= peer and lowest < inertia)


def thorough_fits(bench, rows, ks=THOROUGH_KS):
    bench.table(
        "thorough against the lowest inertia of any peer", "data", "peer", "its time", "HTTP", "ratio", "inertia"
    )
    dataset = upload(bench.server, rows)
    for k in ks:
        inertia, seconds, peer = min((*theirs(peer, rows, k)[::-1], peer) for peer in PEERS)
        http, lowest = ours(bench.server, dataset, k=k, effort="thorough")
        cells = shape_name(*rows.shape, k), peer, *beside(seconds, http), f"{lowest / inertia - 1:+.2%}"
        bench.row(*cells, met=lowest < inertia)


def predicts(bench, rows):
    bench.table("a batch of predicts against faiss's exact search (2x)", "data", "rows", "faiss", "HTTP", "ratio")
    dataset = upload(bench.server, rows)
    model = bench.server.fit(dataset_id=dataset, k=PREDICTED_K, effort="fast")
    index = faiss.IndexFlatL2(rows.shape[1])
    index.add(np.array([cluster["center"] for cluster in model["clusters"]], np.float32))
    peer, (_, nearest) = timed(partial(index.search, rows, 1), 3)

    for source, send in {
        "uploaded": partial(bench.server.post, "/predict", json={"model_id": model["id"], "dataset_id": dataset}),
        "in the request": partial(post_npy, bench.server, "/predict", npy(rows), model_id=model["id"]),
    }.items():
        http, reply = timed(send, 3)
        assert np.mean(ok(reply)["labels"] == nearest[:, 0]) > 0.999  # faiss rounds to float32
        bench.row(shape_name(*rows.shape, PREDICTED_K), source, *beside(peer, http), met=peer / http >= 2)


def growth(bench, n, d, most):
    title = "growth with k (no faster than k; memory under 3x the data + 300 MB)"
    bench.table(title, "data", "HTTP", "growth", "memory / allowed")
    rows, before = full_rank(n, d, most), None
    dataset, allowed = upload(bench.server, rows), 3 * rows.nbytes + 300e6
    for k in (most // 16, most // 4, most):
        with peak_memory(bench.server) as peak:
            seconds, reply = timed(partial(bench.server.send, "/models", None, dataset_id=dataset, k=k))
        ok(reply, 201)
        grown = f"{seconds / before:.1f}x" if before else ""
        memory = f"{peak[0] / 1e6:,.0f} / {allowed / 1e6:,.0f} MB"
        is_met = seconds <= 4 * (before or seconds) and peak[0] < allowed
        bench.row(shape_name(n, d, k), ms(seconds), grown, memory, met=is_met)
        before = seconds


def run(bench):
    real = real_rows(bench)
    default_fits(bench, workloads(real))
    fast_fits(bench, workloads(real))
    rows = full_rank(50_000, 384, 256) if real is None else real
    thorough_fits(bench, rows)
    predicts(bench, rows)
    growth(bench, *LARGEST)

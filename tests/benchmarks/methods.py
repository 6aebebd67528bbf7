"""The other methods and distances, through HTTP on an uploaded dataset, against their own peers."""

import io
from functools import partial

import kmedoids
import numpy as np
from dbscan import DBSCAN as parallel_dbscan
from faiss.contrib.e_means import NumpyEmeans
from k_means_constrained import KMeansConstrained
from PIL import Image, ImageCms
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import load_sample_image, make_moons
from sklearn.metrics import adjusted_rand_score, pairwise_distances

from tests.benchmarks.measuring import mixture, ms, timed

SHAPES = {"spectral": ["jain", "spiral", "chainlink"], "hdbscan": ["chainlink", "target", "hepta"]}


def compare(bench, name, peer, theirs, ours, factor, excess=None):
    met = (theirs / ours >= factor and (excess or 0) <= 0.005) if factor else None
    bench.row(
        name, peer, ms(theirs), ms(ours), f"{theirs / ours:.1f}x", "" if excess is None else f"{excess:+.2%}", met=met
    )


def speeds(bench):
    def fitted(rows, **options):
        return timed(partial(bench.server.fit, dataset_id=bench.server.upload(rows), **options), 3)

    bench.table("Other methods (cost within +0.5%)", "fit", "peer", "its time", "ours", "ratio", "cost")
    for d, k in [(2, 10), (16, 10), (50, 40)]:
        rows = mixture(10_000, d, k)
        theirs, peer = timed(lambda rows=rows, k=k: kmedoids.fasterpam(pairwise_distances(rows), k, random_state=0), 3)
        ours, model = fitted(rows, algorithm="kmedoids", k=k)
        compare(bench, f"kmedoids 10,000 x {d}, k={k} (2x)", "kmedoids", theirs, ours, 2, model["cost"] / peer.loss - 1)

    rows = mixture(200_000, 2, 16).astype(np.float64)
    for eps in (0.02, 0.05):
        ours = fitted(rows, algorithm="dbscan", eps=eps, min_samples=10)[0]
        compare(
            bench,
            f"dbscan 200,000 x 2, eps {eps} (5x)",
            "scikit-learn",
            timed(partial(DBSCAN(eps, min_samples=10).fit, rows))[0],
            ours,
            5,
        )
        compare(bench, "the same", "dbscan", timed(partial(parallel_dbscan, rows, eps, 10), 3)[0], ours, None)

    rows, limits = mixture(23_000, 50, 10).astype(np.float64), (2100, 2500)
    theirs, peer = timed(partial(KMeansConstrained(10, *limits, n_init=1, random_state=0).fit, rows))
    ours, model = fitted(rows, k=10, min_size=limits[0], max_size=limits[1])
    compare(
        bench,
        "size limits 23,000 x 50, k=10 (5x)",
        "k-means-constrained",
        theirs,
        ours,
        5,
        model["inertia"] / peer.inertia_ - 1,
    )

    for n, d, k in [(200_000, 32, 96), (50_000, 768, 256)]:
        rows = mixture(n, d, k)

        def spherical(rows=rows, k=k):
            units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
            return units, NumpyEmeans(rows.shape[1], k, spherical=True).train(units)[0]

        (theirs, (units, centres)), (ours, model) = timed(spherical, 3), fitted(rows, k=k, metric="cosine")
        cost = (1 - (units @ centres.T / np.linalg.norm(centres, axis=1)).max(axis=1)).sum(dtype=float)
        compare(
            bench, f"cosine {n:,} x {d}, k={k} (2x)", "e-means, spherical", theirs, ours, 2, model["inertia"] / cost - 1
        )

    bench.table("Large inputs", "fit", "time")
    seconds = fitted(mixture(1_000_000, 8, 10), algorithm="kmedoids", k=10)[0]
    bench.row("kmedoids 1,000,000 x 8, k=10 (seconds)", ms(seconds), met=seconds < 10)
    rows, classes = make_moons(100_000, noise=0.08, random_state=0)
    seconds, model = fitted(rows, algorithm="spectral", k=2)
    bench.row(
        f"spectral 100,000 x 2 (30 s), ARI {adjusted_rand_score(classes, bench.server.labels(model)):.3f}",
        ms(seconds),
        met=seconds < 30,
    )


def shapes(bench):
    paths = {path.stem: path for path in bench.files("labelled")}
    if paths:
        bench.table("Shapes, at default options (ARI above 0.9)", "method", "set", "ARI")
    for algorithm, name in (
        (algorithm, name) for algorithm, names in SHAPES.items() for name in names if name in paths
    ):
        with np.load(paths[name]) as labelled:
            options = {"k": len(set(labelled["y"]))} if algorithm == "spectral" else {}
            ari = adjusted_rand_score(
                labelled["y"], bench.server.fit(labelled["X"], algorithm=algorithm, **options)["labels"]
            )
        bench.row(algorithm, name, f"{ari:.3f}", met=ari > 0.9)


def images(bench):
    bench.table("Images (less squared error than Pillow; 10x KMeans)", "image", "peer", "ours", "ratio")
    for path, k in ((path, k) for path in bench.files("images") for k in (8, 16, 256)):
        original = Image.open(path).convert("RGB")
        if profile := original.info.get("icc_profile"):  # our colours are sRGB
            original = ImageCms.profileToProfile(original, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
        copies = (
            original.quantize(k),
            Image.open(io.BytesIO(bench.server.send("/quantize", path.read_bytes(), k=k).content)),
        )
        theirs, ours = (
            ((np.asarray(copy.convert("RGB"), float) - np.asarray(original)) ** 2).mean() for copy in copies
        )
        bench.row(
            f"{path.name}, {k} colours", f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}x", met=ours < theirs
        )
    Image.fromarray(load_sample_image("china.jpg")).resize((4000, 3000), Image.LANCZOS).save(
        photo := io.BytesIO(), "JPEG", quality=92
    )
    theirs = timed(partial(KMeans(8, random_state=0).fit, np.asarray(Image.open(photo), np.float32).reshape(-1, 3)))[0]
    ours = timed(lambda: bench.server.send("/palette", photo.getvalue(), k=8).raise_for_status(), 3)[0]
    bench.row("12 megapixels, palette of 8", ms(theirs), ms(ours), f"{theirs / ours:.1f}x", met=theirs / ours >= 10)


def run(bench):
    speeds(bench)
    shapes(bench)
    images(bench)

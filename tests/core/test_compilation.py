"""Nothing may compile during a request, so warming up must cover every kernel for every kind of input."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from numba.core.dispatcher import Dispatcher

from clusterd.core.algorithms.registry import ALGORITHMS
from clusterd.core.anomalies.detector import calibrate
from clusterd.core.anomalies.modes import find_modes
from clusterd.core.arrays import Points
from clusterd.core.run import Run
from clusterd.core.warmup import warm_up
from tests.core.fitting import fitted


def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("clusterd.")]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
    return {(kernel.__name__, str(signature)) for kernel in kernels for signature in kernel.signatures}


def cases():
    """Every algorithm under every metric, and the shapes and options that take k-means down other paths."""
    for name, algorithm in ALGORITHMS.items():
        for metric in set(algorithm.metrics) - {"haversine"}:  # whose rows are unit vectors, as cosine's are
            yield (200, 3), {"algorithm": name, "metric": metric, **({"k": 3} if algorithm.takes_k else {})}
    for shape in [(1, 1), (50, 1), (30_000, 3), (4000, 70)]:
        yield shape, {}
        yield shape, {"k": min(shape[0], 40), "algorithm": "lloyd", "n_init": 1, "max_iter": 3}
    for metric in ("euclidean", "cosine"):  # in 8 bits, and with Lloyd's steps after that
        yield (3000, 200), {"k": 100, "metric": metric, "tol": 1e-4}
    yield (4000, 2), {"k": 3, "algorithm": "kmedoids"}
    yield (600, 70), {"algorithm": "hdbscan"}
    for options in ({"trim": 0.1}, {"max_size": 70}, {"history": True}):
        yield (200, 3), {"k": 3, **options}


def compiled_by_use():
    warm_up()
    before, rng = compiled(), np.random.default_rng(0)
    for (shape, options), precision, is_weighted in product(cases(), (np.float32, np.float64), (False, True)):
        if is_weighted and "weights" not in ALGORITHMS[options.get("algorithm", "kmeans")].options:
            continue
        rows = np.asfortranarray(
            rng.normal(size=shape) * np.maximum(0.7 ** np.arange(shape[1]), shape[1] > 100), precision
        )
        if options.get("metric") == "cosine":
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        clustering = fitted(rows, rng.integers(1, 3, len(rows)) if is_weighted else None, **options)
        clustering.predictor.predict(rows[:3], Run())
        clustering.predictor.all_distances(rows[:3], Run())

        if len(rows) <= 200 and clustering.predictor.is_compact:
            points = Points.of(rows, np.ones(len(rows)))
            modes = find_modes(points, clustering.labels, clustering.centres)[0]
            calibrate(points, clustering.labels, modes, np.full(modes.max() + 1, 0.2), Run(), is_isotropic=False)
    return before, compiled()


def test_warming_up_leaves_nothing_to_compile():
    """In a fresh process, where no earlier test can have compiled what warming up forgot."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        before, after = fresh.submit(compiled_by_use).result()
    assert before
    assert after - before == set()

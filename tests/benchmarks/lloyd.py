"""The same Lloyd steps as scikit-learn's, from the same start."""

from functools import partial

import numpy as np
from sklearn.cluster import KMeans

from clusterd.core.algorithms.kmeans.lloyd import lloyd
from clusterd.core.arrays import Points
from clusterd.core.descent import Descent
from tests.benchmarks.measuring import RUN, SHAPES, beside, mixture, peak_memory, shape_name, timed

STEPS = 100


def run(bench):
    bench.table(
        "Lloyd against scikit-learn (3x; memory under 3x the data + 300 MB)",
        "shape",
        "scikit-learn",
        "core",
        "ratio",
        "HTTP",
        "ratio",
        "memory / allowed",
    )
    over_http = []
    for n, d, k in SHAPES:
        rows = mixture(n, d, k)
        start = rows[np.random.default_rng(0).choice(n, k, replace=False)].astype(np.float64)
        theirs, peer = timed(partial(KMeans(k, init=start, n_init=1, max_iter=STEPS, tol=0).fit, rows), 3)
        core, solution = timed(partial(lloyd, Points.of(rows), start, Descent(STEPS, 0), RUN), 3)
        assert abs(solution.inertia / peer.inertia_ - 1) < 2e-3
        fit = partial(
            bench.server.fit,
            dataset_id=bench.server.upload(rows),
            algorithm="lloyd",
            init=start.tolist(),
            max_iter=STEPS,
        )
        with peak_memory(bench.server) as peak:
            fit()
        http, allowed = timed(fit, 3)[0], 3 * rows.nbytes + 300e6
        over_http.append(theirs / http)
        cells = *beside(theirs, core, http), f"{peak[0] / 1e6:.0f} / {allowed / 1e6:.0f} MB"
        bench.row(shape_name(n, d, k), *cells, met=theirs / core >= 3 and peak[0] < allowed)
    mean = np.exp(np.log(over_http).mean())
    bench.row("geometric mean", *[""] * 4, f"{mean:.1f}x", "", met=mean >= 3)

"""How good the answers are, where the best answer is known."""

import json
import time

import numpy as np
from scipy.spatial.distance import cdist

from tests.benchmarks.measuring import ms

REACHED = 1e-4
TRUE_CLUSTERS = ["s1", "s3", "a1", "a3", "unbalance", "birch1"]


def gaps_and_seconds(bench, folder, values, effort):
    for name, by_k in values.items():
        dataset = bench.server.upload(np.load(folder / f"{name}.npy"))
        for k, best in by_k.items():
            start = time.perf_counter()
            model = bench.server.fit(dataset_id=dataset, k=int(k), effort=effort)
            yield model["inertia"] / best - 1, time.perf_counter() - start


def run(bench):
    for path in bench.files("optima", "values.json"):
        bench.table(
            "Published optima, through HTTP",
            "sets",
            "effort",
            "reached",
            "mean gap",
            "worst gap",
            "mean time",
            "longest",
        )
        for kind, values in json.loads(path.read_text()).items():
            for effort in ("balanced", "thorough"):
                gaps, seconds = np.array(list(gaps_and_seconds(bench, path.parent, values, effort))).T
                reached = (gaps <= REACHED).sum()
                met = {
                    ("proven", "balanced"): reached >= 31 and gaps.mean() < 5e-4 and seconds.mean() < 0.05,
                    ("proven", "thorough"): reached >= 33,
                    ("upper_bounds", "balanced"): gaps.mean() <= 3e-3,
                    ("upper_bounds", "thorough"): reached == len(gaps),
                }[kind, effort]
                cells = (
                    f"{reached} of {len(gaps)}",
                    f"{gaps.mean():+.3%}",
                    f"{gaps.max():+.3%}",
                    ms(seconds.mean()),
                    ms(seconds.max()),
                )
                bench.row(kind.replace("_", " "), effort, *cells, met=met)

    if paths := [path for path in bench.files("labelled") if path.stem in TRUE_CLUSTERS]:
        bench.table("Every true cluster found (centroid index 0; 19 of 20 seeds)", "set", "k", "seeds")
    for path in paths:
        with np.load(path) as labelled:
            rows, classes = labelled["X"], labelled["y"]
        truth = np.array([rows[classes == c].mean(axis=0) for c in np.unique(classes)])
        dataset, found = bench.server.upload(rows), 0
        for seed in range(20):
            clusters = bench.server.fit(dataset_id=dataset, k=len(truth), seed=seed)["clusters"]
            distances = cdist([cluster["center"] for cluster in clusters], truth)
            found += all(len(set(distances.argmin(axis))) == len(truth) for axis in (0, 1))
        bench.row(path.stem, len(truth), f"{found} of 20", met=found >= 19)

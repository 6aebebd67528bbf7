"""HDBSCAN (Campello, Moulavi and Sander), by scikit-learn. Its time is quadratic, so large data is sampled."""

import numpy as np

from service.core.arrays import Points
from service.core.neighbours import Neighbours
from service.core.rule import Rule
from service.core.run import Run
from service.core.spec import Found, Prototypes, Spec
from service.errors import InvalidInputError

MOST_ROWS = 20_000
FEWEST_PER_CLUSTER, SHARE_PER_CLUSTER = 5, 0.01
MOST_SAMPLES = 10


def hdbscan(points: Points, spec: Spec, rng: np.random.Generator, run: Run) -> Found:
    """A new row takes its nearest row's label, if it is within the widest core distance of that row's cluster."""
    from sklearn.cluster import HDBSCAN

    size = spec.min_cluster_size or max(2, min(FEWEST_PER_CLUSTER, points.n // 3), int(SHARE_PER_CLUSTER * points.n))
    min_samples = spec.min_samples or min(size, MOST_SAMPLES)
    if points.n < max(2, min_samples):
        raise InvalidInputError(
            "invalid_option",
            f"hdbscan needs at least {max(2, min_samples)} rows here, and has {points.n}. Lower min_samples.",
        )
    chosen = np.sort(rng.choice(points.n, min(points.n, MOST_ROWS), replace=False))
    chosen = chosen[Neighbours(points.rows[chosen]).order]
    rows = points.rows[chosen].astype(np.float64)
    share = len(chosen) / points.n
    manhattan = spec.metric == "manhattan"
    neighbours = min(min_samples, len(rows))
    method = HDBSCAN(
        max(2, round(size * share)), neighbours, metric="manhattan" if manhattan else "euclidean", copy=True
    )
    owners = method.fit_predict(rows).astype(np.int32)
    run.on_progress(0.8)
    widest = np.zeros(owners.max() + 2)
    np.maximum.at(
        widest, owners, Neighbours(rows, manhattan).nearest(rows, min(max(2, neighbours), len(rows)), run)[1][:, -1]
    )
    prototypes = Prototypes(rows, owners, widest[owners])
    labels = (
        Rule.of_prototypes(prototypes, spec.metric).nearest(points.rows, run)[0]
        if share < 1
        else owners[np.argsort(chosen)]
    )
    choices = {"min_cluster_size": size, "min_samples": min_samples}
    return Found(labels, prototypes=prototypes, choices=choices, fitted_rows=len(rows) if share < 1 else None)

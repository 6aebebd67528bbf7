"""HDBSCAN (Campello, Moulavi and Sander). Our k-d tree finds the spanning tree, and scikit-learn condenses it."""

import numpy as np

from service.core.arrays import Doubles, Indices, Labels, Points
from service.core.neighbours import Neighbours
from service.core.rule import Rule
from service.core.run import Run
from service.core.spec import Found, Prototypes, Spec
from service.errors import InvalidInputError

# Up to so many features, so many rows are fitted: a k-d tree slows towards quadratic time as rows get wider.
MOST_ROWS = {4: 2_000_000, 8: 300_000, 12: 60_000}
MOST_WIDE_ROWS = 20_000
FEWEST_PER_CLUSTER, SHARE_PER_CLUSTER = 5, 0.01
MOST_SAMPLES = 10


def _condensed(n: int, ends: Indices, lengths: Doubles, size: int) -> Labels:
    from scipy import sparse
    from sklearn.cluster import HDBSCAN

    edges, firsts = np.unique(ends.min(axis=1) * n + ends.max(axis=1), return_index=True)
    # To a sparse matrix, a length of 0 is no edge.
    weights = np.maximum(lengths[firsts] / (lengths.max() or 1), 1e-100)
    graph = sparse.csr_array((weights, tuple(half.astype(np.int32) for half in np.divmod(edges, n))), (n, n))
    # The lengths hold the core distances already.
    labels: Labels = HDBSCAN(size, min_samples=1, metric="precomputed", copy=False).fit_predict(graph + graph.T)
    return labels.astype(np.int32)


def hdbscan(points: Points, spec: Spec, rng: np.random.Generator, run: Run) -> Found:
    """A new row takes its nearest row's label, if it is within the widest core distance of that row's cluster."""
    size = spec.min_cluster_size or max(2, min(FEWEST_PER_CLUSTER, points.n // 3), int(SHARE_PER_CLUSTER * points.n))
    min_samples = spec.min_samples or min(size, MOST_SAMPLES)
    if points.n < (needed := max(2, min_samples)):
        detail = f"hdbscan needs at least {needed} rows here, and has {points.n}. Lower min_samples."
        raise InvalidInputError("invalid_option", detail)
    n = min(points.n, next((rows for d, rows in MOST_ROWS.items() if points.d <= d), MOST_WIDE_ROWS))
    run.require(32 * n * min_samples)
    drawn = np.arange(n) if n == points.n else np.sort(rng.choice(points.n, n, replace=False))
    tree = Neighbours(points.rows[drawn], spec.metric == "manhattan", run=run)
    rows = points.rows[drawn[tree.order]].astype(np.float64)
    nearest = tree.nearest(rows, min(needed, n), run)[1]
    edges = tree.spanning_edges(nearest[:, min(min_samples, n) - 1].copy(), run.stage(0.2, 0.8))
    owners = _condensed(n, *edges, max(2, round(size * n / points.n)))
    widest = np.zeros(owners.max() + 2)
    np.maximum.at(widest, owners, nearest[:, -1])
    prototypes = Prototypes(rows, owners, widest[owners])
    choices = {"min_cluster_size": size, "min_samples": min_samples}
    if n == points.n:
        return Found(owners[np.argsort(tree.order)], prototypes=prototypes, choices=choices)
    labels = Rule.of_prototypes(prototypes, spec.metric).nearest(points.rows, run)[0]
    return Found(labels, prototypes=prototypes, choices=choices, fitted_rows=n)

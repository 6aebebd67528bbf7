"""The other algorithms, against brute force and against scikit-learn."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

from clusterd.core.neighbours import Neighbours
from clusterd.core.run import Run
from tests.core.fitting import fitted
from tests.samples import same_partition

seeds = st.integers(0, 2**32)


@given(
    seeds,
    st.sampled_from(["euclidean", "manhattan"]),
    st.sampled_from([0.5, 1, 2, 50]),
    st.integers(1, 12),
    st.booleans(),
)
def test_dbscan_has_scikit_learns_cores_and_noise(seed, metric, eps, min_samples, weighted):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(rng.integers(1, 900), rng.integers(1, 4))) * 5
    rows, weights = rows.round() if seed % 2 else rows, rng.integers(1, 3, len(rows)) if weighted else None
    theirs = DBSCAN(eps, min_samples=min_samples, metric=metric, algorithm="kd_tree").fit(rows, sample_weight=weights)
    ours = fitted(rows, weights, algorithm="dbscan", metric=metric, eps=eps, min_samples=min_samples)
    np.testing.assert_array_equal(ours.labels < 0, theirs.labels_ < 0)
    assert same_partition(*(labels[theirs.core_sample_indices_] for labels in (ours.labels, theirs.labels_)))
    np.testing.assert_array_equal(ours.predictor.predict(rows, Run())[0], ours.labels)


@given(seeds, st.integers(1, 4), st.booleans())
def test_the_spanning_tree_is_the_shortest(seed, d, manhattan):
    rows = np.random.default_rng(seed).normal(size=(200, d))
    tree = Neighbours(rows, manhattan)
    table = cdist(*[rows[tree.order]] * 2, "cityblock" if manhattan else "euclidean")
    cores = np.sort(table)[:, 4].copy()
    ends, lengths = tree.spanning_edges(cores, Run(2))
    ours = np.zeros_like(table)
    ours[tuple(ends.T)] = lengths
    reach = np.maximum(table, np.maximum.outer(cores, cores))
    assert minimum_spanning_tree(ours).sum() == pytest.approx(minimum_spanning_tree(reach).sum())


@given(seeds, st.integers(1, 3), st.sampled_from(["euclidean", "manhattan"]))
def test_no_swap_improves_on_kmedoids(seed, k, metric):
    rows = np.random.default_rng(seed).normal(size=(30, 2))
    table = cdist(rows, rows, metric.replace("manhattan", "cityblock"))
    found = fitted(rows, k=k, algorithm="kmedoids", metric=metric)
    swaps = ([*kept, row] for kept in combinations(found.result.medoids, k - 1) for row in range(30))
    assert found.distances.sum() == pytest.approx(min(table[swapped].min(axis=0).sum() for swapped in swaps))


@given(seeds, st.integers(2, 6), st.sampled_from([0, 1, 5]), st.booleans())
def test_size_limits_hold_exactly_even_among_duplicates(seed, k, slack, tied):
    rows = np.random.default_rng(seed).lognormal(size=(60, 2))
    rows = np.vstack([np.arange(12.0).reshape(6, 2), rows[6:].round() // 2]) if tied else rows
    low, high = max(1, 60 // k - slack), 60 // k + slack
    found = fitted(rows, k=k, min_size=low, max_size=high)
    assert low <= found.sizes.min() <= found.sizes.max() <= high
    if not slack:  # no other assignment of even sizes to these centres is better by much
        costs = np.repeat(cdist(rows, found.centres, "sqeuclidean"), low, axis=1)
        assert found.inertia <= 1.02 * costs[linear_sum_assignment(costs)].sum()

"""Our own small routines against the libraries that they stand in for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from clusterd.core.metrics.agreement import adjusted_rand, compare, contingency
from clusterd.core.neighbours import connected_parts

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 60), st.integers(1, 5))
def test_the_sweeps_adjusted_rand_equals_scikit_learns(seed, n, k):
    first, second = np.random.default_rng(seed).integers(k, size=(2, n), dtype=np.int32)
    assert adjusted_rand(contingency(first, second)) == pytest.approx(adjusted_rand_score(first, second), abs=1e-12)


@given(seeds, st.integers(1, 60), st.integers(0, 80))
def test_connected_parts_are_numbered_as_scipys(seed, n, n_edges):
    starts, ends = np.random.default_rng(seed).integers(n, size=(2, n_edges))
    graph = coo_array((np.ones(n_edges), (starts, ends)), shape=(n, n))
    np.testing.assert_array_equal(connected_parts(n, starts, ends), connected_components(graph, directed=False)[1])


@pytest.mark.filterwarnings("error")
def test_noise_is_one_more_group_and_many_classes_raise_no_warning():
    classes = np.arange(60, dtype=np.int32).clip(max=50)
    agreement = compare(classes, np.where(classes == 50, -1, classes), k=50)
    assert (agreement.ari, agreement.nmi, agreement.accuracy) == pytest.approx((1, 1, 50 / 60))

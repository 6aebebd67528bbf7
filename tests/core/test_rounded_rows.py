"""Rounding and copies must not make clusters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import HDBSCAN

from clusterd.core.run import Run
from tests.core.fitting import fitted
from tests.samples import same_partition, two_blobs


def labels_of(rows, **options):
    return fitted(np.asarray(rows, float), **options).labels


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
@pytest.mark.parametrize("algorithm", ["hdbscan", "dbscan"])
@pytest.mark.parametrize(
    "piles", [[[0], [10], [20]], [[0, 0], [0, 1], [1, 0], [1, 1]], [[0, 3], [1, 1], [7, 2], [30, 9], [34, 20]]], ids=len
)
def test_piles_and_flags_are_clusters_in_any_unit(piles, algorithm, unit):
    classes = np.arange(300) % len(piles)
    labels = labels_of(np.array(piles)[classes] * unit, algorithm=algorithm)
    assert labels.min() == 0
    assert same_partition(labels, classes)


def test_spectral_gives_k_clusters_of_hardly_more_cells():
    rows = np.repeat(np.arange(6), [5, 40, 200, 200, 40, 5])[:, None]
    assert [len(set(labels_of(rows, algorithm="spectral", k=k))) for k in (4, 5, 6)] == [4, 5, 6]


@given(st.integers(0, 2**32), st.sampled_from(["hdbscan", "dbscan"]), st.sampled_from(["euclidean", "manhattan"]))
def test_equal_rows_get_one_label_in_the_fit_and_after(seed, algorithm, metric):
    rng = np.random.default_rng(seed)
    rows = (rng.normal(size=(rng.integers(2, 400), rng.integers(1, 4))) * rng.choice([0.1, 1, 5, 1000])).round() / 10
    rows = rows[rng.integers(len(rows), size=len(rows))]
    found = fitted(rows, algorithm=algorithm, metric=metric)
    assert len(np.unique(np.column_stack([rows, found.labels]), axis=0)) == len(np.unique(rows, axis=0))
    np.testing.assert_array_equal(found.predictor.predict(rows, Run())[0], found.labels)


@given(st.integers(0, 2**32), st.booleans())
def test_the_order_of_the_rows_breaks_no_tie_in_hdbscan(seed, rounded):
    rows = two_blobs(300, apart=6, spread=2, seed=seed)[0]
    rows, order = rows.round() if rounded else rows, np.random.default_rng(seed).permutation(300)
    assert same_partition(labels_of(rows, algorithm="hdbscan")[order], labels_of(rows[order], algorithm="hdbscan"))


@given(st.integers(0, 2**32), st.integers(3, 30))
def test_hdbscan_has_scikit_learns_clusters_where_nothing_ties(seed, size):
    rows = two_blobs(300, apart=4, seed=seed)[0]
    theirs = HDBSCAN(size, min_samples=1, copy=True).fit_predict(rows)
    assert same_partition(labels_of(rows, algorithm="hdbscan", min_cluster_size=size, min_samples=1), theirs)

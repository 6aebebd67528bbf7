"""Rows that are rounded or repeated: neither may make clusters, and equal rows are labelled alike."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from clusterd.core.algorithms.base import Spec
from clusterd.core.arrays import Points
from clusterd.core.fitting import fit
from clusterd.core.run import Run
from tests.samples import same_partition

METHODS = {"hdbscan": {}, "dbscan": {}, "spectral": {"k": 2}, "kmedoids": {"k": 2}}
RECORDINGS = {
    "whole numbers": np.round,
    "thousandths": lambda rows: rows.round() / 1000,
    "float32 tenths": lambda rows: (rows.round() / 10).astype(np.float32),
    "one column rounded": lambda rows: np.column_stack([rows[:, 0], rows[:, 1].round()]),
    "a table, which is scaled": lambda rows: dict(zip("ab", rows.round().T.tolist(), strict=True)),
    "five times over": lambda rows: np.tile(rows[:200], (5, 1)),
    "with piles": lambda rows: rows[np.where(np.arange(len(rows)) < 200, np.arange(len(rows)) % 4, range(len(rows)))],
}


def two_blobs(n, apart=10, spread=1, seed=7):
    classes = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, 2)) * spread + np.outer(classes, [apart, 0]), classes


def labels_of(rows, **options):
    return fit(Points.of(np.asarray(rows, float)), Spec(**options), Run()).labels


@pytest.mark.parametrize("recording", RECORDINGS)
@pytest.mark.parametrize("algorithm", METHODS)
def test_two_blobs_are_two_clusters_however_they_were_recorded(server, algorithm, recording):
    rows, classes = two_blobs(1000)
    rows = RECORDINGS[recording](rows)
    model = server.fit(rows, algorithm=algorithm, **METHODS[algorithm])
    speck = 20 if algorithm == "dbscan" else 0  # which it may find at a blob's edge, however that was recorded
    assert sum(cluster["size"] > speck for cluster in model["clusters"]) == 2
    assert adjusted_rand_score(classes, model["labels"]) > 0.85
    assert server.predict(model, rows)["labels"] == model["labels"]


@pytest.mark.parametrize("algorithm", ["hdbscan", "dbscan", "spectral"])
def test_blobs_are_told_apart_though_no_cell_between_them_is_empty(server, algorithm):
    rows, classes = two_blobs(10_000, apart=6)
    model = server.fit(rows.round(), algorithm=algorithm, **METHODS[algorithm])
    assert adjusted_rand_score(classes, model["labels"]) > 0.9
    assert sorted(server.predict(model, [[0.4, 0.3], [5.6, -0.4]])["labels"]) == [0, 1]


@pytest.mark.parametrize("algorithm", ["hdbscan", "dbscan"])
def test_places_in_whole_degrees(server, algorithm):
    rows, classes = two_blobs(1000, apart=14)
    model = server.fit((rows + 30).round(), algorithm=algorithm, metric="haversine")
    assert adjusted_rand_score(classes, model["labels"]) > 0.9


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
    found = fit(Points.of(rows), Spec(algorithm=algorithm, metric=metric), Run(2))
    assert len(np.unique(np.column_stack([rows, found.labels]), axis=0)) == len(np.unique(rows, axis=0))
    np.testing.assert_array_equal(found.rule.apply(rows, Run())[0], found.labels)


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

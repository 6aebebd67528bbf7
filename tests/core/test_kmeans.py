from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.cluster import KMeans

from clusterd.core.arrays import Points
from clusterd.core.fitting import default_ids, fit
from clusterd.core.metrics.agreement import compare
from clusterd.core.run import Run
from tests.core.fitting import estimator, fitted
from tests.samples import blobs, same_partition

seeds = st.integers(0, 2**32)


def inertia_of(rows, weights, labels):
    parts = [(rows[labels == c], weights[labels == c]) for c in set(labels)]
    return sum(w @ ((x - np.average(x, 0, w)) ** 2).sum(axis=1) for x, w in parts)


def test_nearly_always_finds_the_optimum_that_enumeration_finds():
    """The search is local, so it promises a rate: it misses about one such problem in a thousand."""
    gaps = []
    for seed, k in product(range(60), (2, 3)):
        rng = np.random.default_rng(seed)
        rows, weights = rng.normal(size=(6, 2)), rng.integers(1, 5, 6).astype(float)
        best = min(inertia_of(rows, weights, np.array([0, *rest])) for rest in product(range(k), repeat=5))
        gaps.append(fitted(rows, weights, k=k).inertia / best - 1)
    assert np.count_nonzero(np.abs(gaps) > 1e-6) <= 1


@given(seeds, st.integers(1, 4), st.sampled_from([0, 1e9]))
def test_one_feature_is_solved_exactly(seed, k, apart):
    rng = np.random.default_rng(seed)
    rows = np.sort(rng.lognormal(size=13) + apart * (np.arange(13) > 8))[:, None]
    weights = rng.lognormal(size=13)
    best = min(
        inertia_of(rows, weights, np.searchsorted(cuts, range(13), "right"))
        for cuts in combinations(range(1, 13), k - 1)
    )
    order = rng.permutation(13)
    assert fitted(rows[order], weights[order], k=k).inertia == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize(("n", "d", "k"), [(5000, 2, 40), (60_000, 3, 60), (20_000, 100, 30), (3000, 600, 12)])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_finds_every_planted_cluster(n, d, k, precision):
    rows, classes = blobs(n, d, k, apart=14)
    assert same_partition(fitted(rows.astype(precision), k=k).labels, classes)


@pytest.mark.parametrize("d", [2, 80])
def test_a_tiny_far_group_among_many_rows_gets_its_own_centre(d):
    rows, classes = blobs(200_000, d, 4, apart=14)
    rows[777:782, -1] += 3000
    classes[777:782] = 4
    assert same_partition(fitted(rows.astype(np.float32), k=5).labels, classes)


def test_tight_groups_far_apart_are_resolved_beyond_float32():
    rows, classes = blobs(30_000, 2, 6, apart=14)
    far = np.arange(len(rows)) % 2
    assert same_partition(fitted(rows + 1e9 * far[:, None], k=12).labels, classes + 6 * far)


def test_beats_ten_starts_of_scikit_learn(rng):
    rows = rng.lognormal(size=(1500, 5))
    assert fitted(rows, k=25).inertia < KMeans(25, n_init=10, random_state=0).fit(rows).inertia_


@pytest.mark.parametrize(
    "spec", [{"k": 20}, {"k": 40, "algorithm": "lloyd", "n_init": 2, "max_iter": 30}, {"k": 9, "effort": "fast"}, {}]
)
@pytest.mark.parametrize("shape", [(80_000, 3), (8000, 100)])
def test_one_seed_gives_one_model_at_any_thread_count(spec, shape, rng):
    rows = rng.normal(size=shape) * 0.8 ** np.arange(shape[1])
    one, *others = (fitted(rows, threads=threads, **spec) for threads in (1, 2, 5))
    for other in others:
        np.testing.assert_array_equal(one.centres, other.centres)
        np.testing.assert_array_equal(one.labels, other.labels)
        assert (one.inertia, one.scores) == (other.inertia, other.scores)


@given(seeds, st.integers(1, 9), st.sampled_from(["kmeans", "lloyd"]), st.sampled_from(["k-means++", "random"]))
def test_every_cluster_has_rows_and_predict_repeats_the_labels_despite_ties(seed, k, algorithm, init):
    rng = np.random.default_rng(seed)
    rows = np.vstack([list(product(range(3), repeat=2)), rng.integers(3, size=(40, 2))]).astype(float)
    found = fitted(rows, k=k, algorithm=algorithm, init=init, seed=seed)
    by_id = found.sizes[np.argsort(default_ids(found, estimator(), Run()))]
    assert by_id.tolist() == sorted(np.bincount(found.labels), reverse=True)
    assert len(found.sizes) == k
    assert found.sizes.min() > 0
    np.testing.assert_array_equal(found.predictor.predict(rows, Run())[0], found.labels)


def test_a_time_limit_ends_the_search_early(rng):
    rows, shares = rng.random((100_000, 8)), []
    found = fit(
        Points.of(rows), estimator(k=100, effort="thorough", time_limit=1e-6), Run(2, on_progress=shares.append)
    )
    assert len(shares) < 5
    assert len(set(found.labels)) == 100


@given(seeds, st.integers(2, 12), st.integers(1, 9))
def test_scores_equal_scikit_learns(seed, k, d):
    rows = np.random.default_rng(seed).lognormal(size=(40 + seed % 300, d))
    found = fitted(rows, k=k, algorithm="lloyd", n_init=1, max_iter=2)
    theirs = metrics.silhouette_score, metrics.davies_bouldin_score, metrics.calinski_harabasz_score
    ours = found.scores.silhouette, found.scores.davies_bouldin, found.scores.calinski_harabasz
    assert ours == pytest.approx([score(rows, found.labels) for score in theirs], rel=1e-6)
    assert found.scores.silhouette_rows == len(rows)


@pytest.mark.parametrize(("d", "k"), [(2, 5), (8, 60), (200, 100)])
def test_a_sampled_silhouette_is_close(d, k):
    rows = blobs(6000, d, 3 * k, apart=3)[0]
    found = fitted(rows, k=k)
    assert found.scores.silhouette_rows < len(rows)
    assert found.scores.silhouette == pytest.approx(metrics.silhouette_score(rows, found.labels), abs=0.012)


@given(seeds, st.integers(1, 5), st.integers(1, 5))
def test_agreement_equals_scikit_learns(seed, n_classes, k):
    rng = np.random.default_rng(seed)
    classes, labels = (rng.permutation(np.arange(60) % count).astype(np.int32) for count in (n_classes, k))
    found = compare(classes, labels, k)
    assert found.ari == pytest.approx(metrics.adjusted_rand_score(classes, labels), abs=1e-12)
    assert found.nmi == pytest.approx(metrics.normalized_mutual_info_score(classes, labels), abs=1e-12)
    assert found.accuracy == np.mean(found.matches[labels] == classes)

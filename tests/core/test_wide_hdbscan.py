"""hdbscan on wide rows, where it works on a graph of nearest neighbours."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from clusterd.core.run import Run
from tests.core.fitting import fitted
from tests.core.wide_rows import AWKWARD
from tests.samples import same_partition


def labels_of(rows, **options):
    return fitted(rows, algorithm="hdbscan", seed=0, **options).labels


def groups(rng, sizes, d=96, apart=1.5):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    return apart * rng.normal(size=(len(sizes), d))[classes] + rng.normal(size=(len(classes), d)), classes


def widened(rows, rng, noise):
    """The rows in a random plane among 80 features, with noise in all of them."""
    return rows @ np.linalg.qr(rng.normal(size=(80, rows.shape[1])))[0].T + noise * rng.normal(size=(len(rows), 80))


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.lists(st.integers(50, 900), min_size=2, max_size=5), st.integers(50, 200))
def test_plain_blobs_are_found(seed, sizes, d):
    rows, classes = groups(np.random.default_rng(seed), sizes, d)
    labels = labels_of(rows)
    assert labels.max() + 1 == len(sizes)
    assert adjusted_rand_score(classes, labels) > 0.98


@pytest.mark.parametrize("rank", [3, 6, 12])
def test_chance_peaks_do_not_split_blobs_of_low_rank(rank, rng):
    classes = np.arange(2400) % 3
    labels = labels_of(widened(rng.normal(size=(2400, rank)) + 8 * np.eye(rank)[classes], rng, 0.1))
    assert labels.max() == 2
    assert adjusted_rand_score(classes, labels) > 0.98


def test_curved_clusters_stay_whole(rng):
    rows, classes = make_moons(2000, noise=0.05, random_state=0)
    assert adjusted_rand_score(classes, labels_of(widened(rows, rng, 0.03))) > 0.98


@pytest.mark.parametrize("n", [120, 500, 3000])
@pytest.mark.parametrize("kind", ["normal", "uniform", "exponential"])
def test_noise_has_no_clusters(kind, n, rng):
    assert (labels_of(getattr(rng, kind)(size=(n, 100))) == -1).all()


def test_real_wide_rows_are_clustered_by_their_classes():
    rows, classes = load_digits(return_X_y=True)
    assert adjusted_mutual_info_score(classes, labels_of(rows)) > 0.83


def test_scattered_rows_are_noise(rng):
    rows, classes = groups(rng, [400] * 3)
    labels = labels_of(np.vstack([rows, rng.uniform(-5, 5, (300, 96))]))
    assert same_partition(labels[:1200], classes)
    assert (labels[1200:] == -1).all()


@pytest.mark.parametrize(("size", "count"), [(5, 4), (20, 3), (100, 2), (400, 0)])
def test_a_group_below_min_cluster_size_is_noise(size, count, rng):
    labels = labels_of(groups(rng, [500, 300, 40, 6])[0], min_cluster_size=size)
    sizes = np.bincount(labels[labels >= 0])
    assert sorted(sizes, reverse=True) == [500, 300, 40, 6][:count]


@pytest.mark.parametrize("min_samples", [1, 2, 40, 150])
def test_blobs_are_found_at_any_min_samples(min_samples, rng):
    rows, classes = groups(rng, [300] * 3)
    assert same_partition(labels_of(rows, min_samples=min_samples), classes)


def test_copies_count_as_rows_and_share_a_label(rng):
    rows, classes = groups(rng, [200] * 3)
    piled = np.vstack([rows, np.repeat(rows[:1], 90, axis=0), np.full((50, 96), 9.0)])
    assert same_partition(labels_of(piled), np.concatenate([classes, [0] * 90, [3] * 50]))
    assert same_partition(labels_of(np.tile(rows, (4, 1))), np.tile(classes, 4))


def test_steps_of_a_rounded_column_are_no_clusters_among_many_flags(rng):
    classes = np.arange(3000) % 2
    ages = (rng.normal(size=3000) * 2 + 30 * classes).round()
    rows = np.column_stack([ages, rng.normal(size=3000) / 10, rng.random((3000, 60)) < 0.0005])
    assert adjusted_rand_score(classes, labels_of(rows)) > 0.9


@pytest.mark.parametrize("kind", AWKWARD)
def test_any_rows_get_one_model_that_repeats_their_labels(kind, rng):
    rows = AWKWARD[kind](groups(rng, [300] * 4)[0].astype(np.float32), rng)
    one, other = (fitted(rows, threads=threads, algorithm="hdbscan", seed=1) for threads in (1, 3))
    assert one.labels.max() >= 1
    np.testing.assert_array_equal(one.labels, other.labels)
    np.testing.assert_array_equal(one.predictor.predict(rows, Run(2))[0], one.labels)

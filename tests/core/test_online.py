"""The default fit on wide rows of full rank, where it searches in 8 bits."""

import time

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

from clusterd.core.algorithms.kmeans import pipeline
from clusterd.core.algorithms.kmeans.online import search_online
from clusterd.core.algorithms.kmeans.pipeline import EFFORTS, Plan, kmeans
from clusterd.core.arrays import Points
from clusterd.core.run import Run
from tests.core.fitting import fitted
from tests.core.wide_rows import AWKWARD, squares, topics

BALANCED = EFFORTS["balanced"]
ON_TWO = Run(2)


def solve(rows, k, weights=None, run=ON_TWO, init="k-means++", n_init=2, tol=BALANCED.tol, spherical=False):
    plan = Plan(k, init, n_init, 300, tol, BALANCED, spherical)
    return kmeans(Points.of(rows, weights), plan, np.random.default_rng(0), run)


def search(rows, k, init="k-means++", run=ON_TWO):
    return search_online(Points.of(rows), k, init, BALANCED.online, np.random.default_rng(0), run, is_spherical=False)


def test_beats_the_best_of_several_textbook_runs(rng):
    rows = topics(rng, 5000, 200, groups=150)
    found = solve(rows, 64)
    assert found.inertia < KMeans(64, n_init=3, random_state=0).fit(rows).inertia_
    np.testing.assert_array_equal(found.labels, squares(rows, found.centres).argmin(axis=1))


@pytest.mark.parametrize("spherical", [False, True])
def test_finds_every_one_of_many_uneven_groups(spherical, rng):
    truth = rng.choice(100, 6000, p=rng.dirichlet(np.full(100, 4.0)))
    rows = rng.normal(size=(100, 150))[truth] + rng.normal(size=(6000, 150)) * rng.uniform(0.5, 1, 100)[truth, None]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) if spherical else 1
    assert adjusted_rand_score(truth, solve(rows, 100, spherical=spherical).labels) > 0.995


@pytest.mark.parametrize("kind", [*AWKWARD, "weights"])
def test_awkward_rows_do_as_well_as_without_eight_bits(kind, rng, monkeypatch):
    rows = AWKWARD.get(kind, AWKWARD["plain"])(topics(rng, 6000, 200, groups=150), rng)
    weights = rng.lognormal(0, 2, len(rows)) if kind == "weights" else None
    found = solve(rows, 64, weights)
    np.testing.assert_array_equal(found.labels, squares(rows, found.centres).argmin(axis=1))

    monkeypatch.setattr(pipeline, "ONLINE_CENTRES", np.inf)
    assert found.inertia < 1.005 * solve(rows, 64, weights).inertia


@pytest.mark.parametrize(
    ("kind", "is_fine"),
    [
        ("far outliers", True),
        ("a huge offset", True),
        ("one dominant column", False),
        ("tight groups far apart", False),
    ],
)
def test_the_search_declines_rows_that_eight_bits_blur(kind, is_fine, rng):
    assert (search(AWKWARD[kind](topics(rng, 3000, 128), rng), 64) is not None) == is_fine


@pytest.mark.parametrize("spherical", [False, True])
def test_a_seed_gives_one_model_on_any_number_of_threads(spherical, rng):
    rows = topics(rng, 12_000, 130)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    first, *others = (solve(rows, 200, run=Run(threads), spherical=spherical).centres for threads in (1, 2, 5))
    for centres in others:
        np.testing.assert_array_equal(centres, first)


@pytest.mark.parametrize("k", [500, 999, 1000])
def test_every_cluster_has_rows_when_there_are_hardly_more_rows(k, rng):
    assert len(np.unique(solve(topics(rng, 1000, 128), k).labels)) == k


def test_given_centres_are_improved_on(rng):
    rows = topics(rng, 5000, 200, groups=150)
    first = solve(rows, 64)
    again = solve(rows, 64, init=first.centres)
    assert again.inertia <= first.inertia
    assert adjusted_rand_score(first.labels, again.labels) > 0.8
    assert solve(rows, 64, init=np.full((64, 200), 1e90)).inertia < 1.02 * first.inertia


def test_a_tolerance_of_zero_ends_at_exact_means(rng):
    rows = topics(rng, 5000, 200)
    found = solve(rows, 100, tol=0)
    means = [rows[found.labels == c].astype(float).mean(axis=0) for c in range(100)]
    np.testing.assert_allclose(found.centres, means, atol=1e-10)


def test_a_search_without_time_still_gives_k_clusters(rng):
    found = solve(topics(rng, 5000, 200), 64, run=Run(2, deadline=time.monotonic()))
    assert len(np.unique(found.labels)) == 64


def test_the_silhouette_of_very_many_clusters_needs_few_rows(rng):
    rows = topics(rng, 6000, 300, groups=600, apart=1)
    found = fitted(rows, k=600)
    assert found.scores.silhouette_rows < 1200
    assert found.scores.silhouette == pytest.approx(silhouette_score(rows, found.labels), abs=0.01)

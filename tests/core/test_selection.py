import numpy as np
import pytest

from clusterd.core.arrays import Points
from clusterd.core.run import Run
from clusterd.core.selection.select import select_k
from tests.core.fitting import estimator
from tests.samples import blobs


def selected(rows, k_min=2, k_max=None, weights=None):
    return select_k(Points.of(np.asarray(rows, float), weights), estimator(k_min=k_min, k_max=k_max), Run(2))


@pytest.mark.parametrize(("n", "d", "k"), [(200, 1, 3), (300, 2, 2), (600, 3, 7), (4000, 2, 24), (40_000, 30, 14)])
def test_finds_the_planted_k_without_a_range(n, d, k):
    verdict = selected(blobs(n, d, k, apart=9, seed=k)[0]).verdict
    assert (verdict.k, verdict.structure) == (k, "strong")


def test_groups_within_groups_are_found_and_the_coarse_level_is_an_alternative():
    rows = blobs(2000, 2, 3)[0]
    verdict = selected(np.vstack([rows, rows[:400] + 300])).verdict
    assert verdict.k == 6
    assert 2 in verdict.alternatives


@pytest.mark.parametrize("shape", [(400, 1), (60, 2), (3000, 2), (500, 10), (150, 300)])
@pytest.mark.parametrize("kind", ["uniform", "round", "stretched"])
def test_one_cloud_has_no_structure(kind, shape, rng):
    rows = rng.random(shape) if kind == "uniform" else rng.normal(size=shape)
    if kind == "stretched":
        rows = rows @ (rng.normal(size=(shape[1],) * 2) * np.geomspace(1, 0.02, shape[1])[:, None])
    found = selected(rows)
    assert found.verdict.structure == "none"
    assert "convenient cut" in found.verdict.reason
    assert 3 <= found.verdict.k <= 8
    assert found.scores[found.verdict.k - 2].smallest_share >= 0.05


def test_a_given_range_is_kept():
    found = selected(blobs(900, 2, 15)[0], 4, 6)
    assert [row.k for row in found.scores] == [4, 5, 6]
    assert all(k in (4, 5, 6, None) for k in [found.verdict.k, *found.verdict.by_method.values()])


@pytest.mark.parametrize(("rows", "k"), [([[0], [1]], 2), ([[0], [1], [9]], 2), ([[0, 0], [5, 5], [9, 0]] * 50, 3)])
def test_the_range_stops_where_the_rows_do(rows, k):
    assert selected(rows).verdict.k == k


def test_rows_without_weight_do_not_count():
    rows, classes = blobs(900, 2, 5)
    assert selected(rows, weights=(classes < 3).astype(float)).verdict.k == 3


def test_small_groups_beside_a_large_one_are_found(rng):
    centres = np.repeat([[0, 0], [20, 0], [0, 20], [20, 20]], [5000, 100, 100, 100], axis=0)
    assert selected(centres + rng.normal(size=centres.shape)).verdict.k == 4

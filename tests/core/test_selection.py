import numpy as np
import pytest
from sklearn.metrics import silhouette_score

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


def test_small_groups_beside_a_long_one_are_found(rng):
    centres = np.repeat([[0, 0], [0, 14], [14, 0]], [3000, 400, 40], axis=0)
    assert selected(centres + rng.normal(size=centres.shape) * [1.2, 1]).verdict.k == 3


def test_stray_rows_are_no_group(rng):
    assert selected(np.vstack([rng.normal(size=(500, 3)), [[80, 0, 0], [81, 0, 0]]])).verdict.structure == "none"


@pytest.mark.parametrize("shape", ["skewed", "spiral", "square"])
def test_a_continuum_gets_one_modest_k_at_every_seed(shape, rng):
    turns = 2 + 12 * rng.random(1500)
    rows = {
        "skewed": np.exp(0.7 * rng.normal(size=(1500, 3))),
        "spiral": np.c_[np.cos(turns), np.sin(turns)] * turns[:, None] + 0.2 * rng.normal(size=(1500, 2)),
        "square": rng.random((1500, 2)),
    }[shape]
    verdicts = [select_k(Points.of(rows), estimator(seed=seed), Run(2)).verdict for seed in range(3)]
    ((k, structure),) = {(verdict.k, verdict.structure) for verdict in verdicts}
    assert (3 <= k <= 8, structure) == (True, "none")


@pytest.mark.parametrize("d", [1, 40])
def test_separation_is_in_standard_deviations_in_any_number_of_features(d, rng):
    rows = rng.normal(size=(4000, d))
    rows[::2, 0] += 7
    assert selected(rows, k_max=3).scores[0].separation == pytest.approx(7, rel=0.05)


def test_wide_rows_are_scored_in_all_their_features():
    rows, classes = blobs(1500, 200, 5, apart=12)
    found = selected(rows)
    row = found.scores[found.verdict.k - 2]
    assert row.k == 5
    assert row.silhouette == pytest.approx(silhouette_score(rows, classes))
    assert row.inertia == pytest.approx(sum(rows[classes == c].var(0).sum() * (classes == c).sum() for c in range(5)))


def test_two_pairs_of_rows_are_two_groups():
    assert selected([[0, 0], [0, 1], [9, 9], [9, 10]]).verdict.k == 2


@pytest.mark.parametrize(
    ("k_min", "k_max", "words"), [(2, 5, "higher k_max"), (5, 9, "lower k_min"), (5, 5, "only k"), (2, 9, None)]
)
def test_the_reason_says_when_k_is_at_an_end_of_the_range(k_min, k_max, words):
    verdict = selected(blobs(500, 2, 5)[0], k_min, k_max).verdict
    assert verdict.k == 5
    assert words in verdict.reason if words else "range" not in verdict.reason

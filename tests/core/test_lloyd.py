import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from clusterd.core.algorithms.kmeans.lloyd import lloyd
from clusterd.core.arrays import Points, frozen
from clusterd.core.assignment import assign, packed
from clusterd.core.descent import Descent
from clusterd.core.run import Run


def squares(rows, centres):
    return np.stack([((rows.astype(float) - centre) ** 2).sum(axis=1) for centre in centres], axis=1)


def textbook(rows, weights, centres, steps):
    """None if a cluster empties, where implementations rightly differ."""
    labels = squares(rows, centres).argmin(axis=1)
    for _ in range(steps):
        if len(set(labels)) < len(centres):
            return None
        centres = np.array(
            [np.average(rows[labels == c].astype(float), 0, weights[labels == c]) for c in range(len(centres))]
        )
        labels, before = squares(rows, centres).argmin(axis=1), labels
        if (labels == before).all():
            break
    return (centres, labels) if len(set(labels)) == len(centres) else None


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    d = draw(st.sampled_from([1, 2, 3, 7, 17, 64, 90]))
    k = draw(st.sampled_from([1, 2, 5, 6, 7, 33, 50]))
    n = k + draw(st.integers(0, 1500))
    apart, offset = draw(st.sampled_from([0, 3, 1e3, 1e6])), draw(st.sampled_from([0, 1e3]))
    rows = offset + apart * rng.normal(size=(4, d))[rng.integers(4, size=n)] + rng.normal(size=(n, d))
    rows = rows.astype(draw(st.sampled_from([np.float32, np.float64])) if apart < 1e6 else np.float64)
    weights = rng.lognormal(size=n) if draw(st.booleans()) else None
    return rows, weights, rows[rng.choice(n, k, replace=False)].astype(float)


@given(problems(), st.sampled_from([1, 3, 300]))
def test_equals_the_textbook_loop_from_the_same_start(problem, steps):
    rows, weights, start = problem
    each = np.ones(len(rows)) if weights is None else weights
    expected = textbook(rows, each, start, steps)
    assume(expected)
    found = lloyd(Points.of(rows, weights), start, Descent(steps, 0), Run(2))
    np.testing.assert_array_equal(found.labels, expected[1])
    np.testing.assert_allclose(found.centres, expected[0], rtol=1e-11, atol=1e-9)
    assert found.inertia == pytest.approx(each @ squares(rows, expected[0]).min(axis=1), rel=1e-6, abs=1e-12)


@given(problems(), st.sampled_from([1e-30, 1, 1e25]))
def test_nearest_centre_is_exact_at_any_magnitude(problem, factor):
    rows, _, centres = problem
    rows, centres = (rows * factor).astype(rows.dtype), centres * factor
    labels, squared = assign(frozen(rows), packed(centres), Run(2))
    table = squares(rows, centres)
    np.testing.assert_array_equal(labels, table.argmin(axis=1))
    np.testing.assert_allclose(squared, table.min(axis=1), rtol=1e-12)


def test_a_tie_goes_to_the_first_centre():
    labels, _ = assign(frozen(np.array([[1.0], [3.0], [2.0]])), packed(np.array([[4.0], [2.0], [0.0], [2.0]])), Run())
    assert labels.tolist() == [1, 0, 1]


@pytest.mark.parametrize("start", [[0, 40, 43], [5, 5, 5], [-100, -200, 1e30]])
def test_an_empty_cluster_is_refilled(start):
    rows = np.array([0, 17, 18, 19, 21, 40, 43.0])[:, None]
    found = lloyd(Points.of(rows), np.array(start, float)[:, None], Descent(300, 0), Run())
    assert found.converged
    np.testing.assert_allclose(found.centres[:, 0], [rows[found.labels == c].mean() for c in range(3)])


def test_an_outlier_that_passes_through_a_cluster_leaves_no_trace():
    rows = np.array([0.1, 0.2, 0.3, 5.1, 5.2, 5.3, 1.2e17, 2.1e17, 3.1e17])[:, None]
    found = lloyd(Points.of(rows), np.array([[0.1], [2.5e17], [3.1e17]]), Descent(300, 0), Run())
    np.testing.assert_allclose(found.centres[:, 0], [2.7, 1.65e17, 3.1e17], rtol=1e-14)


def test_tol_is_a_relative_gain_and_max_iter_a_limit(rng):
    rows = rng.random((20_000, 4))
    loose, scaled, exact = (
        lloyd(Points.of(x), x[:30], Descent(1000, tol), Run())
        for x, tol in [(rows, 1e-3), (rows * 1e6, 1e-3), (rows, 0)]
    )
    assert loose.n_iter == scaled.n_iter < exact.n_iter
    assert exact.inertia < loose.inertia < 1.05 * exact.inertia
    assert lloyd(Points.of(rows), rows[:30], Descent(2, 0), Run())[3:5] == (2, False)

"""The 8-bit kernels, and the exact searches that rest on them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from clusterd.core.arrays import frozen
from clusterd.core.assignment import assign, packed
from clusterd.core.kernels.products import OFFSET
from clusterd.core.kernels.quantised import (
    SQUARE,
    STEP,
    STRIP,
    Frame,
    byte_tiles,
    lower_to_bounds,
    measure_strip,
    new_strip,
    quantised,
)
from clusterd.core.kernels.screen import Screen, screen_rows
from clusterd.core.metrics.scores import davies_bouldin
from clusterd.core.run import Run
from tests.core.wide_rows import AWKWARD, squares, topics


@njit
def measure(queries, ids, tiles, strip, is_bounded):
    measure_strip(queries, ids, tiles, strip)
    for r in range(len(ids) if is_bounded else 0):
        lower_to_bounds(strip, r, tiles)


def table(queries, targets, *, is_bounded):
    tiles, ids = byte_tiles(targets), np.arange(len(queries.codes))
    strip = new_strip(tiles)
    measure(queries, ids, tiles, strip, is_bounded)
    return strip.squares[: len(ids), : len(targets.codes)]


def decoded(rows):
    return (rows.codes.astype(float) - OFFSET) * rows.facts[:, [STEP]]


def decoded_squares(rows):
    return rows.facts[:, [SQUARE]] + rows.facts[:, SQUARE] - 2 * decoded(rows) @ decoded(rows).T


@st.composite
def awkward_rows(draw, n, widths):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    return draw(st.sampled_from(list(AWKWARD.values())))(topics(rng, n, draw(st.sampled_from(widths))), rng)


@pytest.mark.parametrize("d", [1, 3, 64, 127, 130, 384, 1536])
def test_products_of_codes_are_exact_where_sums_are_largest(d, rng):
    patterns = [np.ones(d), np.arange(d) % 4 < 2, np.arange(d) < 2, np.arange(d) < 8, rng.choice([-1, 1], d)]
    rows = np.vstack([patterns, -np.array(patterns), rng.normal(size=(STRIP - 10, d))])
    found = quantised(rows, Frame(np.zeros(d), 1.0))
    np.testing.assert_allclose(table(found, found, is_bounded=False), decoded_squares(found), atol=1e-5 * d)
    assert (np.linalg.norm(decoded(found)[:, :d] - rows, axis=1) <= 0.03 * np.linalg.norm(rows, axis=1)).all()


@given(awkward_rows(80, [2, 65, 300]))
def test_no_distance_is_below_its_bound(rows):
    frame = Frame.around(rows)
    bounds = table(quantised(rows[:STRIP], frame), quantised(rows, frame), is_bounded=True)
    assert not (bounds > squares(rows[:STRIP], rows) * frame.gain**2).any()


@given(awkward_rows(400, [128, 301]), st.sampled_from([97, 160]))
def test_the_nearest_of_many_wide_centres_is_exact(rows, k):
    centres = np.vstack([rows[: k - 20], rows[:10], (rows[10:20].astype(float) + rows[20:30]) / 2])
    labels, squared = assign(frozen(rows), packed(centres), Run(2))
    expected = squares(rows, centres)
    np.testing.assert_allclose(expected[np.arange(len(rows)), labels], expected.min(axis=1), rtol=1e-13)
    np.testing.assert_allclose(squared, expected.min(axis=1), rtol=1e-12)
    assert not ((labels >= k - 20) & (labels < k - 10)).any()  # of equal centres, the first


def test_eight_bits_settle_ordinary_rows(rng):
    rows = topics(rng, 1000, 384)
    labels = np.full(len(rows), -1, np.int32)
    screen_rows(frozen(rows), Screen.of(rows[:200].astype(float)), labels, np.empty(len(rows)))
    settled = labels >= 0
    assert settled.mean() > 0.98
    np.testing.assert_array_equal(labels[settled], squares(rows, rows[:200]).argmin(axis=1)[settled])


@given(awkward_rows(100, [1, 2, 70]), st.sampled_from([0, 1e-3, 1, 1e3]))
def test_davies_bouldin_equals_its_definition(rows, spread):
    means = rows.astype(float)
    gaps = np.sqrt(squares(means, means))
    spreads = spread * np.median(gaps) * (np.arange(len(means)) % 7)
    expected = ((spreads[:, None] + spreads) / np.where(gaps > 0, gaps, np.inf)).max(axis=1).mean()
    assert davies_bouldin(means, spreads, Run(2)) == pytest.approx(expected, rel=1e-12)

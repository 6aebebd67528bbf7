"""What a caller is told about a k that was left to the rows."""

import re

import numpy as np
import polars as pl
import pytest

from tests.samples import blobs


def table(rows, **columns):
    frame = pl.DataFrame(rows, [f"x{at}" for at in range(rows.shape[1])]).with_columns(**columns)
    return frame.write_csv().encode()


@pytest.mark.parametrize("has_categories", [False, True])
@pytest.mark.parametrize("has_groups", [False, True])
def test_the_reason_quotes_only_figures_of_the_chosen_k(server, rng, has_groups, has_categories):
    rows = blobs(600, 3, 4)[0] if has_groups else rng.random((600, 3))
    data = table(rows, **{"kind": rng.choice(list("ab"), 600)} if has_categories else {})
    model, selection = server.fit(data), server.select(data)
    assert model["warnings"] == selection["warnings"] == []
    for reply in (model["k_selection"], selection):
        (row,) = (row for row in reply["scores"] if row["k"] == reply["recommended_k"])
        shown = {f"{value:{style}}" for value in row.values() if value is not None for style in (".1f", ".2f", ".1%")}
        quoted = set(re.findall(r"\d+\.\d+%?", reply["reason"]))
        assert quoted <= shown
        assert quoted or "Judged on the number columns" in reply["reason"]
        assert reply["structure"] == ("strong" if has_groups else "none")


@pytest.mark.parametrize("seed", range(6))
def test_a_few_rows_in_plain_groups_are_not_taken_for_shapes(server, seed):
    centres = np.repeat([[0, 0], [-3, -3], [-3, 3], [3, -3], [3, 3]], [80, 22, 22, 38, 38], axis=0)
    rows = centres + np.random.default_rng(seed).uniform(-1.3, 1.3, centres.shape)
    assert server.fit(rows, k=5)["warnings"] == []


def test_the_strip_of_a_common_count_is_not_taken_for_a_shape(server, rng):
    orders = np.ceil(rng.pareto(1.0, 2000))
    rows = np.c_[np.log(orders), rng.normal(size=2000)]
    assert server.fit(rows, k=4)["warnings"] == []

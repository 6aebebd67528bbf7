"""The graph of nearest neighbours and the search among wide prototypes, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from clusterd.core import graph as graph_module
from clusterd.core.graph import CellIndex, neighbour_graph
from clusterd.core.neighbours import Neighbours
from clusterd.core.predictors.nearest_prototype import Prototypes, PrototypeSearch
from clusterd.core.run import Run
from tests.core.wide_rows import AWKWARD, topics

seeds = st.integers(0, 2**32)


def graph_of(rows, count=10, threads=2):
    return neighbour_graph(rows, count, np.random.default_rng(0), Run(threads))


def recall(rows, graph):
    """Of every tenth row. A neighbour that is as near as a true one counts."""
    table = cdist(rows[::10], rows)
    np.testing.assert_allclose(graph.distances[::10], np.take_along_axis(table, graph.neighbours[::10], axis=1))
    farthest = np.sort(table)[:, graph.distances.shape[1] - 1, None]
    return np.mean(graph.distances[::10] <= farthest * (1 + 1e-9))


@pytest.mark.parametrize("kind", AWKWARD)
def test_nearly_all_neighbours_are_found_at_their_exact_distances(kind, rng):
    rows = AWKWARD[kind](topics(rng, 4000, 70), rng)
    graph = graph_of(rows)
    assert recall(rows, graph) >= 0.95
    assert (np.diff(graph.distances) >= 0).all()
    assert (np.diff(np.sort(graph.neighbours)) > 0).all()


@pytest.mark.parametrize(("n", "count"), [(1, 1), (7, 7), (1100, 700)])
def test_every_list_is_filled_even_beyond_a_cell(n, count, rng):
    graph = graph_of(topics(rng, n, 50, groups=4, apart=30), count)
    assert (graph.neighbours >= 0).all()
    np.testing.assert_array_equal(graph.neighbours[:, 0], np.arange(n))


def test_the_graph_is_the_same_at_any_thread_count(rng):
    rows = topics(rng, 6000, 64)
    np.testing.assert_equal(*(tuple(graph_of(rows, threads=threads)) for threads in (1, 3)))


def test_rows_without_structure_are_not_all_measured_against_each_other(rng, monkeypatch):
    rows = rng.normal(size=(5000, 64))
    unlimited = recall(rows, graph_of(rows))
    monkeypatch.setattr(graph_module, "MOST_CANDIDATES", 1000)
    assert recall(rows, graph_of(rows)) < 0.8 < 0.95 < unlimited


@given(seeds, st.sampled_from(list(AWKWARD)), st.integers(1, 5))
def test_the_index_is_exact(seed, kind, count):
    rng = np.random.default_rng(seed)
    queries, rows = np.split(AWKWARD[kind](topics(rng, 230, rng.integers(1, 200)), rng), [30])
    found = CellIndex(rows, np.array_split(rng.permutation(200), 3), Run()).nearest(queries, count, Run())
    np.testing.assert_allclose(found.distances, np.sort(cdist(queries, rows))[:, :count], rtol=1e-9)


@given(seeds, st.sampled_from([1, 2, 1500]))
def test_wide_prototypes_break_ties_as_the_tree_of_a_stored_model_did(seed, count):
    rng = np.random.default_rng(seed)
    queries, rows = np.split((rng.random((40 + count, 60)) < 0.1) * 0.7, [40])
    owners, reach = np.arange(count, dtype=np.int32), 0.7 * 5**0.5
    labels = PrototypeSearch(Prototypes(rows, owners, np.full(count, reach)), "euclidean").label(queries, Run())[0]

    nearest, distances = Neighbours(rows, order=np.arange(count)).nearest(queries, 1, Run())
    np.testing.assert_array_equal(labels, np.where(distances > reach, -1, nearest)[:, 0])

"""Small inputs whose answers can be worked out by hand, each a trap for some k-means."""

import numpy as np
import pytest

from tests.harness import problem
from tests.samples import same_partition

TWO_RUNS = [0, 1, 2, 10, 11, 12]
HALVES = [0, 0, 0, 1, 1, 1]

# name: rows, weights, the partition, its inertia
ANSWERS = {
    "one value in float32": ([1e9 + x for x in TWO_RUNS], None, HALVES, 4),
    "far groups around zero": (
        [side + x for side in (-1e10, 1e10) for x in (0, 1, 10, 11)],
        None,
        [0, 0, 1, 1, 2, 2, 3, 3],
        2,
    ),
    "below any absolute tolerance": ([1e-12 * x for x in TWO_RUNS], None, HALVES, 4e-24),
    "squares underflow": ([1e-170 * x for x in TWO_RUNS], None, HALVES, None),
    "integers beyond 64 bits": ([2**64 + 2**58 * x for x in TWO_RUNS], None, HALVES, 4 * 2.0**116),
    "integers with fractional centres": ([[0, 0], [1, 0], [7, 8], [8, 9]], None, [0, 0, 1, 1], 1.5),
    "a sentinel inflates the variance": (
        [*range(0, 60, 2), *range(61, 120, 2), 999_999_999],
        None,
        [0] * 30 + [1] * 30 + [2],
        17_980,
    ),
    "identical rows": ([[7, 7]] * 4, None, [0] * 4, 0),
    "a centre for each row": ([[0, 1], [5, 2], [9, 7]], None, [0, 1, 2], 0),
    "one row": ([[3, -2]], None, [0], 0),
    "a cluster can empty": ([0, 17, 18, 19, 21, 40, 43], None, [0, 1, 1, 1, 1, 2, 2], 13.25),
    "a local minimum": ([[0, 0], [0, 4], [5, 0], [5, 4]], None, [0, 0, 1, 1], 16),
    "weights": ([0, 4, 20, 22], [3, 1, 2, 2], [0, 0, 1, 1], 16),
    "weights written out": ([0, 0, 0, 4, 20, 20, 22, 22], None, [0] * 4 + [1] * 4, 16),
    "an outlier of no weight": ([0, 2, 10, 12, 1e6], [1, 1, 1, 1, 0], [0, 0, 1, 1, 1], 4),
}
REFUSALS = {
    "squares overflow": ({"data": [1e200 * x for x in TWO_RUNS]}, "values_too_large", "too large"),
    "two distinct rows": (
        {"data": [[3, 4]] * 3 + [[8, 1]] * 2, "k": 3},
        "too_few_distinct_rows",
        "fewer distinct rows than k",
    ),
    "identical rows": ({"data": [[7, 7]] * 4}, "too_few_distinct_rows", "fewer distinct rows than k"),
    "a duplicate at k = n": ({"data": [2, 5, 5, 9], "k": 4}, "too_few_distinct_rows", "3, for k=4"),
    "k above n": ({"data": [1, 2], "k": 3}, "k_exceeds_rows", "exceeds the number of rows"),
    "no weight": ({"data": [0, 5, 9], "weights": [0, 0, 0]}, "invalid_weights", "sum to zero"),
    "a negative weight": ({"data": [0, 5, 9], "weights": [1, -1, 1]}, "invalid_weights", "Negative weight at row 1"),
    "null": ({"data": [[1, 2], [None, 3], [8, 9]]}, "missing_value", "row 1, column 0"),
    "a boolean": ({"data": [[1, 2], [True, 3], [8, 9]]}, "non_numeric_value", "row 1, column 0"),
    "a short row": ({"data": [[1, 2], [3], [8, 9]]}, "ragged_rows", "row 1 has 1"),
}


@pytest.mark.parametrize("algorithm", ["kmeans", "lloyd"])
@pytest.mark.parametrize("name", ANSWERS)
def test_answer(server, name, algorithm):
    rows, weights, partition, inertia = ANSWERS[name]
    model = server.fit(rows, k=max(partition) + 1, weights=weights, algorithm=algorithm)
    assert same_partition(model["labels"], partition)
    assert inertia is None or model["inertia"] == pytest.approx(inertia, rel=1e-9, abs=0)
    assert server.predict(model, rows)["labels"] == model["labels"]


@pytest.mark.parametrize("widened", [False, True])
@pytest.mark.parametrize("name", [name for name, case in ANSWERS.items() if case[1] is None])
def test_answer_tiled_to_a_million_rows(server, name, widened):
    rows, _, partition, inertia = ANSWERS[name]
    copies = 1_000_000 // len(rows)
    tiled = np.tile(np.array(rows, float).reshape(len(rows), -1), (copies, 1))
    # A second feature takes the search's path in place of the exact one for a line.
    model = server.fit(np.pad(tiled, [(0, 0), (0, int(widened))]), k=max(partition) + 1)
    labels = np.reshape(model["labels"], (copies, -1))
    assert (labels == labels[0]).all()
    assert same_partition(labels[0], partition)
    assert inertia is None or model["inertia"] == pytest.approx(copies * inertia, rel=1e-9, abs=0)
    server.delete(f"/models/{model['id']}")


def test_of_two_equal_optima_one_seed_always_gives_the_same(server):
    first, second = (server.fit([[0, 0], [0, 2], [2, 0], [2, 2]], k=2) for _ in range(2))
    assert first["inertia"] == 4
    assert first["labels"] == second["labels"]


@pytest.mark.parametrize("name", REFUSALS)
def test_refusal(server, name):
    request, code, words = REFUSALS[name]
    assert words in problem(server.post("/models", json={"k": 2} | request), 422, code)

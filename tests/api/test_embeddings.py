"""Wide rows through HTTP, in the types that embeddings are stored in."""

import numpy as np
import pytest

from tests.core.wide_rows import squares, topics


@pytest.mark.parametrize(("dtype", "metric"), [(np.float16, "cosine"), (np.int8, "euclidean")])
def test_a_narrow_type_gives_the_model_of_its_values_with_exact_labels(server, rng, dtype, metric):
    stored = (16 * topics(rng, 3000, 256)).astype(dtype)
    model, widened = (server.fit(rows, k=80, metric=metric, seed=1) for rows in (stored, stored.astype(np.float32)))
    assert model["clusters"] == widened["clusters"]

    centres = np.array([cluster["center"] for cluster in model["clusters"]])
    assert model["labels"] == squares(stored, centres).argmin(axis=1).tolist()
    assert server.predict(model, stored)["labels"] == model["labels"]
    assert server.predict(model, stored[:1])["labels"] == model["labels"][:1]

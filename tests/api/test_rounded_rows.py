"""Rows that are rounded or repeated: neither may make clusters, and equal rows are labelled alike."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.samples import two_blobs

METHODS = {"hdbscan": {}, "dbscan": {}, "spectral": {"k": 2}, "kmedoids": {"k": 2}}
RECORDINGS = {
    "whole numbers": np.round,
    "thousandths": lambda rows: rows.round() / 1000,
    "float32 tenths": lambda rows: (rows.round() / 10).astype(np.float32),
    "one column rounded": lambda rows: np.column_stack([rows[:, 0], rows[:, 1].round()]),
    "a table, which is scaled": lambda rows: dict(zip("ab", rows.round().T.tolist(), strict=True)),
    "five times over": lambda rows: np.tile(rows[:200], (5, 1)),
    "with piles": lambda rows: rows[np.where(np.arange(len(rows)) < 200, np.arange(len(rows)) % 4, range(len(rows)))],
}


@pytest.mark.parametrize("recording", RECORDINGS)
@pytest.mark.parametrize("algorithm", METHODS)
def test_two_blobs_are_two_clusters_however_they_were_recorded(server, algorithm, recording):
    rows, classes = two_blobs(1000)
    rows = RECORDINGS[recording](rows)
    model = server.fit(rows, algorithm=algorithm, **METHODS[algorithm])
    speck = 20 if algorithm == "dbscan" else 0  # which it may find at a blob's edge, however that was recorded
    assert sum(cluster["size"] > speck for cluster in model["clusters"]) == 2
    assert adjusted_rand_score(classes, model["labels"]) > 0.85
    assert server.predict(model, rows)["labels"] == model["labels"]


@pytest.mark.parametrize("algorithm", ["hdbscan", "dbscan", "spectral"])
def test_blobs_are_told_apart_though_no_cell_between_them_is_empty(server, algorithm):
    rows, classes = two_blobs(10_000, apart=6)
    model = server.fit(rows.round(), algorithm=algorithm, **METHODS[algorithm])
    assert adjusted_rand_score(classes, model["labels"]) > 0.9
    assert sorted(server.predict(model, [[0.4, 0.3], [5.6, -0.4]])["labels"]) == [0, 1]


@pytest.mark.parametrize("algorithm", ["hdbscan", "dbscan"])
def test_places_in_whole_degrees(server, algorithm):
    rows, classes = two_blobs(1000, apart=14)
    model = server.fit((rows + 30).round(), algorithm=algorithm, metric="haversine")
    assert adjusted_rand_score(classes, model["labels"]) > 0.9

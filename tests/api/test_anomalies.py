import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import make_circles
from sklearn.metrics import roc_auc_score

from tests.harness import ok
from tests.samples import blobs, csv, customers, uneven


def judged(server, model, rows, **options):
    reply = server.predict(model, rows, include="anomaly", **options)
    return np.array(reply["anomaly_scores"]), np.array(reply["anomalies"])


@pytest.mark.parametrize(
    ("n", "options"),
    [(600, {"k": 3}), (30_000, {"k": 3}), (3000, {"k": 3, "metric": "cosine"}), (3000, {"algorithm": "hdbscan"})],
)
@pytest.mark.parametrize("contamination", [0.01, 0.1])
def test_about_contamination_of_fresh_rows_are_anomalies(server, n, options, contamination):
    model, (fresh, classes) = server.fit(uneven(n, 0)[0], **options), uneven(30_000, 1)
    fresh[0] = -40
    flags = np.array(server.predict(model, fresh, include="anomaly", contamination=contamination)["anomalies"])
    assert flags[0]
    assert flags.mean() == pytest.approx(contamination, rel=0.6 if n < 1000 else 0.4)
    assert n < 30_000 or [flags[classes == c].mean() for c in range(3)] == pytest.approx([contamination] * 3, rel=0.4)


def test_small_tables_with_a_category_flag_their_share_too(server):
    fresh = csv(customers(6000, seed=99)[0])
    shares = [judged(server, server.fit(csv(customers(300, seed)[0]), k=3), fresh)[1].mean() for seed in range(12)]
    assert np.mean(shares) == pytest.approx(0.01, rel=0.4)


@pytest.mark.parametrize("k", [2, 3, 6])
@pytest.mark.parametrize("spread", [0.1, 1])
def test_anomalies_with_a_cluster_of_their_own_still_rank_first(server, rng, k, spread):
    rows = np.vstack([rng.normal(size=(2000, 8)), rng.normal(7, spread, (60, 8))])
    model, is_anomaly = server.fit(rows, k=k), np.arange(2060) >= 2000
    assert roc_auc_score(is_anomaly, judged(server, model, rows)[0]) > 0.97
    flags = judged(server, model, rows, contamination=0.04)[1]
    assert (flags[is_anomaly].all(), flags[~is_anomaly].mean()) == (True, pytest.approx(0.04, abs=0.02))


def test_a_stray_row_is_flagged_although_it_is_its_clusters_centre(server):
    rows = blobs(200, 3, 2)[0]
    rows[0] = 500
    assert judged(server, server.fit(rows, k=3), rows)[0][0] > 50


def test_a_column_in_small_units_counts_as_much_as_any(server, rng):
    rows = rng.normal(size=(2000, 3)) * [1e4, 1, 1e-4]
    assert judged(server, server.fit(rows, k=4), np.array([[0, 0, 8e-4], [1e4, 1, 0]]))[1].tolist() == [True, False]


@pytest.mark.parametrize("rare_rows", [100, 2000])
def test_a_reading_is_judged_against_its_own_mode(server, rng, rare_rows):
    idle, running = rng.normal((30, 0.5), (1, 0.02), (rare_rows, 2)), rng.normal((65, 9), (3, 1), (2000, 2))
    model = server.fit(np.vstack([idle, running]), k=2)
    assert judged(server, model, np.array([[30, 0.8], [65, 10.5], [30.5, 0.5]]))[1].tolist() == [True, False, False]
    assert judged(server, model, rng.normal((30, 0.5), (1, 0.02), (2000, 2)))[1].mean() < 0.04


def test_the_hole_in_a_ring_is_not_normal(server):
    model = server.fit(make_circles(2000, noise=0.03, factor=0.5, random_state=0)[0], algorithm="spectral", k=2)
    assert judged(server, model, np.array([[0, 0], [0.75, 0], [0, 1]]))[1].tolist() == [True, True, False]


@pytest.mark.parametrize("n", [12, 400])
def test_an_export_holds_no_training_row(server, rng, n):
    rows = rng.standard_t(2, (n, 3))
    measures = ok(server.get(f"/models/{server.fit(rows, k=1)['id']}/export"))["detector"]["measures"]
    prototypes = np.array(measures["prototypes"]) / measures["factors"]
    assert np.abs(prototypes[:, None] - rows).max(axis=2).min() > 1e-6


@settings(max_examples=40)
@given(
    arrays(np.int8, st.tuples(st.integers(1, 40), st.integers(1, 3)), elements=st.integers(-2, 2)),
    st.sampled_from([1e-140, 1, 1e140]),
    st.sampled_from(["kmeans", "dbscan"]),
)
def test_any_rows_give_finite_scores_and_a_far_row_is_flagged(server, cells, unit, algorithm):
    rows = cells * float(unit)
    model = server.fit(rows, algorithm=algorithm)
    scores, flags = judged(server, model, np.vstack([rows, np.full(rows.shape[1], 1000.0 * unit)]))
    assert np.isfinite(scores).all()
    assert flags[-1]

"""A cluster's description says something, says it once, and is its own."""

import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_circles

from tests.harness import ok, problem
from tests.samples import csv, customers


def profile(server, rows, **options):
    return ok(server.get(f"/models/{server.fit(rows, **options)['id']}/profile"))["clusters"]


def descriptions(server, rows, **options):
    return [cluster["description"] for cluster in profile(server, rows, **options)]


def around(rng, *centres, spread=1.0):
    return np.vstack([rng.normal(centre, spread, (200 - 10 * at, len(centre))) for at, centre in enumerate(centres)])


def test_the_cluster_in_the_middle_is_named_for_where_the_others_differ(server, rng):
    rows = around(rng, (50, 50), (20, 20), (20, 80), (80, 20), (80, 80), spread=4)
    middle, low = descriptions(server, csv(pl.DataFrame(rows, ["income", "spend"])), k=5)[:2]
    assert set(middle.split(", ")) == {"mid-range income", "mid-range spend"}
    assert set(low.split(", ")) == {"low income", "low spend"}


def test_one_fact_is_told_once_and_all_is_not_mostly(server, rng):
    is_online = np.arange(400) % 4 > 0
    extras = {name: np.where(is_online, rng.choice(["Yes", "No"], 400), "No internet") for name in ("backup", "tv")}
    frame = pl.DataFrame({"internet": np.where(is_online, "DSL", "None"), **extras, "senior": 1 * is_online})
    assert descriptions(server, csv(frame), k=2) == ["internet is DSL", "internet is None"]


def test_clusters_that_are_alike_in_words_are_told_apart_by_numbers(server, rng):
    found = descriptions(server, {"spend": around(rng, [0], [1000], [1050]).ravel().tolist()}, k=3, scale="none")
    assert found == ["low spend", "spend around 1,000", "spend around 1,050"]


def test_rings_are_told_apart_by_their_spread(server):
    rows = make_circles((500, 300), noise=0.03, factor=0.4, random_state=0)[0]
    outer, inner = descriptions(server, rows, algorithm="spectral", k=2)
    assert (outer.endswith("widely spread"), inner.endswith("close together")) == (True, True)


@pytest.mark.parametrize("metric", ["haversine", "euclidean"])
def test_places_are_named_by_where_they_are(server, rng, metric):
    rows = around(rng, (41, -74), (34, -118), spread=0.1)
    found = descriptions(server, csv(pl.DataFrame(rows, ["lat", "lon"])), k=2, metric=metric)
    assert found == ["east, around 41.0°N 74.0°W", "west, around 34.0°N 118.0°W"]


def test_east_and_west_hold_across_the_date_line(server, rng):
    rows = around(rng, (-17, 179.5), (-17, 190), (-17, 168), spread=0.5)
    rows[:, 1] = (rows[:, 1] + 180) % 360 - 180
    found = descriptions(server, csv(pl.DataFrame(rows, ["lat", "lon"])), k=3, metric="haversine")
    assert [re.sub(r"[\d.]+°S |\.\d", "", words) for words in found[:1]] == ["central, around 179°E"]
    assert [(words.split(",")[0], words[-1]) for words in found[1:]] == [("east", "W"), ("west", "E")]


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.integers(2, 14), st.integers(1, 4))
def test_no_two_descriptions_are_equal_and_every_rule_has_a_condition(server, seed, k, d):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.lognormal(size=(150, d)).round(1)).with_columns(kind=rng.choice(["a", "b", "c"], 150))
    clusters = profile(server, csv(frame), k=k)
    assert len({frozenset(cluster["description"].split(", ")) for cluster in clusters}) == k
    assert all(cluster["description"] and cluster["rule"]["conditions"] for cluster in clusters)


def test_an_excluded_column_shapes_nothing_and_is_described(server, rng):
    frame, segment = customers()
    frame = frame.with_columns(
        Churn=np.where(rng.random(300) < 0.1 + 0.3 * segment, "Yes", "No"),
        calls=pl.Series(np.where(np.arange(300) % 7, rng.integers(9, size=300), np.nan), nan_to_null=True),
        broken=pl.Series(["oops", *map(str, range(299))]),
    )
    model = server.fit(csv(frame), k=3, exclude="churn,calls,broken")
    assert model["labels"] == server.fit(csv(frame.drop("Churn", "calls", "broken")), k=3)["labels"]
    assert {"name": "Churn", "reason": "excluded"} in model["ignored"]
    for cluster in ok(server.get(f"/models/{model['id']}/profile"))["clusters"]:
        rows, (churn, calls) = frame.filter(np.array(model["labels"]) == cluster["id"]), cluster["features"][4:]
        assert (churn["excluded"], churn["levels"]["Yes"]) == (True, pytest.approx((rows["Churn"] == "Yes").mean()))
        assert (calls["mean"], calls["median"]) == pytest.approx((rows["calls"].mean(), rows["calls"].median()))

    assert "Churn" not in server.fit(csv(frame), previous_model=model["id"])["features"]
    problem(server.send("/models", csv(frame), exclude="age", features="age"), 422, "invalid_option")

"""Worded scales, and columns that repeat one fact."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from clusterd.preprocess.worded_scales import order_answers
from tests.api.test_exports import database, export, labels_in  # noqa: F401 - a fixture
from tests.harness import ok
from tests.samples import csv

AGREEMENT = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


def survey(n=400):
    """Two camps, whose answers as they are worded and as numbers."""
    rng = np.random.default_rng(0)
    answers = np.clip(np.rint(rng.normal(1 + 2 * (np.arange(n) % 2), 0.9, (4, n))), 0, 4).astype(int)
    names = ["price", "speed", "range", "advice"]
    return pl.DataFrame(dict(zip(names, np.take(AGREEMENT, answers), strict=True))), pl.DataFrame(answers.T + 1, names)


@pytest.mark.parametrize(
    "scale",
    [
        "STRONGLY DISAGREE/Somewhat disagree/Neither agree nor disagree/Somewhat agree/Strongly agree",
        "Disagree strongly/Disagree/Disagree slightly/Agree slightly/Agree/Agree strongly",
        "1 - Very poor/2 - Poor/3 - Fair/4 - Good/5 - Very good/6 - Excellent",
        "Never/Almost never/Occasionally/Often/Very often/Almost always/Always",
        "very_low/low/medium/high/very_high",
        "Very unhappy/Unhappy/Neutral/Happy/Very happy",
        "Not at all useful/Not very useful/Somewhat useful/Very useful/Extremely useful",
        "Not at all/A little/Moderately/Quite a bit/Extremely",
        "Never/Monthly/Weekly/Daily",
        "None/Mild/Moderate/Severe",
        "S/M/L/XL",
    ],
)
def test_answers_are_put_in_order(rng, scale):
    rungs = scale.split("/")
    assert order_answers([*rng.permutation(rungs).tolist(), "Don't know"]) == rungs


@pytest.mark.parametrize(
    "levels",
    [
        "North/South/East",
        "Yes/No/No internet service",
        "High/Low/Closed",
        "Married/Unmarried/Unknown",
        "level 1/level 2/level 3",
        "10/20/30",
        "Insured/Uninsured/Self insured",
    ],
)
def test_other_levels_stay_a_category(levels):
    assert order_answers(levels.split("/")) is None


def test_a_worded_scale_is_clustered_as_its_numbers_and_reported_in_its_words(server):
    words, numbers = survey()
    model, twin = server.fit(csv(words), k=2), server.fit(csv(numbers), k=2, skew="none")
    assert (model["labels"], model["inertia"]) == (twin["labels"], pytest.approx(twin["inertia"]))
    assert sorted(cluster["center"] for cluster in model["clusters"]) == [["Agree"] * 4, ["Disagree"] * 4]

    cluster = ok(server.get(f"/models/{model['id']}/profile"))["clusters"][0]
    assert cluster["features"][0]["scale"] == AGREEMENT
    assert {condition["value"] for condition in cluster["rule"]["conditions"]} <= set(AGREEMENT)


def test_an_answer_off_the_scale_is_missing_in_predict_sql_and_an_import(server, database):  # noqa: F811
    words = survey()[0]
    model = server.fit(csv(words.filter(pl.col("price") != "Strongly agree")), k=5)
    fresh = words[:60].with_columns(
        pl.col("price").str.to_uppercase(), pl.col("speed").replace({"Agree": "Don't know", "Neutral": "Banana"})
    )
    reply = server.predict(model, csv(fresh))
    assert [warning["code"] for warning in reply["warnings"]] == ["unseen_level", "imputed"]
    assert reply["warnings"][0]["message"].endswith("'speed' count as missing: 'Banana'.")

    twin = ok(server.post("/models/import", content=export(server, model, format="json").content), 201)
    numbered = fresh.select(pl.int_range(pl.len()).alias("id"), pl.all())
    assert labels_in(database, server, twin, numbered) == reply["labels"]


def test_a_refit_matches_clusters_when_a_category_becomes_a_scale(server):
    words = survey()[0]
    first = server.fit(csv(pl.concat([words, words[:4].select(pl.all().str.replace(".+", "Other"))])), k=2)
    assert server.fit(csv(words), previous_model=first["id"])["changes"]["kept"] == [0, 1]


def test_a_fact_that_many_columns_repeat_does_not_decide(server, rng):
    groups, has_none = np.arange(1000) % 2, rng.random(1000) < 0.3
    numbers = {f"x{j}": 5 * groups + rng.normal(size=1000) for j in range(4)}
    extras = {f"extra{j}": np.where(has_none, "No service", rng.choice(["Yes", "No"], 1000)) for j in range(7)}
    height = np.where(rng.random(1000) < 0.5, 160, 185) + rng.normal(0, 2, 1000)
    units = {f"height{j}": height * unit for j, unit in enumerate([1, 0.01, 0.3937, 0.0328, 10])}
    for repeats in (extras, units):
        assert adjusted_rand_score(groups, server.fit(csv(pl.DataFrame(numbers | repeats)), k=2)["labels"]) > 0.95

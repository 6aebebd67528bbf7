"""What each cluster is like, in the caller's units and in words."""

from collections import Counter
from collections.abc import Iterator
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from clusterd.core.arrays import Doubles, Indices, Mask
from clusterd.core.quantiles import quantiles
from clusterd.insight.rules import ClusterRule, Column, find_rule
from clusterd.model.model import Model

# Beyond this many, a cluster lists only the features that set it apart most.
MOST_FEATURES = 100
DISTINCTIVE, DESCRIBED, RULE_COLUMNS, TYPICAL = 5, 3, 8, 3
# In standard deviations of all rows.
NOTABLE, EXTREME = 0.35, 1.5
AVERAGE = "near the average in every feature"


class FeatureProfile(TypedDict):
    """A number has `mean`, which is exact, and quartiles; a category has the exact share of each of its `levels`.

    Filled cells count in none of these. `missing` is their share, where there are any.
    """

    name: str
    mean: NotRequired[float]
    q1: NotRequired[float]
    median: NotRequired[float]
    q3: NotRequired[float]
    missing: NotRequired[float]
    levels: NotRequired[dict[str, float]]


class Distinction(TypedDict):
    """`effect` is the cluster's mean less that of all rows, in their standard deviations."""

    feature: str
    level: str | None
    effect: float


class TypicalRow(TypedDict):
    row: int
    id: str | int | float | None
    distance: float
    values: dict[str, float | str | None]


class ClusterProfile(TypedDict):
    id: int
    name: str | None
    size: int
    share: float
    description: str
    features: list[FeatureProfile]
    distinctive: list[Distinction]
    rule: ClusterRule | None
    typical_rows: list[TypicalRow]


class Profile(TypedDict):
    """If `sampled`, then quartiles, rules, typical rows and the deviations in effects rest on `sample_rows` rows."""

    model_id: str
    sampled: bool
    sample_rows: int
    noise_share: float
    clusters: list[ClusterProfile]


def encoded_columns(model: Model) -> list[Column]:
    labels = [(feature.name, level) for feature in model.preprocessor.features for level in feature.column_levels]
    return [Column(*label, values) for label, values in zip(labels, model.sample.encoded.T, strict=True)]


def effects_of(model: Model) -> Doubles:
    """(clusters, encoded columns)"""
    sample = model.sample
    if not len(model.sizes):
        return model.means
    offsets = sample.encoded - np.average(sample.encoded.astype(np.float64), 0, sample.weights)
    reach = np.maximum(np.abs(offsets).max(axis=0), 1e-300)
    deviations = np.sqrt(np.average((offsets / reach) ** 2, 0, sample.weights)) * reach
    varies = sample.encoded.max(axis=0) > sample.encoded.min(axis=0)
    effects: Doubles = (model.means - np.average(model.means, 0, model.sizes)) / np.where(varies, deviations, np.inf)
    return effects


def _distinctions(columns: list[Column], effects: Doubles) -> list[tuple[Distinction, int]]:
    """Each feature once, strongest first; a category by the level that it has more of."""
    found: dict[str, tuple[Distinction, int]] = {}
    for at in np.argsort(-np.abs(effects), kind="stable").tolist():
        feature, level, _ = columns[at]
        if feature not in found and (level is None or effects[at] >= 0):
            found[feature] = Distinction(feature=feature, level=level, effect=float(effects[at])), at
        if len(found) == MOST_FEATURES:
            break
    return list(found.values())


def _in_words(distinction: Distinction, mean: float) -> str:
    effect = distinction["effect"]
    if distinction["level"] is not None:
        return f"{distinction['feature']} {'mostly' if mean > 0.6 else 'often'} {distinction['level']}"
    return f"{'very ' * (abs(effect) >= EXTREME)}{'high' if effect > 0 else 'low'} {distinction['feature']}"


def _is_observed(model: Model, column: int, members: Indices) -> Mask:
    gaps = model.require_training_data().sample_missing.get(column)
    return np.ones(len(members), bool) if gaps is None else ~gaps[members]


def _number(model: Model, name: str, column: int, position: int, members: Indices) -> FeatureProfile:
    observed = _is_observed(model, column, members)
    described, mean = FeatureProfile(name=name), float(model.means[position, column])
    if observed.any() or not len(members):
        described["mean"] = mean
    if observed.any():
        values = model.sample.encoded[members[observed], column]
        if model.predictor.metric == "haversine" and column == 1:  # longitudes go on past the date line
            values = (values - mean + 180) % 360 + mean - 180
        described["q1"], described["median"], described["q3"] = quantiles(values, [0.25, 0.5, 0.75]).tolist()
    if not observed.all():
        described["missing"] = float(1 - observed.mean())
    return described


def _features(model: Model, position: int, members: Indices, shown: set[str]) -> Iterator[FeatureProfile]:
    for feature, span in zip(model.preprocessor.features, model.preprocessor.spans, strict=True):
        if feature.name in shown and feature.is_quantity:
            yield _number(model, feature.name, span.start, position, members)
        elif feature.name in shown:
            yield FeatureProfile(name=feature.name, levels=feature.describe(model.means[position, span])["levels"])


def _typical_rows(model: Model, members: Indices, shown: set[str]) -> Iterator[TypicalRow]:
    training_data, sample, preprocessor = model.require_training_data(), model.sample, model.preprocessor
    nearest = members[np.argsort(training_data.distances[sample.rows[members]], kind="stable")[:TYPICAL]]
    for member, cells in zip(nearest.tolist(), preprocessor.decode(sample.encoded[nearest]), strict=True):
        row, gaps = (
            sample.rows[[member]],
            {column for column, rows in training_data.sample_missing.items() if rows[member]},
        )
        named = zip(preprocessor.names, preprocessor.spans, cells, strict=True)
        values = {name: None if span.start in gaps else cell for name, span, cell in named if name in shown}
        distance = float(training_data.distances[row[0]])
        yield TypicalRow(
            row=training_data.places(row)[0], id=training_data.names(row)[0], distance=distance, values=values
        )


def _cluster(model: Model, position: int, effects: Doubles, columns: list[Column]) -> tuple[ClusterProfile, list[str]]:
    """With all the words that could describe it, strongest first."""
    sample, cluster = model.sample, int(model.cluster_ids[position])
    inside = sample.labels == cluster
    members = np.flatnonzero(inside)
    ranked = _distinctions(columns, effects)
    # A feature that most of its rows lack says nothing about a cluster.
    notable = [
        (one, at)
        for one, at in ranked
        if abs(one["effect"]) >= NOTABLE and 2 * _is_observed(model, at, members).sum() >= len(members)
    ]
    shown = set(model.preprocessor.names)
    if len(shown) > MOST_FEATURES:
        shown = {one["feature"] for one, _ in ranked}
    telling = [columns[at] for _, at in ranked[:RULE_COLUMNS]]
    described = ClusterProfile(
        id=cluster,
        name=None,
        size=int(model.sizes[position]),
        share=float(model.sizes[position] / model.n_rows),
        description="",
        features=list(_features(model, position, members, shown)),
        distinctive=[one for one, _ in (notable or ranked[:1])[:DISTINCTIVE]],
        rule=find_rule(telling, inside, sample.weights) if len(members) else None,
        typical_rows=list(_typical_rows(model, members, shown)),
    )
    return described, [_in_words(one, model.means[position, at]) for one, at in notable[:DISTINCTIVE]]


def profile(model_id: str, model: Model, names: dict[int, str]) -> Profile:
    columns = encoded_columns(model)
    clusters = [_cluster(model, position, effects, columns) for position, effects in enumerate(effects_of(model))]
    uses = Counter(frozenset(words[:DESCRIBED]) for _, words in clusters)
    for cluster, words in clusters:
        is_shared = uses[frozenset(words[:DESCRIBED])] > 1  # then it takes more words to tell the clusters apart
        cluster["description"] = ", ".join(words if is_shared else words[:DESCRIBED]) or AVERAGE
        cluster["name"] = names.get(cluster["id"])
    return Profile(
        model_id=model_id,
        sampled=not model.sample.is_whole,
        sample_rows=len(model.sample.rows),
        noise_share=float(1 - model.sizes.sum() / model.n_rows),
        clusters=[cluster for cluster, _ in clusters],
    )

"""What each cluster is like, in the caller's units and in words."""

from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from service.core.arrays import Doubles, Indices
from service.insight.model import Model, Sample
from service.insight.rules import ClusterRule, Column, find_rule
from service.tables.scaling import quantiles

# Beyond this many, a cluster lists only the features that set it apart most.
MOST_FEATURES = 100
DISTINCTIVE, DESCRIBED, RULE_COLUMNS, TYPICAL = 5, 3, 8, 3
# In standard deviations of all rows.
NOTABLE, EXTREME = 0.35, 1.5


class FeatureProfile(TypedDict):
    """A number has `mean`, which is exact, and quartiles; a category has the exact share of each of its `levels`."""

    name: str
    mean: NotRequired[float]
    q1: NotRequired[float]
    median: NotRequired[float]
    q3: NotRequired[float]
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
    values: dict[str, float | str]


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
    labels = [(feature.name, level) for feature in model.preparation.features for level in feature.column_levels]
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


def _features(model: Model, position: int, members: Indices, shown: set[str]) -> list[FeatureProfile]:
    profiles = []
    for feature, span in zip(model.preparation.features, model.preparation.spans, strict=True):
        if feature.name not in shown:
            continue
        means = model.means[position, span].tolist()
        if feature.levels:
            shares = {level: round(abs(share), 12) for level, share in zip(feature.levels, means, strict=True)}
            profiles.append(FeatureProfile(name=feature.name, levels=shares))
        elif len(members):
            q1, median, q3 = quantiles(model.sample.encoded[members, span.start], [0.25, 0.5, 0.75]).tolist()
            profiles.append(FeatureProfile(name=feature.name, mean=means[0], q1=q1, median=median, q3=q3))
        else:
            profiles.append(FeatureProfile(name=feature.name, mean=means[0]))
    return profiles


def _typical_rows(model: Model, sample: Sample, members: Indices, shown: set[str]) -> list[TypicalRow]:
    seen = model.training()
    nearest = members[np.argsort(seen.distances[sample.rows[members]], kind="stable")[:TYPICAL]]
    rows, names = sample.rows[nearest], model.preparation.names
    values = (
        {name: value for name, value in zip(names, row, strict=True) if name in shown}
        for row in model.preparation.decode(sample.encoded[nearest])
    )
    described = zip(seen.places(rows), seen.names(rows), seen.distances[rows].tolist(), values, strict=True)
    return [TypicalRow(row=row, id=name, distance=distance, values=cells) for row, name, distance, cells in described]


def profile(model_id: str, model: Model, names: dict[int, str]) -> Profile:
    sample, columns = model.sample, encoded_columns(model)
    n = model.sizes.sum() + np.count_nonzero(model.training().labels == -1)
    clusters = []
    for position, (cluster, effects) in enumerate(zip(model.cluster_ids.tolist(), effects_of(model), strict=True)):
        inside = sample.labels == cluster
        ranked = _distinctions(columns, effects)
        members = np.flatnonzero(inside)
        notable = [pair for pair in ranked if abs(pair[0]["effect"]) >= NOTABLE]
        shown = (
            set(model.preparation.names)
            if len(model.preparation.names) <= MOST_FEATURES
            else {one["feature"] for one, _ in ranked}
        )
        clusters.append(
            ClusterProfile(
                id=cluster,
                name=names.get(cluster),
                size=int(model.sizes[position]),
                share=float(model.sizes[position] / n),
                description=", ".join(_in_words(one, model.means[position, at]) for one, at in notable[:DESCRIBED])
                or "near the average in every feature",
                features=_features(model, position, members, shown),
                distinctive=[one for one, _ in (notable or ranked[:1])[:DISTINCTIVE]],
                rule=find_rule([columns[at] for _, at in ranked[:RULE_COLUMNS]], inside, sample.weights)
                if len(members)
                else None,
                typical_rows=_typical_rows(model, sample, members, shown),
            )
        )
    return Profile(
        model_id=model_id,
        sampled=not sample.is_whole,
        sample_rows=len(sample.rows),
        noise_share=float(1 - model.sizes.sum() / n),
        clusters=clusters,
    )

"""What each cluster is like, in the caller's units and in words."""

from collections.abc import Iterator
from typing import NotRequired, cast

import numpy as np
from typing_extensions import TypedDict

from clusterd.core.arrays import Doubles, Floats, Indices
from clusterd.core.quantiles import quantiles
from clusterd.insight.descriptions import NOTABLE, Facts, describe_clusters, effects_of
from clusterd.insight.rules import ClusterRule, find_rule
from clusterd.model.model import Model
from clusterd.preprocess.encoders.base import Encoder
from clusterd.preprocess.encoding import spans_of

# Beyond this many, a cluster lists only the features that set it apart most.
MOST_FEATURES = 100
DISTINCTIVE, RULE_COLUMNS, TYPICAL = 5, 8, 3


class FeatureProfile(TypedDict):
    """A number has `mean`, which is exact, and quartiles; a category has the exact share of each of its `levels`.

    Those of a worded scale count from 1 along its `scale`.
    Filled cells count in none of these. `missing` is their share, where there are any. A column that is
    `excluded` had no part in the fit.
    """

    name: str
    mean: NotRequired[float]
    q1: NotRequired[float]
    median: NotRequired[float]
    q3: NotRequired[float]
    missing: NotRequired[float]
    scale: NotRequired[list[str]]
    levels: NotRequired[dict[str, float]]
    excluded: NotRequired[bool]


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


def _summary(encoder: Encoder, means: Doubles, values: Floats) -> FeatureProfile:
    """`values` are those of the cluster's sampled rows in the encoder's first column, with NaN for a missing one."""
    summary = FeatureProfile(name=encoder.name)
    observed = values[~np.isnan(values)]
    if np.isfinite(means).all() and (len(observed) or not len(values)):
        summary.update(cast("FeatureProfile", encoder.describe(means)))
    if encoder.is_quantity and len(observed):
        summary["q1"], summary["median"], summary["q3"] = quantiles(observed, [0.25, 0.5, 0.75]).tolist()
    if len(observed) < len(values):
        summary["missing"] = 1 - len(observed) / len(values)
    return summary


def _features(model: Model, position: int, members: Indices, shown: set[str]) -> Iterator[FeatureProfile]:
    training_data, preprocessor = model.require_training_data(), model.preprocessor
    for encoder, span in zip(preprocessor.features, preprocessor.spans, strict=True):
        if encoder.name in shown:
            means, values = model.means[position, span], model.sample.encoded[members, span.start]
            if (missing := training_data.sample_missing.get(span.start)) is not None:
                values = np.where(missing[members], np.nan, values)
            if model.predictor.metric == "haversine" and span.start == 1:  # longitudes go on past the date line
                values = (values - means[0] + 180) % 360 + means[0] - 180
            yield _summary(encoder, means, values)

    if excluded := training_data.excluded:
        for encoder, span in zip(excluded.encoders, spans_of(excluded.encoders), strict=True):
            summary = _summary(encoder, excluded.means[position, span], excluded.sample[members, span.start])
            summary["excluded"] = True
            yield summary


def _typical_rows(model: Model, members: Indices, shown: set[str]) -> Iterator[TypicalRow]:
    training_data, sample, preprocessor = model.require_training_data(), model.sample, model.preprocessor
    nearest = members[np.argsort(training_data.distances[sample.rows[members]], kind="stable")[:TYPICAL]]
    for member, cells in zip(nearest.tolist(), preprocessor.decode(sample.encoded[nearest]), strict=True):
        row = sample.rows[[member]]
        missing = {column for column, rows in training_data.sample_missing.items() if rows[member]}
        named = zip(preprocessor.names, preprocessor.spans, cells, strict=True)
        yield TypicalRow(
            row=training_data.places(row)[0],
            id=training_data.names(row)[0],
            distance=float(training_data.distances[row[0]]),
            values={name: None if span.start in missing else cell for name, span, cell in named if name in shown},
        )


def _telling_columns(facts: Facts, position: int) -> list[int]:
    """Each feature once, strongest first; a category by the level that the cluster has more of."""
    found: dict[str, int] = {}
    for at in facts.ranked(position):
        feature, level, *_ = facts.columns[at]
        if level is None or facts.effects[position, at] >= 0:
            found.setdefault(feature, at)
        if len(found) == MOST_FEATURES:
            break
    return list(found.values())


def _cluster(facts: Facts, position: int, effects: Doubles, name: str | None, description: str) -> ClusterProfile:
    model, columns = facts.model, facts.columns
    inside = model.sample.labels == model.cluster_ids[position]
    members, telling = np.flatnonzero(inside), _telling_columns(facts, position)
    shown = set(model.preprocessor.names)
    if len(shown) > MOST_FEATURES:
        shown = {columns[at].feature for at in telling}

    notable = [at for at in telling if abs(facts.effects[position, at]) >= NOTABLE and facts.is_observed(position, at)]
    distinctive = sorted(facts.without_repeats(notable or telling[:1], DISTINCTIVE), key=lambda at: -abs(effects[at]))
    rule_columns = [columns[at] for at in telling[:RULE_COLUMNS]]
    return ClusterProfile(
        id=int(model.cluster_ids[position]),
        name=name,
        size=int(model.sizes[position]),
        share=float(model.sizes[position] / model.n_rows),
        description=description,
        features=list(_features(model, position, members, shown)),
        distinctive=[
            Distinction(feature=columns[at].feature, level=columns[at].level, effect=float(effects[at]))
            for at in distinctive
        ],
        rule=find_rule(rule_columns, inside, model.sample.weights) if len(members) else None,
        typical_rows=list(_typical_rows(model, members, shown)),
    )


def profile(model_id: str, model: Model, names: dict[int, str]) -> Profile:
    """Describes each of a model's clusters, which have these names."""
    facts = Facts(model)
    described = zip(model.cluster_ids.tolist(), effects_of(model), describe_clusters(facts), strict=True)
    return Profile(
        model_id=model_id,
        sampled=not model.sample.is_whole,
        sample_rows=len(model.sample.rows),
        noise_share=float(1 - model.sizes.sum() / model.n_rows),
        clusters=[
            _cluster(facts, position, effects, names.get(cluster), description)
            for position, (cluster, effects, description) in enumerate(described)
        ],
    )

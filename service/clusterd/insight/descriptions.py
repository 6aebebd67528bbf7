"""A few words for each cluster, which say what sets it apart and are no other cluster's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clusterd.core.arrays import Doubles, Floats, lengths
from clusterd.core.metrics.distances import SPHERICAL
from clusterd.insight.places import coordinates_of, describe_places
from clusterd.insight.rules import EncodedColumn
from clusterd.model.model import Model
from clusterd.preprocess.encoders.number import is_two_valued

MOST_FACTS, MOST_CANDIDATES = 3, 40
# In standard deviations of all rows.
NOTABLE, EXTREME = 0.35, 1.5
# Two columns that correlate this strongly state one fact.
SAME_FACT = 0.9
# A level says something of a cluster only if this share of its rows have it.
COMMON = 0.3
FREQUENCIES = {1 - 1e-9: "is", 0.95: "almost always", 0.6: "mostly", 0: "often"}


def encoded_columns(model: Model) -> list[EncodedColumn]:
    """Returns each encoded column with the sample's values."""
    labels = [(feature, level) for feature in model.preprocessor.features for level in feature.column_levels]
    columns = zip(labels, model.sample.encoded.T, strict=True)
    return [EncodedColumn(feature.name, level, values, feature.rungs) for (feature, level), values in columns]


def _standardised(values: Floats, rows: Floats, weights: Doubles, middle: Doubles) -> Doubles:
    """Offsets from the middle, in standard deviations of the rows; 0 in a column that does not vary."""
    offsets = rows - np.average(rows.astype(np.float64), 0, weights)
    reach = np.maximum(np.abs(offsets).max(axis=0), 1e-300)
    deviations = np.sqrt(np.average((offsets / reach) ** 2, 0, weights)) * reach
    varies = rows.max(axis=0) > rows.min(axis=0)
    return np.asarray((values - middle) / np.where(varies, deviations, np.inf), np.float64)


def effects_of(model: Model) -> Doubles:
    """Returns (clusters, encoded columns): each cluster's mean less that of all rows, in standard deviations."""
    if not len(model.sizes):
        return model.means
    return _standardised(
        model.means, model.sample.encoded, model.sample.weights, np.average(model.means, 0, model.sizes)
    )


def _rounded(values: Doubles) -> list[str]:
    """Spells the values with the fewest digits, from two, that keep each within a quarter of the gap to the next."""
    tolerance = np.diff(np.unique(values)).min(initial=np.inf) / 4
    roundings = ([float(f"{value:.{digits}g}") for value in values] for digits in range(2, 18))
    return [f"{value:,.15g}" for value in next(one for one in roundings if (abs(one - values) <= tolerance).all())]


@dataclass(frozen=True)
class Facts:
    """What can be said of a model's clusters, which are given by position among the rising ids."""

    model: Model

    @cached_property
    def columns(self) -> list[EncodedColumn]:
        """The encoded columns, with the sample's values."""
        return encoded_columns(self.model)

    @cached_property
    def _is_compressed(self) -> list[bool]:
        """For each column, whether it is judged as it was clustered and not by its mean, which a heavy tail drags."""
        is_flat = self.model.predictor.metric not in SPHERICAL
        return [is_flat and column.level is None for column in self.columns]

    @cached_property
    def effects(self) -> Doubles:
        """(clusters, encoded columns): how far each cluster stands out, in standard deviations."""
        model, effects = self.model, effects_of(self.model)
        if not any(self._is_compressed) or not len(effects):
            return effects
        centres, sample = model.predictor.centres_by_id, model.sample
        as_clustered = _standardised(centres, sample.prepared, sample.weights, np.average(centres, 0, model.sizes))
        return np.where(self._is_compressed, as_clustered, effects)

    @cached_property
    def _directions(self) -> Doubles:
        """The sample's columns as unit vectors, whose products are their correlations."""
        sample = self.model.sample
        rows = (
            np.where(self._is_compressed, sample.prepared, sample.encoded)
            if any(self._is_compressed)
            else sample.encoded
        )
        standard = _standardised(rows, rows, sample.weights, np.average(rows.astype(np.float64), 0, sample.weights))
        return np.ascontiguousarray(standard.T * np.sqrt(sample.weights / sample.weights.sum()))

    def without_repeats(self, candidates: Sequence[int], most: int) -> list[int]:
        """Returns the first of these columns that each state a fact of their own."""
        chosen: list[int] = []
        for at in candidates[:MOST_CANDIDATES]:
            is_new = all(self.columns[at].feature != self.columns[other].feature for other in chosen)
            if (
                is_new
                and len(chosen) < most
                and (np.abs(self._directions[chosen] @ self._directions[at]) < SAME_FACT).all()
            ):
                chosen.append(at)
        return chosen

    def is_observed(self, position: int, column: int) -> bool:
        """Whether most of the cluster's rows have a value there. A fill says nothing about a cluster."""
        missing = self.model.require_training_data().sample_missing.get(column)
        members = self.model.sample.labels == self.model.cluster_ids[position]
        return missing is None or bool(2 * np.count_nonzero(missing[members]) <= np.count_nonzero(members))

    def ranked(self, position: int) -> list[int]:
        """Returns the columns by how far the cluster stands out in them. Of equals, the earlier comes first."""
        order: list[int] = np.argsort(-np.abs(self.effects[position]).round(9), kind="stable").tolist()
        return order

    def _can_name(self, position: int, at: int) -> bool:
        """A category is named by a level that the cluster has, and has more of than the others."""
        if self.columns[at].level is None:
            return self.is_observed(position, at)
        return bool(self.effects[position, at] >= 0 and self.model.means[position, at] >= COMMON)

    def _phrase(self, position: int, at: int) -> str:
        (feature, level, values, _), mean = self.columns[at], float(self.model.means[position, at])
        if level is None and is_two_valued(values) and values.min() < values.max():
            share = (mean - values.min()) / (values.max() - values.min())
            is_high = self.effects[position, at] >= 0
            level, mean = f"{values.max() if is_high else values.min():g}", share if is_high else 1 - share
        if level is not None:
            return f"{feature} {next(word for least, word in FREQUENCIES.items() if mean >= least - 1e-12)} {level}"

        effect = self.effects[position, at]
        if abs(effect) < NOTABLE:
            return f"mid-range {feature}"
        return f"{'very ' * bool(abs(effect) >= EXTREME)}{'high' if effect > 0 else 'low'} {feature}"

    def phrases(self, position: int, left_out: Sequence[int]) -> dict[int, str]:
        """Returns the cluster's main facts by column. One in the middle is named for where the others differ."""
        candidates = [at for at in self.ranked(position)[: 4 * MOST_CANDIDATES] if at not in left_out]
        notable = [at for at in candidates if abs(self.effects[position, at]) >= NOTABLE]
        chosen = self.without_repeats([at for at in notable if self._can_name(position, at)], MOST_FACTS)
        if not chosen and not left_out:
            by_spread = np.argsort(-self.effects.var(axis=0), kind="stable")[:MOST_CANDIDATES].tolist()
            chosen = self.without_repeats([at for at in by_spread if self._can_name(position, at)], MOST_FACTS - 1)
        return {at: self._phrase(position, at) for at in chosen}

    def _contrast(self, group: list[int], at: int) -> list[str]:
        (feature, level, *_), means = self.columns[at], self.model.means[group, at]
        if level is not None:
            return [f"{feature} {level} in {share:.0%}" for share in means]
        phrases = [self._phrase(position, at) for position in group]
        return (
            phrases if len(set(phrases)) == len(group) else [f"{feature} around {value}" for value in _rounded(means)]
        )

    def _by_spread(self, group: list[int]) -> list[str] | None:
        """Tells apart two clusters that share a middle, as rings and shells do."""
        sample, centres = self.model.sample, self.model.predictor.centres_by_id
        members = [sample.prepared[sample.labels == self.model.cluster_ids[position]] for position in group]
        radii = [lengths(rows - centres[at]).sum() / max(len(rows), 1) for at, rows in zip(group, members, strict=True)]
        if len(group) != 2 or max(radii) <= (1 + NOTABLE) * min(radii) + np.linalg.norm(np.subtract(*centres[group])):
            return None
        return ["widely spread" if radius == max(radii) else "close together" for radius in radii]

    def differences(self, group: list[int]) -> Iterator[tuple[int | None, list[str]]]:
        """Yields ways to tell alike clusters apart, best first: a column if it is about one, and a phrase for each."""
        if phrases := self._by_spread(group):
            yield None, phrases
        spans = np.ptp(self.effects[group], axis=0)
        widest = [at for at in np.argsort(-spans, kind="stable").tolist() if spans[at] > 0]
        for at in self.without_repeats(widest, MOST_FACTS):
            yield at, self._contrast(group, at)
        yield None, [f"group {self.model.cluster_ids[position]}" for position in group]


def _alike(names: Sequence[dict[object, str]], among: Sequence[int]) -> list[list[int]]:
    groups: dict[frozenset[str], list[int]] = defaultdict(list)
    for position in among:
        groups[frozenset(names[position].values())].append(position)
    return [group for words, group in groups.items() if len(group) > 1 or not words]


def describe_clusters(facts: Facts) -> list[str]:
    """Returns a description of each cluster, by rising id. No two are equal."""
    model, everyone = facts.model, range(len(facts.model.sizes))
    names: list[dict[object, str]] = [{} for _ in everyone]
    coordinates = coordinates_of(model)
    if coordinates:
        for name, place in zip(names, describe_places(model, coordinates), strict=True):
            name["place"] = place
    elif len(names) == 1 and model.sizes[0] == model.n_rows:
        return ["all rows"]
    for position in everyone:
        names[position].update(facts.phrases(position, left_out=coordinates or ()).items())

    for group in _alike(names, everyone):
        for column, phrases in facts.differences(group):
            unsettled = {position for still in _alike(names, group) for position in still}
            for position, phrase in zip(group, phrases, strict=True):
                if position in unsettled:
                    topic = phrase if column is None else _same_topic(facts, names[position], column)
                    names[position][topic] = phrase
    return [", ".join(name.values()) for name in names]


def _same_topic(facts: Facts, name: dict[object, str], column: int) -> int:
    """The column of the name's phrase that a new phrase on this column would repeat, or else this one."""
    said = (at for at in name if isinstance(at, int))
    return next((at for at in said if len(facts.without_repeats([at, column], 2)) == 1), column)

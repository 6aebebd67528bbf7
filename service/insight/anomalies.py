"""How strange a row is, beside the training rows of its own cluster."""

import numpy as np

from service.core.arrays import Doubles, Floats, Indices, Labels
from service.core.neighbours import Neighbours
from service.core.run import Run
from service.insight.model import Model

# Thresholds are stored for these shares of rows beyond them.
TAILS = np.geomspace(1e-6, 0.5, 40)
# A cluster has a threshold of its own if this many of its rows lie beyond it. Else it borrows the shape of all.
OWN_TAIL_ROWS = 5


def _tree(model: Model) -> Neighbours:
    if "tree" not in model.derived:
        model.derived["tree"] = Neighbours(model.sample.prepared, model.rule.metric == "manhattan")
    tree: Neighbours = model.derived["tree"]
    return tree


def strangeness(
    model: Model, prepared: Floats, labels: Labels, distances: Doubles, run: Run
) -> tuple[Indices, Doubles]:
    """Each row's group and distance. Shapes that are not compact are one group, measured to the nearest kept row."""
    if model.rule.prototypes is None:
        return model.cluster_ids.searchsorted(labels), distances
    return np.zeros(len(labels), np.intp), _tree(model).nearest(prepared, 1, run)[1][:, 0]


def usual_strangeness(model: Model) -> tuple[Indices, Doubles]:
    """The same for the training rows, each as if it had been left out of the fit, as a fresh row was."""
    seen = model.training()
    if model.rule.prototypes is not None:
        to_others = _tree(model).nearest(model.sample.prepared, 2, Run())[1][:, 1]
        return np.zeros(len(to_others), np.intp), np.nan_to_num(to_others, posinf=0)
    labels, distances = seen.labels, seen.distances
    if not model.follows_rule:
        labels, distances = model.rule.apply(model.sample.prepared, Run())
    groups = model.cluster_ids.searchsorted(labels[labels >= 0])
    # A row pulls a mean towards itself; a fresh row also meets the mean's own error.
    is_pulled = (model.sizes > 1) & (model.algorithm != "kmedoids")
    pull = np.where(is_pulled, model.sizes / np.maximum(model.sizes - 1, 1), 1)
    return groups, distances[labels >= 0] * pull[groups] ** (2 if model.rule.metric == "cosine" else 1)


def _tail_quantiles(values: Doubles) -> Doubles:
    """What a fresh value exceeds with each chance in TAILS; past the largest value, by an exponential tail."""
    ordered, n = np.sort(values), len(values)
    top = ordered[-max(2, n // 20) :]
    beyond = (top - top[0]).mean() * np.maximum(0, -np.log(TAILS * (n + 1)))
    quantiles: Doubles = np.interp((1 - TAILS) * (n + 1), np.arange(1, n + 1), ordered) + beyond
    return quantiles


def thresholds(model: Model) -> Doubles:
    """(groups, TAILS)"""
    if model.thresholds is not None:
        return model.thresholds
    groups, distances = usual_strangeness(model)
    count = len(model.sizes) if model.rule.prototypes is None else 1
    parts = np.split(distances[np.argsort(groups, kind="stable")], np.cumsum(np.bincount(groups, minlength=count))[:-1])
    # Identical rows have no spread to measure against; then any real distance is strange.
    overall = float(distances.mean()) or 1e-9 * float(np.abs(model.rule.centres_by_id).max(initial=0)) or 1e-300
    sizes, sums = np.bincount(groups, minlength=count), np.bincount(groups, distances, count)
    has_scale = (sizes > 2) & (sums > 0)
    scales = np.where(has_scale, sums / np.maximum(sizes, 1), overall)
    # A fresh row has no part in its cluster's scale, so each training row is measured against the others.
    others = (sums[groups] - distances) / np.maximum(sizes[groups] - 1, 1)
    others = np.where(has_scale[groups], np.maximum(others, scales[groups] / 2), overall)
    pooled = np.maximum(_tail_quantiles(distances / others), 1e-3)
    table = scales[:, None] * pooled
    for group, part in enumerate(parts):
        if (own := len(part) * TAILS >= OWN_TAIL_ROWS).any():
            table[group, own] = np.maximum(_tail_quantiles(part), 1e-3 * scales[group])[own]
    return np.maximum.accumulate(table[:, ::-1], axis=1)[:, ::-1] * (1 + 1e-6)  # clear of a stored distance's rounding


def thresholds_at(model: Model, contamination: float) -> Doubles:
    """The last one asked for is remembered, since callers seldom change it."""
    known: tuple[float, Doubles] | None = model.derived.get("cutoffs")
    if known is None or known[0] != contamination:
        if "thresholds" not in model.derived:
            model.derived["thresholds"] = thresholds(model)
        cutoffs = [np.interp(np.log(contamination), np.log(TAILS), row) for row in model.derived["thresholds"]]
        known = model.derived["cutoffs"] = contamination, np.array(cutoffs)
    return known[1]


def anomaly_scores(
    model: Model, prepared: Floats, labels: Labels, distances: Doubles, contamination: float, run: Run
) -> Doubles:
    """A row's strangeness over its threshold: above 1 it is an anomaly."""
    groups, strange = strangeness(model, prepared, labels, distances, run)
    return strange / thresholds_at(model, contamination).take(groups)

"""Why a row is in its cluster and not in the next best."""

import numpy as np
from typing_extensions import TypedDict

from clusterd.core.arrays import Floats, Labels
from clusterd.core.run import Run
from clusterd.errors import not_applicable
from clusterd.model.model import Model


class Explanation(TypedDict):
    """`margin` is how much more the runner-up costs: in squared distance, or for cosine and manhattan in distance.

    `contributions` add up to it. A positive one speaks for the row's own cluster.
    """

    runner_up: int
    margin: float
    contributions: dict[str, float]


def explain(model: Model, prepared: Floats, labels: Labels, run: Run) -> list[Explanation]:
    rule, ids = model.rule, model.cluster_ids
    if rule.prototypes is not None:
        raise not_applicable(
            "explanations", f"{model.algorithm} labels a row by its neighbours, not by a margin between centres"
        )
    if len(ids) < 2:
        raise not_applicable("explanations", "it has one cluster")
    if rule.metric == "haversine":
        raise not_applicable("explanations", "km on a sphere do not split into latitude and longitude")
    own = ids.searchsorted(labels)
    distances = rule.all_distances(prepared, run)
    distances[np.arange(len(own)), own] = np.inf
    rival = distances.argmin(axis=1)
    ours, theirs = (np.abs(prepared - rule.centres_by_id[which]) for which in (own, rival))
    parts = theirs - ours
    if rule.metric != "manhattan":
        parts *= (theirs + ours) / (2 if rule.metric == "cosine" else 1)
    names = model.preparation.names
    return [
        Explanation(runner_up=runner_up, margin=sum(row), contributions=dict(zip(names, row, strict=True)))
        for runner_up, row in zip(ids[rival].tolist(), model.preparation.by_feature(parts).tolist(), strict=True)
    ]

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
    predictor, ids = model.predictor, model.cluster_ids
    if predictor.prototypes is not None:
        raise not_applicable(
            "explanations", f"{model.algorithm} labels a row by its neighbours, not by a margin between centres"
        )
    if len(ids) < 2:
        raise not_applicable("explanations", "it has one cluster")
    if predictor.metric == "haversine":
        raise not_applicable("explanations", "km on a sphere do not split into latitude and longitude")
    own = ids.searchsorted(labels)
    distances = predictor.all_distances(prepared, run)
    distances[np.arange(len(own)), own] = np.inf
    rival = distances.argmin(axis=1)
    ours, theirs = (np.abs(prepared - predictor.centres_by_id[which]) for which in (own, rival))
    parts = theirs - ours
    if predictor.metric != "manhattan":
        parts *= (theirs + ours) / (2 if predictor.metric == "cosine" else 1)
    names = model.preprocessor.names
    return [
        Explanation(runner_up=runner_up, margin=sum(row), contributions=dict(zip(names, row, strict=True)))
        for runner_up, row in zip(ids[rival].tolist(), model.preprocessor.by_feature(parts).tolist(), strict=True)
    ]

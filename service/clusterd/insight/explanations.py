"""Why a row is in its cluster and not in the next best."""

from typing_extensions import TypedDict

from clusterd.core.arrays import Doubles, Floats, Labels
from clusterd.core.run import Run
from clusterd.model.model import Model
from clusterd.preprocess.encoding import Encoded


class Explanation(TypedDict):
    """`margin` is how much more the runner-up costs: in squared distance, or for cosine and manhattan in distance.

    `contributions` add up to it. A positive one speaks for the row's own cluster.
    """

    runner_up: int
    margin: float
    contributions: dict[str, float]


def all_distances(model: Model, encoded: Encoded, prepared: Floats, run: Run) -> Doubles:
    """Returns the distance from each row to each centre, by rising id, over the cells that the row has."""
    distances = model.predictor.all_distances(prepared, run)
    if gaps := model.preprocessor.gaps(encoded.filled):
        for places, rows, predictor in gaps.by_pattern(prepared, model.predictor):
            distances[places] = predictor.all_distances(rows, run)
    return distances


def explain(model: Model, encoded: Encoded, prepared: Floats, labels: Labels, run: Run) -> list[Explanation]:
    """Returns each row's runner-up, with its margin split by feature. A missing cell has no part in it."""
    runners_up, parts = model.predictor.margins(prepared, labels, run)
    if gaps := model.preprocessor.gaps(encoded.filled):
        for places, rows, predictor in gaps.by_pattern(prepared, model.predictor):
            runners_up[places], parts[places] = predictor.margins(rows, labels[places], run)

    names = model.preprocessor.names
    return [
        Explanation(runner_up=runner_up, margin=sum(row), contributions=dict(zip(names, row, strict=True)))
        for runner_up, row in zip(runners_up.tolist(), model.preprocessor.by_feature(parts).tolist(), strict=True)
    ]

"""Why a row is in its cluster and not in the next best."""

from typing_extensions import TypedDict

from clusterd.core.arrays import Floats, Labels
from clusterd.core.run import Run
from clusterd.model.model import Model


class Explanation(TypedDict):
    """`margin` is how much more the runner-up costs: in squared distance, or for cosine and manhattan in distance.

    `contributions` add up to it. A positive one speaks for the row's own cluster.
    """

    runner_up: int
    margin: float
    contributions: dict[str, float]


def explain(model: Model, prepared: Floats, labels: Labels, run: Run) -> list[Explanation]:
    """Returns each row's runner-up, with its margin split by feature."""
    runners_up, parts = model.predictor.margins(prepared, labels, run)
    names = model.preprocessor.names
    return [
        Explanation(runner_up=runner_up, margin=sum(row), contributions=dict(zip(names, row, strict=True)))
        for runner_up, row in zip(runners_up.tolist(), model.preprocessor.by_feature(parts).tolist(), strict=True)
    ]

"""A short rule for a cluster: a few conditions on the caller's own columns, chosen greedily for their F1 score."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from typing_extensions import TypedDict

from clusterd.core.arrays import Doubles, Floats, Mask

MOST_CONDITIONS = 3
# A further condition must raise F1 by this much to earn its place.
WORTHWHILE = 0.02


class Condition(TypedDict):
    feature: str
    operator: Literal["<=", ">", "==", "!="]
    value: float | str


class ClusterRule(TypedDict):
    """Of the rows that meet all conditions, `precision` are in the cluster; of its rows, `recall` meet them."""

    text: str
    conditions: list[Condition]
    precision: float
    recall: float


class EncodedColumn(NamedTuple):
    """An encoded column: a number, or one level of a category."""

    feature: str
    level: str | None
    values: Floats
    rungs: Sequence[str] = ()  # of a worded scale: the words for 1, 2 and so on


def _round_between(low: float, high: float) -> float:
    """The number of fewest digits that is at least `low` and below `high`."""
    middle = low / 2 + high / 2
    return next((cut for digits in range(17) if low <= (cut := float(f"{middle:.{digits}e}")) < high), low)


def _best_condition(
    column: EncodedColumn, inside: Mask, allowed: Mask, weights: Doubles
) -> tuple[float, Condition, Mask] | None:
    order = np.flatnonzero(allowed)[np.argsort(column.values[allowed], kind="stable")]
    values = column.values[order]
    cuts = np.flatnonzero(np.diff(values))
    if not len(cuts):
        return None
    hits = np.cumsum(weights[order] * inside[order])
    picked = np.cumsum(weights[order])
    size = weights @ inside
    scores = 2 * np.array(
        [hits[cuts] / (picked[cuts] + size), (hits[-1] - hits[cuts]) / (picked[-1] - picked[cuts] + size)]
    )
    above, at = np.unravel_index(scores.argmax(), scores.shape)
    cut = _round_between(float(values[cuts[at]]), float(values[cuts[at] + 1]))
    if column.level is None:
        value = column.rungs[int(cut) - 1] if column.rungs else cut
        condition = Condition(feature=column.feature, operator=">" if above else "<=", value=value)
    else:
        condition = Condition(feature=column.feature, operator="==" if above else "!=", value=column.level)
    return float(scores.max()), condition, allowed & ((column.values > np.float64(cut)) == above)


def _spelled(condition: Condition) -> str:
    value = condition["value"]
    if isinstance(value, str):
        relation = {"==": "is", "!=": "is not", ">": "is above", "<=": "is at most"}[condition["operator"]]
        return f"{condition['feature']} {relation} {value}"
    return f"{condition['feature']} {condition['operator']} {value:.15g}"


def find_rule(columns: Sequence[EncodedColumn], inside: Mask, weights: Doubles) -> ClusterRule:
    """Returns the conditions on these columns that best pick out the rows `inside` a cluster."""
    allowed, score = np.ones(len(inside), bool), 0.0
    conditions: dict[tuple[str, str, str | None], Condition] = {}
    for _ in range(0 if inside.all() else MOST_CONDITIONS):
        found = filter(None, (_best_condition(column, inside, allowed, weights) for column in columns))
        best = max(found, key=lambda option: option[0], default=None)
        if best is None or best[0] <= score * (1 + WORTHWHILE):
            break
        score, condition, allowed = best
        # A tighter bound on the same side replaces the looser.
        level = str(condition["value"]) if condition["operator"] in ("==", "!=") else None
        conditions[condition["feature"], condition["operator"], level] = condition

    hits = float(weights @ (inside & allowed))
    return ClusterRule(
        text=" and ".join(map(_spelled, conditions.values())) or "all rows",
        conditions=list(conditions.values()),
        precision=hits / float(weights @ allowed),
        recall=hits / float(weights @ inside),
    )

"""Checks that k clusters can be had from some rows."""

from clusterd.core.arrays import Points
from clusterd.core.duplicates import count_distinct
from clusterd.core.metrics.distances import Metric
from clusterd.errors import InvalidInputError


def require_rows(n: int, k: int, option: str) -> None:
    """Refuses a k above the number of rows. `option` is the one that asked for it."""
    if k > n:
        raise InvalidInputError(
            "k_exceeds_rows", f"{option}={k} exceeds the number of rows, {n}. Lower {option} or send more rows."
        )


def require_distinct(points: Points, k: int, metric: Metric, option: str = "k") -> None:
    """Refuses a k above the number of distinct rows that have weight."""
    require_rows(points.n, k, option)
    active = points.positive()
    if (distinct := count_distinct(active.rows, k)) < k:
        kind = "distinct directions" if metric == "cosine" else "distinct rows"
        kind += "" if active is points else " of positive weight"
        raise InvalidInputError(
            "too_few_distinct_rows",
            f"There are fewer {kind} than {option}: {distinct}, for {option}={k}. Lower {option}.",
        )


def feasible_ks(n: int, min_size: int | None, max_size: int | None, wanted: range) -> range:
    """Returns the wanted values of k at which n rows can meet the size limits, or refuses if there is none."""
    fewest, most = -(-n // (max_size or n)), n // (min_size or 1)
    if not (ks := range(max(fewest, wanted.start), min(most + 1, wanted.stop))):
        count = wanted.start if len(wanted) == 1 else "these"
        sizes = f"{n} rows cannot form {count} clusters of {min_size or 1} to {max_size or n} rows each"
        remedy = f"Those sizes allow k from {fewest} to {most}." if fewest <= most else "No k allows those sizes."
        raise InvalidInputError("infeasible_sizes", f"The size limits are infeasible: {sizes}. {remedy}")
    return ks

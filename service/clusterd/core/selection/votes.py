"""The k that each of the usual criteria would choose by itself."""

from collections.abc import Callable, Sequence

import numpy as np

from clusterd.core.selection.evidence import Evidence

# Standard errors that chance does not reach over a sweep of k.
BEYOND_CHANCE = 3.0
# A skewed or rotated box of noise differs from the reference by less than this in log inertia.
SMALLEST_GAP = 0.08


def beats_noise(row: Evidence) -> bool:
    """Tells whether a cut's gap is wider than one featureless cloud could have."""
    return row.gap > max(SMALLEST_GAP, BEYOND_CHANCE * row.gap_error)


def _elbow(rows: Sequence[Evidence], allowed: range) -> int | None:
    """Returns where log inertia lies farthest below the straight line from k=1 to the last k."""
    # Inertia 0, where each distinct row has its own centre, counts as a tenth of the lowest real one.
    floor = min((row.inertia for row in rows if row.inertia > 0), default=1) / 10
    ks, logs = [row.k for row in rows], np.log([max(row.inertia, floor) for row in rows])
    depths = np.interp(ks, [ks[0], ks[-1]], [logs[0], logs[-1]]) - logs
    depth, k = max((depth, k) for k, depth in zip(ks, depths, strict=True) if k in allowed)
    return k if depth > 0 else None


def _gap(rows: Sequence[Evidence]) -> int | None:
    """Returns the least k within one error of the widest gap, unless noise could have that gap."""
    widest = max(rows, key=lambda row: row.gap)
    if not beats_noise(widest):
        return None
    return min(row.k for row in rows if row.gap >= widest.gap - widest.gap_error)


def by_method(rows: Sequence[Evidence], allowed: range) -> dict[str, int | None]:
    """Returns each criterion's choice within `allowed`. `rows` rise in k from 1."""
    within = [row for row in rows if row.k in allowed]

    def best(score: Callable[[Evidence], float | None], sign: int = 1) -> int | None:
        scored = [(sign * value, -row.k) for row in within if (value := score(row)) is not None]
        return -max(scored)[1] if scored else None

    steadiest = max(row.stability or 0 for row in within)
    steady = [row.k for row in within if row.stability and row.stability >= steadiest - 0.01]
    return {
        "elbow": _elbow([row for row in rows if row.k <= allowed[-1]], allowed),
        "silhouette": best(lambda row: row.silhouette),
        "calinski_harabasz": best(lambda row: row.calinski_harabasz),
        "davies_bouldin": best(lambda row: row.davies_bouldin, -1),
        "gap": _gap(within),
        "stability": max(steady, default=None),
    }

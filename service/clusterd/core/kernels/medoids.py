"""FasterPAM (Schubert and Rousseeuw 2021): one pass over the rows prices a candidate against every medoid."""

import numpy as np

from clusterd.core.arrays import Doubles, Indices
from clusterd.core.kernels.compiler import helper, kernel


@helper
def _rank(
    table: Doubles, weights: Doubles, medoids: Indices, changed: int, ranks: Indices, gaps: Doubles, losses: Doubles
) -> None:
    """Updates each row's two nearest medoids after one has changed (or all, if -1), and what losing each costs."""
    for m in range(len(medoids)):
        losses[m] = 0.0
    for i in range(table.shape[1]):
        afresh = changed < 0 or ranks[0, i] == changed or ranks[1, i] == changed
        if afresh:
            gaps[0, i] = gaps[1, i] = np.inf
        for m in range(0 if afresh else changed, len(medoids) if afresh else changed + 1):
            distance = table[medoids[m], i]
            if distance < gaps[0, i]:
                ranks[1, i], gaps[1, i], ranks[0, i], gaps[0, i] = ranks[0, i], gaps[0, i], m, distance
            elif distance < gaps[1, i]:
                ranks[1, i], gaps[1, i] = m, distance
        losses[ranks[0, i]] += weights[i] * (gaps[1, i] - gaps[0, i])


@helper
def _best_swap(
    distances: Doubles, weights: Doubles, ranks: Indices, gaps: Doubles, losses: Doubles, changes: Doubles
) -> tuple[int, float]:
    """The medoid that a candidate at these distances had best replace, and the change in cost."""
    shared, best = 0.0, 0
    for m in range(len(losses)):
        changes[m] = losses[m]
    for i in range(len(distances)):
        if distances[i] < gaps[1, i]:
            shared += weights[i] * min(distances[i] - gaps[0, i], 0.0)
            changes[ranks[0, i]] += weights[i] * (max(distances[i], gaps[0, i]) - gaps[1, i])
    for m in range(len(losses)):
        best = m if changes[m] < changes[best] else best
    return best, changes[best] + shared


@kernel
def swap_medoids(table: Doubles, weights: Doubles, medoids: Indices, most_passes: int) -> tuple[int, bool]:
    """Improves at least two `medoids`, which index the candidates of `table` (candidates, rows).

    Returns the passes made, and whether they ended because no swap helps.
    """
    (count, n), k = table.shape, len(medoids)
    ranks, gaps, losses, changes = np.zeros((2, n), np.intp), np.empty((2, n)), np.empty(k), np.empty(k)
    _rank(table, weights, medoids, -1, ranks, gaps, losses)
    idle = 0
    for step in range(most_passes * count):
        leaver, change = _best_swap(table[step % count], weights, ranks, gaps, losses, changes)
        idle += 1
        if change < -1e-12 * losses[leaver]:
            medoids[leaver], idle = step % count, 0
            _rank(table, weights, medoids, leaver, ranks, gaps, losses)
        if idle == count:
            return step // count + 1, True
    return most_passes, False

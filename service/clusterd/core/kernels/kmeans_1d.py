"""Optimal k-means on a line, by dynamic programming over sorted values (Wu 1991; Grønlund et al. 2017).

Prefix sums of squares would cancel on far-apart groups, so runs of values are merged by their moments
(weight, mean, inertia), which a segment tree holds.
"""

import numpy as np

from clusterd.core.arrays import Doubles, Indices, Labels
from clusterd.core.kernels.compiler import helper, inline, kernel

RunMoments = tuple[float, float, float]


@inline
def _merge(run: RunMoments, tree: Doubles, node: int) -> RunMoments:
    weight, mean, inertia = run
    total, gap = weight + tree[node, 0], tree[node, 1] - mean
    share = tree[node, 0] / total
    return total, mean + gap * share, inertia + tree[node, 2] + gap * gap * share * weight


@inline
def _moments(tree: Doubles, start: int, last: int) -> RunMoments:
    """Of the values start..last."""
    low, high = start + len(tree) // 2, last + len(tree) // 2
    run = tree[high, 0], tree[high, 1], tree[high, 2]
    while low < high:
        if low & 1:
            run = _merge(run, tree, low)
        if high & 1:
            run = _merge(run, tree, high - 1)
        low, high = (low + 1) // 2, high // 2
    return run


@helper
def _add_cluster(tree: Doubles, before: Doubles, after: Doubles, starts: Labels, c: int, floor: Labels) -> None:
    """For each last value, the best start of cluster c. It never falls as the last value or c rises."""
    n = len(before)
    step = 1
    while 2 * step <= n - c:
        step *= 2
    while step:
        for last in range(c + step - 1, n, 2 * step):
            low = max(starts[last - step] if last - step >= c else c, floor[last])
            high = max(low, min(last, starts[last + step] if last + step < n else last))
            weight, mean, inertia = _moments(tree, high, last)
            best, lowest = high, before[high - 1] + inertia
            offsets = 0.0
            for start in range(high - 1, low - 1, -1):
                more, offset = tree[n + start, 0], tree[n + start, 1] - mean
                weight, offsets = weight + more, offsets + more * offset
                inertia += more * offset * offset + tree[n + start, 2]
                cost = before[start - 1] + (inertia - offsets * offsets / weight)
                if cost < lowest:
                    best, lowest = start, cost
            after[last], starts[last] = lowest, best
        step //= 2


@kernel
def best_cuts(runs: Doubles, cuts: Indices) -> None:
    """Fills `cuts` (k,) with each cluster's first run. `runs` (n, 3) holds moments, by rising mean."""
    n, k = len(runs), len(cuts)
    tree = np.concatenate((runs, runs))
    for node in range(n - 1, 0, -1):
        tree[node, 0], tree[node, 1], tree[node, 2] = _merge(
            (tree[2 * node, 0], tree[2 * node, 1], tree[2 * node, 2]), tree, 2 * node + 1
        )
    costs, starts = np.empty((2, n)), np.zeros((k, n), np.int32)
    run = runs[0, 0], runs[0, 1], runs[0, 2]
    for last in range(n):
        run = _merge(run, tree, n + last) if last else run
        costs[0, last] = run[2]
    for c in range(1, k):
        _add_cluster(tree, costs[(c - 1) % 2], costs[c % 2], starts[c], c, starts[c - 1])
    end = n
    for c in range(k - 1, -1, -1):
        cuts[c] = end = starts[c, end - 1]

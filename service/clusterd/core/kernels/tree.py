"""A k-d tree without pointers, and searches for nearest rows, dense rows and connected rows.

Rows stand in tree order. Node 1 is the root, node i has children 2i and 2i + 1, and the leaves share the rows
out evenly. Lengths are "reduced": a sum of squared differences, or for Manhattan of absolute ones.
"""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Indices
from clusterd.core.kernels.compiler import helper, inline, kernel, reduction

DEPTH = 64


class KDTree(NamedTuple):
    rows: Doubles
    spans: Indices  # (nodes, 2): each node's first row, and the one after its last
    lows: Doubles  # (nodes, d): its box
    highs: Doubles
    manhattan: bool


@reduction
def reduced(x: Doubles, y: Doubles, manhattan: bool) -> float:
    """Returns the Manhattan distance, or the squared Euclidean one."""
    total = 0.0
    for j in range(len(x)):
        gap = abs(x[j] - y[j])
        total += gap if manhattan else gap * gap
    return total


@reduction
def to_box(x: Doubles, tree: KDTree, node: int) -> float:
    """Returns the reduced distance from a row to a node's bounding box."""
    total = 0.0
    for j in range(len(x)):
        gap = max(tree.lows[node, j] - x[j], x[j] - tree.highs[node, j], 0.0)
        total += gap if tree.manhattan else gap * gap
    return total * (1 - 1e-12)  # never above a row's own sum, whatever their order of adding


@helper
def _split(rows: Doubles, order: Indices, low: int, high: int, middle: int, axis: int) -> None:
    """Hoare's selection: reorders order[low..high] so that the one at `middle` has its sorted place."""
    state = 1
    while low < high:
        state = (state * 48271) % 2147483647  # a fixed pivot rule would be quadratic on some ordinary orders
        pivot, i, j = rows[order[low + state % (high - low + 1)], axis], low, high
        while i <= j:
            while rows[order[i], axis] < pivot:
                i += 1
            while rows[order[j], axis] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        low, high = (low, j) if middle <= j else (i, high) if middle >= i else (middle, middle)


@kernel
def split_nodes(rows: Doubles, order: Indices, children: Indices) -> None:
    """Splits nodes at their medians, along the axis on which some of their rows spread most.

    `children` holds the spans of each one's two children in turn.
    """
    for left in range(0, len(children), 2):
        first, middle, end = children[left, 0], children[left, 1], children[left + 1, 1]
        axis, widest = 0, -1.0
        for j in range(rows.shape[1]):
            low = high = rows[order[first], j]
            for at in range(first, end, (end - first) // 16 + 1):
                low, high = min(low, rows[order[at], j]), max(high, rows[order[at], j])
            if high - low > widest:
                axis, widest = j, high - low
        _split(rows, order, first, end - 1, middle, axis)


@inline
def push_children(x: Doubles, tree: KDTree, node: int, stack: Indices, depth: int) -> int:
    """Stacks the child that is nearer to x on top of the other. Returns the depth."""
    nearer = 2 * node + (to_box(x, tree, 2 * node + 1) < to_box(x, tree, 2 * node))
    stack[depth], stack[depth + 1] = nearer ^ 1, nearer
    return depth + 2


@helper
def _neighbours(x: Doubles, tree: KDTree, found: Indices, lengths: Doubles, stack: Indices) -> None:
    leaves, depth, last = len(tree.spans) // 2, 1, len(found) - 1
    stack[0] = 1
    while depth:
        depth -= 1
        node = stack[depth]
        if not to_box(x, tree, node) < lengths[last]:
            continue
        if node < leaves:
            depth = push_children(x, tree, node, stack, depth)
            continue
        for i in range(tree.spans[node, 0], tree.spans[node, 1]):
            length, at = reduced(x, tree.rows[i], tree.manhattan), last
            if length < lengths[last]:
                while at and lengths[at - 1] > length:
                    lengths[at], found[at] = lengths[at - 1], found[at - 1]
                    at -= 1
                lengths[at], found[at] = length, i


@kernel
def find_neighbours(queries: Doubles, tree: KDTree, found: Indices, lengths: Doubles) -> None:
    """Finds each query's nearest rows, nearest first. `lengths` come in holding how far to look."""
    stack = np.empty(DEPTH, np.intp)
    for q in range(len(queries)):
        _neighbours(queries[q], tree, found[q], lengths[q], stack)


@inline
def push_path(tree: KDTree, leaf: int, stack: Indices, earlier_only: bool) -> int:
    """Stacks a leaf on top of the siblings of its ancestors, so that a search starts nearby. Returns the depth."""
    depth, shift = 0, 0
    while leaf >> (shift + 1):
        shift += 1
    for up in range(shift - 1, -1, -1):
        stack[depth] = (leaf >> up) ^ 1
        depth += (leaf >> up) & 1 if earlier_only else 1
    stack[depth] = leaf
    return depth + 1


@helper
def _weight_within(
    tree: KDTree, weights: Doubles, i: int, leaf: int, reach: float, enough: float, stack: Indices
) -> float:
    x, total, depth = tree.rows[i], 0.0, push_path(tree, leaf, stack, False)
    while depth and total < enough:
        depth -= 1
        node = stack[depth]
        if to_box(x, tree, node) > reach:
            continue
        if node < len(tree.spans) // 2:
            stack[depth], stack[depth + 1] = 2 * node, 2 * node + 1
            depth += 2
            continue
        for j in range(tree.spans[node, 0], tree.spans[node, 1]):
            total += weights[j] * (reduced(x, tree.rows[j], tree.manhattan) <= reach)
    return total


@kernel
def weigh_neighbourhoods(
    tree: KDTree, weights: Doubles, first_leaf: int, end_leaf: int, reach: float, enough: float, totals: Doubles
) -> None:
    """Sums the weight within reach of each row of some leaves, itself included, until it is `enough`."""
    stack = np.empty(DEPTH, np.intp)
    for leaf in range(first_leaf, end_leaf):
        for i in range(tree.spans[leaf, 0], tree.spans[leaf, 1]):
            totals[i] = _weight_within(tree, weights, i, leaf, reach, enough, stack)


@inline
def _root(parents: Indices, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i


@helper
def _link_earlier(
    tree: KDTree, i: int, reach: float, parents: Indices, whole: Indices, stack: Indices, depth: int
) -> None:
    """`whole` marks nodes known to lie in one group. Skipping those of row i's group keeps this linear."""
    x, spans = tree.rows[i], tree.spans
    while depth:
        depth -= 1
        node = stack[depth]
        first, end = spans[node, 0], spans[node, 1]
        if to_box(x, tree, node) > reach or (whole[node] and _root(parents, first) == _root(parents, i)):
            continue
        if node < len(spans) // 2:
            whole[node] = whole[2 * node] and whole[2 * node + 1] and _root(parents, first) == _root(parents, end - 1)
            stack[depth], stack[depth + 1] = 2 * node, 2 * node + 1
            depth += 2
            continue
        is_whole = end <= i
        for j in range(first, min(end, i)):
            theirs, ours = _root(parents, j), _root(parents, i)
            if theirs != ours and reduced(x, tree.rows[j], tree.manhattan) <= reach:
                parents[max(theirs, ours)] = min(theirs, ours)
            is_whole &= _root(parents, j) == _root(parents, first)
        whole[node] = is_whole


@kernel
def link_half(tree: KDTree, half: int, reach: float, parents: Indices, whole: Indices) -> None:
    """Joins the rows under node 2 or 3 that are within reach of each other. It writes nothing of the other half's."""
    stack, count = np.empty(DEPTH, np.intp), len(tree.spans) // 4
    others = half - 2  # the path of a leaf of the second half starts with the first
    for leaf in range(half * count, (half + 1) * count):
        for i in range(tree.spans[leaf, 0], tree.spans[leaf, 1]):
            _link_earlier(tree, i, reach, parents, whole, stack[others:], push_path(tree, leaf, stack, True) - others)


@kernel
def link_across(tree: KDTree, reach: float, parents: Indices, whole: Indices) -> None:
    """Joins the second half's rows to the first's, and leaves each row's root in `parents`."""
    stack = np.empty(DEPTH, np.intp)
    for i in range(tree.spans[3, 0], tree.spans[3, 1]):
        stack[0] = 2
        _link_earlier(tree, i, reach, parents, whole, stack, 1)
    for i in range(len(parents)):
        parents[i] = _root(parents, i)


@kernel
def fill_manhattan_table(rows: Doubles, others: Doubles, table: Doubles) -> None:
    """Writes the Manhattan distance from each row to each of the others."""
    for i in range(len(rows)):
        for c in range(len(others)):
            table[i, c] = reduced(rows[i], others[c], True)

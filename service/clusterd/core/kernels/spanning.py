"""One round of Borůvka's algorithm on a k-d tree: each part's shortest edge to another part.

An edge is as long as the largest of its ends' distance and their two core distances, all reduced.
"""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Indices
from clusterd.core.kernels.compiler import helper, kernel
from clusterd.core.kernels.tree import DEPTH, KDTree, push_children, push_path, reduced, to_box


class Forest(NamedTuple):
    cores: Doubles
    parts: Indices  # each row's
    floors: Doubles  # no edge from a row to another part is shorter; this holds as parts merge
    node_cores: Doubles  # the least below each node
    node_parts: Indices  # the part that holds all of a node, or -1


@helper
def _shortest_from(tree: KDTree, forest: Forest, i: int, leaf: int, bound: float, stack: Indices) -> tuple[int, float]:
    """Row i's shortest edge out of its part, if that is below the bound; else -1 and the bound."""
    x, part, end, depth = tree.rows[i], forest.parts[i], -1, push_path(tree, leaf, stack, False)
    while depth and bound > forest.floors[i]:
        depth -= 1
        node = stack[depth]
        if forest.node_parts[node] == part or forest.node_cores[node] >= bound or to_box(x, tree, node) >= bound:
            continue
        if node < len(tree.spans) // 2:
            depth = push_children(x, tree, node, stack, depth)
            continue
        for j in range(tree.spans[node, 0], tree.spans[node, 1]):
            if forest.parts[j] != part and forest.cores[j] < bound:
                length = max(reduced(x, tree.rows[j], tree.manhattan), forest.cores[j], forest.cores[i])
                if length < bound:
                    end, bound = j, length
    return end, bound


@kernel
def shortest_edges(
    tree: KDTree, forest: Forest, first_leaf: int, end_leaf: int, ends: Indices, lengths: Doubles
) -> None:
    """Finds each part's shortest edge outwards from the rows of some leaves.

    `ends` is (parts, 2), and `lengths` come in infinite.
    """
    stack = np.empty(DEPTH, np.intp)
    for leaf in range(first_leaf, end_leaf):
        for i in range(tree.spans[leaf, 0], tree.spans[leaf, 1]):
            part = forest.parts[i]
            if forest.floors[i] < lengths[part]:
                end, forest.floors[i] = _shortest_from(tree, forest, i, leaf, lengths[part], stack)
                if end >= 0:
                    ends[part, 0], ends[part, 1], lengths[part] = i, end, forest.floors[i]


@kernel
def link_edges(ends: Indices, lengths: Doubles, parents: Indices, heights: Doubles, masses: Doubles) -> None:
    """Fills in the nodes above the rows, by Kruskal's algorithm on edges of rising length."""
    tops, node = parents.copy(), (len(parents) + 1) // 2
    for edge in range(len(lengths)):
        a, b = ends[edge, 0], ends[edge, 1]
        while tops[a] != a:
            tops[a] = tops[tops[a]]
            a = tops[a]
        while tops[b] != b:
            tops[b] = tops[tops[b]]
            b = tops[b]
        if a != b:
            parents[a] = parents[b] = tops[a] = tops[b] = node
            heights[node], masses[node] = lengths[edge], masses[a] + masses[b]
            node += 1

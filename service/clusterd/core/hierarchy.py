"""HDBSCAN's clusters from a spanning tree: the hierarchy, condensed, and chosen from by excess of mass or as leaves.

Edges of one length are cut together, as Campello, Moulavi and Sander define it. Cutting them one at a time would
make clusters out of the order in which they happen to stand.
"""

from typing import NamedTuple, Self

import numpy as np

from clusterd.core.arrays import Doubles, Indices, Labels, Mask
from clusterd.core.kernels.spanning import link_edges

# Lengths this close, as a share of either, differ only by the rounding of arithmetic.
TIE = 1e-9


class Dendrogram(NamedTuple):
    """The rows come first, every node stands before its parent, and the last is the root and its own parent."""

    parents: Indices
    heights: Doubles  # the length at which a node forms
    masses: Doubles


def single_linkage(ends: Indices, lengths: Doubles, cores: Doubles, weights: Doubles) -> Dendrogram:
    """Joins rows, each of which forms at its core distance, along edges that connect them all."""
    order, above = np.argsort(lengths), np.zeros(len(cores) - 1)
    tree = Dendrogram(np.arange(2 * len(cores) - 1), np.append(cores, above), np.append(weights, above))
    link_edges(ends.take(order, axis=0), lengths[order], *tree)
    return tree


def _nearest_marked(parents: Indices, is_marked: Mask) -> Indices:
    """Finds each node's nearest marked ancestor, itself included, or else the root."""
    found = np.where(is_marked, np.arange(len(parents)), parents)
    while ((further := found[found]) != found).any():
        found = further
    return found


def _most_stable(parents: Indices, stabilities: Doubles) -> Mask:
    """Marks the clusters that are as stable as the best choice below them, and lie in no other such cluster."""
    above, own, root = parents.tolist(), stabilities.tolist(), len(parents) - 1
    below, wins = [0.0] * len(own), [False] * len(own)
    for cluster in range(root):
        wins[cluster] = own[cluster] >= below[cluster]
        below[above[cluster]] += max(own[cluster], below[cluster])

    is_winner = np.array(wins)
    chosen: Mask = is_winner & (_nearest_marked(parents, is_winner)[parents] == root)
    return chosen


class _Condensed(NamedTuple):
    """A dendrogram without the splits that shed fewer rows than make a cluster. The last cluster is the root."""

    parents: Indices  # each node's nearest ancestor that lasts
    large: Indices  # the nodes that last, and have rows enough
    starts: Mask  # the nodes at which a cluster starts
    clusters: Indices  # each node's
    cluster_parents: Indices

    @classmethod
    def of(cls, tree: Dendrogram, min_cluster_size: int) -> Self:
        # A node that forms and merges at one length never stands alone: its children are its parent's.
        lasts = tree.heights < tree.heights[tree.parents] * (1 - TIE)
        parents = _nearest_marked(tree.parents, lasts)[tree.parents]

        # A cluster starts where a node has two large children or more, and goes on while there is only one.
        large = np.flatnonzero(lasts & (tree.masses >= min_cluster_size))
        starts = np.arange(len(parents)) == len(parents) - 1
        starts[large] = np.bincount(parents[large])[parents[large]] > 1
        clusters = (np.cumsum(starts) - 1)[_nearest_marked(parents, starts)]
        return cls(parents, large, starts, clusters, clusters[parents[starts]])

    def labels(self, chosen: Mask) -> Labels:
        """Labels each row with the chosen cluster that it lies in, or -1."""
        labels = np.where(chosen, np.cumsum(chosen) - 1, -1)[_nearest_marked(self.cluster_parents, chosen)]
        return labels.astype(np.int32)[self.clusters[: len(self.clusters) // 2 + 1]]


def leaf_clusters(tree: Dendrogram, min_cluster_size: int) -> Labels:
    """Labels each row with its cluster among those that split no further, or -1. The root is never a cluster."""
    condensed = _Condensed.of(tree, min_cluster_size)
    return condensed.labels(np.bincount(condensed.cluster_parents) == 0)


def stable_clusters(tree: Dendrogram, min_cluster_size: int) -> tuple[Labels, Indices, Doubles]:
    """Labels each row with its cluster by excess of mass, or -1. The root is never a cluster.

    Also gives the rows of noise that come loose at the very length at which a cluster is born, and those lengths.
    """
    _, heights, masses = tree
    parents, large, starts, clusters, cluster_parents = condensed = _Condensed.of(tree, min_cluster_size)

    densities = 1 / np.maximum(heights / (heights[-1] or 1), 1e-100)
    excess = masses[large] * (densities[large] - densities[parents[large]])
    stabilities = np.zeros(len(cluster_parents))
    np.add.at(stabilities, clusters[large], excess)

    chosen = _most_stable(cluster_parents, stabilities)
    labels = condensed.labels(chosen)

    is_birth = np.zeros(len(heights), bool)
    is_birth[parents[starts][chosen]] = True
    tied = np.flatnonzero((labels < 0) & is_birth[parents[: len(labels)]])
    return labels, tied, heights[parents[tied]]

"""How well two labellings of the same rows agree."""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Indices, Labels


def contingency(first: Labels, second: Labels) -> Indices:
    """Counts the rows that have each pair of labels. Labels count from 0."""
    shape = int(first.max()) + 1, int(second.max()) + 1
    return np.bincount(first.astype(np.intp) * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape)


def adjusted_rand(table: Indices) -> float:
    """Returns the adjusted Rand index of a contingency table: 1 for equal partitions, about 0 for unrelated ones."""

    def pairs(counts: Indices) -> float:
        return float((counts * (counts - 1.0)).sum())

    both, first, second, every = map(pairs, (table, table.sum(1), table.sum(0), table.sum()))
    chance = first * second / every if every else 0.0
    best = (first + second) / 2
    return (both - chance) / (best - chance) if best != chance else 1.0


def normalised_mutual_information(table: Indices) -> float:
    """Returns a contingency table's mutual information over the mean of its two entropies."""

    def entropy(counts: Indices) -> float:
        shares = counts[counts > 0] / counts.sum()
        return float(-(shares * np.log(shares)).sum())

    apart = entropy(table.sum(1)) + entropy(table.sum(0))
    return max(0.0, 2 * (apart - entropy(table)) / apart) if apart else 1.0


def best_pairs(gains: np.typing.NDArray[np.number]) -> tuple[Indices, Indices]:
    """Pairs rows with columns, one to one, for the largest total gain."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and most fits do without

    rows, columns = linear_sum_assignment(gains, maximize=True)
    return rows, columns


class Agreement(NamedTuple):
    """Says how well clusters match known classes.

    Row i of `confusion` is class `order[i]`; the matched classes come first, in their clusters' order.
    """

    order: Indices
    confusion: Indices
    matches: Indices  # for each cluster, its class or -1
    accuracy: float
    ari: float
    nmi: float


def compare(classes: Labels, labels: Labels, k: int) -> Agreement:
    """Matches k clusters to classes, and scores them. Noise, label -1, is a last column that is never right."""
    table = contingency(classes, np.where(labels < 0, k, labels))
    table = np.pad(table, [(0, 0), (0, max(0, k - table.shape[1]))])

    clusters, matched = best_pairs(table[:, :k].T)
    matches = np.full(k, -1)
    matches[clusters] = matched

    order = np.concatenate([matched, np.setdiff1d(np.arange(len(table)), matched)])
    accuracy = float(table[matched, clusters].sum() / len(labels))
    return Agreement(order, table[order], matches, accuracy, adjusted_rand(table), normalised_mutual_information(table))

"""Density clusters of wide rows, such as embeddings, on their graph of nearest neighbours.

Among many features all distances are nearly equal, so HDBSCAN's hierarchy is shallow, and excess of mass picks its
top. Instead:

1. Each row is averaged with its neighbours, which cancels noise and draws groups together.
2. The leaves of HDBSCAN's hierarchy of the averaged rows are the peaks of density.
3. The other rows join the peak that most of their neighbours belong to. A peak and those rows are a basin.
4. Averaging also makes peaks out of chance, so basins merge unless the rows as given thin out between them.
"""

from typing import TYPE_CHECKING

import numpy as np

from clusterd.core.arrays import Doubles, Indices, Labels, Mask, Points, Singles, middle
from clusterd.core.graph import Graph
from clusterd.core.hierarchy import leaf_clusters, single_linkage
from clusterd.core.run import Run
from clusterd.core.valleys import members_of, merge_basins

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FEWEST_NEIGHBOURS, NEIGHBOURS_PER_SAMPLE = 8, 1.5
AVERAGING_ROUNDS, MOST_VOTING_ROUNDS = 5, 30
# A row heeds the neighbours within so many times its core distance, so that a far row or group does not pull at it.
HORIZON = 1.5
# A peak holds this share of the smallest cluster, since most of a basin lies around it.
PEAK_SHARE, FEWEST_PER_PEAK = 1 / 3, 5
# An outlier is farther out than is usual by so many deviations, and at least by this factor.
OUTLIER_DEVIATIONS, OUTLIER_FACTOR = 5, 1.25
MAD_TO_DEVIATION = 1.4826
FARTHEST = 1e15  # in core distances; float32 holds its square


def neighbours_needed(min_samples: int) -> int:
    """Returns how many neighbours the graph must have, each row itself included."""
    return max(FEWEST_NEIGHBOURS, round(NEIGHBOURS_PER_SAMPLE * min_samples))


def _links(graph: Graph, horizons: Doubles) -> "csr_array":
    """Returns (n, n): 1 where either row is a neighbour of the other, and the second is within the first's horizon."""
    from scipy.sparse import csr_array

    n, k = graph.neighbours.shape
    starts, ends, distances = np.repeat(np.arange(n), k), graph.neighbours.ravel(), graph.distances.ravel()
    is_heeded = np.concatenate([distances <= horizons[starts], distances <= horizons[ends]])
    pairs = np.append(starts, ends)[is_heeded], np.append(ends, starts)[is_heeded]
    return csr_array((np.ones(len(pairs[0]), bool), pairs), (n, n)).astype(np.float32)


def _normalised(points: Points, unit: float, run: Run) -> Singles:
    """Returns the rows in float32, about their middle and in the given unit."""
    origin, rows = middle(points.rows), np.empty(points.rows.shape, np.float32)

    def normalise(some: slice) -> None:
        rows[some] = np.clip(points.rows[some] - origin, -FARTHEST * unit, FARTHEST * unit) / unit

    run.in_chunks(normalise, points.n, points.d)
    return rows


def _averaged(rows: Singles, links: "csr_array", run: Run) -> Singles:
    """Returns each row as the mean of those that it heeds, several times over."""
    means = (links / links.sum(axis=1)[:, None]).tocsr().astype(np.float32)

    def average(columns: Singles) -> Singles:
        for _ in range(AVERAGING_ROUNDS):
            columns = means @ columns
        return columns

    return np.hstack(run.map(average, np.array_split(rows, -(-rows.shape[1] // 64), axis=1)))


def _peaks(rows: Singles, neighbours: Indices, weights: Doubles, min_samples: int, size: int, run: Run) -> Labels:
    """Labels the leaves of HDBSCAN's hierarchy along the graph's edges. Rows in no leaf get -1."""
    (n, k), distances = neighbours.shape, np.empty(neighbours.shape)

    def measure(some: slice) -> None:
        offsets = rows[neighbours[some]]
        offsets -= rows[some, None]
        distances[some] = np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets))

    run.in_chunks(measure, n, k * rows.shape[1] // 4, fewest_rows=1)
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    reaches = np.maximum(distances, np.maximum(cores[:, None], cores[neighbours]))

    # One more edge from each row to the first, longer than all others, joins the parts of the graph at the root.
    ends = np.column_stack([np.repeat(np.arange(n), k + 1), np.pad(neighbours, ((0, 0), (0, 1))).ravel()])
    lengths = np.pad(reaches, ((0, 0), (0, 1)), constant_values=2 * reaches.max() + 1).ravel()
    return leaf_clusters(single_linkage(ends, lengths, cores, weights), size)


def _basins(peaks: Labels, links: "csr_array") -> Labels:
    """Gives each row outside the peaks the commonest label among those that it heeds, until none changes."""
    from scipy.sparse import csr_array

    labels, free = peaks.copy(), np.flatnonzero(peaks < 0)
    links = links[free]
    for _ in range(MOST_VOTING_ROUNDS if len(free) else 0):
        # Column 0 stands for no label, and wins only where there is no other.
        ballots = csr_array((np.where(labels < 0, 1e-9, 1), labels + 1, np.arange(len(labels) + 1)))
        votes = links @ ballots
        ranks = np.floor(votes.data).astype(np.intp) * votes.shape[1] + votes.indices
        winners = np.maximum.reduceat(ranks, votes.indptr[:-1]) % votes.shape[1] - 1
        if (winners == labels[free]).all():
            break
        labels[free] = winners
    return labels


def _outliers(basins: Labels, graph: Graph) -> Mask:
    """Marks the rows whose second-nearest row is far beyond the usual radius of a neighbourhood in their basin.

    So are a few rows that lie together, if their own radius is farther beyond it still.
    What is usual is learnt from the basin's neighbours, since few outliers are any row's neighbour.
    """
    gaps, radii = np.log(np.maximum(graph.distances[:, [2, -1]].T, 1e-300))
    is_outlier = np.zeros(len(basins), bool)
    for members in members_of(basins):
        around = radii[graph.neighbours[members, 1:]]
        usual = np.median(around)
        deviation = MAD_TO_DEVIATION * np.median(np.abs(around - usual))
        margin = max(OUTLIER_DEVIATIONS * deviation, np.log(OUTLIER_FACTOR))
        is_outlier[members] = (gaps[members] > usual + margin) | (radii[members] > usual + 2 * margin)
    return is_outlier


def _renumbered(labels: Labels) -> Labels:
    return (np.unique(np.append(labels, -1), return_inverse=True)[1][:-1] - 1).astype(np.int32)


def basin_clusters(points: Points, graph: Graph, min_cluster_size: int, min_samples: int, run: Run) -> Labels:
    """Labels distinct rows, whose weights count their copies, with their clusters or -1.

    As in HDBSCAN, all the rows together are never a cluster.
    """
    weights, copies = np.asarray(points.each_weight(), np.float64), int(points.each_weight().min())
    fewest_rows = min(FEWEST_PER_PEAK, -(-min_cluster_size // copies))
    min_samples = max(min_samples, fewest_rows, 2)
    cores = graph.distances[:, min_samples - 1]
    links = _links(graph, HORIZON * cores)
    rows = _normalised(points, float(np.median(cores)) or 1.0, run)

    peak_size = max(round(PEAK_SHARE * min_cluster_size), copies * fewest_rows)
    labels = _peaks(_averaged(rows, links, run), graph.neighbours, weights, min_samples, peak_size, run)
    run.on_progress(0.6)

    if labels.max() >= 0:
        labels = _basins(labels, links)
        basins = _renumbered(np.where(_outliers(labels, graph), -1, labels))
        labels = merge_basins(Points.of(rows, weights), basins, links, min_cluster_size)

    # A pile of copies that is large enough is a cluster, however far it is from all other rows.
    is_pile = (labels < 0) & (weights >= min_cluster_size)
    labels = _renumbered(np.where(is_pile, labels.max() + is_pile.cumsum(), labels))
    return labels if labels.max() > 0 else np.full(points.n, -1, np.int32)

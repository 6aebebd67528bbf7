"""Silhouettes (Rousseeuw 1987): exact on small data, and from a sample of each cluster on large data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Labels, Points
from clusterd.core.assignment import tally
from clusterd.core.coreset import draw
from clusterd.core.kernels.pairs import sum_distances
from clusterd.core.kernels.tiles import panel_of
from clusterd.core.kernels.vectors import LANES
from clusterd.core.run import Run, blocks
from clusterd.core.seeding import RESOLUTION, Workspace

EXACT_ROWS = 2000
# Pairs times features: a few milliseconds.
SAMPLE_WORK = 1e8
FEWEST_ROWS, FEWEST_PER_CLUSTER = 600, 3
BLOCK_CELLS = 2**20


class ClusterMoments(NamedTuple):
    """Exact facts about whole clusters."""

    sizes: Doubles
    means: Doubles
    variances: Doubles  # the mean squared distance to the mean


def sample_size(d: int) -> int:
    """Returns how many rows of this width can be compared in pairs within a few milliseconds."""
    return max(FEWEST_ROWS, int(math.sqrt(SAMPLE_WORK / (d + 12))))


class _MeanSquares:
    """The mean squared distance from a row to each cluster's rows, which follows from their means and variances."""

    def __init__(self, means: Doubles, variances: Doubles, dtype: np.typing.DTypeLike) -> None:
        self._slopes = np.multiply(means, -2, dtype=dtype)
        self._constants = (np.einsum("ij,ij->i", means, means) + variances).astype(dtype)

    def to(self, rows: Floats) -> Floats:
        squares: Floats = rows @ self._slopes.T
        squares += np.einsum("ij,ij->i", rows, rows)[:, None]
        squares += self._constants
        return np.maximum(squares, np.finfo(rows.dtype).tiny, out=squares)


def _widths(sums: Floats, labels: Labels, weights: Floats, mass: Doubles) -> Doubles:
    """From each row's summed distances to each cluster. A cluster's only row scores 0."""
    rows, others = np.arange(len(labels)), mass[labels] - weights
    with np.errstate(divide="ignore", invalid="ignore"):
        inside = sums[rows, labels] / others
        means = np.where(mass > 0, sums / mass, np.inf)
        means[rows, labels] = np.inf
        outside = means.min(axis=1)
        widths = (outside - inside) / np.maximum(inside, outside)
    return np.where((others > 1e-6 * weights) & np.isfinite(widths), widths, 0.0)


def silhouettes(
    workspace: Workspace, labellings: Sequence[Labels], run: Run, whole: ClusterMoments | None = None, scored: int = 0
) -> Doubles:
    """Returns each row's silhouette under each labelling (labellings, rows), from one pass over the pairs.

    With `whole`, the rows are a sample of those clusters. The mean squared distance to a whole cluster is known
    exactly, so its ratio to the sample's takes most of the sampling error out. With `scored`, only so many of the
    first rows get a silhouette.
    """
    rows, weights, tiles = workspace.sample
    scored = scored or len(rows)
    masses = [np.bincount(labels, weights[: len(rows)]).astype(np.float64) for labels in labellings]
    edges = np.cumsum([0, *map(len, masses)])
    columns = np.ascontiguousarray((np.array(labellings) + edges[:-1, None]).T, np.int32)
    panel = panel_of(rows.astype(np.float64), rows.dtype)
    if whole:
        means = workspace.inward(whole.means)
        exact = _MeanSquares(means, whole.variances / workspace.unit**2, rows.dtype)
        sampled = _MeanSquares(*_moments(rows, labellings[0], means, run), rows.dtype)

    def score(block: slice) -> Doubles:
        by_lane = np.zeros((block.stop - block.start, edges[-1], LANES), rows.dtype)
        sum_distances(tiles[block], panel, weights, columns, by_lane)
        some = slice(block.start * LANES, min(block.stop * LANES, scored))
        sums = by_lane.transpose(0, 2, 1).reshape(-1, edges[-1])[: some.stop - some.start]
        if whole:
            ratios = exact.to(rows[some]) / sampled.to(rows[some])
            # A row is no neighbour of itself, which counts for more in the sample than in the whole.
            own = labellings[0][some]
            ratios[np.arange(len(own)), own] *= ((1 - 1 / masses[0] + 1e-12) / (1 - 1 / whole.sizes + 1e-12))[own]
            sums *= np.sqrt(np.clip(ratios, 1e-2, 1e2))
        parts = zip(np.split(sums, edges[1:-1], axis=1), labellings, masses, strict=True)
        return np.array([_widths(part, labels[some], weights[some], mass) for part, labels, mass in parts])

    work = LANES * len(rows) * (rows.shape[1] + 12 + len(labellings)) * rows.itemsize // 4
    most = max(8, scored * int(edges[-1]) // BLOCK_CELLS)
    return np.concatenate(run.map(score, blocks(-(-scored // LANES), work, most)), axis=1)


def _moments(rows: Floats, labels: Labels, anchors: Doubles, run: Run) -> tuple[Doubles, Doubles]:
    """Returns each cluster's mean and variance."""
    totals = tally(Points.of(rows), labels, anchors, run)
    shifts = totals.sums / totals.mass[:, None]
    variances = np.bincount(labels, totals.squared) / totals.mass - np.einsum("ij,ij->i", shifts, shifts)
    return anchors + shifts, variances


def sample_by_cluster(labels: Labels, sizes: Doubles, size: int, rng: np.random.Generator) -> Indices:
    """Draws about `size` rows, sorted by label: half shared out by cluster size, and half evenly."""
    shares = (sizes / len(labels) + 1 / len(sizes)) / 2
    quotas = np.minimum(sizes, np.maximum(FEWEST_PER_CLUSTER, np.ceil(size * shares)))
    rows = rng.choice(len(labels), min(len(labels), 8 * size), replace=False)
    short = np.bincount(labels[rows], minlength=len(sizes)) < quotas
    if short.any():
        rows = np.concatenate([rows[~short[labels[rows]]], rng.permutation(np.flatnonzero(short[labels]))])
    rows = rows[np.argsort(labels[rows], kind="stable")]
    ranks = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    chosen: Indices = rows[ranks < quotas[labels[rows]]]
    return chosen


def silhouette(
    points: Points, labels: Labels, clusters: ClusterMoments, rng: np.random.Generator, run: Run
) -> tuple[float, int]:
    """Returns the mean silhouette, and the number of rows that it rests on."""
    size = sample_size(points.d)
    if points.n <= max(EXACT_ROWS, size):
        return float(silhouettes(Workspace.of(points, np.float64), [labels], run).mean()), points.n
    chosen = sample_by_cluster(labels, clusters.sizes, size, rng)
    stands_for = (clusters.sizes / np.bincount(labels[chosen]))[labels[chosen]]
    if len(chosen) > 2 * size:  # every cluster needs rows to be measured against, but the mean needs no more rows
        drawn, chances = draw(stands_for, size, rng)
        chosen, stands_for = np.concatenate([chosen[drawn], np.delete(chosen, drawn)]), stands_for[drawn] / chances

    sample, sampled = points.part(chosen), labels[chosen]
    workspace = Workspace.of(sample, np.float32)
    if clusters.variances[sampled].sum() / workspace.unit**2 < 100 * RESOLUTION * workspace.total:
        workspace = Workspace.of(sample, np.float64)
    widths = silhouettes(workspace, [sampled], run, clusters, len(stands_for))[0]
    return float(np.average(widths, weights=stands_for)), len(stands_for)

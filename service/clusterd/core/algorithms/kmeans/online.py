"""k-means for many wide rows, in two or three passes of 8-bit arithmetic.

Batches of rows move by Hartigan's rule, and every move shifts two means at once. The search starts with more
clusters than are wanted, and merges the cheapest pairs as the rows come in. Later mergers free clusters for the
splits that gain most. Recent rows count for more in a mean, so that it does not wait for stale rows to leave.
"""

from typing import NamedTuple

import numpy as np

from clusterd.core.algorithms.kmeans.online_clusters import OnlineClusters
from clusterd.core.arrays import Doubles, Floats, Indices, Points
from clusterd.core.assignment import quantise, tally
from clusterd.core.kernels.quantised import ERROR, Frame
from clusterd.core.run import Run
from clusterd.core.seeding import Init, random_order

# The share of the search after which the number of clusters is k, and none is merged or split.
REGROUPING = 0.7
# The share of a schedule's epochs that clusters of so many rows get. Small ones settle sooner, and large ones see
# enough rows without.
CLUSTER_ROWS, EPOCH_SHARES = (4, 14, 50, 200, 400, 1200, 4000), (0.45, 0.58, 0.86, 1, 1.2, 0.7, 0.5)
# Emphasis grows by at most e to this power in all, so that its square fits in float64.
MOST_FORGETTING = 200
# An epoch of moves gains about this many times what a step of Lloyd's would. Overtime has at most so many epochs.
EPOCH_GAIN, OVERTIME_EPOCHS = 10, 3
# An early batch has this share of the rows seen so far, since there are few to hold the centres steady.
RAMP = 0.3
# On so many rows, 8 bits may choose centres that are this much farther than the nearest.
PROBE_ROWS, MOST_REGRET = 256, 1e-3


class Schedule(NamedTuple):
    """How long an online search goes on."""

    epochs: float
    steps: int  # in about so many batches
    surplus: float  # the extra clusters to start with, as a share of k
    tol: float = np.inf  # it goes into overtime while a step of Lloyd's would gain more of the inertia than this


def search_online(
    points: Points, k: int, init: Init, schedule: Schedule, rng: np.random.Generator, run: Run, *, is_spherical: bool
) -> tuple[Doubles, float] | None:
    """Returns k centres, at least two, and about their inertia; None if 8 bits are too coarse for these rows."""
    weights = np.maximum(points.each_weight() / points.each_weight().mean(), 1e-30)
    count = k + int(min(schedule.surplus * k, (points.n - k) / 4)) if isinstance(init, str) else 0
    order = random_order(points, rng) if points.weighted else rng.permutation(points.n)
    seeds = order[:count]
    if points.weighted:  # heavy rows make good seeds, but a batch of them would jolt every centre at once
        rng.shuffle(order[count:])
    start = points.rows[seeds] if isinstance(init, str) else init

    frame = Frame.around(points.rows)
    rows = quantise(points.rows, frame, run)
    clusters = OnlineClusters(rows, frame, start, run, is_spherical=is_spherical)
    if np.isinf(rows.facts[:, ERROR]).any() or _regret(points, order[-PROBE_ROWS:], start, clusters) > MOST_REGRET:
        return None
    if len(seeds):
        clusters.seat(seeds, weights[seeds])
    else:  # given centres are worth keeping, so they get all their rows before they move
        clusters.move(clusters.choose(order, weights[order]), 1.0)
        if 2 * len(np.unique(clusters.labels)) < k:  # they are not of these rows
            return search_online(points, k, "random", schedule, rng, run, is_spherical=is_spherical)

    _Stream(clusters, order, weights, seen=len(seeds) or points.n).follow(schedule, k, run)
    if clusters.labels.min() < 0:  # time ran out
        return clusters.centres, np.inf
    totals = tally(points, clusters.labels, clusters.centres, run)
    return totals.means(), float(points.weigh(totals.squared).sum())


def _regret(points: Points, probe: Indices, start: Floats, clusters: OnlineClusters) -> float:
    """Returns the share of their inertia that some rows lose where 8 bits swap their two nearest centres."""
    choices = clusters.choose(probe, np.ones(len(probe))).choices
    offsets = start[choices] - points.rows[probe, None].astype(np.float64)
    squares = np.einsum("ijk,ijk->ij", offsets, offsets)
    nearest = squares.min(axis=1)

    # No row counts for more than a typical one, or a far outlier would hide what the others lose.
    say = np.minimum(nearest, np.median(nearest))
    lost = (squares[:, 0] - nearest) * np.divide(say, nearest, out=np.ones(len(say)), where=nearest > 0)
    return float(lost.sum() / say.sum()) if say.any() else np.inf if lost.any() else 0.0


class _Stream:
    """Feeds rows to the clusters, round and round in one order, of which the first are `seen` already."""

    def __init__(self, clusters: OnlineClusters, order: Indices, weights: Doubles, seen: int) -> None:
        self._clusters, self._order, self._weights, self._seen = clusters, order, weights, seen
        self._emphasis = 1.0
        self._costs = np.zeros(2)  # of recent rows: in the clusters that they chose, and in those they had

    def follow(self, schedule: Schedule, k: int, run: Run) -> None:
        """Runs the whole search, and leaves k clusters."""
        clusters, n, surplus = self._clusters, len(self._order), self._clusters.k - k
        visits = int(n * max(1, schedule.epochs * np.interp(np.log(n / k), np.log(CLUSTER_ROWS), EPOCH_SHARES)))
        largest = min(visits // schedule.steps + 1, n)
        # At first a mean remembers about the square root of its rows; more under uneven weights, which add noise.
        # Its memory then grows without limit, which takes the noise out.
        memory = np.sqrt(n / k) * np.mean(self._weights**2)
        forgetting = min(visits / (k * memory), 4 * MOST_FORGETTING)

        is_due = False  # once most of the surplus is gone, regrouping after every other batch is enough
        while self._seen < visits and not run.expired:
            size = min(largest, max(int(RAMP * self._seen), clusters.k // 2), visits - self._seen)
            progress = (self._seen + size) / visits
            self._feed(size, min(forgetting * size / visits, 2) * (1 - progress) ** 3)
            # Every row must have been seen before the splits end, for a far one needs a cluster of its own.
            is_due = not is_due and (progress < REGROUPING or self._seen < n + 2 * size)
            if is_due or clusters.k > k + surplus // 16:
                clusters.regroup(k + int(surplus * max(0, 1 - progress / REGROUPING) ** 3))
            run.on_progress(progress)
        while clusters.k > k:
            clusters.regroup(k)

        while self._seen < visits + OVERTIME_EPOCHS * n and self._gain > EPOCH_GAIN * schedule.tol and not run.expired:
            self._feed(largest, largest / n)
            run.on_progress(1)

    @property
    def _gain(self) -> float:
        """The share of the inertia that an epoch like the last few batches would gain."""
        chosen, former = self._costs
        return float(former / chosen - 1) if chosen else 0.0

    def _feed(self, size: int, fading: float) -> None:
        """Moves the next rows. All earlier ones then count e to the power of `fading` times less."""
        ids = self._order.take(np.arange(self._seen, self._seen + size), mode="wrap")
        batch = self._clusters.choose(ids, self._weights[ids])
        self._seen, self._emphasis = self._seen + size, self._emphasis * np.exp(fading)
        self._clusters.move(batch, self._emphasis)
        self._costs = self._costs / 2 + batch.weights @ batch.costs

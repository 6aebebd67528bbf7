"""Clusters of 8-bit rows that take in batches, merge and split."""

from itertools import pairwise

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Labels, Mask
from clusterd.core.kernels.online import (
    RIVALS,
    Batch,
    Clusters,
    choose_clusters,
    follow_successors,
    move_batch,
    pick_disjoint,
    price_changes,
)
from clusterd.core.kernels.quantised import SQUARE, Frame, Quantised, empty_byte_tiles
from clusterd.core.kernels.vectors import LANES
from clusterd.core.run import Run, blocks

FARTHEST_START = 1e12


class OnlineClusters:
    """Clusters that start empty, at given centres. Each row that has been seen is in one half of one of them."""

    def __init__(self, rows: Quantised, frame: Frame, start: Floats, run: Run, *, is_spherical: bool) -> None:
        (k, d), (n, width) = start.shape, rows.codes.shape
        self._rows, self._frame, self._run = rows, frame, run
        self._halves, self._emphases = np.full(n, -1, np.int32), np.ones(n)
        self._tiles = empty_byte_tiles(k, width)
        self._clusters = Clusters(
            means=np.zeros((2 * k, width), np.float32),
            mass=np.zeros((2 * k, 2)),
            rivals=np.zeros((k, RIVALS), np.int32),
            is_stale=np.ones(k, bool),
            centres=np.empty((k, width), np.float32),
            sizes=np.empty(k),
            pole=frame.origin * frame.gain if is_spherical else np.empty(0),
            radius=frame.gain,
        )

        def place(some: slice) -> None:
            offsets = (start[some] - frame.origin) * frame.gain
            self._clusters.means[::2][some, :d] = np.clip(offsets, -FARTHEST_START, FARTHEST_START)

        run.in_chunks(place, k, d)
        self._publish()

    @property
    def k(self) -> int:
        return len(self._clusters.sizes)

    @property
    def labels(self) -> Labels:
        """Each row's cluster, or -1 if it has not been seen."""
        return self._halves >> 1

    @property
    def centres(self) -> Doubles:
        origin, gain = self._frame
        return self._clusters.centres[:, : len(origin)] / np.float64(gain) + origin

    def seat(self, ids: Indices, weights: Doubles) -> None:
        """Puts row ids[c] into cluster c, which must have started at that row."""
        self._halves[ids] = 2 * np.arange(self.k)
        self._clusters.mass[::2], self._clusters.is_stale[:] = weights[:, None], True
        self._publish()

    def choose(self, ids: Indices, weights: Doubles) -> Batch:
        """Finds the two clusters in which each of these distinct rows would cost least."""
        batch = self._batch(ids, weights)

        def choose_for(some: slice) -> None:
            choose_clusters(self._rows, self._clusters, self._tiles, Batch._make(array[some] for array in batch))

        self._run.map(choose_for, self._shares(len(ids)))
        return batch

    def move(self, batch: Batch, emphasis: float) -> None:
        """Moves rows to the clusters they chose, whose means count them `emphasis` times."""
        joined, parts = np.empty(len(batch.ids), np.int32), len(self._shares(len(batch.ids)))
        state = self._rows, self._clusters, self._tiles
        spans = list(pairwise(self.k * part // parts for part in range(parts + 1)))
        self._run.map(lambda span: move_batch(*state, batch, emphasis, joined, *span), spans)
        self._halves[batch.ids], self._emphases[batch.ids] = joined, emphasis

    def regroup(self, k: int) -> None:
        """Merges pairs of clusters: some to come down towards k, and more where a split gains what a merger costs."""
        gains, costs, mates = self._prices()
        cheapest, is_picked = np.argsort(costs, kind="stable"), np.empty(self.k, bool)
        pick_disjoint(cheapest, mates[cheapest], np.zeros(self.k, bool), is_picked)
        pairs = cheapest[is_picked]

        # The dearer half of the pairs wait for another round, which will offer better ones.
        surplus = min(self.k - k, (len(pairs) + 1) // 2)
        prices = costs[pairs[surplus:]]
        richest = np.argsort(-gains, kind="stable")
        merging = pairs[: surplus + np.count_nonzero(gains[richest[: len(prices)]] > prices)]
        richest = richest[~self._mask(merging, mates[merging])[richest]][: len(merging) - surplus]
        parents = richest[gains[richest] > prices[: len(richest)]]

        if len(kept := merging[: surplus + len(parents)]):
            freed = mates[kept]
            successors = np.arange(2 * self.k, dtype=np.int32)
            self._merge(kept, freed, successors)
            self._split(parents, freed[surplus:], successors)
            self._close(freed[:surplus], successors)
            self._publish()

    def _batch(self, ids: Indices, weights: Doubles) -> Batch:
        choices, costs = np.empty((len(ids), 2), np.int32), np.empty((len(ids), 2), np.float32)
        return Batch(ids, weights, self._halves[ids], self._emphases[ids], choices, costs)

    def _shares(self, n: int) -> list[slice]:
        """Cuts a batch for the threads. No result depends on the cut."""
        return blocks(n, self._clusters.centres.size, most=self._run.threads)

    def _mask(self, *groups: Indices) -> Mask:
        mask = np.zeros(self.k, bool)
        mask[np.concatenate(groups)] = True
        return mask

    def _publish(self) -> None:
        """Brings centres and tiles up to date, as every move does."""
        self.move(self._batch(np.empty(0, np.intp), np.empty(0)), 1.0)

    def _prices(self) -> tuple[Doubles, Doubles, Indices]:
        """Returns what splitting each cluster would gain, what its cheapest merger would cost, and with whom."""
        clusters, own = self._clusters, np.arange(self.k)
        np.copyto(clusters.rivals, (own[:, None] + 1) % self.k, "unsafe", where=clusters.rivals == own[:, None])

        gains, costs = np.empty(self.k), np.empty((self.k, RIVALS))
        shares = blocks(self.k, 4 * RIVALS * clusters.centres.shape[1], most=self._run.threads)
        self._run.map(lambda some: price_changes(clusters, some.start, gains[some], costs[some]), shares)
        slots = costs.argmin(axis=1)
        return gains, costs[own, slots], clusters.rivals[own, slots].astype(np.intp)

    def _merge(self, kept: Indices, freed: Indices, successors: Labels) -> None:
        """Makes each pair the two halves of its `kept` cluster. `successors` records where each half's rows go."""
        means, mass = self._clusters.means, self._clusters.mass
        for cluster, half in ((kept, 2 * kept), (freed, 2 * kept + 1)):
            first, second = 2 * cluster, 2 * cluster + 1
            total = mass[first] + mass[second]
            share = (mass[second, :1] / np.maximum(total[:, :1], 1e-300)).astype(np.float32)
            means[half], mass[half] = means[first] * (1 - share) + means[second] * share, total
            successors[first] = successors[second] = half
        self._clusters.is_stale[kept] = True

    def _split(self, parents: Indices, born: Indices, successors: Labels) -> None:
        """Makes each parent's second half a cluster of its own, in a place that a merger has freed."""
        means, mass, rivals, is_stale, *_ = self._clusters
        means[2 * born], mass[2 * born] = means[2 * parents + 1], mass[2 * parents + 1]
        mass[2 * born + 1] = mass[2 * parents + 1] = 0
        rivals[born] = rivals[parents]
        is_stale[born] = is_stale[parents] = True
        successors[2 * parents + 1] = 2 * born

    def _close(self, places: Indices, successors: Labels) -> None:
        """Moves the last clusters into the free places, and sends every row to its half's successor."""
        means, mass, rivals, is_stale, centres, sizes, pole, radius = self._clusters
        k, is_free = self.k - len(places), self._mask(places)
        holes, last = np.flatnonzero(is_free[:k]), k + np.flatnonzero(~is_free[k:])
        renumbered = np.arange(2 * self.k, dtype=np.int32)
        for new, old in ((2 * holes, 2 * last), (2 * holes + 1, 2 * last + 1)):
            means[new], mass[new], renumbered[old] = means[old], mass[old], new
        rivals[holes], is_stale[holes] = rivals[last], True

        successors = renumbered[successors]
        follow_successors(self._halves, successors)
        rivals = successors[2 * rivals[:k]] >> 1
        self._clusters = Clusters(
            means[: 2 * k], mass[: 2 * k], rivals, is_stale[:k], centres[:k], sizes[:k], pole, radius
        )
        self._tiles.facts[SQUARE, k:] = np.inf
        self._tiles = self._tiles._replace(words=self._tiles.words[: -(-k // LANES)])

"""k-means with limits on the clusters' sizes.

Assigning rows under limits is a transport problem. Its dual gives each cluster a price, and each row goes
where cost plus price is least. Prices are set one cluster at a time; the few rows that ties leave over are
then moved by least regret, so that the limits hold exactly.
"""

from collections.abc import Iterator

import numpy as np

from clusterd.core.algorithms.kmeans.lloyd import Solution
from clusterd.core.algorithms.kmeans.pipeline import Plan, Solver
from clusterd.core.arrays import Doubles, Labels, Points
from clusterd.core.assignment import squared_table, tally
from clusterd.core.coreset import CoresetSampler
from clusterd.core.descent import Step
from clusterd.core.metrics.distances import on_sphere
from clusterd.core.run import Run
from clusterd.core.seeding import seed_centres

SWEEPS, FINAL_SWEEPS = 6, 40
TOL, SETTLED = 5e-5, 2e-4
# Small problems get more starts; each costs about this much for a pair of a row and a centre.
START_WORK, MOST_STARTS = 5000, 16
SEEDING_ROWS = 4096


def _reprice(costs: Doubles, prices: Doubles, low: int, high: int) -> int:
    """One sweep over `costs` (k, n). Returns how many rows the new prices moved."""
    k, n = costs.shape
    later = np.full((k, n), np.inf)
    for c in range(k - 1, 0, -1):
        np.minimum(later[c], costs[c] + prices[c], out=later[c - 1])
    earlier, changed = np.full(n, np.inf), 0
    for c in range(k):
        bids = np.minimum(earlier, later[c]) - costs[c]  # a row comes here at any price below its bid
        unpriced = np.count_nonzero(bids > 0)
        size, price = min(max(unpriced, low), high), 0.0
        if size != unpriced and size < n:
            ranked = np.partition(bids, n - size - 1)
            price = (ranked[n - size - 1] + ranked[n - size :].min()) / 2
        changed += abs(int(np.count_nonzero(bids > prices[c]) - np.count_nonzero(bids > price)))
        prices[c] = price
        np.minimum(earlier, costs[c] + price, out=earlier)
    return changed


def _enforce(priced: Doubles, low: int, high: int) -> Labels:
    labels: Labels = priced.argmin(axis=0).astype(np.int32)
    sizes = np.bincount(labels, minlength=len(priced))
    while sizes.max() > high or sizes.min() < low:
        limit = high if sizes.max() > high else low
        rows = np.flatnonzero((sizes > limit)[labels])
        takers = np.flatnonzero(sizes < limit)
        regrets = priced[np.ix_(takers, rows)] - priced[labels[rows], rows]
        needed = np.maximum(sizes - high, 0).sum() if limit == high else np.maximum(low - sizes, 0).sum()
        cheapest = np.argsort(regrets.min(axis=0), kind="stable")[:needed]
        chosen = takers[regrets[:, cheapest].argmin(axis=0)]
        for row, taker in zip(rows[cheapest].tolist(), chosen.tolist(), strict=True):
            if sizes[labels[row]] > limit > sizes[taker]:
                sizes[labels[row]] -= 1
                sizes[taker] += 1
                labels[row] = taker
    return labels


def _descend(points: Points, centres: Doubles, plan: Plan, low: int, high: int, run: Run) -> Solution:
    prices = np.zeros(plan.k)
    trace = []
    best = None
    sweeps = FINAL_SWEEPS
    for iteration in range(1, plan.max_iter + 1):
        costs = np.ascontiguousarray(points.weigh(squared_table(points.rows, centres, run).T), np.float64)
        for _ in range(sweeps):
            if _reprice(costs, prices, low, high) <= points.n * SETTLED:
                break
        costs += prices[:, None]
        labels = _enforce(costs, low, high)
        means = tally(points, labels, centres, run).means()
        centres = on_sphere(means, centres) if plan.spherical else means
        inertia = float(points.weigh(tally(points, labels, centres, run).squared).sum())
        stalled = best is not None and inertia >= best.inertia * (1 - min(plan.tol, TOL))
        if best is None or inertia < best.inertia:
            trace.append(Step(inertia, centres if plan.history else None))
            best = Solution(centres, labels, inertia, iteration, False, trace)
        # Prices may lag while the centres move. Before giving up, let them catch up.
        if (stalled and sweeps == FINAL_SWEEPS) or run.expired:
            return best._replace(converged=stalled)
        sweeps = FINAL_SWEEPS if stalled else SWEEPS
        run.on_progress(iteration / (iteration + 20))
    assert best is not None
    return best


def _other_starts(points: Points, plan: Plan, rng: np.random.Generator, run: Run) -> Iterator[Doubles]:
    affordable = int(plan.effort.small_work / START_WORK / (plan.k * (points.n + 3000)))
    sampler = CoresetSampler(points, rng, run)
    for at in range(max(plan.n_init, min(MOST_STARTS, affordable)) - 1):
        sample = sampler.sample(max(SEEDING_ROWS, 4 * plan.k))
        # Clusters of even size follow the rows' density, as centres drawn at random do.
        yield seed_centres(sample, plan.k, "k-means++" if at % 2 else "random", rng)


def within_sizes(
    solve: Solver, points: Points, plan: Plan, low: int, high: int, rng: np.random.Generator, run: Run
) -> Solution:
    """Fits clusters of `low` to `high` rows, which n must allow. The first start is the solution without limits."""
    free = solve(points, plan, rng, run.stage(0, 0.1))
    sizes = np.bincount(free.labels)
    if low <= sizes.min() and sizes.max() <= high:
        return free
    starts = [free.centres, *(_other_starts(points, plan, rng, run) if isinstance(plan.init, str) else [])]
    solutions = run.map(lambda start: _descend(points, start, plan, low, high, run.stage(0.1, 1)), starts)
    return min(solutions, key=lambda solution: solution.inertia)

"""Drives the local search: independent chains, each within an allowance of passes."""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Points
from clusterd.core.assignment import row_work
from clusterd.core.kernels.swaps import Partition, improve
from clusterd.core.kernels.tiles import empty_panel
from clusterd.core.run import Run
from clusterd.core.seeding import Init, Workspace, precisely_enough

# Between two looks at the clock: about 50 ms.
SLICE_WORK = 2e9
MIN_SLICE_PASSES = 4
# The first trials relocate one centre in this many.
CENTRES_PER_RELOCATION = 6


class Budget(NamedTuple):
    """A chain makes `passes`, then doubles them while that gains `worthwhile` of the inertia, up to `most`."""

    passes: int
    most: int
    worthwhile: float
    tol: float  # a descent ends when a pass gains less


def climb(
    workspace: Workspace, start: Doubles, allowance: Budget, rng: np.random.Generator, run: Run
) -> tuple[Doubles, float]:
    """Runs one chain. Returns its best centres, and their inertia in the workspace's units."""
    sample, (k, d) = workspace.sample, start.shape
    best = Partition(np.clip(workspace.inward(start), -1e6, 1e6), np.zeros(k), np.full(len(sample.rows), -1, np.int32))
    panel = empty_panel(k, d, sample.rows.dtype)
    per_slice = max(MIN_SLICE_PASSES, int(SLICE_WORK / (len(sample.rows) * row_work(d, k))))
    breadth, spent = -(-k // CENTRES_PER_RELOCATION), 0
    goal, at_last_goal = allowance.passes // 2 if k > 1 else 0, np.inf
    while True:
        inertia, breadth, taken = improve(
            sample, best, panel, breadth, min(per_slice, goal - spent), allowance.tol, rng
        )
        spent += taken
        run.on_progress(min(spent / allowance.most, 1))
        if inertia <= 0 or not taken or run.expired:
            break
        if spent >= goal:
            if spent >= allowance.most or inertia > at_last_goal * (1 - allowance.worthwhile):
                break
            goal, at_last_goal = min(2 * spent, allowance.most), inertia
    return workspace.outward(best.centres), inertia


def search(
    points: Points, k: int, init: Init, chains: int, allowance: Budget, rng: np.random.Generator, run: Run
) -> Doubles:
    """Returns the best centres that any chain finds. Chains draw their own numbers, so threads change nothing."""

    def best_chain(workspace: Workspace) -> tuple[Doubles, float]:
        def chain(numbered: tuple[int, np.random.Generator]) -> tuple[Doubles, float]:
            number, own_rng = numbered
            if number and run.expired:
                return np.empty(0), np.inf
            start = workspace.seed(k, init, own_rng)[0]
            return climb(workspace, start, allowance, own_rng, run.stage(number / chains, (number + 1) / chains))

        return min(run.map(chain, list(enumerate(rng.spawn(chains)))), key=lambda result: result[1])

    return precisely_enough(points, best_chain)

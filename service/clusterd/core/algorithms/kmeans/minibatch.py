"""Lloyd steps on batches. Many noisy steps travel much farther than a few exact ones of the same cost."""

import math
from functools import partial

import numpy as np

from clusterd.core.arrays import Doubles, Indices, Points
from clusterd.core.assignment import packed, row_work
from clusterd.core.kernels.batches import pull_batch, step_centres
from clusterd.core.run import Run, blocks

# Rows per cluster in a batch: fewer are too noisy, and more add nothing.
FEWEST_ROWS, MOST_ROWS = 12, 1000
# The last steps average their batches, which takes the noise out.
SETTLING_SHARE = 0.2
# Lloyd creeps, so steps overshoot.
OVERSHOOT = 1.8
# Each centre moves as if it also had this many rows that stay put. Else small clusters jitter, and starve.
BALLAST_ROWS = 20.0


def _golden_stride(n: int) -> int:
    """Stepping by this visits every row once, and any run of steps is spread evenly, however rows are sorted."""
    stride = int(n * 0.618)
    while math.gcd(stride, n) > 1:
        stride += 1
    return stride


def _by_weight(points: Points) -> Indices:
    """n row numbers, repeated by weight: a batch that depended on meeting the few heavy rows would be noisy."""
    ends = np.cumsum(points.weights)
    copies = np.diff(np.rint(ends * (points.n / ends[-1])).astype(np.intp), prepend=0)
    return np.repeat(np.arange(points.n), copies)


def minibatch(points: Points, start: Doubles, epochs: float, steps: int, run: Run) -> Doubles:
    """Looks at no more than `epochs` times the rows, in no more than `steps` batches."""
    n, k = points.n, len(start)
    size = min(max(int(n * epochs / steps), FEWEST_ROWS * k), MOST_ROWS * k, n)
    steps = min(steps, int(n * epochs / size))
    urn = _by_weight(points) if points.weighted else np.empty(0, np.intp)
    stride = _golden_stride(n)
    parts = blocks(size, row_work(points.d, k), most=max(2, min(8, size // (64 * k))))
    centres = packed(start).panels
    pulls = np.empty((len(parts), k, points.d + 1))
    memory = np.full(k, BALLAST_ROWS)

    def pull(offset: int, part: int) -> None:
        first, end = offset + parts[part].start, offset + parts[part].stop
        pull_batch(points.rows, urn, first, end, stride, centres, pulls[part])

    for step in range(steps):
        if run.expired:
            break
        run.map(partial(pull, step * size), range(len(parts)))
        if step < steps * (1 - SETTLING_SHARE) - 1:
            step_centres(centres, pulls, np.full(k, BALLAST_ROWS), OVERSHOOT)
        else:
            step_centres(centres, pulls, memory, 1.0)
        run.on_progress(step / steps)
    return centres.positions

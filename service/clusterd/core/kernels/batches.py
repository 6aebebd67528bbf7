"""One step of mini-batch k-means: add up a batch, then move the centres."""

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices, Labels
from clusterd.core.kernels.compiler import helper, kernel
from clusterd.core.kernels.nearest import CHUNK, Centres, add_offset, label_chunk, new_scratch
from clusterd.core.kernels.tiles import pack_centre, prefetch_row


@helper
def _pull(rows: Floats, ids: Indices, labels: Labels, positions: Doubles, pulls: Doubles) -> None:
    for at in range(len(ids)):
        c = np.uint32(labels[at])
        add_offset(rows[ids[at]], positions[c], 1.0, pulls[c])
        pulls[c, -1] += 1


@kernel
def pull_batch(rows: Floats, urn: Indices, first: int, end: int, stride: int, centres: Centres, pulls: Doubles) -> None:
    """Sets `pulls` (k, d + 1) to each cluster's summed offsets and, last, its count.

    The batch is rows first * stride up to end * stride, modulo n; looked up in `urn` unless that is empty.
    """
    n, d = rows.shape
    scratch, ids = new_scratch(d, 0), np.empty(min(CHUNK, max(64, CHUNK * 32 // d)), np.intp)
    position = first % n * stride % n
    pulls[:] = 0.0
    for start in range(first, end, len(ids)):
        chunk = ids[: min(len(ids), end - start)]
        for at in range(len(chunk)):
            chunk[at] = urn[position] if len(urn) else position
            position += stride - (n if position + stride >= n else 0)
            if d < 8:
                prefetch_row(rows, chunk[at])
        label_chunk(rows, chunk, centres, scratch, scratch.no_table, scratch.found.lower)
        _pull(rows, chunk, scratch.found.labels, centres.positions, pulls)


@kernel
def step_centres(centres: Centres, pulls: Doubles, memory: Doubles, gain: float) -> None:
    """Moves each centre by the `pulls` (blocks, k, d + 1), over its rows plus `memory`, which grows by them."""
    k, d = centres.positions.shape
    shifted = np.empty(d)
    for c in range(k):
        position = centres.positions[c]
        for block in range(len(pulls)):
            memory[c] += pulls[block, c, d]
        for block in range(len(pulls)):
            for j in range(d):
                position[j] += pulls[block, c, j] * (gain / memory[c])
        for j in range(d):
            shifted[j] = position[j] - centres.origin[j]
        pack_centre(shifted, centres.screen, c)
        pack_centre(position, centres.exact, c)

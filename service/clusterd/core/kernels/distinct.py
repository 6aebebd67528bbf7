"""Finds equal rows by hashing."""

import numpy as np

from clusterd.core.arrays import Floats, Indices, Labels
from clusterd.core.kernels.compiler import helper, inline, kernel

_MIX = np.uint64(0x9E3779B97F4A7C15)


@inline
def _hash(row: Floats) -> np.uint64:
    state = np.uint64(0)
    for value in row:
        bits = np.float64(value + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
        state = (state ^ bits ^ (bits >> np.uint64(32))) * _MIX
        state ^= state >> np.uint64(29)
    return state * _MIX


@inline
def _equal(x: Floats, y: Floats) -> bool:
    same = True
    for j in range(len(x)):
        same &= x[j] == y[j]
    return same


@helper
def _group(rows: Floats, slots: Labels, groups: Labels, firsts: Indices) -> int:
    found, size = 0, np.uint64(len(slots))
    for i in range(len(rows)):
        slot = ((_hash(rows[i]) >> np.uint64(32)) * size) >> np.uint64(32)
        while slots[slot] >= 0 and not _equal(rows[i], rows[firsts[slots[slot]]]):
            slot = slot + np.uint64(1) if slot + np.uint64(1) < size else np.uint64(0)
        if slots[slot] < 0:
            if found == len(firsts):
                return found + 1
            slots[slot], firsts[found] = found, i
            found += 1
        groups[i] = slots[slot]
    return found


@kernel
def group_rows(rows: Floats, groups: Labels, firsts: Indices) -> int:
    """Numbers the distinct rows in `groups`, and notes where each first stands.

    Returns their count; gives up with len(firsts) + 1 as soon as there are more than `firsts` holds.
    """
    return _group(rows, np.full(2 * len(firsts) + 2, -1, np.int32), groups, firsts)

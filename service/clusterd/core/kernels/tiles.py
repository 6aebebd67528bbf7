"""Squared distances between a tile of rows and a panel of centres.

A tile (d + 1, LANES) holds LANES rows, one to a lane. A panel (k padded to GROUP, d + 1) holds centres.
In float32 a distance is |x|² + |c|² - 2x·c: the extra feature holds the norms and the panel holds -2c.
In float64 it is a sum of squared differences, which does not cancel, and the norms are 0.
"""

from typing import Any

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Indices
from clusterd.core.kernels.compiler import helper, inline, kernel, reduction
from clusterd.core.kernels.vectors import (
    LANES,
    Vector,
    add_feature,
    fill,
    fma,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
    tagged,
)

GROUP = 6


@inline
def tag_mask(panel: Floats) -> int:
    """Returns the low bits that hold the number of any of the panel's centres."""
    mask = 1
    while mask < len(panel) - 1:
        mask = 2 * mask + 1
    return mask


@inline
def prefetch_row(rows: Floats, i: int) -> None:
    """Asks for the start of a row that is needed soon; the CPU follows a longer one by itself."""
    d = rows.shape[1]
    for j in range(0, min(d + 15, 256), 16):
        prefetch(rows, i * d + min(j, d - 1))


@helper
def pack_tile(rows: Floats, ids: Indices, origin: Doubles, tile: Floats) -> None:
    """Fills the tile with rows[ids] - origin. Lanes past the last id repeat that row."""
    d, last = rows.shape[1], len(ids) - 1
    for lane in range(0, LANES, 4):
        a, b = rows[ids[min(lane, last)]], rows[ids[min(lane + 1, last)]]
        c, e = rows[ids[min(lane + 2, last)]], rows[ids[min(lane + 3, last)]]
        for j in range(d):
            shift = origin[j]
            tile[j, lane], tile[j, lane + 1] = a[j] - shift, b[j] - shift
            tile[j, lane + 2], tile[j, lane + 3] = c[j] - shift, e[j] - shift
    norms = fill(load(tile, 0), 0.0)
    if tile.itemsize == 4:
        for j in range(d):
            norms = fma(load(tile, j * LANES), load(tile, j * LANES), norms)
    store(tile, d * LANES, norms)


@reduction
def pack_centre(centre: Floats, panel: Floats, c: int) -> None:
    """Makes `centre` row c of the panel."""
    d = len(centre)
    factor, norm = (-2.0 if panel.itemsize == 4 else 1.0), 0.0
    for j in range(d):
        panel[c, j] = factor * centre[j]
        norm += np.float64(centre[j]) * centre[j]
    panel[c, d] = norm if panel.itemsize == 4 else 0.0


@inline
def group_distances(tile: Floats, panel: Floats, first: int) -> tuple[Vector, ...]:
    """Measures the tile's rows against GROUP centres: enough independent sums to keep the FMA units busy."""
    d = len(tile) - 1
    c0, c1, c2, c3, c4, c5 = (
        panel[first],
        panel[first + 1],
        panel[first + 2],
        panel[first + 3],
        panel[first + 4],
        panel[first + 5],
    )
    norms = load(tile, d * LANES)
    s0, s1, s2 = norms + splat(c0[d]), norms + splat(c1[d]), norms + splat(c2[d])
    s3, s4, s5 = norms + splat(c3[d]), norms + splat(c4[d]), norms + splat(c5[d])
    for j in range(d):
        x = load(tile, j * LANES)
        s0, s1, s2 = add_feature(s0, x, c0[j]), add_feature(s1, x, c1[j]), add_feature(s2, x, c2[j])
        s3, s4, s5 = add_feature(s3, x, c3[j]), add_feature(s4, x, c4[j]), add_feature(s5, x, c5[j])
    return s0, s1, s2, s3, s4, s5


@inline
def keep_two(best: Vector, second: Vector, distance: Vector, mask: int, c: int) -> tuple[Vector, Vector]:
    """Keeps the two smallest so far, tagged with their centres. Padding, tagged infinity, is NaN and never kept."""
    key = tagged(distance, mask, c)
    return minimum(key, best), minimum(maximum(best, key), second)


@reduction
def squared_distance(x: Floats, y: Floats) -> float:
    """Returns the squared distance between two rows, in float64."""
    total = 0.0
    for j in range(len(x)):
        difference = np.float64(x[j]) - y[j]
        total += difference * difference
    return total


@kernel
def pack_tiles(rows: Floats, tiles: Floats) -> None:
    """Fills the tiles with the rows, in order."""
    ids, origin = np.arange(len(rows)), np.zeros(rows.shape[1])
    for t in range(len(tiles)):
        pack_tile(rows, ids[t * LANES : (t + 1) * LANES], origin, tiles[t])


@kernel
def pack_panel(centres: Doubles, panel: Floats) -> None:
    """Fills the panel's first rows with the centres."""
    for c in range(len(centres)):
        pack_centre(centres[c], panel, c)


def aligned(shape: tuple[int, ...], dtype: np.typing.DTypeLike) -> np.typing.NDArray[Any]:
    """Returns an empty array that starts on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def tiles_of(rows: Floats) -> Floats:
    """Returns tiles (n / LANES rounded up, d + 1, LANES), in the precision of the rows."""
    tiles = aligned((-(-len(rows) // LANES), rows.shape[1] + 1, LANES), rows.dtype)
    pack_tiles(rows, tiles)
    return tiles


def empty_panel(k: int, d: int, dtype: np.typing.DTypeLike) -> Floats:
    """Returns room for k centres, all infinitely far until they are packed."""
    panel: Floats = np.zeros((-(-k // GROUP) * GROUP, d + 1), dtype)
    panel[:, d] = np.inf
    return panel


def panel_of(centres: Doubles, dtype: np.typing.DTypeLike) -> Floats:
    """Returns a panel of the centres in this precision."""
    panel = empty_panel(len(centres), centres.shape[1], dtype)
    pack_panel(centres, panel)
    return panel

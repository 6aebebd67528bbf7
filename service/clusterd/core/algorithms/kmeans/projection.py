"""Wide rows seen along their few strongest directions, where a search is many times cheaper."""

from typing import NamedTuple

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Points, middle
from clusterd.core.assignment import assign, packed, tally
from clusterd.core.coreset import CoresetSampler
from clusterd.core.run import Run, blocks

FEW_AXES, MAX_AXES = 32, 48
MIN_FEATURES = 24
PROBE_ROWS = 400
POWER_STEPS = 2
ENOUGH_VARIANCE = 0.75
# Centres spread along a direction only if its variance is near the water level; this far below, it is noise.
NOISE_BELOW_LEVEL = 8


def principal_axes(rows: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Doubles]:
    """Returns about the strongest `count` directions (d, count) of centred rows, and each one's share of variance.

    Subspace iteration, after Halko, Martinsson and Tropp.
    """
    basis = rows[rng.permutation(len(rows))[:count]].T
    for _ in range(POWER_STEPS):
        basis = rows.T @ (rows @ basis)
        # Orthonormal through the small Gram matrix, which is several times quicker than QR.
        strengths, turn = np.linalg.eigh((wide := basis.astype(np.float64)).T @ wide)
        kept = strengths > 1e-12 * strengths[-1]
        basis = (wide @ (turn[:, kept] / np.sqrt(strengths[kept]))).astype(rows.dtype)
    seen = (rows @ basis).astype(np.float64)
    variances, turn = np.linalg.eigh(seen.T @ seen)
    return basis @ turn[:, ::-1].astype(rows.dtype), variances[::-1] / np.einsum("ij,ij->", rows, rows)


def _water_level(variances: Doubles, k: int) -> float:
    """The variance that k centres leave on each direction that they use, by rate-distortion theory."""
    logs = np.log(np.maximum(variances, 1e-300))
    return float(np.exp(((np.cumsum(logs) - 2 * np.log(k)) / np.arange(1, len(logs) + 1)).max()))


def _project(points: Points, axes: Floats, run: Run) -> Points:
    seen = np.empty((points.n, axes.shape[1]), axes.dtype)
    run.map(lambda block: np.matmul(points.rows[block], axes, out=seen[block]), blocks(points.n, axes.size, most=8))
    return points.with_rows(seen)


class Subspace(NamedTuple):
    """`view` is `points` seen along the orthonormal `axes` (d, fewer); `origin` lies amid the rows."""

    points: Points
    view: Points
    origin: Floats
    axes: Floats

    def lift(self, centres: Doubles, run: Run) -> Doubles:
        """Returns the full-width means of the clusters that these centres form in the view."""
        labels = assign(self.view.rows, packed(centres), run)[0]
        anchors = self.origin + (centres - self.origin @ self.axes) @ self.axes.T
        return tally(self.points, labels, anchors, run).means()


def _strong_axes(offsets: Floats, k: int, rng: np.random.Generator) -> tuple[Floats, Doubles, int]:
    """Returns the strongest axes of centred rows, their shares of the variance, and how many stand above noise."""
    count = min(MAX_AXES, k + 12, offsets.shape[1] * 2 // 3)
    axes, shares = principal_axes(offsets.astype(np.float32, copy=False), count, rng)
    noise = _water_level(shares, k) / NOISE_BELOW_LEVEL
    return axes, shares, max(2, int((shares > min(noise, 2 * shares[-1])).sum()))


def is_low_rank(points: Points, k: int, rng: np.random.Generator) -> bool:
    """Whether all that k centres can explain of typical rows lies along a few directions."""
    probe = points.rows[rng.integers(points.n, size=PROBE_ROWS // 2)]
    offsets = probe - middle(probe)
    offsets /= np.maximum(np.abs(offsets).max(axis=1, keepdims=True), 1e-300)  # so that no far row leads
    if not offsets.any():
        return False
    _, shares, kept = _strong_axes(offsets, k, rng)
    return kept < min(len(shares), FEW_AXES)


def narrow(sampler: CoresetSampler, k: int, rng: np.random.Generator, run: Run) -> Subspace | None:
    """Returns a view of under half the features, if one shows what matters."""
    points = sampler.points
    if points.d < MIN_FEATURES or points.n < 4 * PROBE_ROWS:
        return None
    # Far rows are over-represented in a coreset. Left unweighted, they get directions of their own.
    probe = sampler.sample(PROBE_ROWS).rows
    origin = probe.mean(axis=0)
    offsets = probe - origin
    reach = max(offsets.max(), -offsets.min())
    if not 0 < reach < 1e30:
        return None
    offsets /= reach

    axes, shares, kept = _strong_axes(offsets, k, rng)
    shows_enough = kept < len(shares) or kept >= k + 6 or shares.sum() > ENOUGH_VARIANCE
    if not shows_enough or 2 * kept > points.d:
        return None
    axes = np.ascontiguousarray(axes[:, :kept], probe.dtype)
    return Subspace(points, _project(points, axes, run), origin, axes)

"""Noise of the data's own shape, which the gap statistic compares it with."""

from collections.abc import Iterator

import numpy as np

from clusterd.core.arrays import Doubles, Points

# In more features, or with less spread, a sphere is as good as flat.
CURVED_FEATURES, CURVED_SPREAD = 16, 0.3


def _principal_frame(points: Points) -> tuple[Doubles, Doubles]:
    """Returns the mean, and the standard deviations, along the principal axes."""
    weights = points.each_weight() / points.each_weight().sum()
    mean = weights @ points.rows.astype(np.float64)
    offsets = (points.rows - mean) * np.sqrt(weights)[:, None]
    reach = np.abs(offsets).max() or 1
    offsets /= reach
    if points.d <= CURVED_FEATURES:
        variances, axes = np.linalg.eigh(offsets.T @ offsets)
        return mean @ axes, np.sqrt(np.maximum(variances, 0)) * reach
    variances = np.linalg.eigvalsh(offsets.T @ offsets if points.d < points.n else offsets @ offsets.T)
    return np.zeros(len(variances)), np.sqrt(np.maximum(variances, 0)) * reach


def is_curved(directions: Points) -> bool:
    """Tells whether unit vectors spread so far around their sphere that its empty inside would pass for a gap."""
    return directions.d <= CURVED_FEATURES and directions.rows.var(axis=0).sum() > CURVED_SPREAD**2


def noise_like(points: Points, count: int, rng: np.random.Generator, *, curved: bool) -> Iterator[Points]:
    """Yields uniform noise with the data's variance on each principal axis: the one-peaked shape easiest to cut."""
    mean, spread = _principal_frame(points)
    varies = (spread > 1e-6 * spread.max()) | (not spread.any())
    weights = points.each_weight()
    for _ in range(count):
        noise = rng.random((points.n, np.count_nonzero(varies)), np.float32)
        noise -= np.average(noise, 0, weights)
        noise *= (spread[varies] / spread.max() if spread.any() else 1) / np.sqrt(np.average(noise**2, 0, weights))
        if curved:
            noise += mean[varies] / spread.max()
            noise /= np.linalg.norm(noise, axis=1, keepdims=True)
        yield points.with_rows(noise)

"""Two checks against chance: noise of the data's own shape, and the thinning of rows between centres."""

from collections.abc import Iterator

import numpy as np

from clusterd.core.arrays import Doubles, Points
from clusterd.core.assignment import squared_table
from clusterd.core.run import Run

# The three stretches of the line between two centres that are compared, as a share of its length.
WINDOW = 0.4
# In more features, or with less spread, a sphere is as good as flat.
CURVED_FEATURES, CURVED_SPREAD = 16, 0.3


def _principal_frame(points: Points) -> tuple[Doubles, Doubles]:
    """The mean, and the standard deviations, along the principal axes."""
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
    """Whether unit vectors spread so far around their sphere that its empty inside would pass for a gap."""
    return directions.d <= CURVED_FEATURES and directions.rows.var(axis=0).sum() > CURVED_SPREAD**2


def noise_like(points: Points, count: int, rng: np.random.Generator, *, curved: bool) -> Iterator[Points]:
    """Uniform noise with the data's variance on each principal axis: of all one-peaked shapes, the easiest to cut."""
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


def valley_counts(centres: Doubles, held_out: Points) -> Doubles:
    """The shortfall of rows midway between each centre and its nearest, and the variance of that count.

    Rows are counted inside a cylinder around the line. That is a convex set, so a Gaussian or uniform cloud
    is never sparser in its middle than at both ends; and they are held out, so no fit has shaped them.
    """
    gaps = squared_table(centres, centres, Run())
    gaps[gaps == 0] = np.inf
    first, second = np.unique(np.sort([np.arange(len(centres)), gaps.argmin(axis=1)], axis=0), axis=1)
    squares = squared_table(held_out.rows, centres, Run())
    along = (squares[:, first] - squares[:, second]) / (2 * gaps[first, second]) + 0.5
    across = squares[:, first] - along**2 * np.nan_to_num(gaps[first, second], posinf=0)
    labels = squares.argmin(axis=1)[:, None]
    members = (labels == first) | (labels == second)
    radius = 1.5 * (across * members).sum(axis=0) / np.maximum(members.sum(axis=0), 1)
    inside = across <= radius + 1e-9 * squares[:, first]
    weights = held_out.each_weight() / held_out.each_weight().mean()
    windows = np.array([inside & (np.abs(along - middle) < WINDOW / 2) for middle in (0, 0.5, 1)])
    left, between, right = weights @ windows
    variances = weights**2 @ windows
    variance = np.where(left < right, variances[0], variances[2]) + variances[1]
    return np.array([(np.minimum(left, right) - between).sum(), variance.sum()])

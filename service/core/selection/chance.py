"""Two checks against chance: noise of the data's own shape, and the thinning of rows between centres."""

import numpy as np

from service.core.arrays import Doubles, Points
from service.core.assignment import squared_table
from service.core.run import Run

# The three stretches of the line between two centres that are compared, as a share of its length.
WINDOW = 0.4


def uniform_like(points: Points, spread: Doubles, rng: np.random.Generator) -> Points:
    """Uniform noise with the data's variance on each principal axis: of all one-peaked shapes, the easiest to cut."""
    noise = rng.random((points.n, len(spread)), np.float32)
    noise -= np.average(noise, 0, points.each_weight())
    noise *= spread / np.sqrt(np.average(noise**2, 0, points.each_weight()))
    return points.with_rows(noise)


def principal_spread(points: Points) -> Doubles:
    """Standard deviations along the principal axes, relative to the largest."""
    weights = points.each_weight()
    offsets = (points.rows - np.average(points.rows.astype(np.float64), 0, weights)) * np.sqrt(weights)[:, None]
    offsets /= np.abs(offsets).max() or 1
    variances = np.linalg.eigvalsh(offsets.T @ offsets if points.d < points.n else offsets @ offsets.T)
    if not variances[-1]:
        return np.ones(1)
    spread: Doubles = np.sqrt(variances[variances > 1e-12 * variances[-1]] / variances[-1])
    return spread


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

"""Each column's range, mean and deviation."""

import numpy as np

from clusterd.core.arrays import Doubles, Floats, Points
from clusterd.core.kernels.compiler import helper, kernel


@helper
def _measure(rows: Floats, weights: Floats, moments: Doubles, scale: Doubles) -> None:
    low, high, mean, squares = moments[0], moments[1], moments[2], moments[3]
    (n, d), mass = rows.shape, 0.0
    for j in range(d):
        low[j], high[j], mean[j], squares[j] = rows[0, j], rows[0, j], 0.0, 0.0
    for i in range(n):
        mass += weights[i] if len(weights) else 1.0
        for j in range(d):
            low[j], high[j] = min(low[j], rows[i, j]), max(high[j], rows[i, j])
    for j in range(d):  # in units of the range, squares neither overflow nor vanish
        scale[j] = 1 / max(high[j] - low[j], 1e-300)
    for i in range(n):
        share = (weights[i] if len(weights) else 1.0) / mass
        for j in range(d):
            mean[j] += share * (rows[i, j] - low[j])
    for i in range(n):
        share = (weights[i] if len(weights) else 1.0) / mass
        for j in range(d):
            squares[j] += share * ((rows[i, j] - low[j] - mean[j]) * scale[j]) ** 2
    for j in range(d):
        mean[j], squares[j], moments[4, j] = low[j] + mean[j], np.sqrt(squares[j]) / scale[j], mass


@kernel
def measure_columns(points: Points, moments: Doubles) -> None:
    """Fills `moments` (5, d) with the least, the greatest, the mean, the standard deviation and the weight."""
    _measure(points.rows, points.weights, moments, np.empty(points.rows.shape[1]))

"""Quantiles of weighted values."""

import numpy as np

from clusterd.core.arrays import Doubles, Floats


def quantiles(values: Floats, shares: list[float], weights: Floats | None = None) -> Doubles:
    """NumPy's usual quantiles, with a weight of 3 counting as three copies. Empty weights count each once."""
    if weights is None or not len(weights):
        ranks = np.multiply(shares, len(values) - 1)
        ordered = np.sort(values)  # vectorised, and quicker than the selection that np.quantile does
        below, above = (ordered[rounded(ranks).astype(int)].astype(np.float64) for rounded in (np.floor, np.ceil))
        return np.asarray(below + (above - below) * (ranks % 1))
    order = np.argsort(values)
    copies = weights[order] / min(1.0, weights.min())
    ends = np.cumsum(copies)
    positions = np.column_stack([ends - copies, ends - 1]).ravel()
    return np.asarray(np.interp(np.multiply(shares, ends[-1] - 1), positions, np.repeat(values[order], 2)))

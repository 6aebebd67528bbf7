"""Keeps the numbers that stand in for missing ones out of what is reported as measured."""

from collections.abc import Mapping

import numpy as np

from clusterd.core.arrays import Doubles, Labels, Mask
from clusterd.preprocess.preprocessor import Preprocessor


def count_missing(filled: Mapping[int, Mask], labels: Labels, shape: tuple[int, ...]) -> Doubles:
    """Returns (clusters, encoded columns): the number of missing cells, under each feature's first column."""
    counts = np.zeros(shape)
    for column, rows in filled.items():
        counts[:, column] = np.bincount(labels[rows & (labels >= 0)], minlength=len(counts))
    return counts


def without_fills(means: Doubles, missing_shares: Doubles, preprocessor: Preprocessor) -> Doubles:
    """Returns each quantity's mean over the cells that are there. A cluster that has none keeps the fill."""
    features = preprocessor.features
    widths = [feature.width for feature in features]
    fills = np.repeat([feature.fill for feature in features], widths)
    is_mixed = (missing_shares > 0) & (missing_shares < 1) & np.repeat([one.is_quantity for one in features], widths)
    return np.where(is_mixed, fills + (means - fills) / np.where(is_mixed, 1 - missing_shares, 1), means)

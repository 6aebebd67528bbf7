"""Keeps the numbers that stand in for missing ones out of what is reported as measured."""

from collections.abc import Mapping

import numpy as np

from clusterd.core.arrays import Doubles, Labels, Mask
from clusterd.preprocess.preprocessor import Preprocessor


def count_missing(filled: Mapping[int, Mask], labels: Labels, shape: tuple[int, ...]) -> Doubles:
    """(clusters, encoded columns): the cells that were filled."""
    gaps = np.zeros(shape)
    for column, rows in filled.items():
        gaps[:, column] = np.bincount(labels[rows & (labels >= 0)], minlength=len(gaps))
    return gaps


def without_fills(means: Doubles, gap_shares: Doubles, preprocessor: Preprocessor) -> Doubles:
    """The means of the other cells. A cluster that has none keeps the fill."""
    features = preprocessor.features
    fills = np.repeat([feature.fill for feature in features], [feature.width for feature in features])
    is_mixed = (gap_shares > 0) & (gap_shares < 1)
    return np.where(is_mixed, fills + (means - fills) / np.where(is_mixed, 1 - gap_shares, 1), means)
